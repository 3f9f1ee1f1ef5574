"""Streams, signals and threads, and the examples."""

import signal
import subprocess
import sys
import threading

import pyarrow as pa
import pytest
from database_support import on
from mirror_support import make_table
from stream_support import Topic, eventually, ids
from support import ROOT

import cowl as library

ENDLESS = "SELECT count(*) FROM range(1e15::BIGINT) WHERE range % 7 = 9"


def stored(path):
    return sorted(library.Table(path).to_arrow("id")["id"].to_pylist())


def start(*arguments):
    def heed_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [sys.executable, "-u", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c)


def test_a_kafka_job_is_watched_stopped_and_resumed(kafka, tmp_path):
    topic, path = Topic(kafka), tmp_path / "t"
    source = {
        "topic": topic.name,
        "properties.bootstrap.servers": kafka.servers,
        "scan.startup.mode": "earliest-offset",
    }
    schema = pa.schema({"id": pa.int64()})
    topic.send(*ids(1, 2))
    with library.stream_kafka(path, source, schema, interval=0.05) as job:
        eventually(lambda: job.status().rows, 2)
        assert not job.wait(0.05) and job.status().state == "running"
    assert job.status().state == "ended"
    topic.send(*ids(3))
    assert library.stream_kafka(path, source, schema, drain=True).wait()
    assert stored(path) == [1, 2, 3]
    assert library.stream_table(tmp_path / "copy", path, drain=True).wait()
    assert stored(tmp_path / "copy") == [1, 2, 3]
    topic.send(b"{")
    with pytest.raises(library.InvalidError, match="offset 3"):
        library.stream_kafka(path, source, schema).wait()


def test_streams_in_sql(kafka, cowl):
    topic = Topic(kafka)
    topic.send(*ids(1, 2))
    with library.connect() as connection:
        connection.execute(topic.appending(cowl, {"scan.startup.mode": "earliest-offset"}))
        eventually(lambda: [s.pending_messages + s.messages for s in connection.streams()], [2])
        assert connection.execute("SELECT id FROM k LIMIT 2").fetchall() == [(1,), (2,)]
        with pytest.raises(library.InvalidError, match="LIMIT"):
            connection.execute("SELECT id FROM k")
    assert stored(cowl.table) == [1, 2]


@on("postgres")
def test_a_mirror(db, mirror):
    make_table(db, "orders")
    with library.mirror(mirror.url, mirror.lake) as job:
        eventually(
            lambda: [(t.name, t.phase) for t in job.status().tables], [("orders", "streaming")]
        )
    mirror.equals("orders")


def test_other_threads_run_during_a_call():
    connection = library.connect()
    errors = []

    def query():
        try:
            connection.execute(ENDLESS)
        except library.Error as error:
            errors.append(type(error))

    thread = threading.Thread(target=query)
    thread.start()
    thread.join(0.5)
    connection.close()
    thread.join()
    assert errors == [library.CancelledError]


@pytest.mark.parametrize(
    "call",
    [
        f"connection.execute({ENDLESS!r})",
        "table.write(pa.RecordBatchReader.from_batches(row.schema, itertools.repeat(row)))",
    ],
)
def test_ctrl_c_stops_a_call_and_leaves_all_usable(tmp_path, call):
    script = f"""
import itertools, sys, threading, cowl, pyarrow as pa
row = pa.record_batch({{"id": [1]}})
table, connection = cowl.Table.create(sys.argv[1], row.schema, key="id"), cowl.connect()
threading.Timer(0.3, print, ["begun"]).start()
try:
    {call}
except KeyboardInterrupt:
    print(table.timeline().num_rows, table.write(row).rows_inserted, end=" ")
    print(connection.execute("SELECT 2").fetchall())
"""
    with start("-c", script, tmp_path / "t") as process:
        assert process.stdout.readline() == "begun\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "0 1 [(2,)]\n"


def test_the_table_api_example(tmp_path):
    for _ in range(2):
        output = start(ROOT / "examples/first_table.py", tmp_path / "t1").communicate()[0]
        assert output == "[(1, 'hudi', 10.0, 100, '2023-05-28')]\n"


def test_the_streaming_example(kafka, cowl):
    topic = Topic(kafka)
    message = {"station_time": "s", "local_time": "2023-03-22 10:00:00"}
    with start(ROOT / "examples/kafka_scores.py", kafka.servers, topic.name, cowl.table) as process:
        next(line for line in process.stdout if line.startswith("running"))
        topic.send(*({"user_id": n % 2, "score": n, **message} for n in range(10)))
        next(line for line in process.stdout if "10" in line or line.endswith(" 2\n"))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert cowl.rows() == [[n, "s", 8 + n, "2023-03-22 10:00:00+00"] for n in range(2)]
