"""Servers that fall silent, or change their role, under a running job."""

import os
import re
import signal
import threading
from contextlib import closing

import pytest
from database_support import PostgresShop, on, traffic
from lake_support import stored_on
from mirror_support import Mirror, make_table, replica_of
from stream_support import eventually


def lag_seconds(running):
    metrics = running.get("/metrics")[1]
    return max(map(int, re.findall(r"^cowl_mirror_table_lag_seconds{.*} (\d+)$", metrics, re.M)))


@pytest.mark.long
@on("postgres")
@pytest.mark.parametrize("backends", ["true", "backend_type = 'walsender'"], ids=["all", "sender"])
def test_stopped_backends_are_found_out(db, mirror, backends):
    make_table(db, "a")
    running = mirror.start().ready()
    mirror.comes_to_equal("a")
    eventually(lambda: db.slots("active"), [[True]])
    own = f"application_name = 'cowl' AND datname = '{db.name}' AND {backends}"
    pids = [pid for [pid] in db.as_superuser(f"SELECT pid FROM pg_stat_activity WHERE {own}")]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        db.run("UPDATE a SET v = 'meanwhile'")
        eventually(lambda: lag_seconds(running) > 5)
        eventually(lambda: running.get("/readyz")[0], 503, seconds=90)
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    mirror.comes_to_equal("a")
    assert "trying again" in running.stop()


@on("mysql-8.4", "postgres")
def test_a_signal_ends_the_wait_for_a_silent_database(db, mirror):
    make_table(db, "a")
    running = mirror.start().ready()
    mirror.comes_to_equal("a")
    own = "SELECT pid FROM pg_stat_activity WHERE application_name = 'cowl'"
    pids = [db.server.process.pid] if db.is_mysql else [pid for [pid] in db.as_superuser(own)]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        eventually(lambda: lag_seconds(running) > 2)
        running.process.terminate()
        # The clients' own timeouts are longer than this.
        assert running.process.wait(30) == 0, running.log()
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@on("postgres")
@stored_on("s3")
def test_silent_storage_shows_as_lag_and_a_signal_ends_the_wait(db, mirror, lake, proxy):
    make_table(db, "a")
    mirror.lake = lake
    running = mirror.start().ready()
    mirror.comes_to_equal("a")
    answers = threading.Event()
    proxy.rule = lambda *_: None if answers.wait() else None
    try:
        db.run("UPDATE a SET v = 'meanwhile'")
        eventually(lambda: lag_seconds(running) > 4)
        running.process.terminate()
        assert running.process.wait(30) == 0, running.log()
    finally:
        answers.set()
    mirror.drain()
    mirror.equals("a")


@on("mysql-9")
def test_no_query_has_the_alias_that_a_stopping_server_calls_a_syntax_error(db, mirror, request):
    db.run("CREATE TABLE a (id NVARCHAR(9) PRIMARY KEY)", "INSERT INTO a VALUES ('é'), ('z')")
    request.addfinalizer(lambda: db.run("SET GLOBAL general_log = OFF"))
    db.run("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON")
    mirror.drain()
    assert sorted(mirror.rows("a")) == [["z"], ["é"]]
    queries = b" ".join(query for [query] in db.run("SELECT argument FROM mysql.general_log"))
    introducers = set(re.findall(rb"\b_(\w+) X'", queries))
    assert b"utf8mb3" in introducers and b"utf8" not in introducers


@on("postgres")
def test_a_standby_is_promoted_under_the_mirror(db, cowl, job):
    make_table(db, "a")
    db.as_superuser("CREATE PUBLICATION shared FOR TABLE a")
    named = "-o", "debezium.publication.name=shared"
    with closing(replica_of(db)) as server, closing(PostgresShop(server, cowl, db.name)) as standby:
        mirror = Mirror(standby, cowl, job)
        # A standby makes a slot only once its primary has logged the running transactions.
        with traffic(db, lambda: ["RESET ROLE", "SELECT pg_log_standby_snapshot()"], pause=0.1):
            running = mirror.start(*named).ready()
            mirror.comes_to_equal("a")
        db.run("DELETE FROM a WHERE id = 1")
        eventually(lambda: len(mirror.rows("a")), 2)
        standby.as_superuser("SELECT pg_promote()")
        standby.run("UPDATE a SET v = 'promoted'")
        mirror.comes_to_equal("a")
        running.stop()
        standby.run("DELETE FROM a WHERE id = 2")
        assert "anew" not in mirror.drain(*named)
        mirror.equals("a")
