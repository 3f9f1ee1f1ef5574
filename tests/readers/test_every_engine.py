"""A default mirror with a column of every type, after a hard life, as each engine reads it."""

import datetime
import json
import time
from contextlib import closing
from decimal import Decimal

import pyarrow.compute
import pytest
from database_support import PostgresShop
from lake_support import columns_of
from mirror_support import Mirror
from stream_support import Job, eventually
from support import Cowl

from tools import readers
from tools.java_hudi import QUICK_START, JavaHudi

EPOCH = datetime.datetime(1970, 1, 1)
MICROSECOND = datetime.timedelta(microseconds=1)
# Each column's type, and its value in the row `n`.
COLUMNS = {
    "flag": ("BOOLEAN", "n % 2 = 0"),
    "small": ("SMALLINT", "n - 50"),
    "big": ("BIGINT", "n * 9000000000"),
    "single": ("REAL", "n / 4.0"),
    "ratio": ("DOUBLE PRECISION", "n / 8.0"),
    "price": ("NUMERIC(9, 2)", "n * 1.25 - 60"),
    "huge": ("NUMERIC(30, 5)", "n * 12345678901234567890.12345"),
    "title": ("TEXT", "'订单 ' || n"),
    "bytes": ("BYTEA", "decode('00ff' || md5(n::TEXT), 'hex')"),
    "born": ("DATE", "DATE '1969-12-01' + n"),
    "clock": ("TIME", "TIME '01:02:03.000004' + n * INTERVAL '1 minute'"),
    "wall": ("TIMESTAMP", "TIMESTAMP '2024-03-10 02:30:00.123456' + n * INTERVAL '1 day'"),
    "instant": (
        "TIMESTAMPTZ",
        "TIMESTAMPTZ '2024-03-10 02:30:00.654321+08' + n * INTERVAL '1 day'",
    ),
    "uid": ("UUID", "md5(n::TEXT)::UUID"),
    "doc": ("JSONB", "jsonb_build_object('n', n)"),
    "numbers": ("INT[]", "ARRAY[n, n + 1]"),
}


def insert(table, first, last):
    names, values = ", ".join(COLUMNS), ", ".join(value for _, value in COLUMNS.values())
    rows = f"SELECT n, {values} FROM generate_series({first}, {last}) n"
    return f"INSERT INTO {table} (id, {names}) {rows}"


class Lake:
    """`every` has gained a column, which `plain` has not; both have logs."""

    def __init__(self, db, cowl, metastore):
        self.db, self.cowl, self.database = db, cowl, db.name
        self.mirror = Mirror(db, cowl, lambda *arguments: Job(cowl, arguments))
        self.options = [
            "--iceberg",
            "--catalog",
            metastore.uri,
            "-o",
            "cowl.iceberg.interval=200ms",
        ]
        columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
        for table in ("every", "plain"):
            db.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, gone TEXT, {columns})")
            db.run(insert(table, 1, 3000), f"INSERT INTO {table} (id) VALUES (0)")
        self.mirror.drain(*self.options)
        for turn in range(3):
            self.change_and_kill(turn)
        self.mirror.drain(*self.options)
        for table in ("every", "plain"):
            cowl.run("table", "compact", self.path(table))
        db.run("ALTER TABLE every ADD added INT", "UPDATE every SET added = id WHERE id % 100 = 3")
        self.change(9)
        self.mirror.drain(*self.options)
        assert self.mirror.diff() == []

    def change(self, turn):
        for table in ("every", "plain"):
            self.db.run(
                f"UPDATE {table} SET big = {turn}, title = NULL WHERE id % 97 = {turn}",
                f"DELETE FROM {table} WHERE id % 89 = {turn + 1}",
                insert(table, 4000 + 10 * turn, 4005 + 10 * turn),
            )

    def change_and_kill(self, turn):
        job = self.mirror.start(*self.options)
        try:
            self.change(turn)
            if turn == 1:
                self.db.run("ALTER TABLE every DROP gone", "ALTER TABLE plain DROP gone")
            eventually(lambda: self.mirror.rows("plain", "max(id)"), [[4005 + 10 * turn]])
            time.sleep(0.07 * turn)
        finally:
            job.kill()

    def path(self, table):
        return self.mirror.lake / table

    def check(self, ask, table="every", as_hex="hex({})", quote="", without=(), in_millis=False):
        """`ask` takes a list of columns, and gives their rows."""
        self.cowl.table = self.path(table)
        wanted = self.cowl.arrow().sort_by("id").drop_columns(without)
        if in_millis:
            rounded = pyarrow.compute.floor_temporal(wanted["instant"], unit="millisecond")
            wanted = wanted.set_column(wanted.column_names.index("instant"), "instant", rounded)
        names = [f"{quote}{name}{quote}" for name in wanted.column_names]
        rows = ask(", ".join(as_hex.format(n) if "bytes" in n else n for n in names))
        assert len(rows) == len(wanted)
        rows.sort(key=lambda row: int(row[0]))
        for row, record in zip(rows, wanted.to_pylist(), strict=True):
            pairs = zip(row, record.items(), strict=True)
            assert {name: like(value, cell) for cell, (name, value) in pairs} == record


