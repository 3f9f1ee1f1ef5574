"""Files as Spark, Hive, pandas and databases write them."""

import datetime
import decimal

import fastavro
import pyarrow as pa
import pyarrow.orc
import pytest

VALUES = {
    "id": [1, 2],
    "m": pa.array([decimal.Decimal("-1.25"), None], pa.decimal128(30, 2)),
    "day": [datetime.date(2024, 2, 29), None],
    "raw": [b"\xff", None],
    "l": [[1.5, None], []],
    "s": [{"a": True, "b": "é"}, None],
}


def saved(cowl, kind, table, name="in/a"):
    path = cowl.folder / f"{name}.{kind}"
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "orc":
        pyarrow.orc.write_table(table, path)
    elif kind == "parquet":
        cowl.file(table).rename(path)
    elif kind == "jsonl":
        cowl.file(table.to_pylist()).rename(path)
    else:
        path.write_text("id\n" + "".join(f"{id}\n" for id in table["id"]))
    return path


def test_orc(cowl):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1969, 12, 31, 23, 59, 58, 5)]
    table = pa.table({**VALUES, "t": pa.array(times, pa.timestamp("us"))})
    path = saved(cowl, "orc", table)
    cowl.write(path, "--key=id")
    assert cowl.arrow().sort_by("id").to_pylist() == table.to_pylist()
    script = "CREATE TABLE o (id INT, later STRING, t TIMESTAMP_NTZ) USING orc LOCATION 'in';"
    assert cowl.sql(script + "SELECT id, later, year(t) FROM o") == [
        [1, None, 9999],
        [2, None, 1969],
    ]
    assert "can only be read" in cowl.sql_error(script + "INSERT INTO o SELECT * FROM o")
    assert "input1.orc" in cowl.refuses(cowl.file(path.read_bytes()[:-30], "orc"))


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2"])
def test_avro(cowl, codec):
    kinds = {
        "id": "long",
        "m": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        "day": {"type": "int", "logicalType": "date"},
        "raw": "bytes",
        "l": {"type": "array", "items": ["null", "double"]},
        "s": {
            "type": "record",
            "name": "s",
            "fields": [{"name": "a", "type": "boolean"}, {"name": "b", "type": "string"}],
        },
    }
    fields = [{"name": name, "type": ["null", kind]} for name, kind in kinds.items()]
    rows = [
        {**row, "id": 2 * n + row["id"]}
        for n in range(2000)
        for row in pa.table(VALUES).to_pylist()
    ]
    path = cowl.folder / "part-0"
    with path.open("wb") as out:
        fastavro.writer(out, {"type": "record", "name": "r", "fields": fields}, rows, codec)
    cowl.write(path, "--key=id")
    assert cowl.arrow().sort_by("id").to_pylist() == rows
    assert "cut short or damaged" in cowl.refuses(path.read_bytes()[:-30] + b"x")


@pytest.mark.parametrize("kind", ["csv", "jsonl", "orc", "parquet"])
def test_folders_are_columns(cowl, kind):
    for id, folder in enumerate(["day=a%3Ab", "day=__HIVE_DEFAULT_PARTITION__"]):
        saved(cowl, kind, pa.table({"id": [id]}), f"in/{folder}/a")
    for _ in range(2):
        cowl.write(cowl.folder / "in", "--key=id")
        assert cowl.rows() == [[0, "a:b"], [1, None]]


def test_sparks_legacy_calendar(cowl):
    days = pa.array([-719164, -141428, -141427], pa.date32())
    times = pa.array([-62135769600_000000 - 8 * 3600_000000, None, 0], pa.timestamp("us", "UTC"))
    keys = {"version": "3.5.1", "legacyDateTime": "", "timeZone": "+08:00"}
    footer = {f"org.apache.spark.{key}": value for key, value in keys.items()}
    path = saved(
        cowl, "parquet", pa.table({"id": [1, 2, 3], "d": days, "t": times}, metadata=footer)
    )
    cowl.write(path, "--key=id")
    assert [row[1] for row in cowl.rows()] == ["0001-01-01", "1582-10-04", "1582-10-15"]
    assert cowl.rows("id, epoch(t)")[0] == [1, -62135596800 - 8 * 3600]
    script = f"CREATE TABLE p (d DATE) USING parquet LOCATION '{path}'; SELECT min(d) FROM p"
    assert cowl.sql(script) == [["0001-01-01"]]


