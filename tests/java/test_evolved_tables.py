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
    "renamed and added to": (
        ["RENAME COLUMN b TO e", {"id": 4, "a": 7, "e": 40, "c": 0, "d": 1, "p": 1}],
        {"e = 10": [1, 3], "e = 40 AND a = 7": [4], "d IS NULL": [1, 2, 3], "d = 1": [4]},
    ),
}
# Time travel goes by the names and types that the columns had then.
AT_FIRST = {"a = 1": [1, 3], "a = 2 AND b = 20": [2], "b = 10": [1, 3], "c > 9": [2, 3]}


@pytest.mark.parametrize(
    ("release", "version", "index"),
    [("0.15.0", 6, "column")]
    + [("1.2.0", version, index) for version in (8, 9) for index in ("column", "partition")],
)
@pytest.mark.parametrize("change", SKIPPING)
@pytest.mark.sample(1)
def test_java_skips_no_file_by_a_former_column(cowl, releases, release, version, index, change):
    java, (edits, conditions) = releases(release), SKIPPING[change]
    table = f"""CREATE TABLE t (id INT, a INT, b INT, c INT, p INT) USING hudi PARTITIONED BY (p)
        LOCATION 't' TBLPROPERTIES (primaryKey = 'id', 'hoodie.write.table.version' = '{version}',
        'hoodie.metadata.index.{index}.stats.enable' = 'true');
        INSERT INTO t VALUES (1, 1, 10, 9, 1), (2, 2, 20, 30, 2), (3, 1, 10, 10, 1);"""
    cowl.sql(table + "".join(f"ALTER TABLE t {edit};" for edit in edits if isinstance(edit, str)))
    if rows := [edit for edit in edits if isinstance(edit, dict)]:
        wider = {"a": pa.int64(), "b": pa.float64()} if change == "widened" else {}
        types = dict.fromkeys(rows[0], pa.int32()) | wider
        cowl.write(pa.Table.from_pylist(rows, pa.schema(types)))
    assert (cowl.table / f".hoodie/metadata/{index}_stats").is_dir()
    options = BY_IDS | {"hoodie.enable.data.skipping": "true", "hoodie.metadata.enable": "true"}
    [[first]] = java.query(cowl.table, "SELECT min(_hoodie_commit_time) FROM t", BY_IDS)
    # A partition's statistics have one type, and Java fails if its column had another then.
    at_first = {} if index == "partition" and change in ("retyped", "widened") else AT_FIRST
    for when, asked in (({}, conditions), ({"as.of.instant": first}, at_first)):
        for condition, wanted in asked.items():
            query = f"SELECT id FROM t WHERE {condition} ORDER BY id"
            found = java.query(cowl.table, query, options | when)
            assert found == [[one] for one in wanted], (condition, when)
    assert cowl.verb("check") == []
