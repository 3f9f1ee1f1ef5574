"""Slots, publications, partitions and unchanged TOAST values."""

import random
import shutil
import subprocess
import time
from contextlib import closing

import pytest
from database_support import PostgresShop, on, on_postgres
from stream_support import eventually, sink

from tools.databases import Postgres

COLUMNS = "id INT, v STRING"
LARGE = (
    "id INT, day STRING, status STRING, body STRING, image BYTES, doc STRING, numbers ARRAY<INT>"
)


@pytest.fixture
def script(db):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, v TEXT)", "INSERT INTO s VALUES (0, 'old')")
    db.drain(db.script(COLUMNS))
    return db.script(COLUMNS)


def large_table(db):
    db.run(
        "CREATE TABLE s (id INT PRIMARY KEY, day TEXT, status TEXT, body TEXT, image "
        "BYTEA, doc JSONB, numbers INT[])"
    )


def large_row(key, size=100_000):
    noise = random.Random(key).randbytes(size).hex()
    return f"""INSERT INTO s VALUES ({key}, 'mon', 'new', '{noise}', '\\x{noise}', '["{noise}"]',
        ARRAY(SELECT hashint4(n + {key}) FROM generate_series(1, 3000) n))"""


def assert_same_large_rows(db):
    table = db.cowl.arrow().sort_by("id").to_pylist()
    assert [list(row.values()) for row in table] == db.run(
        "SELECT id, day, status, body, image, doc::text, numbers FROM s ORDER BY id"
    )


@on_postgres
@pytest.mark.parametrize("kind", ["COPY_ON_WRITE", "MERGE_ON_READ"])
def test_an_unchanged_large_value_survives(db, kind):
    large_table(db)
    db.run(large_row(1))
    script = db.script(LARGE, {}, {"table.type": kind}, "PARTITIONED BY (day)")
    for statements in [
        ["SELECT"],
        ["UPDATE s SET status = 'paid'"],
        ["UPDATE s SET day = 'tue'"],
        ["UPDATE s SET body = NULL", "UPDATE s SET status = 'again'"],
        [
            "BEGIN",
            large_row(2),
            "UPDATE s SET status = 'at once'",
            "UPDATE s SET id = id + 10",
            large_row(1, 5000),
            "UPDATE s SET day = 'wed'",
            "COMMIT",
        ],
        ["ALTER TABLE s REPLICA IDENTITY FULL", "UPDATE s SET status = 'full'"],
    ]:
        db.run(*statements)
        db.drain(script)
        assert_same_large_rows(db)


@on("postgres")
def test_large_values_survive_a_running_job_and_a_resumed_snapshot(cowl, db, job):
    large_table(db)
    db.run(*[large_row(key, 3000) for key in range(0, 80, 2)])
    options = {"scan.incremental.snapshot.chunk.size": 2}
    running = job("sql", "-c", db.script(LARGE, options, {"write.rate.limit": 20})).ready()
    eventually(lambda: running.metric("rows_total") >= 4)
    running.kill()
    db.run(
        "UPDATE s SET status = 'down'",
        "UPDATE s SET id = 1 WHERE id = 78",
        large_row(78, 4000),
        "DELETE FROM s WHERE id IN (0, 76)",
    )
    running = job("sql", "-c", db.script(LARGE, options)).ready()
    choices = random.Random(3)
    for step in range(300):
        key = choices.randrange(80)
        db.run(
            choices.choice(
                [
                    f"UPDATE s SET status = '{step}' WHERE id % 7 = {key % 7}",
                    f"UPDATE s SET body = body || {step} WHERE id = {key}",
                    f"DELETE FROM s WHERE id = {key}; {large_row(key, 3000 + step)}",
                ]
            )
        )
        time.sleep(0.005)
    running.stop()
    db.drain(db.script(LARGE, options))
    assert_same_large_rows(db)


@on("postgres")
def test_a_large_value_that_is_not_stored_as_it_is_needs_the_full_identity(cowl, db):
    large_table(db)
    db.run(large_row(1))
    script = (
        db.source("id INT PRIMARY KEY, body STRING")
        + sink(cowl, "id INT PRIMARY KEY, size INT")
        + "INSERT INTO t SELECT id, length(body) FROM s"
    )
    assert "REPLICA IDENTITY FULL" in db.drain(script)
    db.run("UPDATE s SET status = 'paid'")
    assert "leaves out the unchanged value of `body`" in db.drain(script, status=1)
    assert cowl.rows() == [[1, 200_000]]


