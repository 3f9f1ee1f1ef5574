"""Spark with Java Hudi and Cowl find each other's tables by name, in a metastore, on HDFS."""

import re
from contextlib import closing

import pytest
from database_support import PASSWORD, MysqlShop, PostgresShop
from lake_support import unique, values_of
from support import SHARED, needs_shared

from tools.java_hudi import QUICK_START, WRITE_DEFAULTS, JavaHudi


@pytest.fixture
def sql(cowl, hdfs, metastores, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hdfs.conf_dir))
    return lambda text: cowl.sql(text, "--drain", "--catalog", metastores("2.3").uri)


@pytest.fixture(scope="module")
def spark(hdfs, metastores, tmp_path_factory):
    hadoop = {**hdfs.client_settings(), "hive.metastore.uris": metastores("2.3").uri}
    settings = {f"spark.hadoop.{key}": str(value) for key, value in hadoop.items()}
    settings["spark.sql.catalogImplementation"] = "hive"
    with closing(
        JavaHudi("1.2.0", tmp_path_factory.mktemp("spark"), settings=QUICK_START | settings)
    ) as java:
        for key, value in WRITE_DEFAULTS.items():
            java.run(f"SET {key} = {value}")
        # Spark would sync over JDBC, to a server that is not there.
        java.run("SET hoodie.datasource.meta.sync.enable = false")
        yield java


def test_each_reads_and_writes_what_the_other_registered(sql, spark):
    database = unique("d")
    spark.run(f"CREATE DATABASE {database} LOCATION 'hdfs://olap/{database}'")
    definition = (
        "(id INT, city STRING, Fare DOUBLE) USING hudi PARTITIONED BY (city) TBLPROPERTIES "
    )
    definition += "(primaryKey = 'id', type = 'mor', preCombineField = 'Fare')"
    java, own = f"{database}.javas", f"{database}.own"
    spark.run(f"CREATE TABLE {java} {definition}")
    sql(f"CREATE TABLE {own} {definition}; INSERT INTO {own} VALUES (1, 1.5, 'a')")
    spark.run(f"INSERT INTO {java} VALUES (1, 1.5, 'a')")
    spark.run(f'CREATE VIEW {database}.v AS SELECT `id`, nvl(city, "none") AS c FROM {java}')
    for name in (java, own):
        sql(f"INSERT INTO {name} VALUES (2, 2.5, 'b')")
        spark.run(f"REFRESH TABLE {name}")
        spark.run(f"UPDATE {name} SET Fare = 3.5 WHERE id = 2")
        query = f"SELECT * FROM {name} ORDER BY id"
        assert sql(query) == spark.run(query)
        assert [row[5:] for row in sql(query)] == [[1, 1.5, "a"], [2, 3.5, "b"]]
    assert sql(f"FROM {database}.v ORDER BY 1") == [[1, "a"], [2, "b"]]


@needs_shared
def test_the_first_tutorial_from_start_to_end(cowl, sql, spark, hdfs, metastores, servers):
    metastore = metastores("2.3")
    mysql, postgres = MysqlShop(servers("mysql-8.0"), cowl), PostgresShop(servers("postgres"), cowl)
    mysql.run(
        "CREATE TABLE tbl_users (id BIGINT PRIMARY KEY, name TEXT, birthday DATETIME, ts DATETIME)",
        "INSERT INTO tbl_users VALUES (1, 'ann', '1990-01-02', NULL), (2, 'bo', NULL, NOW())",
    )
    postgres.run(
        "CREATE TABLE test (id INT PRIMARY KEY, username TEXT)",
        "INSERT INTO test VALUES (1, 'zoe'), (2, 'kim')",
    )

    text = next(SHARED.glob("tutorials/1-*.txt")).read_text()
    text = text.replace("thrift://bigdata:9083", metastore.uri)
    text = text.replace("bigdata:8020", f"127.0.0.1:{hdfs.rpc_ports[hdfs.active]}")
    text = text.replace("'bigdata'", "'127.0.0.1'")
    for shop, port, login, database in [
        (mysql, 3306, "root", "hudi"),
        (postgres, 5432, "postgres", "mydb"),
    ]:
        text = text.replace(f"'{port}'", f"'{shop.server.port}'")
        text = text.replace(f"'username' = '{login}'", f"'username' = '{shop.name}'")
        text = text.replace(f"'password' = '{login}'", f"'password' = '{PASSWORD}'")
        text = text.replace(f"'database-name' = '{database}'", f"'database-name' = '{shop.name}'")
    starts = "set|create|use|alter|show|select|insert"
    statements = re.findall(f"^(?:{starts}) .*?;", text, re.MULTILINE | re.DOTALL | re.IGNORECASE)
    assert len(statements) == 39
    # The tutorial's own slip, which tests/cli/test_tutorials.py sees refused.
    script = "\n".join(statements).replace(
        "tbl_hudi_trips add if not exists partition(`part`", "flink_hudi_sink add partition(`part`"
    )

    cowl.table = "/datas/hudi-warehouse/hudi_trips_cow"
    cowl.run("generate", "trips", "--rows", 10, "--output", "trips.parquet")
    cowl.write(
        cowl.folder / "trips.parquet", "--key=uuid", "--ordering=ts", "--partition=partitionpath"
    )
    run = cowl.run("sql", "--drain", "--format=csv", "--catalog", metastore.uri, "-c", script)
    assert run.stdout.count(",rider-") == 10
    assert "default.czs_hive is another table's" in run.stderr
    assert values_of(metastore, "db_hudi", "flink_hudi_sink") == [["pat1"]]
    assert values_of(metastore, "db_hudi", "test_hudi_hive") == []

    mysql.run("UPDATE tbl_users SET birthday = '1991-03-04' WHERE id = 1")
    postgres.run("UPDATE test SET username = 'amy' WHERE id = 1", "DELETE FROM test WHERE id = 2")
    sql("USE db_hudi;" + script[script.index("CREATE TABLE users_source_mysql") :])
    assert ["19910304"] in values_of(metastore, "default", "czs_hive_rt")
    people = [[f"id{n}"] for n in range(2, 9)]
    for query, wanted in [
        ("SELECT uuid FROM default.czs_hive", people),
        ("SELECT uuid FROM db_hudi.t1", people),
        (
            "SELECT uuid, partitionpath FROM db_hudi.test_hudi_hive",
            [["uuid-1", "china"], ["uuid-2", "america"]],
        ),
        (
            "SELECT id, name, part FROM default.czs_hive_rt",
            [[1, "ann", "19910304"], [2, "bo", None]],
        ),
        (
            "SELECT id, name, part FROM default.czs_hive_ro",
            [[1, "ann", "19910304"], [2, "bo", None]],
        ),
        ("SELECT id, name FROM default.hudi_hive_rt", [[1, "amy"]]),
        ("SELECT id, name FROM default.hudi_hive_ro", [[1, "amy"]]),
    ]:
        assert spark.run(query + " ORDER BY 1") == sql(query + " ORDER BY 1") == wanted, query
    mysql.close()
    postgres.close()