def test_types_that_hudi_lacks(cowl):
    columns = {
        "id": [1],
        "seen": pa.array([[-1]], pa.list_(pa.timestamp("ns"))),
        "took": pa.array([2], pa.duration("s")),
        "m": pa.array([[(7, 1.5)]], pa.map_(pa.int32(), pa.float64())),
        "sum(x)": [{"a b": 1}],
    }
    notices = cowl.write(pa.table(columns), "--key=id")
    assert "`seen` has nanoseconds" in notices and "`sum(x)` is named `sum_x_`" in notices
    assert cowl.rows("epoch_us(seen[1]), took, m['7'], sum_x_.a_b") == [[-1, 2_000_000, 1.5, 1]]


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ("1.1 1.10", "VARCHAR"),
        ("1 1.5", "VARCHAR"),
        ("1e3 2", "VARCHAR"),
        ("1 NA", "VARCHAR"),
        ("TRUE true", "VARCHAR"),
        ("31.01.2024 2024-01-31", "VARCHAR"),
        ("-1 2", "BIGINT"),
        ("2024-01-31 2024-02-01", "DATE"),
    ],
)
def test_a_key_keeps_its_text(cowl, keys, kind):
    cowl.write("v,id\n" + "".join(f"a,{key}\n" for key in keys.split()), "--key=id")
    assert cowl.types()["id"] == kind
    assert cowl.rows("_hoodie_record_key") == sorted([key] for key in keys.split())


@pytest.mark.parametrize(
    "text", [",Order ID,2024 (USD)\n0,1,5\n", '{"Order ID": 1, "2024 (USD)": 5}']
)
def test_headers_become_names(cowl, text):
    path = cowl.file(text, "txt")
    assert "`_2024__USD_`" in cowl.write(path, "--key", "Order ID")
    cowl.write(path)
    assert cowl.rows("Order_ID, _2024__USD_") == [[1, 5]]


@pytest.mark.parametrize(
    ("content", "flags", "value"),
    [
        ("id\tv\n1\t\\N\n", ["--null", "\\N"], None),
        ("id\tv\n1\t\\N\n", ["--null", ""], "\\N"),
        ('id\tv\n1\t"a\n2\tb"\n', ["--quote", "none"], '"a'),
        ('id\tv\n1\t"a\n2\tb"\n', ["--quote", '"'], "a\n2\tb"),
        ('id\tv\n1\t"big" sale\n', ["--quote", "none"], '"big" sale'),
        ('id,v\n1,"say \\"hi\\", ok"\n', ["--escape", "\\"], 'say "hi", ok'),
        ("id,v\r\n1,北京\r\n".encode("gbk"), ["--encoding", "gbk"], "北京"),
        ("id,v\n1,😀\n".encode("utf-16"), ["--encoding", "utf-16"], "😀"),
        ("1,a\n", ["--no-header"], "a"),
    ],
)
def test_the_error_names_the_flag_that_settles_it(cowl, content, flags, value):
    cowl.write("id,v\n1,old\n", "--key=id")
    assert flags[0] in cowl.refuses(content)
    cowl.write(content, *flags)
    assert cowl.rows()[0] == [1, value]


def test_bytes_that_are_not_the_given_text(cowl):
    assert "line 2: it is not gbk" in cowl.refuses(b"id\n\x81\n", "--encoding=gbk")
    error = cowl.refuses(b"PK\3\4\0\0")
    assert "binary file" in error and "save it" not in error


def test_a_sql_table_takes_an_encoding_and_hives_text(cowl):
    (cowl.folder / "in/day=1").mkdir(parents=True)
    file = cowl.folder / "in/day=1/000000_0"
    file.write_bytes("1,北京\n".encode("gbk"))
    script = """CREATE TABLE s (id INT, v STRING, day INT) USING csv PARTITIONED BY (day)
        OPTIONS (path 'in', encoding 'GBK'); SELECT * FROM s"""
    assert cowl.sql(script) == [[1, "北京", 1]]
    file.write_text('title\n2\t"big" sale\t5,\\N\ta:1\textra\nx\t\\N\n')
    script = r"""CREATE EXTERNAL TABLE s (id INT, v STRING, l ARRAY<INT>, m MAP<STRING, INT>)
        PARTITIONED BY (day INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
        COLLECTION ITEMS TERMINATED BY ',' MAP KEYS TERMINATED BY ':' STORED AS TEXTFILE
        LOCATION 'in' TBLPROPERTIES ('skip.header.line.count' = '1'); MSCK REPAIR TABLE s;
        SELECT id, v, l, m['a'], day FROM s"""
    assert cowl.sql(script) == [[2, '"big" sale', [5, None], 1, 1], [None, None, None, None, 1]]


def test_scripts_and_pipelines_as_editors_save_them(cowl):
    assert cowl.sql("-- one\rSET parallelism.default = 1\r; SELECT 1;\r") == [[1]]
    pipeline = cowl.file("source:\n\ttype: mysql\n", "yaml")
    assert (
        "line 2: it is indented with a tab"
        in cowl.run("mirror", "--config", pipeline, status=1).stderr
    )
