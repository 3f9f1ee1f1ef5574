import datetime
import decimal
import logging

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import tree

import cowl

COLUMNS = {"id": [1, 2], "ts": [1, 1], "p": ["x", "y"], "v": ["a", None]}
LAYOUT = {"key": "id", "ordering": "ts", "partition": "p"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t"


def values(rows, *columns):
    return sorted(zip(*pa.table(rows).select(columns).to_pydict().values(), strict=True))


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pa.record_batch,
        pandas.DataFrame,
        polars.DataFrame,
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: pandas.DataFrame(columns).set_index("id"),
        lambda columns: pandas.DataFrame(columns, index=[7, 3]).astype({"p": "category"}),
        lambda columns: duckdb.from_arrow(pa.table(columns)),
        lambda _: [{"id": 2, "ts": 1, "p": "y"}, {"id": 1, "ts": 1, "p": "x", "v": "a"}],
    ],
)
def test_rows_come_from_any_library(path, make):
    assert cowl.write(path, make(COLUMNS), **LAYOUT).rows_inserted == 2
    assert cowl.write(path, make(COLUMNS)).rows_updated == 2
    assert sorted(cowl.Table(path).schema.names) == sorted(COLUMNS)
    assert values(cowl.Table(path), "id", "p", "v") == [(1, "x", "a"), (2, "y", None)]


def test_rows_go_to_any_library_with_their_types(path):
    row = {
        "id": 2**62 + 1,
        "price": decimal.Decimal("1.50"),
        "day": datetime.date(2024, 2, 29),
        "at": datetime.datetime(2024, 1, 1, 1, 2, 3, 4, datetime.timezone.utc),
        "tags": ["a", None],
        "place": {"x": 1.5},
    }
    cowl.write(path, polars.DataFrame([row, dict.fromkeys(row)]))
    table = cowl.Table(path)
    assert table.to_arrow().column_names[4:] == ["_hoodie_file_name", *row]
    scan = table.scan(list(row))
    assert scan.to_arrow().to_pylist() == scan.to_polars().to_dicts() == [row, dict.fromkeys(row)]
    assert scan.to_reader().read_all() == scan.to_arrow()
    assert table.to_pandas()["id"][0] == row["id"]
    assert duckdb.sql("SELECT max(id), count(*) FROM scan").fetchall() == [(row["id"], 2)]
    assert polars.DataFrame(table).height == 2


@pytest.mark.parametrize("kind", ["cow", "mor"])
def test_operations_and_query_types(path, tmp_path, kind):
    first = cowl.write(path, COLUMNS, op="bulk-insert", type=kind, **LAYOUT).instant
    table = cowl.Table(path)
    before = table.scan()
    table.write({"id": [1, 2, 3], "ts": [2, 0, 1], "p": ["x", "y", "z"], "v": ["b", "late", "c"]})
    assert table.write({"id": [2]}, "delete").rows_deleted == 1
    assert values(table, "id", "v") == [(1, "b"), (3, "c")]
    for old in (before, table.scan(as_of=first)):
        assert values(old, "id", "v") == [(1, "a"), (2, None)]
    assert values(table.changes(first), "id", "_hoodie_operation") == [(1, "U"), (2, "D"), (3, "I")]
    based = table.to_arrow("v", [("id", "=", 1)], query_type="read_optimized")
    assert based.to_pylist() == [{"v": "a" if kind == "mor" else "b"}]
    assert values(table.scan(filters=[("p", "in", {"z", "q"}), ("v", "is not null")]), "id") == [
        (3,)
    ]
    for now in (
        datetime.datetime.now(),
        datetime.datetime.now(datetime.timezone(datetime.timedelta(hours=-5))),
    ):
        assert table.to_arrow(as_of=now + datetime.timedelta(seconds=1)).num_rows == 2

    table.write({"id": [4], "ts": [1], "p": ["x"], "v": ["d"]}, "overwrite")
    assert values(table, "id") == [(3,), (4,)]
    table.drop_partitions("z")
    assert values(table, "id") == [(4,)]
    pq.write_table(pa.table(COLUMNS), tmp_path / "rows.parquet")
    cowl.write(path, tmp_path / "rows.parquet", op="overwrite_table")
    table.write(COLUMNS, "insert")
    assert values(table, "id") == [(1,), (1,), (2,), (2,)]


def test_services(path):
    schema = pa.table(COLUMNS).schema
    old = {"hoodie.write.table.version": 6}
    table = cowl.Table.create(path, schema, **LAYOUT, type="mor", options=old)
    assert (table.type, table.version, table.key, table.schema) == (
        "MERGE_ON_READ",
        6,
        ["id"],
        schema,
    )
    table.write(COLUMNS)
    table.savepoint()
    for v in "bc":
        table.write({**COLUMNS, "v": [v, v]})
    table.rollback()
    assert values(table, "v") == [("b",), ("b",)]
    assert table.restore(dry_run=True).num_rows > 0 and table.describe()["log_files"] == 2
    table.restore()
    table.delete_savepoint()
    assert values(table, "id", "v") == [(1, "a"), (2, None)]
    table.write(COLUMNS)
    assert table.compact()["action"].to_pylist() == ["wrote", "wrote"]
    table.cluster("v")
    table.upgrade()
    table.change_indexes(add="files")
    assert table.version == 9 and ("files",) in values(table.indexes(), "index")
    short = cowl.Table(
        path,
        {
            "hoodie.clean.policy": "KEEP_LATEST_FILE_VERSIONS",
            "hoodie.clean.fileversions.retained": 1,
        },
    )
    assert short.clean().num_rows > 0
    assert table.archive(dry_run=True).column_names == ["action", "instant", "target"]
    table.purge("v = 'a'")
    assert values(table, "id") == [(2,)]
    assert table.check().num_rows == 0
    assert table.files().num_rows > 0 and ("clean",) in values(table.timeline(), "action")