@on_postgres
def test_an_idle_slot_moves_and_its_last_position_is_confirmed(db, script, job):
    def write_elsewhere():
        return db.as_superuser(
            "CREATE TABLE IF NOT EXISTS other AS SELECT 1",
            "INSERT INTO other SELECT generate_series(1, 20000)",
            "SELECT pg_current_wal_lsn()",
        )[0][0]

    def is_confirmed(lsn):
        return db.slots(f"confirmed_flush_lsn >= '{lsn}'") == [[True]]

    running = job("sql", "-c", db.script(COLUMNS, {"heartbeat.interval": "300ms"})).ready()
    for _ in range(2):
        end = write_elsewhere()
        eventually(lambda: is_confirmed(end))  # noqa: B023
    eventually(lambda: running.metric("retained_log_bytes") > 0)
    running.stop()
    end = write_elsewhere()
    db.drain(script)
    assert is_confirmed(end)
    assert db.server.version < "17" or db.slots("failover") == [[True]]


@on_postgres
def test_only_what_is_committed_is_confirmed_and_the_server_can_still_shut_down(
    cowl, db, script, job
):
    running = job("sql", "-c", script.replace("50ms", "1h")).ready()
    before = db.slots("confirmed_flush_lsn")
    db.run("INSERT INTO s VALUES (1, 'new')")
    eventually(lambda: running.metric("pending_messages"), 1)
    time.sleep(1)
    running.kill()
    assert db.slots("confirmed_flush_lsn") == before
    running = job("sql", "-c", script).ready()
    eventually(lambda: len(cowl.rows()), 2)
    db.restart()
    db.run("INSERT INTO s VALUES (2, 'later')")
    eventually(lambda: len(cowl.rows()), 3)


@on_postgres
def test_a_slot_that_is_gone_or_ahead_stops_the_job(cowl, db, script):
    shutil.copytree(cowl.table, cowl.folder / "backup")
    db.run("INSERT INTO s VALUES (1, 'new')")
    db.drain(script)
    shutil.rmtree(cowl.table)
    shutil.copytree(cowl.folder / "backup", cowl.table)
    assert "past the table's position" in db.drain(script, status=1)
    db.slots("pg_drop_replication_slot(slot_name)")
    db.run("DELETE FROM s WHERE id = 0")
    assert "is gone, and with it the changes after" in db.drain(script, status=1)
    assert db.slots() == [] and cowl.rows() == [[0, "old"]]
    assert db.mirrored(db.script(COLUMNS, {"cowl.resnapshot": "1"})) == [[1, "new"]]


def test_a_server_that_has_lost_what_was_read_stops_the_job(cowl):
    with closing(Postgres()) as server:
        db = PostgresShop(server, cowl)
        db.run("CREATE TABLE s (id INT PRIMARY KEY, v TEXT)")
        db.drain(db.script(COLUMNS))
        server.stop()
        subprocess.run(["cp", "-a", "data", "backup"], cwd=server.folder, check=True)
        (server.folder / "data/standby.signal").touch()
        server.start()
        db.as_superuser("SELECT pg_promote()")
        db.reconnect()
        db.run("INSERT INTO s SELECT generate_series(1, 1000)")
        assert len(db.mirrored(db.script(COLUMNS))) == 1000
        server.stop()
        server.start("-D", "backup")
        assert "after a restore or a failover" in db.drain(db.script(COLUMNS), status=1)


@on("postgres")
def test_a_rewritten_column_is_mended_and_a_select_lets_the_log_go(db, script, job):
    db.run("ALTER TABLE s ALTER v TYPE VARCHAR(9) USING upper(v)")
    assert "`v` of public.s was altered" in db.drain(script)
    assert db.cowl.rows() == db.run("SELECT * FROM s ORDER BY id")
    assert db.drain(script) == ""
    job("sql", "-c", db.source(COLUMNS) + "FROM s").ready()
    [[end]] = db.run("INSERT INTO s VALUES (1, 'new') RETURNING pg_current_wal_lsn()")
    eventually(
        lambda: db.slots(f"temporary, confirmed_flush_lsn > '{end}'"),
        [[False, False], [True, True]],
    )


@on("postgres")
def test_each_job_has_its_own_slot_or_is_told_that_one_is_in_use(cowl, db, script, job):
    [[first]] = db.slots()
    running = job("sql", "-c", script).ready()
    cowl.table = cowl.folder / "second"
    assert f"the slot {first} is in use" in db.drain(
        db.script(COLUMNS, {"slot.name": first}), status=1
    )
    for _ in range(2):
        db.mirrored(db.script(COLUMNS))
    assert len(db.slots()) == 2
    running.stop()
    db.run("INSERT INTO s VALUES (1, 'new')")
    cowl.table = cowl.folder / "third"
    db.drain(db.script(COLUMNS, {"slot.name": first, "scan.startup.mode": "committed-offset"}))
    assert cowl.rows() == [[1, "new"]]
    cowl.table = cowl.folder / "fourth"
    for key in (2, 3):
        db.run(f"INSERT INTO s VALUES ({key}, 'new')")
        db.drain(db.script(COLUMNS, {"debezium.snapshot.mode": "never"}))
    assert cowl.rows() == [[3, "new"]]


