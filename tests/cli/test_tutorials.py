"""The bounded statements of the first two tutorials, read from them, with other paths."""

import re

import pytest
from support import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture
def text(cowl):
    """The statement that begins so, as the `nth` that does."""
    whole = "".join(path.read_text() for path in sorted(SHARED.glob("tutorials/[12]-*.txt")))
    whole = re.sub(r"'(hdfs://bigdata:8020|/tmp)?/(?=[a-z])", f"'{cowl.folder}/", whole)
    whole = whole.replace("'hive_sync.enable'= 'true'", "'hive_sync.enable'= 'false'")

    def find(start, nth=0, end=";"):
        found = re.findall(f"^ *({re.escape(start)}.*?{end})", whole, re.MULTILINE | re.DOTALL)
        return "\n".join(found) if nth is None else found[nth]

    return find


def trips_table(cowl, text):
    cowl.table = cowl.folder / "datas/hudi-warehouse/hudi_trips_cow"
    cowl.run("generate", "trips", "--rows", 10, "--output", "trips.parquet")
    options = ["--key", "uuid", "--ordering", "ts", "--partition", "partitionpath"]
    for _ in range(2):
        cowl.write(cowl.folder / "trips.parquet", *options)
    return text("create database") + text("use db_hudi") + text("CREATE EXTERNAL TABLE")


def test_hive_reads_the_trips(cowl, text):
    script = trips_table(cowl, text) + "".join(text("alter table", n) for n in range(3))
    rows = cowl.sql(script + text("SHOW PARTITIONS") + text("select * from tbl_hudi_trips"))
    assert rows[2] == ["country=asia/province=india/city=chennai"]
    assert [len(row) for row in rows] == [1] * 3 + [13] * 10
    assert all(row[6] == "/".join(row[10:]) for row in rows[3:])

    view = f"CREATE TEMPORARY VIEW hudi_trips_snapshot USING hudi OPTIONS (path '{cowl.table}');"
    queries = [text('spark.sql("', n, end='"\\)').split('"')[1] for n in range(2)]
    assert len(cowl.sql(view + queries[0])) == cowl.rows("count(*) FILTER (fare > 20)")[0][0]
    assert len(cowl.sql(view + queries[1])) == 10
    assert len(cowl.sql(view + "DESCRIBE FROM hudi_trips_snapshot")) == 15


@pytest.mark.parametrize("catalog", [[], ["--catalog=c"]], ids=["memory", "folder"])
def test_spark_sql(cowl, text, catalog):
    script = text("set hoodie", None) + text("CREATE TABLE test_hudi_hive")
    script += text("show create table") + text("insert into test_hudi_hive", None)
    for _ in range(2):
        query = (
            "SELECT _hoodie_partition_path, uuid, fare, begin_lat FROM test_hudi_hive ORDER BY 2"
        )
        [shown], *rows = cowl.sql(script + query, *catalog)
        assert "USING hudi" in shown
        assert rows == [
            ["partitionpath=china", "uuid-1", 35, 0.1],
            ["partitionpath=america", "uuid-2", 35, 0.1],
        ]


@pytest.mark.parametrize("name", ["t1", "flink_hudi_sink", "czs_hudi_hive"])
def test_flink_sql(cowl, text, name):
    script = text("set execution", None) + text("set sql-client") + text(f"CREATE TABLE {name}")
    script += text(f"INSERT INTO {name}") + "SET execution.runtime-mode=batch;"
    for _ in range(2):
        rows = cowl.sql(f"{script} SELECT * FROM {name} ORDER BY uuid", "--catalog=c")
        assert [row[0] for row in rows] == [f"id{n}" for n in range(2, 9)]
        assert rows[0] == ["id2", "Stephen", 33, "1970-01-01 00:00:02", "par1"]


def test_hive_reads_flinks_table_once_the_name_is_corrected(cowl, text):
    script = trips_table(cowl, text) + text("CREATE TABLE flink_hudi_sink")
    script += text("INSERT INTO flink_hudi_sink") + text("CREATE EXTERNAL TABLE", 1)
    wrong = text("alter table", 3)
    assert "`part` is not" in cowl.run("sql", "--catalog=c", "-c", script + wrong, status=1).stderr
    right = wrong.replace("tbl_hudi_trips", "flink_hudi_sink")
    script = f"USE db_hudi; SHOW PARTITIONS tbl_hudi_trips; {right} SELECT * FROM flink_hudi_sink"
    assert cowl.sql(script, "--catalog=c") == [
        ["id2", "Stephen", 33, "1970-01-01 00:00:02", "par1", "pat1"]
    ]


def test_the_table_api_program(cowl, text):
    with_defaults, unpartitioned = (text("create table t1", n, end=r"'\s*\)") for n in range(2))
    partitioned = unpartitioned.replace("with (", "PARTITIONED BY (`dt`) with (")
    insert = text('tableEnv.executeSql(String.format("insert').split('"')[1] % "t1"
    for _ in range(2):
        rows = cowl.sql(f"{partitioned}; {insert}; select * from t1")
        assert rows == [[1, "hudi", 10.0, 100, "2023-05-28"]]
    assert "the table has" in cowl.sql_error(with_defaults)
    assert "is partitioned" in cowl.sql_error(unpartitioned)
