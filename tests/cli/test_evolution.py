"""Changes of columns, and partial updates."""

import os
import random

import pytest
from evolving import AFTER, NON_DEFAULTS, PARTIAL, SHOWN, PartialModel, evolve
from support import tree

SEED = int(os.environ.get("COWL_SEED", "1"))
kinds = pytest.mark.parametrize("kind", ["cow", "mor"])


def data_files(cowl):
    return {path for path in cowl.table.iterdir() if path.is_file()}


@kinds
def test_columns_change_with_no_file_rewritten(cowl, kind):
    table = evolve(cowl, kind)
    query = f"SELECT {SHOWN} FROM t ORDER BY id"
    assert cowl.sql(table + query) == AFTER
    files = data_files(cowl)
    swap = ["title TO x", "n TO title", "x TO n"]
    cowl.sql(table + "".join(f"ALTER TABLE t RENAME COLUMN {one};" for one in swap))
    assert data_files(cowl) == files
    for _ in range(2):
        assert cowl.sql(table + "SELECT id FROM t WHERE title = '21' AND n = 'b'") == [[2]]
        assert cowl.sql(table + "SELECT id FROM t WHERE title > '2' ORDER BY id") == [[2], [3]]
        cowl.verb("compact") if kind == "mor" else cowl.verb("cluster")
    assert cowl.verb("check") == []


@kinds
def test_a_write_brings_a_dropped_name_back_without_its_values(cowl, kind):
    cowl.write([{"id": 1, "v": "old"}, {"id": 2, "v": "old"}], "--key=id", f"-otype={kind}")
    cowl.sql(f"CREATE TABLE t USING hudi LOCATION '{cowl.table}'; ALTER TABLE t DROP COLUMN v")
    cowl.write([{"id": 1, "v": "new"}])
    assert cowl.rows() == [[1, "new"], [2, None]]


def test_a_change_that_is_undone_leaves_no_trace(cowl):
    cowl.write([{"id": 1, "a": 1, "b": 2}], "--key=id")
    table = f"CREATE TABLE t USING hudi LOCATION '{cowl.table}';"
    cowl.sql(table + "ALTER TABLE t RENAME COLUMN a TO x; ALTER TABLE t RENAME COLUMN b TO y")
    cowl.verb("rollback", cowl.instants()[-1])
    cowl.write([{"id": 2, "x": 3, "b": 4}])
    assert cowl.rows("id, x, b") == [[1, 1, 2], [2, 3, 4]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("RENAME COLUMN id TO k", "keys, partitions or orders"),
        ("DROP COLUMN absent", "no column `absent`"),
        ("RENAME COLUMN big TO Text", "already a column"),
        ("ALTER COLUMN big TYPE INT", "none of Hudi's promotions"),
        ("ALTER COLUMN big TYPE DOUBLE", "cannot become"),
        ("ALTER COLUMN text TYPE DECIMAL(9, 1)", "cannot become"),
        ("ALTER COLUMN text TYPE DATE", "cannot become"),
        ("ALTER COLUMN text SET NOT NULL", "NOT NULL"),
        ("RENAME COLUMN text TO `a b`", "cannot name a Hudi column"),
    ],
)
def test_a_change_that_would_lose_values_is_refused(cowl, change, cause):
    cowl.write([{"id": 1, "big": 2**53 + 1, "text": "1.25"}], "--key=id")
    before = tree(cowl.table)
    script = f"CREATE TABLE t USING hudi LOCATION '{cowl.table}'; ALTER TABLE t {change}"
    assert cause in cowl.sql_error(script)
    assert tree(cowl.table) == before


def test_flinks_changes_and_a_new_name_stay_in_the_catalog(cowl):
    catalog = ["--catalog", cowl.folder / "catalog"]
    script = f"""CREATE TABLE f (id INT PRIMARY KEY NOT ENFORCED, a INT, b STRING, c STRING)
        WITH ('connector' = 'hudi', 'path' = '{cowl.table}'); INSERT INTO f VALUES (1, 2, 'b', 'c');
        ALTER TABLE f RENAME b TO d; ALTER TABLE f MODIFY a BIGINT COMMENT 'wide' FIRST;
        ALTER TABLE f DROP c; ALTER TABLE f RENAME TO g;
        CREATE TABLE m (id INT) USING hudi; INSERT INTO m VALUES (5); ALTER TABLE m RENAME TO n;
        CREATE TABLE m (other STRING) USING hudi"""
    cowl.sql(script, *catalog)
    assert cowl.sql("SELECT * FROM g; SELECT id FROM n; FROM m", *catalog) == [[2, 1, "b"], [5]]
    assert "wide" in str(cowl.sql("SHOW CREATE TABLE g", *catalog))
    assert [row[0] for row in cowl.sql("SHOW TABLES", *catalog)] == ["g", "m", "n"]


@pytest.mark.parametrize("payload", [PARTIAL, NON_DEFAULTS])
@pytest.mark.parametrize("layout", ["type=cow", "type=mor", "type=mor index.type=BUCKET"])
def test_partial_updates_follow_the_model(cowl, payload, layout):
    chance = random.Random(SEED)
    model = PartialModel(chance, payload)
    options = [f"-o{one}" for one in f"{layout} payload.class={payload}".split()]
    for turn in range(12):
        cowl.write(model.batch(), "--key=id", "--ordering=ts", *options)
        if turn % 3 == 2:
            key = chance.choice(sorted(model.rows))
            cowl.write([{"id": key}], "--op=delete")
            del model.rows[key]
        assert cowl.rows() == model.listed()


def test_two_statements_each_fill_their_own_columns(cowl):
    script = f"""CREATE TABLE t (id INT, a STRING, b STRING, ts INT) USING hudi OPTIONS (
        type = 'mor', primaryKey = 'id', preCombineField = 'ts', payloadClass =
        'org.apache.hudi.common.model.{PARTIAL}') LOCATION '{cowl.table}';
        INSERT INTO t (id, a, ts) VALUES (1, 'a', 2);
        INSERT INTO t (id, b, ts) VALUES (1, 'b', 1)"""
    cowl.sql(script)
    assert cowl.rows() == [[1, "a", "b", 2]]