@on_postgres
def test_old_and_new_partitions_arrive_under_their_parent(cowl, db):
    db.run(
        "CREATE TABLE s (id INT PRIMARY KEY, v TEXT) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF s FOR VALUES FROM (0) TO (10)",
        "INSERT INTO s VALUES (1, 'a'), (2, 'b')",
    )
    db.run("CREATE TABLE keyless (n INT)", "INSERT INTO keyless VALUES (1)")
    script = db.script(COLUMNS)
    db.mirrored(script)
    db.run(
        "CREATE TABLE high (v TEXT, id INT NOT NULL)",
        "ALTER TABLE s ATTACH PARTITION high FOR VALUES FROM (10) TO (20)",
        "INSERT INTO s VALUES (11, 'c')",
        "UPDATE s SET id = 12 WHERE id = 2",
        "UPDATE keyless SET n = 2",
    )
    assert "may have rows that were not logged" in db.drain(script)
    db.run(
        "CREATE TABLE top PARTITION OF s FOR VALUES FROM (20) TO (30)",
        "INSERT INTO s VALUES (21, 'f')",
    )
    assert db.drain(script) == ""
    assert db.mirrored(script) == [[1, "a"], [11, "c"], [12, "b"], [21, "f"]]
    db.run("TRUNCATE s", "INSERT INTO s VALUES (3, 'd'), (13, 'e')")
    db.mirrored(script)
    db.run("TRUNCATE low")
    assert "rows that the log does not list" in db.drain(script, status=1)
    db.run("DROP TABLE high")
    assert "has lost a partition" in db.drain(script, status=1)
    assert "has no replica identity" in db.drain(
        db.source("n INT", {"table-name": "keyless"}) + "FROM s", status=1
    )
    db.run("UPDATE keyless SET n = 3")
    db.run("ALTER TABLE keyless ADD PRIMARY KEY (n) DEFERRABLE, REPLICA IDENTITY FULL")
    assert "DEFERRABLE" in db.drain(
        db.source("n INT", {"table-name": "keyless"}) + "FROM s", status=1
    )


@on("postgres")
def test_a_table_that_is_made_anew_or_unpublished_stops_the_job(db, script, job):
    running = job("sql", "-c", script).ready()
    [[publication]] = db.run("SELECT pubname FROM pg_publication")
    db.as_superuser(f"ALTER PUBLICATION {publication} DROP TABLE s")
    assert "changes have been missed" in running.wait(1)
    db.as_superuser(f"ALTER PUBLICATION {publication} ADD TABLE s")
    assert "out of the publication" in db.drain(script, status=1)
    db.run("DROP TABLE s", "CREATE TABLE s (id INT PRIMARY KEY, v TEXT)")
    assert "has been dropped or renamed" in db.drain(script, status=1)


@on("postgres")
def test_the_check_leads_a_reader_to_the_least_grants(cowl, db):
    db.as_superuser(
        "CREATE TABLE s (id INT PRIMARY KEY, v TEXT, twice INT GENERATED "
        "ALWAYS AS (2 * id) STORED)",
        "INSERT INTO s VALUES (1, 'a')",
    )
    db.as_superuser(
        f"ALTER ROLE {db.name} NOREPLICATION", f"REVOKE CREATE ON DATABASE {db.name} FROM {db.name}"
    )
    script = db.script(COLUMNS)
    for start in ("ALTER ROLE", "GRANT USAGE", "CREATE PUBLICATION"):
        log = db.drain(script, status=1)
        db.as_superuser(log[log.index(start) :].splitlines()[0])
    db.as_superuser("INSERT INTO s VALUES (2, 'b')")
    db.drain(script)
    assert cowl.rows() == [[1, "a"], [2, "b"]]
    once = db.source("id INT, twice INT", {"scan.startup.mode": "snapshot"})
    assert sorted(cowl.sql(once + "SELECT twice FROM s", "--drain"))[-1][-1] == 4
    cowl.table = cowl.folder / "by_value"
    assert "which the deletes of public.s do not have" in db.drain(
        db.source(COLUMNS) + sink(cowl, "id INT, v STRING PRIMARY KEY") + "INSERT INTO t FROM s",
        status=1,
    )
    db.slots("pg_drop_replication_slot(slot_name)")
    db.restart("--wal_level=replica")
    try:
        assert "ALTER SYSTEM SET wal_level = logical" in db.drain(script, status=1)
    finally:
        db.restart()
