"""What Hudi's guides to SQL use: catalogs, procedures, indexes and the change log."""

import json

import pyarrow as pa
import pytest
from lake_support import stored_on

TABLE = """CREATE TABLE t (id INT, name STRING, ts BIGINT, day DATE, p STRING) USING hudi
    PARTITIONED BY (p) TBLPROPERTIES (primaryKey = 'id', preCombineField = 'ts', type = 'mor',
    'hoodie.table.cdc.enabled' = 'true', 'hoodie.parquet.small.file.limit' = '0') LOCATION 't';"""
CHANGES = """INSERT INTO t VALUES (1, 'a', 1, DATE '1970-01-03', 'x'), (2, NULL, 1, NULL, 'y');
    UPDATE t SET name = 'b', ts = 2 WHERE id = 1; DELETE FROM t WHERE id = 2;"""


def records(cowl, sql):
    output = cowl.run("sql", "--format=jsonl", "-c", sql).stdout
    return [json.loads(line) for line in output.splitlines()]


def call(cowl, name, **arguments):
    given = "".join(f", {key} => '{value}'" for key, value in arguments.items())
    return records(cowl, TABLE + f"CALL {name}(table => 't'{given})")


@stored_on("disk", "s3")
def test_a_catalog_in_a_folder(cowl, lake, upload):
    catalog = f"CREATE CATALOG c WITH ('type' = 'hudi', 'catalog.path' = '{lake}/root');"
    script = """CREATE DATABASE c.shop; USE CATALOG c; USE shop;
        CREATE TABLE Orders (id INT PRIMARY KEY NOT ENFORCED, at TIMESTAMP(3), twice AS id * 2);
        CREATE TABLE parts (uuid STRING, p STRING) PARTITIONED BY (p) WITH ('table.type' = 'mor');
        INSERT INTO orders VALUES (1, TIMESTAMP '2024-01-02 03:04:05');"""
    for _ in range(2):
        cowl.sql(catalog + script)
    assert cowl.sql(catalog + "SELECT id, twice FROM c.shop.orders") == [[1, 2]]
    assert cowl.sql(f"SELECT id FROM hudi_scan('{lake}/root/shop/Orders')") == [[1]]
    assert cowl.sql(catalog + "SHOW TABLES IN c.shop") == [["Orders"], ["parts"]]
    for statement in [
        "CREATE VIEW c.shop.v AS SELECT 1",
        "CREATE TABLE c.shop.d (a INT) WITH ('connector' = 'datagen')",
    ]:
        assert "TEMPORARY" in cowl.sql_error(catalog + statement)
    # A table of Flink's own has only these properties beside it.
    cowl.table = f"{lake}/root/shop/flinks"
    cowl.write([{"id": 7, "v": "x"}], "--key=id")
    options = "connector=hudi\npk.columns=id\npk.constraint.name=PK_id\n"
    if lake.startswith("s3"):
        upload(f"{cowl.table}/.hoodie/table_option.properties", options)
    else:
        (cowl.folder / "root/shop/flinks/.hoodie/table_option.properties").write_text(options)
    assert cowl.sql(catalog + "SELECT * FROM c.shop.flinks") == [[7, "x"]]
    assert cowl.sql(catalog + "DROP DATABASE c.shop CASCADE; USE CATALOG c; SHOW DATABASES") == [
        ["default"]
    ]
    assert "no Hudi table" in cowl.sql_error(f"FROM hudi_scan('{lake}/root/shop/Orders')")


def test_the_change_log_has_each_commits_images(cowl):
    cowl.sql(TABLE + CHANGES)
    cowl.verb("compact")
    first, second, third, _ = cowl.instants()

    def changes(*bounds):
        given = ", ".join(f"'{bound}'" for bound in bounds)
        rows = cowl.sql(TABLE + f"SELECT * FROM hudi_table_changes('t', 'cdc', {given})")

        def shown(image):
            return image and [json.loads(image)[name] for name in ("id", "name", "day")]

        return sorted(([at, op, shown(old), shown(new)] for op, at, old, new in rows), key=str)

    update = [second, "u", [1, "a", 2], [1, "b", 2]]
    assert changes("earliest") == [
        [first, "i", None, [1, "a", 2]],
        [first, "i", None, [2, None, None]],
        update,
        [third, "d", [2, None, None], None],
    ]
    assert changes(first, second) == [update]
    assert changes(third) == []


