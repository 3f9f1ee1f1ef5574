"""A fault of the storage is no message's, and a job that is to run for good waits it out."""

import pytest
from database_support import on
from lake_support import stored_on
from mirror_support import make_table
from stream_support import QUICKLY, Topic, eventually, ids, sink, stored_ids

# Remote storage is tried for 90 s before its error reaches a job.
OUTAGE_SECONDS = 150


def joining(topic, cowl, names):
    script = QUICKLY + topic.table("id BIGINT") + sink(cowl, "id BIGINT PRIMARY KEY, name STRING")
    return script + f"INSERT INTO t SELECT id, name FROM k JOIN hudi_scan('{names}') USING (id)"


@stored_on("s3")
def test_a_select_from_storage_that_is_down_is_worth_retrying(cowl, proxy):
    cowl.write(ids(1), "--key=id")
    proxy.rule = lambda *_: "cut"
    cowl.run("sql", "-c", f"FROM hudi_scan('{cowl.table}')", status=75)


def test_a_damaged_table_in_a_join_rejects_no_message(cowl, kafka):
    cowl.run("write", "names", cowl.file([{"id": 1, "name": "a"}]), "--key=id")
    [path] = cowl.folder.glob("names/*.parquet")
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + bytes(len(whole) // 3) + whole[4 + len(whole) // 3 :])
    topic = Topic(kafka)
    topic.send(*ids(1))
    command = ["sql", "--drain", "--reject-path=bad", "-c", joining(topic, cowl, "names")]
    assert path.name in cowl.run(*command, status=1).stderr
    assert not list(cowl.folder.glob("bad/*"))
    path.write_bytes(whole)
    cowl.run(*command)
    assert cowl.rows() == [[1, "a"]]


@pytest.mark.long
@stored_on("s3")
def test_a_stream_waits_for_the_storage_of_a_table_that_it_joins(cowl, kafka, proxy, job):
    names, cowl.table = cowl.table, cowl.folder / "t"
    cowl.run("write", names, cowl.file([{"id": 1, "name": "a"}]), "--key=id")
    topic = Topic(kafka)
    running = job("sql", "-c", joining(topic, cowl, names)).ready()
    proxy.rule = lambda *_: "503"
    topic.send(*ids(1))
    eventually(lambda: running.get("/readyz")[0], 503, seconds=OUTAGE_SECONDS)
    proxy.rule = None
    eventually(cowl.rows, [[1, "a"]])
    running.stop()


@pytest.mark.long
@stored_on("s3")
@on("postgres")
def test_a_stream_waits_while_its_database_and_its_storage_are_both_down(cowl, db, proxy, job):
    make_table(db, "s", rows=1)
    running = job("sql", "-c", db.script("id INT, v STRING")).ready()
    eventually(lambda: stored_ids(cowl), [1])
    proxy.rule = lambda *_: "503"
    db.server.stop()
    try:
        eventually(lambda: "Reduce your request rate" in running.log(), seconds=2 * OUTAGE_SECONDS)
    finally:
        proxy.rule = None
        db.server.start()
        db.reconnect()
    db.run("INSERT INTO s VALUES (2, 'b')")
    eventually(lambda: stored_ids(cowl), [1, 2])
    running.stop()
