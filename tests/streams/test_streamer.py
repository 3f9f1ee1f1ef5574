"""`cowl stream`, and the third and fourth tutorials' jobs."""

import json
import os
import re

import pytest
from lake_support import stored_on
from stream_support import Topic, eventually, ids, sink, stored_ids
from support import SHARED, needs_shared


def flags(cowl, topic):
    return [
        "stream",
        "--kafka-topic",
        topic.name,
        "--kafka-bootstrap-servers",
        topic.kafka.servers,
        "--target-base-path",
        cowl.table,
    ]


def test_the_structured_streaming_job(cowl, kafka, job):
    topic = Topic(kafka)
    topic.send({"user_id": -1})
    columns = "user_id BIGINT, station_time STRING, score INT, local_time TIMESTAMP_LTZ"
    source = {
        "topic": None,
        "properties.bootstrap.servers": None,
        "kafka.bootstrap.servers": kafka.servers,
        "subscribe": topic.name,
    }
    source |= {"startingOffsets": "latest", "failOnDataLoss": "true", "maxOffsetsPerTrigger": 3000}
    target = {
        f"hoodie.datasource.write.{name}.field": "user_id" for name in ("recordkey", "precombine")
    }
    target |= {
        "hoodie.datasource.write.partitionpath.field": "",
        "hoodie.table.name": "scores",
        "checkpointLocation": "c",
    }
    script = "SET execution.checkpointing.interval = '1 seconds';" + topic.table(columns, source)
    script += sink(cowl, columns, target) + "INSERT INTO t SELECT * FROM k"
    running = job("sql", "-c", script).ready()
    assert "taken to be in UTC" in running.log()
    running.kill()
    topic.send(
        *(
            {"user_id": n % 5, "station_time": "s", "score": n, "local_time": "2023-03-22 10:00:00"}
            for n in range(7000)
        )
    )
    running = job("sql", "-c", script).ready()
    eventually(lambda: running.metric("messages_total"), 7000)
    assert running.metric("commits_total") >= 3
    running.stop()
    assert cowl.rows() == [[n, "s", 6995 + n, "2023-03-22 10:00:00+00"] for n in range(5)]
    assert cowl.rows("DISTINCT _hoodie_partition_path") == [[""]]


@needs_shared
@stored_on("hdfs")
@pytest.mark.parametrize(("zone", "day"), [("Asia/Shanghai", "2020/10/29"), ("UTC", "2020/10/28")])
def test_the_flink_streamers_job(cowl, kafka, job, hdfs, lake, upload, zone, day):
    topic = Topic(kafka)
    [tutorial] = SHARED.glob("tutorials/4-*.txt")
    text = (
        tutorial.read_text()
        .replace("xxx:9092", kafka.servers)
        .replace("hudi_test_flink", topic.name)
    )
    text = re.sub("hdfs://olap/[a-z/]*/", f"{lake}/", text)
    arguments = re.search("SNAPSHOT.jar (--kafka-topic .*)", text)[1].split()
    upload(f"{lake}/schema.avsc", re.search('^{ "type":"record".*', text, re.MULTILINE)[0])
    properties = re.search("^hoodie.datasource.*", text, re.MULTILINE)[0]
    upload(f"{lake}/hudi-conf.properties", properties)
    assert "put each on a line of its own" in cowl.run("stream", *arguments, status=1).stderr
    upload(f"{lake}/hudi-conf.properties", re.sub(r"(?=hoodie\.|bootstrap\.)", "\n", properties))

    cowl.table = f"{lake}/hudi_on_flink"
    running = job("stream", *arguments, env={**os.environ, "TZ": zone}).ready()
    assert cowl.rows() == []
    row = {"ts": 1603921161580, "symbol": "s", "year": 120, "month": 10, "key": "k", "day": "1"}
    row |= dict.fromkeys(["high", "low", "close", "open"], 0.6200960168557579)
    count = f"SELECT count(1) FROM hudi_scan('{cowl.table}/*/*/*/*')"
    for start in (0, 450):
        topic.send(*({**row, "uuid": f"u{start + n}"} for n in range(450)))
        hdfs.fail_over()
        eventually(lambda: cowl.sql(count), [[start + 450]])
    running.stop()
    topic.send({**row, "uuid": "u0", "year": 121})
    cowl.run("stream", *arguments, "--drain", env={**os.environ, "TZ": "America/Lima"})
    found = cowl.sql(
        "SELECT _hoodie_partition_path, ts, year, high, count(*) "
        f"FROM hudi_scan('{cowl.table}') GROUP BY ALL ORDER BY ALL"
    )
    assert found == [
        [day, row["ts"], year, row["high"], count] for year, count in [(120, 899), (121, 1)]
    ]


def test_a_wider_schema_widens_the_table(cowl, kafka):
    topic = Topic(kafka)
    for kind, value in [("int", 1), ("long", 3_000_000_000)]:
        fields = [
            {"name": "uuid", "type": "string"},
            {"name": "ts", "type": "long"},
            {"name": "n", "type": kind},
        ]
        schema = json.dumps({"type": "record", "name": "r", "fields": fields})
        topic.send({"uuid": kind, "ts": 1, "n": value})
        cowl.run(*flags(cowl, topic), "--source-avro-schema", schema, "--drain")
    assert cowl.rows("n") == [[1], [3_000_000_000]]


def test_flags_beat_the_properties_and_an_existing_table_gives_the_columns(cowl, kafka):
    topic = Topic(kafka)
    topic.send(*ids(1, 1), b"{", None)
    schema = {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}
    assert "give --source-avro-schema-path" in cowl.run(*flags(cowl, topic), status=1).stderr
    new = [*flags(cowl, topic), "--source-avro-schema", json.dumps(schema), "--drain"]
    assert "--record-key-field" in cowl.run(*new, status=1).stderr
    assert not cowl.table.exists()
    properties = cowl.file(
        "\ufeffbootstrap.servers = wrong \r\n# note\r\n"
        "reject.path=${env:BAD}\r\nmax.poll.records=5",
        "properties",
    )
    log = cowl.run(
        *new, "--op=INSERT", "--props", properties, env={**os.environ, "BAD": "bad"}
    ).stderr
    assert "committed 2 rows of 4 messages in 1 commits; 1 were rejected, and 1 held no row" in log
    assert "max.poll.records has no effect" in log
    topic.send(*ids(2))
    cowl.run(*flags(cowl, topic), "--drain")
    assert stored_ids(cowl) == [1, 1, 2]
    assert (
        "fetch.min.byte is not supported"
        in cowl.run(*flags(cowl, topic), "-o", "fetch.min.byte=1", status=1).stderr
    )
