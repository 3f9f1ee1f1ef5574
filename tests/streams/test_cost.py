"""What a stream costs follows its messages, not their compression or the tables that it joins."""

import json

import pytest
from stream_support import QUICKLY, Topic, eventually, sink
from support import BINARY

from bench.measure import measure


@pytest.mark.parametrize(
    ("size", "count"), [(100_000, 8000), pytest.param(1000, 800_000, marks=pytest.mark.long)]
)
def test_a_backlog_that_compresses_well_is_read_within_the_limit(cowl, kafka, size, count):
    topic = Topic(kafka, partitions=4)
    producer = kafka.producer({"compression.type": "zstd", "linger.ms": 50})
    for number in range(count):
        producer.produce(topic.name, json.dumps({"id": number, "text": "x" * size}))
        if number % (50_000_000 // size) == 0:
            producer.flush(60)
    assert producer.flush(60) == 0
    script = topic.table("id BIGINT, text STRING") + sink(
        cowl, "id BIGINT PRIMARY KEY, size BIGINT"
    )
    script += "INSERT INTO t SELECT id, length(text) FROM k"
    command = [BINARY, "sql", "--drain", "-c", script, "--memory-limit", "300MB"]
    assert measure(command).peak_bytes < 300e6
    assert cowl.rows("count(*), count(DISTINCT id), min(size)") == [[count, count, size]]


def test_a_joined_table_is_read_again_only_once_it_changes(cowl, kafka, job):
    names = f"CREATE TABLE names USING hudi LOCATION '{cowl.folder}/names'"
    rows = "SELECT range AS id, 'n' || range AS name FROM range(5000)"
    cowl.sql(f"{names} TBLPROPERTIES (primaryKey = 'id') AS {rows}")
    topic = Topic(kafka)
    script = (
        f"{QUICKLY}{names};{topic.table('id INT')}{sink(cowl, 'id INT PRIMARY KEY, name STRING')}"
    )
    script += "INSERT INTO t SELECT k.id, name FROM k LEFT JOIN names ON k.id = names.id"
    running, wanted = job("sql", "-c", script), []

    def expect(key, name):
        topic.send({"id": key})
        wanted.append([key, name])
        eventually(cowl.rows, wanted)

    for key in range(4):
        expect(key, f"n{key}")
    [path] = cowl.folder.glob("names/*.parquet")
    whole = path.read_bytes()
    path.write_bytes(bytes(len(whole)))
    expect(4000, "n4000")
    path.write_bytes(whole)
    cowl.sql(f"{names}; UPDATE names SET name = 'new' WHERE id = 4001")
    expect(4001, "new")
    expect(9999, None)
    running.stop()
