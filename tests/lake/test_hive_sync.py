"""What Hive sync registers, as Hive's own classes read it back."""

import json
import os
from contextlib import closing

import pytest
from database_support import on
from lake_support import columns_of, sync_options, unique, values_of, with_metastore
from stream_support import QUICKLY, Topic, eventually, sink, with_options
from support import flags

from tools.loopback import free_ports
from tools.metastore import Metastore

on_each = with_metastore("2.3", "4.0.1")
on_newest = with_metastore("4.0.1")
KEYED = ["--key", "id", "--partition", "p"]


@pytest.fixture
def database():
    return unique("d")


def sync(cowl, metastore, database, *more):
    arguments = ["--metastore-uris", metastore.uri, "--database", database, *more]
    return [(row["action"], row["target"]) for row in cowl.verb("sync-hive", *arguments)]


@on_each
@pytest.mark.parametrize(("kind", "names"), [("cow", ["t"]), ("mor", ["t_ro", "t_rt"])])
def test_partitions_and_columns_follow_the_table(cowl, metastore, database, kind, names):
    options = sync_options(metastore, database)
    log = cowl.write("id,p,n\n1,a,1\n2,b,2\n3,,3\n", *KEYED, f"--type={kind}", *flags(options))
    assert "Hive" not in log
    assert metastore.tables(database) == names
    script = f"CREATE TABLE t USING hudi LOCATION 't' TBLPROPERTIES ({with_options(options)});"
    script += "ALTER TABLE t ADD COLUMNS (x MAP<STRING, STRUCT<Y: DECIMAL(5,2)>>);"
    cowl.sql(
        script + "ALTER TABLE t DROP PARTITION (p = 'a'); INSERT INTO t (id, p) VALUES (4, 'c')"
    )
    for name in names:
        table = metastore.table(database, name)
        wanted = {"id": "bigint", "n": "bigint", "x": "map<string,struct<y:decimal(5,2)>>"}
        assert columns_of(table) == wanted
        assert table["tableType"] == "EXTERNAL_TABLE"
        assert ("Realtime" in table["sd"]["inputFormat"]) == (name == "t_rt")
        assert table["parameters"]["last_commit_time_sync"] == cowl.instants()[-1]
        partitions = metastore.partitions(database, name)
        folders = ["__HIVE_DEFAULT_PARTITION__", "b", "c"]
        assert [p["values"] for p in partitions] == [[folder] for folder in folders]
        assert [p["sd"]["location"] for p in partitions] == [
            f"file:{cowl.table}/{f}" for f in folders
        ]
        assert all(columns_of(partition) == wanted for partition in partitions)
    assert sync(cowl, metastore, database) == []


@on_newest
@pytest.mark.parametrize(("supported", "wanted"), [("true", "timestamp"), ("false", "bigint")])
def test_timestamps_of_any_precision_are_registered_alike(
    cowl, metastore, database, supported, wanted
):
    options = sync_options(metastore, database, support_timestamp=supported)
    columns = "id INT PRIMARY KEY, a TIMESTAMP(3), b TIMESTAMP(6), c TIMESTAMP_LTZ(3)"
    time = "TIMESTAMP '2024-05-06 07:08:09.123'"
    script = sink(cowl, columns, options) + f"INSERT INTO t VALUES (1, {time}, {time}, {time})"
    cowl.run("sql", "-c", script, env={**os.environ, "TZ": "Asia/Shanghai"})
    assert sync(cowl, metastore, database) == []
    assert columns_of(metastore.table(database, "t")) == {
        "id": "int",
        **dict.fromkeys("abc", wanted),
    }
    query = f"SELECT epoch_ms(a), epoch_ms(b), epoch_ms(c) FROM {database}.t"
    assert cowl.sql(query, "--catalog", metastore.uri) == [[1714979289123] * 3]


@on_each
def test_names_keep_their_case_in_files_and_lose_it_in_hive(cowl, metastore, database):
    cowl.table = cowl.folder / "OrderLines"
    cowl.write("OrderID,Amount,Region\n1,2,North East\n", "--key=OrderID", "--partition=Region")
    name = f"{database}.orderlines"
    assert sync(cowl, metastore, database) == [
        ("registered", name),
        ("registered", f"{name} (North East)"),
    ]
    assert sync(cowl, metastore, database) == []
    table = metastore.table(database, "orderlines")
    assert list(columns_of(table)) == ["orderid", "amount"]
    assert [key["name"] for key in table["partitionKeys"]] == ["region"]
    schema = json.loads(table["parameters"]["spark.sql.sources.schema.part.0"])
    assert [field["name"] for field in schema["fields"]][5:] == ["OrderID", "Amount", "Region"]
    assert cowl.sql(f"SELECT amount, region FROM {name}", "--catalog", metastore.uri) == [
        [2, "North East"]
    ]
    for odd in ["3d_size", "unit-price", "$ref"]:
        assert odd in cowl.refuses(f"OrderID,Region,{odd}\n1,a,1\n")


@on_newest
@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({}, ["2024-05-06"]),
        ({"hive_sync.partition_fields": "y,m,d"}, ["2024", "05", "06"]),
        ({"hoodie.datasource.write.partitionpath.urlencode": "true"}, ["2024/05/06"]),
        ({"hoodie.datasource.write.hive_style_partitioning": "true"}, ["2024/05/06"]),
    ],
)
def test_a_slashed_date_is_one_value_unless_each_level_is_named(
    cowl, metastore, database, options, values
):
    cowl.write(
        "id,p\n1,2024/05/06\n",
        *KEYED,
        "--text=p",
        *flags(sync_options(metastore, database) | options),
    )
    assert values_of(metastore, database, "t") == [values]
    assert sync(cowl, metastore, database) == []