def like(value, cell):
    """An engine's cell, as a value of the same type. A time may come as its microseconds."""
    if cell is None or value is None:
        return cell
    if isinstance(value, bool):
        return str(cell).lower() == "true"
    if isinstance(value, int | float | Decimal):
        return type(value)(str(cell))
    if isinstance(value, bytes):
        return bytes.fromhex(cell)
    if isinstance(value, list):
        return json.loads(cell) if isinstance(cell, str) else cell
    if isinstance(value, datetime.time):
        return (EPOCH + int(cell) * MICROSECOND).time()
    if isinstance(value, datetime.datetime):
        text = str(cell).removesuffix(" UTC")
        read = EPOCH + int(text) * MICROSECOND if text.isdigit() else value.fromisoformat(text)
        return read.replace(tzinfo=read.tzinfo or value.tzinfo)
    return value.fromisoformat(str(cell)) if isinstance(value, datetime.date) else cell


@pytest.fixture(scope="module")
def mirrored(servers, metastores, tmp_path_factory):
    cowl = Cowl(tmp_path_factory.mktemp("readers"))
    with closing(PostgresShop(servers("postgres"), cowl)) as db:
        yield Lake(db, cowl, metastores("2.3"))


def test_the_tables_are_of_version_6_and_have_logs(mirrored, metastores):
    for table in ("every", "plain"):
        mirrored.cowl.table = mirrored.path(table)
        [health] = mirrored.cowl.verb("describe")
        assert health["version"] == 6 and health["log_files"] > 0 and health["base_stale_since"]
        assert "Iceberg" in health["readers"] and health["view_stale_since"] is None
        view = metastores("2.3").table(mirrored.database, f"{table}_iceberg")
        assert view["parameters"]["metadata_location"] == health["iceberg_view"]
        assert "gone" not in columns_of(metastores("2.3").table(mirrored.database, f"{table}_rt"))


def test_pyiceberg(mirrored):
    def ask(names):
        rows = readers.pyiceberg_table(mirrored.path("every")).scan().to_arrow()
        records = rows.select(names.split(", ")).to_pylist()
        return [[v.hex() if isinstance(v, bytes) else v for v in row.values()] for row in records]

    mirrored.check(ask, as_hex="{}")


def test_hive(mirrored, metastores):
    """Hudi's reader gives Hive an instant's milliseconds, in Java's own tables too."""
    with readers.Hive(metastores("2.3").uri) as hive:
        for table in ("plain", "plain_rt"):
            query = f"SELECT {{}} FROM {mirrored.database}.{table}"
            mirrored.check(
                lambda names, q=query: hive.ask(q.format(names)), "plain", quote="`", in_millis=True
            )


@pytest.mark.long
@pytest.mark.parametrize(("version", "lacks"), [("1.2.0", []), ("0.15.0", ["wall"])])
def test_spark_with_hudi(mirrored, releases, version, lacks):
    def ask(names):
        return releases(version).query(mirrored.path("every"), f"SELECT {names} FROM t")

    mirrored.check(ask, without=lacks)


@pytest.mark.long
def test_spark_with_iceberg(mirrored, tmp_path):
    settings = QUICK_START | readers.ICEBERG_IN_SPARK
    settings["spark.sql.catalog.views.warehouse"] = str(mirrored.mirror.lake.parent)
    jars = readers.iceberg_spark_jars()
    with closing(JavaHudi("1.2.0", tmp_path, more_jars=jars, settings=settings)) as spark:
        mirrored.check(lambda names: spark.run(f"SELECT {names} FROM views.lake.every"))


@pytest.mark.long
def test_duckdb(mirrored):
    source = f"iceberg_scan('{mirrored.path('every')}')"
    mirrored.check(lambda names: readers.ask_duckdb(f"SELECT {names} FROM {source}"))


@pytest.mark.long
def test_clickhouse(mirrored):
    lake, source = mirrored.mirror.lake, f"icebergLocal('{mirrored.path('every')}')"

    def ask(names):
        # ClickHouse has no null array, and the table no empty one.
        rows = readers.ask_clickhouse(f"SELECT {names} FROM {source}", lake)
        return [[None if cell == [] else cell for cell in row] for row in rows]

    mirrored.check(ask)


@pytest.mark.long
def test_trino(mirrored, metastores):
    with readers.Trino(metastores("2.3").uri) as trino:
        view = f"iceberg.{mirrored.database}.every_iceberg"
        mirrored.check(lambda names: trino.ask(f"SELECT {names} FROM {view}"), as_hex="to_hex({})")
