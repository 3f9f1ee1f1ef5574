"""The metastore as the SQL catalog."""

import pytest
from lake_support import columns_of, unique, values_of, with_metastore

from tools.hdfs import write_site
from tools.loopback import free_ports


@pytest.fixture
def database(cowl, metastore):
    name = unique("d")
    cowl.sql(f"CREATE DATABASE {name}", "--catalog", metastore.uri)
    return name


@pytest.fixture
def sql(cowl, metastore, database):
    """Each call is a new process."""
    return lambda text: cowl.sql(f"USE {database}; {text}", "--catalog", metastore.uri)


@with_metastore("2.3", "4.0.1")
@pytest.mark.sample(1)
def test_tables_and_views_last_from_one_run_to_the_next(cowl, metastore, database, sql):
    script = """
        CREATE TABLE Managed (id INT, p STRING) USING hudi PARTITIONED BY (p)
            TBLPROPERTIES (primaryKey = 'id', type = 'mor');
        CREATE TABLE flinks (id INT PRIMARY KEY, twice AS id * 2 COMMENT '双')
            WITH ('connector' = 'hudi', 'path' = 'f');
        CREATE TABLE numbers (id INT) WITH ('connector' = 'datagen', 'number-of-rows' = '2',
            'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '2');
        CREATE VIEW v AS SELECT id, twice, p FROM managed JOIN flinks USING (id);
    """
    sql(script)
    sql(script + "INSERT INTO flinks FROM numbers; INSERT INTO managed VALUES (1, 'a'), (2, 'b')")
    assert sql("FROM v ORDER BY 1") == [[1, 2, "a"], [2, 4, "b"]]
    assert sql("SHOW TABLES") == [["flinks"], ["Managed"], ["numbers"], ["v"]]
    assert values_of(metastore, database, "managed") == [["a"], ["b"]]
    sql("ALTER TABLE managed ADD COLUMNS (x DATE); ALTER TABLE managed DROP PARTITION (p = 'a')")
    assert columns_of(metastore.table(database, "managed")) == {"id": "int", "x": "date"}
    assert values_of(metastore, database, "managed") == [["b"]]
    assert sql("SELECT id, x FROM managed_rt") == [[2, None]]

    folder = metastore.warehouse / f"{database}.db/managed"
    assert (folder / ".hoodie").is_dir()
    sql(f"USE default; DROP DATABASE {database} CASCADE")
    assert database not in metastore.databases()
    assert not folder.exists() and (cowl.folder / "f/.hoodie").is_dir()


@with_metastore("4.0.1")
def test_flinks_catalogs_stand_beside_the_default_one(cowl, metastore, database):
    write_site(cowl.folder / "hive-site.xml", {"hive.metastore.uris": metastore.uri})
    start = f"""
        CREATE CATALOG lake WITH ('type' = 'hudi', 'mode' = 'hms', 'hive.conf.dir' = '.',
            'catalog.path' = 'warehouse', 'default-database' = '{database}_own');
        CREATE CATALOG h WITH ('type' = 'hive', 'hive-conf-dir' = '{cowl.folder}');
    """
    script = """
        CREATE TABLE t (id INT PRIMARY KEY) WITH ('connector' = 'hudi', 'path' = 'local');
        INSERT INTO t VALUES (1);
        USE CATALOG lake;
        CREATE TABLE t (id INT PRIMARY KEY) WITH ('connector' = 'hudi');
        CREATE VIEW v AS FROM t;
        INSERT INTO t SELECT id + 1 FROM default_catalog.default_database.t;
        SHOW CURRENT CATALOG; SHOW CATALOGS; SHOW CURRENT DATABASE;
    """
    shown = [["lake"], ["default_catalog"], ["h"], ["lake"], [f"{database}_own"]]
    assert cowl.sql(start + script) == shown
    assert (cowl.folder / f"warehouse/{database}_own/t/.hoodie").is_dir()
    assert cowl.sql(f"{start} DROP CATALOG lake; FROM h.{database}_own.v") == [[2]]
    for statement, message in [
        ("USE CATALOG nowhere", "there is no catalog nowhere"),
        ("INSERT INTO nowhere.d.t VALUES (1)", "there is no catalog nowhere"),
        ("USE CATALOG h; DROP CATALOG h", "is in use"),
        ("CREATE CATALOG c WITH ('type' = 'hudi', 'mode' = 'dfs')", "needs 'catalog.path'"),
        ("CREATE CATALOG c WITH ('type' = 'hive', 'conf' = '.')", "option conf is not supported"),
        ("CREATE TABLE h.default.`a b` (id INT) USING hudi", "cannot hold the name a b"),
    ]:
        assert message in cowl.sql_error(start + statement)