def test_indexes(cowl):
    cowl.sql(TABLE + CHANGES)
    script = """SET hoodie.write.lock.provider =
            org.apache.hudi.client.transaction.lock.InProcessLockProvider;
        CREATE INDEX record_index ON t (id); CREATE INDEX column_stats ON t (ts);
        CREATE INDEX by_name ON t (name); DROP INDEX secondary_index_by_name ON t;
        CREATE INDEX by_day ON t USING column_stats(ts) OPTIONS(expr = 'from_unixtime');"""
    log = cowl.run("sql", "-c", TABLE + script).stderr
    assert "by_name is not built" in log and "by_day is not built" in log
    assert [row[0] for row in cowl.sql(TABLE + "SHOW INDEXES FROM t")] == [
        "column_stats",
        "record_index",
    ]
    assert cowl.sql(
        TABLE
        + "SELECT key, recordIndexMetadata.partitionName FROM hudi_metadata('t') WHERE type = 5"
    ) == [["1", "p=x"]]
    stats = "SELECT max(ColumnStatsMetadata.maxValue.member6.value) FROM hudi_metadata('t')"
    assert cowl.sql(
        TABLE + stats + " WHERE type = 3 AND ColumnStatsMetadata.columnName = 'name'"
    ) == [["b"]]
    assert call(cowl, "show_metadata_table_partitions") == [
        {"partition": "p=x"},
        {"partition": "p=y"},
    ]
    assert "already exists" in cowl.sql_error(TABLE + "CREATE INDEX record_index ON t (id)")
    assert "table's key" in cowl.sql_error(TABLE + "CREATE INDEX record_index ON t (name)")
    dropping = "DROP INDEX record_index ON t; DROP INDEX IF EXISTS record_index ON t;"
    assert cowl.sql(TABLE + dropping + "SHOW INDEXES FROM t") == [
        ["column_stats", "column_stats", ""]
    ]
    assert "has no index" in cowl.sql_error(TABLE + "DROP INDEX record_index ON t")
    assert cowl.verb("check") == []


def test_procedures_look_after_a_table(cowl):
    cowl.sql(TABLE + CHANGES)
    last = cowl.instants()[-1]
    assert call(cowl, "rollback_to_instant", instant_time=last) == [{"rollback_result": True}]
    [rollback] = call(cowl, "show_rollbacks")
    assert rollback["rollback_instant"] == last and rollback["total_files_deleted"] > 0
    assert (
        call(cowl, "show_rollback_detail", instant_time=rollback["instant"])[0]["partition"]
        == "p=y"
    )
    [clustering] = call(cowl, "run_clustering", order="id", show_involved_partition="true")
    assert clustering["involved_partitions"] == "p=x,p=y" and clustering["state"] == "COMPLETED"
    call(cowl, "drop_partition", partition="p=y")
    [clean] = call(cowl, "run_clean", retain_commits=1)
    assert call(cowl, "show_cleans")[0]["total_files_deleted"] == clean["total_files_deleted"] > 0
    assert (
        call(cowl, "show_cleans_metadata", filter='partition_path = "p=x"')[0][
            "success_delete_files"
        ]
        > 0
    )
    assert call(cowl, "show_clean_plans")[0]["total_partitions_to_clean"] == 2
    assert cowl.rows("id") == [[1]]
    call(cowl, "truncate_table")
    assert cowl.rows("id") == []


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("run_clustering(table => 't', predicate => 'p = 1')", "argument predicate"),
        ("show_commit_files(table => 't')", "needs instant_time"),
        ("show_commits(table => 't', limit => 'x')", "whole number"),
        ("downgrade_table(table => 't', to_version => 'SIX')", "downgrade_table is not supported"),
    ],
)
def test_what_a_procedure_cannot_do_is_refused(cowl, statement, cause):
    assert cause in cowl.sql_error(TABLE + f"CALL {statement}")


def test_a_table_of_files_without_a_location_has_a_folder_of_its_own(cowl):
    table = "CREATE TABLE source (id INT) USING parquet;"
    assert cowl.sql(table + "SELECT * FROM source") == []
    assert cowl.sql(table + "INSERT INTO source VALUES (1); SELECT * FROM source") == [[1]]
    assert "already has files" in cowl.sql_error(table)
    again = "INSERT INTO source VALUES (2); DROP TABLE source;" + table + "SELECT * FROM source"
    assert cowl.sql(table + again, "--catalog=names") == []


@pytest.mark.parametrize("version", [8, 9])
def test_partition_statistics_cover_a_renamed_column_when_a_write_adds_one(cowl, version):
    cowl.sql(f"""CREATE TABLE t (id INT, b INT, p INT) USING hudi PARTITIONED BY (p) LOCATION 't'
        TBLPROPERTIES (primaryKey = 'id', 'hoodie.write.table.version' = '{version}',
        'hoodie.metadata.index.partition.stats.enable' = 'true');
        INSERT INTO t VALUES (1, 10, 1); ALTER TABLE t RENAME COLUMN b TO e""")
    row = {"id": 2, "e": 40, "added": 1, "p": 1}
    cowl.write(
        pa.Table.from_pylist([row], pa.schema(dict.fromkeys(row, pa.int32()))),
        *("--option", "hoodie.parquet.small.file.limit=0"),
    )
    assert len(list((cowl.table / "p=1").glob("*.parquet"))) == 2
    assert cowl.sql(f"""SELECT s.minValue.member1.value, s.maxValue.member1.value, s.nullCount
        FROM (SELECT ColumnStatsMetadata s FROM hudi_metadata('{cowl.table}') WHERE type = 6)
        WHERE s.columnName = 'e'""") == [[10, 40, 0]]
