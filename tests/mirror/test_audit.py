"""The rolling comparison, and what it may and may not repair."""

import random

import pytest
from database_support import on, on_both, traffic
from mirror_support import make_table
from stream_support import eventually


def spoil(mirror, statements):
    mirror.cowl.sql(f"CREATE TABLE a USING hudi LOCATION '{mirror.lake}/a'; {statements}")


@on("mysql-8.0", "mariadb", "postgres")
@pytest.mark.sample(2)
def test_it_repairs_what_differs_and_no_row_that_is_only_moving(db, mirror):
    make_table(db, "a", rows=300)
    mirror.drain()
    assert mirror.status()["a"]["proved_at"] is None
    spoil(mirror, "DELETE FROM a WHERE id = 1; UPDATE a SET v = '?' WHERE id = 2")
    spoil(mirror, "INSERT INTO a VALUES (999, 'extra')")
    chance = random.Random(1)

    def churn():
        key = chance.randint(100, 120)
        return [
            f"DELETE FROM a WHERE id = {key}",
            f"INSERT INTO a VALUES ({key}, '{chance.randrange(99)}')",
        ]

    with traffic(db, churn):
        job = mirror.start("--audit=100").ready()
        eventually(lambda: job.metric("proved_timestamp_seconds") > 0)
        first = job.metric("proved_timestamp_seconds")
        eventually(lambda: job.metric("proved_timestamp_seconds") > first + 1)
    mirror.comes_to_equal("a")
    assert job.metric("audit_repaired_rows_total") == 3
    assert "Proved equal" in job.get("/")[1]
    assert "the audit of a: 1 missing, 1 extra, 1 altered (in v); repaired" in job.stop()
    assert mirror.status()["a"]["repaired_rows"] == 3 and mirror.status()["a"]["proved_at"]


@on("mysql-8.4")
def test_it_is_on_by_default_in_a_mirror_and_on_request_in_sql(db, mirror):
    make_table(db, "s", rows=20)
    db.drain(db.script("id INT, v STRING"))
    job = mirror.start().ready()
    mirror.comes_to_equal("s")
    db.unlogged("UPDATE s SET v = 'unseen' WHERE id = 1")
    db.drain(db.script("id INT, v STRING"))
    assert db.cowl.rows()[0] == [1, "1"]
    db.mirrored(db.script("id INT, v STRING", {"cowl.audit": 100}))
    mirror.comes_to_equal("s")
    job.stop()


@on("postgres")
def test_it_goes_through_a_large_table_by_ranges(db, mirror):
    db.run("CREATE TABLE a (x INT, id INT, v INT, PRIMARY KEY (x, id))")
    db.run("INSERT INTO a SELECT n / 1000, n, n FROM generate_series(1, 600000) n")
    mirror.drain()
    spoil(
        mirror,
        "UPDATE a SET v = 0 WHERE id % 1000 = 7; INSERT INTO a VALUES (250, -1, 0), (999, 0, 0)",
    )
    log = mirror.drain("--audit=100")
    assert log.count("the audit of a") == 3 and mirror.status()["a"]["repaired_rows"] == 602
    assert mirror.rows("a", "count(*), count(*) FILTER (v = id)") == [[600000, 600000]]


@on_both
@pytest.mark.sample(1)
def test_it_leaves_purged_and_kept_rows_as_they_are(db, mirror):
    make_table(db, "a", rows=30)
    make_table(db, "kept")
    lenient = ["--schema-change=lenient", "--audit=100"]
    mirror.drain(*lenient)
    mirror.cowl.run("table", "purge", mirror.lake / "a", "--where", "id = 7")
    db.run("TRUNCATE kept")
    for _ in range(2):
        assert "repaired" not in mirror.drain(*lenient)
    assert (len(mirror.rows("a")), len(mirror.rows("kept"))) == (29, 3)
    assert mirror.diff("--repair") == [] and "1 rows that have been purged" in mirror.log


@on("mysql-8.4")
def test_a_repair_that_would_delete_over_a_tenth_pauses_the_table(db, mirror):
    make_table(db, "a", rows=30)
    make_table(db, "b")
    mirror.drain()
    db.unlogged("DELETE FROM a WHERE id > 26")
    assert "4 of its 30 rows gone" in mirror.drain("--audit=100", status=1)
    assert (len(mirror.rows("a")), mirror.phases()["a"]) == (30, "paused")
    assert len(mirror.diff(status=1)) == 4 and "a: 4 extra" in mirror.log
    mirror.command("mirror resync", "--tables=a")
    mirror.drain("--audit=100")
    mirror.equals("a")