@with_metastore("2.3")
def test_a_table_of_flinks_hive_catalog_is_read_by_name(cowl, metastore, database, sql):
    """Its parameters are those that Flink's HiveCatalog stores for a connector's table."""
    cowl.write("id,p\n1,a\n", "--key=id", "--partition=p")
    parameters = {"connector": "hudi", "path": cowl.table, "schema.primary-key.columns": "id"}
    parameters["partition.keys.0.name"] = "p"
    for n, (name, kind) in enumerate(
        [("id", "BIGINT NOT NULL"), ("p", "VARCHAR(2147483647)"), ("q", "STRING")]
    ):
        parameters |= {f"schema.{n}.name": name, f"schema.{n}.data-type": kind}
    parameters["schema.2.expr"] = "UPPER(`p`)"
    metastore.create(
        database, "t", {f"flink.{key}": str(value) for key, value in parameters.items()}
    )
    metastore.create(database, "plain", {})
    assert sql("INSERT INTO t VALUES (2, 'b'); FROM t ORDER BY 1") == [[1, "a", "A"], [2, "b", "B"]]
    assert sql("SHOW TABLES") == [["plain"], ["t"]]
    for statement in ("FROM", "DROP TABLE"):
        log = cowl.run(
            "sql", "--catalog", metastore.uri, "-c", f"{statement} {database}.plain", status=1
        ).stderr
        assert "not Hudi's" in log or "not a Hudi table" in log


def test_a_metastore_that_does_not_answer_is_named(cowl):
    uri = f"thrift://127.0.0.1:{free_ports(1)[0]}"
    assert (
        f"{uri} does not answer"
        in cowl.run("sql", "--catalog", uri, "-c", "FROM t", status=75).stderr
    )


@with_metastore("2.3")
def test_drop_keeps_files_that_the_name_did_not_make(cowl, metastore, database, sql):
    create = "CREATE TABLE t (id INT) USING hudi TBLPROPERTIES (primaryKey = 'id');"
    cowl.sql(f"""
        CREATE CATALOG c WITH ('type' = 'hudi', 'mode' = 'hms', 'uri' = '{metastore.uri}',
            'table.external' = 'true');
        USE CATALOG c; USE {database}; {create} INSERT INTO t VALUES (1); DROP TABLE t""")
    for _ in range(2):
        assert sql(f"{create} FROM t SELECT id; DROP TABLE t") == [[1]]


@with_metastore("2.3")
def test_another_engines_table_is_not_replaced_and_shows_no_secret(cowl, metastore, database, sql):
    cowl.write("id\n1\n", "--key=id")
    parameters = {"connector": "mysql-cdc", "password": "hunter2", "schema.0.name": "id"}
    parameters["schema.0.data-type"] = "INT"
    metastore.create(database, "t", {f"flink.{key}": value for key, value in parameters.items()})
    assert "hunter2" not in str(sql("SHOW CREATE TABLE t"))
    create = f"""CREATE EXTERNAL TABLE {database}.t (id BIGINT) STORED AS
        INPUTFORMAT 'org.apache.hudi.hadoop.HoodieParquetInputFormat'
        OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat'
        LOCATION '{cowl.table}'"""
    log = cowl.run("sql", "--catalog", metastore.uri, "-c", create, status=1).stderr
    assert "another engine's table" in log


@with_metastore("2.3")
def test_a_hive_table_with_a_partition_elsewhere_is_refused(cowl, metastore, database, sql):
    cowl.write("id,p\n1,a\n", "--key=id", "--partition=p")
    sql(f"""CREATE EXTERNAL TABLE t (id BIGINT) PARTITIONED BY (p STRING) STORED AS
        INPUTFORMAT 'org.apache.hudi.hadoop.HoodieParquetInputFormat'
        OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat'
        LOCATION '{cowl.table}'; ALTER TABLE t ADD PARTITION (p = 'a') LOCATION 'a'""")
    assert sql("SELECT id, p FROM t") == [[1, "a"]]
    metastore.move_partitions(database, "t", f"file:{cowl.folder}/elsewhere")
    query = f"SELECT * FROM {database}.t"
    log = cowl.run("sql", "--catalog", metastore.uri, "-c", query, status=1).stderr
    assert "elsewhere is outside the folder of t" in log