@on_newest
def test_a_wide_schema_is_registered_in_parts(cowl, metastore, database):
    cowl.write([{f"column_{n}": n for n in range(300)}], *flags(sync_options(metastore, database)))
    parameters = metastore.table(database, "t")["parameters"]
    count = int(parameters["spark.sql.sources.schema.numParts"])
    parts = [parameters[f"spark.sql.sources.schema.part.{n}"] for n in range(count)]
    assert max(map(len, parts)) == 4000
    assert len(json.loads("".join(parts))["fields"]) == 305


@on_newest
def test_a_restore_takes_its_partitions_away(cowl, metastore, database):
    options = flags(sync_options(metastore, database))
    cowl.write("id,p\n1,a\n", *KEYED, *options)
    cowl.verb("savepoint")
    cowl.write("id,p\n2,b\n", *options)
    cowl.verb("restore")
    cowl.write("id,p\n3,c\n", *options)
    assert values_of(metastore, database, "t") == [["a"], ["c"]]


@on_newest
def test_a_wrong_address_or_a_taken_name_is_named(cowl, metastore, database):
    assert "no metastore is named" in cowl.refuses("id\n1\n", "-o", "hive_sync.enable=true")
    cowl.write("id\n1\n")
    closed = f"thrift://127.0.0.1:{free_ports(1)[0]}"
    command = ["table", "sync-hive", cowl.table, "--database", database, "--metastore-uris"]
    assert f"{closed} does not answer" in cowl.run(*command, closed, status=75).stderr
    assert "give thrift://HOST:PORT" in cowl.run(*command, "host:9083", status=1).stderr
    cowl.run(*command, f"{closed},{metastore.uri}")

    first, cowl.table = cowl.table, cowl.folder / "other/t"
    log = cowl.write("id\n2\n", *flags(sync_options(metastore, database)))
    assert f"that of another table, at file:{first}" in log
    assert cowl.rows() == [[2]]
    assert metastore.table(database, "t")["sd"]["location"] == f"file:{first}"


@with_metastore("2.3")
def test_a_job_goes_on_while_the_metastore_is_down(cowl, metastore, database, kafka, job):
    topic = Topic(kafka)
    options = sync_options(metastore, database)
    options |= {"archive.min_commits": 2, "archive.max_commits": 3, "clean.retain_commits": 1}
    script = QUICKLY + topic.table("id INT, p STRING")
    script += sink(cowl, "id INT PRIMARY KEY, p STRING", options, "PARTITIONED BY (p)")
    running = job("sql", "-c", script + "INSERT INTO t FROM k").ready()
    topic.send({"id": 0, "p": "p0"})
    eventually(
        lambda: metastore.table(database, "t") and values_of(metastore, database, "t"), [["p0"]]
    )
    metastore.stop()
    try:
        for number in range(1, 12):
            topic.send({"id": number, "p": f"p{min(number, 5)}"})
            eventually(lambda: running.metric("rows_total"), number + 1)
        eventually(lambda: running.metric("hive_sync_behind"), 1)
        assert running.metric("hive_sync_failures_total") > 0
        assert "does not answer" in running.get("/")[1]
        eventually(lambda: sum(entry["archived"] for entry in cowl.verb("timeline")) > 6)
    finally:
        metastore.start()
    eventually(lambda: values_of(metastore, database, "t"), [[f"p{n}"] for n in range(6)])
    eventually(lambda: running.metric("hive_sync_behind"), 0)
    assert "has caught up" in running.stop()


@pytest.mark.parametrize("version", ["4.0.1", pytest.param("2.3", marks=pytest.mark.long)])
def test_a_metastore_under_kerberos(cowl, kdc, version):
    cowl.write("id,p\n1,a\n", *KEYED)
    with closing(Metastore(version, kdc)) as metastore:
        command = ["table", "sync-hive", cowl.table, "--metastore-uris", metastore.uri]
        secured = [*command, "-o", "hive.metastore.sasl.enabled=true", "-o"]
        key = "hive.metastore.kerberos.principal"
        alice = {**os.environ, **kdc.variables("alice")}
        stranger = {**alice, "KRB5_CLIENT_KTNAME": f"FILE:{cowl.folder}/none"}
        kdc.keytab("other/127.0.0.1")
        for arguments, variables in [
            (command, alice),
            ([*secured, f"{key}={metastore.principal}"], stranger),
            ([*secured, f"{key}=other/127.0.0.1@{kdc.realm}"], alice),
        ]:
            refused = cowl.run(*arguments, status=None, env=variables)
            assert refused.returncode in (1, 75)
            assert "the login to the metastore" in refused.stderr
        cowl.run(*secured, f"{key}=hive/_HOST@{kdc.realm}", env=alice)
        assert values_of(metastore, "default", "t") == [["a"]]


@on_each
@on("postgres")
def test_a_mirrors_names_comments_and_changed_columns(db, mirror, metastore):
    db.run(
        'CREATE TABLE "订单" (id INT PRIMARY KEY, gone BYTEA, at TIMESTAMP, n INT)',
        """COMMENT ON TABLE "订单" IS 'what''s sold'""",
        """COMMENT ON COLUMN "订单".n IS '数量'""",
        """INSERT INTO "订单" VALUES (1, 'x', '2024-01-02 03:04:05', 2)""",
    )
    mirror.drain("--catalog", metastore.uri)
    db.run('ALTER TABLE "订单" DROP gone', 'UPDATE "订单" SET n = 3')
    mirror.drain("--catalog", metastore.uri)
    table = metastore.table(db.name, "u8ba2u5355_rt")
    assert columns_of(table) == {"id": "int", "at": "bigint", "n": "int"}
    assert table["parameters"]["comment"] == "what's sold"
    assert table["sd"]["cols"][-1]["comment"] == "数量"