def test_each_failure_has_its_exception_and_changes_nothing(path, tmp_path):
    with pytest.raises(cowl.TableNotFoundError):
        cowl.Table(path)
    with pytest.raises(cowl.InvalidError, match="row 1: .*`id`") as caught:
        cowl.write(path, {**COLUMNS, "id": [1, None]}, **LAYOUT)
    assert caught.value.row == 1 and not cowl.Table.exists(path)
    cowl.write(path, COLUMNS, **LAYOUT, position=cowl.Position("feed", None, "7"))
    table = cowl.Table(path)
    assert table.positions() == {"feed": "7"}

    def failing():
        yield pa.record_batch(COLUMNS)
        raise RuntimeError("the feed broke")

    broken = pa.RecordBatchReader.from_batches(table.schema, failing())
    stale = cowl.Position("feed", "6", "8")
    before = {name: content for name, content in tree(path).items() if content is not False}
    for kind, words, call in [
        (cowl.PositionMismatchError, "is 7", lambda: table.write(COLUMNS, position=stale)),
        (cowl.AlreadyExistsError, str(path), lambda: cowl.Table.create(path, table.schema)),
        (cowl.Error, "the feed broke", lambda: table.write(broken)),
        (cowl.InvalidError, "`v`", lambda: table.write({"id": [1], "ts": [1], "p": ["x"]})),
        (cowl.InvalidError, "upsert, insert", lambda: table.write(COLUMNS, "merge")),
        (cowl.InvalidError, "table.type", lambda: cowl.write(path, COLUMNS, type="mor")),
        (cowl.InvalidError, "empty", lambda: table.rollback("")),
        (cowl.InvalidError, "filter on 'p'", lambda: table.scan(filters=[("p", "in", "xy")])),
        (cowl.InvalidError, "nope", lambda: table.to_arrow("nope")),
        (cowl.InvalidError, "Arrow's types", lambda: table.write({"id": [1, "a"]})),
        (
            cowl.StorageError,
            "properties",
            lambda: cowl.write(path / ".hoodie/hoodie.properties/t", COLUMNS),
        ),
        (TypeError, "this int", lambda: table.write(3)),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert {name: content for name, content in tree(path).items() if content is not False} == before


def test_a_conflict_is_retried_unless_the_rows_cannot_be_read_again(path):
    cowl.write(path, COLUMNS, **LAYOUT)

    def beside_a_rival():
        cowl.write(path, {**COLUMNS, "v": ["rival", "rival"]})
        yield pa.record_batch(COLUMNS)

    def reader():
        return pa.RecordBatchReader.from_batches(pa.table(COLUMNS).schema, beside_a_rival())

    with pytest.raises(cowl.CommitConflictError):
        cowl.write(path, reader())

    class Frame(list):
        def __arrow_c_stream__(self, requested_schema=None):
            return self.pop().__arrow_c_stream__()

    cowl.write(path, Frame([pa.table(COLUMNS), reader()]))
    assert values(cowl.Table(path), "id", "v") == [(1, "a"), (2, None)]


def test_notices_are_logged(path, caplog):
    with caplog.at_level(logging.WARNING, "cowl"):
        cowl.write(path, COLUMNS, options={"hoodie.upsert.shuffle.parallelism": 2})
    assert "has no effect" in caplog.text


def test_sql(path, tmp_path):
    with cowl.connect(tmp_path / "catalog", variables={"at": path}) as connection:
        made = connection.execute("CREATE TABLE t (id INT, v STRING) USING hudi LOCATION '${at}'")
        assert made.fetchall() == []
        result = connection.execute(
            "INSERT INTO t VALUES (1, 'a'), (2, 'b'); SELECT 0; SELECT id, v, id FROM t ORDER BY 1"
        )
        assert (result.fetchone(), result.fetchall(), result.fetchone()) == (
            (1, "a", 1),
            [(2, "b", 2)],
            None,
        )
        with pytest.raises(cowl.InvalidError, match="line 2, column 6"):
            connection.execute("SELECT 1\nFROM absent")
        assert "USING hudi" in connection.execute("SHOW CREATE TABLE t").fetchone()[0]
    with pytest.raises(cowl.InvalidError, match="closed"):
        connection.execute("SELECT 1")
    assert cowl.connect(tmp_path / "catalog").execute("SELECT v FROM t").to_polars().height == 2


def test_trips(path):
    layout = {"key": "uuid", "ordering": "ts", "partition": "partitionpath"}
    cowl.write(path, cowl.generate_trips(100, seed=3), **layout)
    later = cowl.generate_trips(50, seed=3, batch=1, base_rows=100)
    known = set(values(cowl.Table(path), "uuid")) & set(values(later, "uuid"))
    assert 30 < cowl.write(path, later).rows_updated == len(known) < 50


def test_all_that_is_public_has_a_docstring():
    for name in cowl.__all__:
        thing = getattr(cowl, name)
        members = vars(thing).items() if isinstance(thing, type) else []
        assert thing.__doc__ and all(
            m.__doc__ for n, m in members if n[0] != "_" and callable(m)
        ), name
