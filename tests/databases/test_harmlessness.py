"""Cowl fails none of the source's writes, and holds up none of its queries."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
from database_support import on, on_both, on_postgres
from mirror_support import make_table
from stream_support import eventually

COLUMNS = "id INT, v STRING"
IDENTITY = "ALTER TABLE s REPLICA IDENTITY"
TWICE = "twice INT GENERATED ALWAYS AS (2 * id)"
either_job = pytest.mark.parametrize("kind", ["mirror", "sql"])


class Follower:
    """A mirror or a SQL job of the table `s`."""

    def __init__(self, kind, mirror):
        self.mirror, self.db, self.is_mirror = mirror, mirror.db, kind == "mirror"

    def drain(self, status=0):
        if self.is_mirror:
            return self.mirror.drain(status=status)
        return self.db.drain(self.db.script(COLUMNS), status=status)

    def start(self, rate=0):
        """`rate` is in rows a second."""
        if self.is_mirror:
            limit = [f"--snapshot-rate={rate}"] * bool(rate)
            return self.mirror.start("--on-table-error=stop", *limit)
        limit = {"write.rate.limit": rate} if rate else {}
        return self.mirror.job("sql", "-c", self.db.script(COLUMNS, sink_options=limit))

    def rows(self, columns="id, v"):
        return self.mirror.rows("s", columns) if self.is_mirror else self.db.cowl.rows(columns)


@pytest.fixture
def follower(kind, mirror):
    return Follower(kind, mirror)


def can_write(db):
    try:
        db.run("UPDATE s SET v = v", "DELETE FROM s WHERE id < 0")
    except (psycopg.errors.ObjectNotInPrerequisiteState, psycopg.errors.InvalidColumnReference):
        return False
    return True


def publications(db):
    return db.run("SELECT pubname FROM pg_publication")


@on("postgres")
@either_job
def test_a_stored_generated_column_is_published_and_takes_no_snapshot(db, follower):
    make_table(db, "s", columns=f"v TEXT, {TWICE} STORED")
    db.run(f"{IDENTITY} FULL")
    follower.drain()
    untouched = follower.rows("id, _hoodie_commit_time")[-1]
    db.run("UPDATE s SET v = 'new' WHERE id = 1", "DELETE FROM s WHERE id = 2")
    follower.drain()
    assert follower.rows() == [[1, "new"], [3, "3"]]
    assert follower.rows("id, _hoodie_commit_time")[-1] == untouched


@on("postgres")
@either_job
def test_a_virtual_column_of_the_identity_is_never_published(db, follower):
    make_table(db, "s", columns=f"v TEXT, {TWICE} VIRTUAL")
    db.run(f"{IDENTITY} FULL")
    assert f"{IDENTITY} DEFAULT" in follower.drain(status=1).replace("public.", "")
    assert can_write(db)
    assert publications(db) == db.slots() == []
    db.run(f"{IDENTITY} DEFAULT")
    follower.drain()
    assert len(follower.rows()) == 3


@on("postgres")
def test_anothers_publication_is_not_given_a_table_that_it_would_fail(db, mirror):
    make_table(db, "s", columns=f"v TEXT, {TWICE} STORED")
    db.run(f"{IDENTITY} FULL")
    db.as_superuser("CREATE PUBLICATION theirs", f"ALTER PUBLICATION theirs OWNER TO {db.name}")
    named = "-o", "debezium.publication.name=theirs"
    log = mirror.drain(*named, status=1)
    assert can_write(db)
    db.as_superuser(log[log.index("ALTER PUBLICATION") :].splitlines()[0])
    mirror.drain(*named)
    assert can_write(db)


HARMFUL_DDL = {
    "dropped key": ([], "ALTER TABLE s DROP CONSTRAINT s_pkey"),
    "no identity": ([], f"{IDENTITY} NOTHING"),
    "dropped index": (
        ["CREATE UNIQUE INDEX i ON s (id)", f"{IDENTITY} USING INDEX i"],
        "DROP INDEX i",
    ),
    "virtual column": ([f"{IDENTITY} FULL"], f"ALTER TABLE s ADD {TWICE} VIRTUAL"),
}


@on("postgres")
@either_job
@pytest.mark.parametrize(("before", "ddl"), HARMFUL_DDL.values(), ids=HARMFUL_DDL)
@pytest.mark.sample(4)
def test_a_table_leaves_the_publication_when_its_writes_would_fail(db, follower, before, ddl):
    make_table(db, "s")
    db.run("SELECT 1", *before)
    follower.drain()
    running = follower.start().ready()
    db.run(ddl)
    eventually(lambda: can_write(db), seconds=20)
    assert "taken out of the publication" in running.wait(1)


@on_postgres
def test_a_table_that_has_left_the_publication_is_its_own_error(db, mirror):
    for name in ("s", "other"):
        make_table(db, name)
    running = mirror.start("--on-table-error=pause")
    mirror.comes_to_equal("s", "other")
    db.run("ALTER TABLE s DROP CONSTRAINT s_pkey")
    eventually(mirror.phases, {"other": "streaming", "s": "paused"})
    assert "would fail in a publication; add a primary key" in mirror.status()["s"]["error"]
    eventually(lambda: can_write(db), seconds=20)
    db.run("UPDATE s SET v = 'missed'", "UPDATE other SET v = 'seen'")
    mirror.comes_to_equal("other")
    running.stop()

    db.run("ALTER TABLE s ADD PRIMARY KEY (id)")
    assert "out of the publication" in mirror.drain(status=1)
    mirror.drain("--on-lost-position=resync")
    mirror.equals("s", "other")


@on_postgres
@either_job
def test_a_key_that_was_dropped_meanwhile_is_mended_first(db, follower):
    make_table(db, "s")
    follower.drain()
    db.run("ALTER TABLE s DROP CONSTRAINT s_pkey")
    assert not can_write(db)
    assert "has no replica identity" in follower.drain(status=1)
    assert can_write(db)


@on("postgres")
def test_a_publication_that_a_mirror_took_over_is_guarded(db, mirror):
    make_table(db, "s")
    db.drain(db.script(COLUMNS))
    [[slot]] = db.slots()
    running = mirror.start(f"--start-from=slot:{slot}", "--on-table-error=stop").ready()
    db.run("ALTER TABLE s DROP CONSTRAINT s_pkey")
    eventually(lambda: can_write(db), seconds=20)
    assert "taken out of the publication" in running.wait(1)


@on("postgres")
def test_a_new_partition_with_no_identity_takes_its_parent_out(db, job):
    db.run(
        "CREATE TABLE s (id INT, v TEXT) PARTITION BY LIST (id)",
        "CREATE TABLE s1 PARTITION OF s FOR VALUES IN (1)",
        "ALTER TABLE s1 REPLICA IDENTITY FULL",
    )
    running = job("sql", "-c", db.script(COLUMNS)).ready()
    db.run("CREATE TABLE s2 PARTITION OF s DEFAULT", "INSERT INTO s VALUES (2, 'b')")
    eventually(lambda: can_write(db), seconds=20)
    assert "ALTER TABLE s2 REPLICA IDENTITY FULL" in running.wait(1)


@on("postgres")
def test_a_select_leaves_no_publication(db, job):
    make_table(db, "s")
    select = db.source(COLUMNS) + "FROM s"
    job("sql", "-c", select).ready().kill()
    eventually(db.slots, [])
    db.drain(select)
    assert publications(db) == []


@contextmanager
def impatient_session(db, seconds=5):
    """Its statements fail if they wait that long for a lock, so no test is timed."""
    with closing(db.server.connect(db.name)) as session:
        limit = "lock_wait_timeout = {}" if db.is_mysql else "lock_timeout = '{}s'"
        db.run("SET " + limit.format(seconds), session=session)
        yield session


def fill(db, rows, width):
    """The column `v` has `width` characters."""
    db.run("CREATE TABLE s (id INT PRIMARY KEY, v TEXT)")
    digits = "(" + " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10)) + ")"
    ids = "a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n"
    tables = ", ".join(f"{digits} {name}" for name in "abcde")
    db.run(f"INSERT INTO s SELECT {ids}, repeat('x', {width}) FROM {tables} WHERE {ids} < {rows}")


@on_both
@either_job
@pytest.mark.parametrize(("rows", "width"), [(100_000, 1), (2000, 60_000)], ids=["narrow", "wide"])
@pytest.mark.sample(4)
def test_a_snapshot_gives_way_to_ddl_and_goes_on_later(db, follower, rows, width):
    """Wide rows fill every buffer between the server and Cowl, so their SELECT stays open."""
    fill(db, rows, width)
    running = follower.start(rate=rows // 50 if follower.is_mirror else rows // 100)
    eventually(lambda: running.metric("rows_read_total") > 0)
    with impatient_session(db) as session:
        db.run("ALTER TABLE s ADD c BOOLEAN NOT NULL DEFAULT false", session=session)
        db.run("ALTER TABLE s ADD d INT", session=session)
        assert db.run("SELECT id FROM s WHERE id = 1", session=session) == [[1]]
    running.stop()
    follower.drain()
    assert follower.rows("count(*), sum(length(v))") == [[rows, rows * width]]


HIDING_DDL = {
    "rewrite": ["ALTER TABLE s ALTER id TYPE BIGINT", "ALTER TABLE s ALTER id TYPE INT"],
    "swapped columns": [
        "ALTER TABLE s RENAME v TO x; ALTER TABLE s RENAME w TO v; ALTER TABLE s RENAME x TO w"
    ],
    "concurrent index": ["CREATE INDEX CONCURRENTLY ON s (v)"],
}


@on("postgres")
@pytest.mark.parametrize("statements", HIDING_DDL.values(), ids=HIDING_DDL)
def test_ddl_that_passes_a_snapshot_leaves_no_commit_wrong(db, mirror, statements):
    fill(db, 3000, 1)
    db.run("ALTER TABLE s ADD w TEXT DEFAULT 'w'")
    running = mirror.job("mirror", mirror.url, mirror.lake, "--snapshot-rate=500", "--interval=1h")
    eventually(lambda: running.metric("rows_read_total") > 0)
    with impatient_session(db, seconds=3) as session:
        db.run(*statements, session=session)
    eventually(lambda: mirror.records("s") not in (None, []))
    mirror.equals("s")
    assert len(mirror.instants("s")) == 1


@on("mysql-8.0")
def test_the_lock_before_a_snapshot_holds_up_no_writer(db, mirror):
    for name in ("a", "b"):
        make_table(db, name)
    waits = "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'LOCK TABLES%`b`%'"
    with impatient_session(db) as session, ThreadPoolExecutor(1) as pool:
        db.run("BEGIN", "UPDATE b SET v = 'one'", session=session)
        draining = pool.submit(mirror.drain)
        eventually(lambda: db.run(waits), [[1]])
        # If Cowl held `a` while it waited for `b`, the server would end this as a deadlock.
        db.run("UPDATE a SET v = 'two'", "COMMIT", session=session)
        draining.result()
    mirror.drain()
    mirror.equals("a", "b")
