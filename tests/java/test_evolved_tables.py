"""Java Hudi and Cowl take turns on tables whose columns change, or that take partial updates."""

import random

import pyarrow as pa
import pytest
from evolving import AFTER, NON_DEFAULTS, PARTIAL, SHOWN, PartialModel, evolve

BY_IDS = {"hoodie.schema.on.read.enable": "true"}
WRITE = "hoodie.datasource.write."
TYPES = {"cow": "COPY_ON_WRITE", "mor": "MERGE_ON_READ"}
releases_and_versions = pytest.mark.parametrize(
    ("release", "version"), [("0.15.0", 6), ("1.2.0", 8), ("1.2.0", 9)]
)


@releases_and_versions
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.sample(1)
def test_changed_columns(cowl, releases, release, version, kind):
    java, table = releases(release), evolve(cowl, kind, version)
    query = f"SELECT {SHOWN} FROM t ORDER BY id"
    assert java.query(cowl.table, query, BY_IDS) == AFTER
    options = {
        "hoodie.table.name": "t",
        "hoodie.write.table.version": str(version),
        "hoodie.write.auto.upgrade": "false",
        WRITE + "table.type": TYPES[kind],
        WRITE + "recordkey.field": "id",
        WRITE + "precombine.field": "ts",
    }
    rows = cowl.arrow().sort_by("id").slice(0, 1)
    renamed = rows.set_column(rows.column_names.index("title"), "title", [["java"]])
    java.write(cowl.table, cowl.file(renamed), options | BY_IDS)
    wanted = [[*AFTER[0][:3], "java", *AFTER[0][4:]], *AFTER[1:]]
    assert cowl.sql(table + query) == wanted
    cowl.sql(table + "ALTER TABLE t RENAME COLUMN title TO name; UPDATE t SET ts = 3 WHERE id = 3")
    query = query.replace("title", "name")
    assert java.query(cowl.table, query, BY_IDS) == cowl.sql(table + query) == wanted
    if kind == "mor":
        cowl.verb("compact")
        assert java.query(cowl.table, query, BY_IDS) == cowl.sql(table + query) == wanted


@releases_and_versions
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("payload", [PARTIAL, NON_DEFAULTS])
@pytest.mark.sample(1)
def test_partial_updates(cowl, releases, release, version, kind, payload):
    java, model = releases(release), PartialModel(random.Random(1), payload)
    options = {
        "hoodie.table.name": "t",
        "hoodie.write.table.version": str(version),
        WRITE + "table.type": TYPES[kind],
        WRITE + "recordkey.field": "id",
        WRITE + "precombine.field": "ts",
        WRITE + "payload.class": f"org.apache.hudi.common.model.{payload}",
    }
    query = "SELECT id, ts, a, b, c FROM t ORDER BY id"
    for turn in range(3):
        if turn == 1:
            rows = cowl.file(model.batch(repeats=False))
            java.write(cowl.table, rows, options | {"hoodie.write.auto.upgrade": "false"})
            assert cowl.rows() == model.listed()
        else:
            cowl.write(model.batch(), *(f"-o{key}={value}" for key, value in options.items()))
    assert java.query(cowl.table, query) == cowl.rows() == model.listed()
    if kind == "mor":
        cowl.verb("compact")
        assert java.query(cowl.table, query) == cowl.rows() == model.listed()


# Statements or rows that change columns, and then conditions with the ids that meet them.
SKIPPING = {
    "renamed": (
        ["RENAME COLUMN a TO d", "RENAME COLUMN b TO a", "ADD COLUMNS (b INT)"],
        {"a = 20": [2], "d = 1": [1, 3], "b IS NULL": [1, 2, 3]},
    ),
    "dropped": (["DROP COLUMN a", "ADD COLUMNS (a INT)"], {"a IS NULL": [1, 2, 3], "b = 20": [2]}),
    "retyped": (
        ["ALTER COLUMN c TYPE STRING", "ALTER COLUMN a TYPE DOUBLE"],
        {"c < '2'": [3], "c = '9'": [1], "a > 1.5": [2]},
    ),
    "widened": (
        [{"id": 4, "a": 2**32 + 2, "b": 10.5, "c": 0, "d": 1, "p": 2}],
        {"a = 2": [2], "a > 2": [4], "b < 10.25": [1, 3], "d IS NULL": [1, 2, 3], "d = 1": [4]},
    ),
}


@releases_and_versions
@pytest.mark.parametrize("change", SKIPPING)
@pytest.mark.sample(1)
def test_java_skips_no_file_by_a_former_column(cowl, releases, release, version, change):
    java, (edits, conditions) = releases(release), SKIPPING[change]
    table = f"""CREATE TABLE t (id INT, a INT, b INT, c INT, p INT) USING hudi PARTITIONED BY (p)
        LOCATION 't' TBLPROPERTIES (primaryKey = 'id', 'hoodie.write.table.version' = '{version}',
        'hoodie.metadata.index.column.stats.enable' = 'true');
        INSERT INTO t VALUES (1, 1, 10, 9, 1), (2, 2, 20, 30, 2), (3, 1, 10, 10, 1);"""
    if change == "widened":
        cowl.sql(table)
        types = dict.fromkeys(edits[0], pa.int32()) | {"a": pa.int64(), "b": pa.float64()}
        cowl.write(pa.Table.from_pylist(edits, pa.schema(types)))
    else:
        cowl.sql(table + "".join(f"ALTER TABLE t {edit};" for edit in edits))
    assert (cowl.table / ".hoodie/metadata/column_stats").is_dir()
    options = BY_IDS | {"hoodie.enable.data.skipping": "true", "hoodie.metadata.enable": "true"}
    for condition, wanted in conditions.items():
        query = f"SELECT id FROM t WHERE {condition} ORDER BY id"
        assert java.query(cowl.table, query, options) == [[one] for one in wanted], condition
    assert cowl.verb("check") == []
