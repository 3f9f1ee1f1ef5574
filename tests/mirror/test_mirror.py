"""A whole database: its tables, its start and its bad input."""

import time
from contextlib import closing
from datetime import datetime, timezone

import pytest
from database_support import on, on_all, on_both, on_postgres
from lake_support import stored_on, with_metastore
from mirror_support import make_table, replica_of
from stream_support import eventually
from support import tree

from tools.databases import PASSWORD


@on_all
def test_tables_are_inferred_followed_and_added(db, mirror):
    make_table(db, "a")
    make_table(db, "idle")
    db.run("CREATE TABLE pairs (id INT, part VARCHAR(5), v INT, PRIMARY KEY (id, part))")
    db.run("INSERT INTO pairs VALUES (1, 'x', 1)", "CREATE TABLE heap (v INT)")
    log = mirror.drain()
    assert ("heap is left out: heap has no replica identity" in log) != db.is_mysql
    names = {path.name for path in mirror.lake.iterdir()}
    assert names == {".cowl", "a", "idle", "pairs", *["heap"] * db.is_mysql}
    mirror.equals("a", "idle", "pairs")
    untouched = mirror.instants("idle")

    job = mirror.start().ready()
    db.run("UPDATE a SET id = 9 WHERE id = 1", "DELETE FROM a WHERE id = 2")
    db.run("UPDATE pairs SET part = 'y'", "INSERT INTO heap VALUES (1)", "UPDATE heap SET v = 2")
    make_table(db, "late")
    mirror.comes_to_equal("a", "pairs", "late")
    db.run("UPDATE late SET v = 'changed'")
    mirror.comes_to_equal("late")
    phases = dict.fromkeys(["a", "idle", "late", "pairs"], "streaming")
    phases |= {"heap": "streaming"} if db.is_mysql else {"public.heap": "left out"}
    eventually(mirror.phases, phases)
    assert mirror.status()["idle"]["rows"] == 3
    assert "<td title=" in job.get("/")[1]
    if not db.is_mysql:
        assert len(db.slots()) == 1
    assert "is at work" in mirror.drain(status=75)
    job.stop()
    assert mirror.phases()["a"] == "stopped"
    assert mirror.instants("idle") == untouched
    assert not any(PASSWORD.encode() in (text or b"") for text in tree(mirror.lake).values())


@on_both
def test_every_type_is_the_same_by_snapshot_and_by_log(db, mirror):
    if db.is_mysql:
        columns = """a TINYINT(1), b BIGINT UNSIGNED, c DECIMAL(9, 2), d DECIMAL(65, 5), e FLOAT,
            f DATE, g TIME(3), h DATETIME(6), i TIMESTAMP(3), j JSON, k ENUM('x', 'y'), l BLOB,
            m BIT(9), n YEAR, o SET('p', 'q'), p INT UNSIGNED, `odd name` TEXT, q BINARY(2)"""
        values = """1, 18446744073709551615, 1.5, 2.5, 0.1, '2024-02-29', '01:02:03.4',
            '2024-01-02 03:04:05.678901', '2024-01-02 03:04:05', '{"a": [1]}', 'y', x'00ff', 257,
            2024, 'p,q', 4294967295, 'é', x'01'"""
    else:
        columns = """a BOOLEAN, b SMALLINT, c NUMERIC(9, 2), d NUMERIC, e REAL, f DATE, g TIME,
            h TIMESTAMP, i TIMESTAMPTZ, j JSONB, k UUID, l BYTEA, m INT[], n INTERVAL,
            "odd name" TEXT, twice INT GENERATED ALWAYS AS (id * 2) STORED"""
        values = """true, 2, 1.5, 2.5, 0.1, '2024-02-29', '01:02:03.4', '2024-01-02 03:04:05.6',
            '2024-01-02 03:04:05+01', '{"a": [1]}', '00000000-0000-0000-0000-000000000001',
            '\\x00ff', '{1,NULL}', '1 day', 'é'"""
    db.run(f"CREATE TABLE s (id INT PRIMARY KEY, {columns})", f"INSERT INTO s VALUES (1, {values})")
    mirror.drain()
    db.run(f"INSERT INTO s VALUES (2, {values})", "INSERT INTO s (id) VALUES (3)")
    assert "read anew" not in mirror.drain()
    first, second, _ = mirror.records("s")
    assert db.is_mysql or (first.pop("twice"), second.pop("twice")) == (2, 4)
    assert first == {**second, "id": 1}
    assert (first["c"], first["f"], first["odd_name"]) == (1.5, "2024-02-29", "é")
    assert None not in first.values()
    assert mirror.diff() == []


@on_both
def test_a_binary_key_is_spelled_in_hex(db, mirror):
    kind, one, two = (
        ("BINARY(2)", "x'00ff'", "x'0102'") if db.is_mysql else ("BYTEA", r"'\x00ff'", r"'\x0102'")
    )
    db.run(f"CREATE TABLE s (id {kind} PRIMARY KEY, v INT)", f"INSERT INTO s VALUES ({one}, 1)")
    mirror.drain()
    db.run(f"UPDATE s SET id = {two}")
    mirror.drain()
    assert mirror.rows("s", "_hoodie_record_key, v") == [["0102", 1]]


@on_both
def test_a_dry_run_shows_the_plan_and_makes_nothing(db, mirror):
    make_table(db, "a", columns="v VARCHAR(9), price DECIMAL(5, 2)")
    make_table(db, "b")
    db.run("CREATE TABLE heap (v INT)")
    first, keyless = mirror.command("mirror", "--dry-run", "--tables", "a,h*")
    assert (first["table"], first["key"]) == ("a", "id")
    assert first["columns"] == "id INT, v STRING, price DECIMAL(5, 2)"
    assert keyless["key"] == "_cowl_row" if db.is_mysql else "REPLICA IDENTITY" in keyless["note"]
    assert not mirror.lake.exists()
    if not db.is_mysql:
        assert db.slots() == db.run("SELECT pubname FROM pg_publication") == []


@on_both
def test_bad_input_is_named_before_anything_is_made(db, mirror):
    make_table(db, "a")
    good = mirror.url

    def refused(*arguments, url=good, status=1):
        mirror.url = url
        log = mirror.drain(*arguments, status=status)
        assert not mirror.lake.exists()
        assert db.is_mysql or db.slots() == db.run("SELECT pubname FROM pg_publication") == []
        return log

    assert "not of the form" in refused(url=good.replace("://", ":/"))
    assert "not of the form" in refused(url=good.replace(PASSWORD, f"a/{PASSWORD}"))
    assert "not of the form" in refused(url="oracle://u@localhost/d")
    assert "password" in refused(url=good.replace(PASSWORD, "wrong")).lower()
    assert "nowhere" in refused(url=good.rpartition("/")[0] + "/nowhere")
    assert "name the database" in refused(url=good.rpartition("/")[0])
    assert "pattern b.* matches no table" in refused("--tables", "a,b.*")
    assert "not a regular expression" in refused("--tables", "a(")
    assert "is not a duration" in refused("--interval", "soon")
    assert "did you mean" in refused("-o", "hoodie.table.typ=cow")
    assert "--start-from takes" in refused("--start-from", "lsn:1")
    assert "--text names a.w" in refused("--text", "a.w")
    assert "--schema-change" in refused("--schema-change", "ignore", status=2)
    if db.is_mysql:
        db.run(f"REVOKE REPLICATION SLAVE ON *.* FROM {db.name}")
        assert "GRANT REPLICATION SLAVE" in refused()
    else:
        db.as_superuser("CREATE TABLE theirs (id INT PRIMARY KEY)")
        assert "GRANT SELECT ON" in refused("--on-table-error=stop")
        db.as_superuser(f"GRANT SELECT ON theirs TO {db.name}")
        assert "have the tables' owner run CREATE PUBLICATION" in refused()


@on_both
def test_another_writers_table_is_left_alone(db, mirror, cowl):
    make_table(db, "a")
    cowl.table = mirror.lake / "a"
    cowl.write([{"id": 7, "v": "theirs"}], "--key", "id")
    before = tree(mirror.lake)
    assert "has rows that no mirror wrote" in mirror.drain(status=1)
    assert tree(mirror.lake) == before


@on_postgres
def test_names_stay_names(db, mirror):
    db.as_superuser(f"CREATE SCHEMA other AUTHORIZATION {db.name}_owner")
    for name in ('"../up"', "other.a", '"Mixed; DROP"'):
        make_table(db, name)
    mirror.drain()
    names = sorted(p.name for p in mirror.lake.iterdir())
    assert names == [".cowl", "Mixed__DROP", "___up", "other_a"]
    make_table(db, "other_a")
    assert "would both be other_a" in mirror.drain(status=1)


@on_postgres
def test_large_values_and_partitions(db, mirror):
    db.run(
        "CREATE TABLE s (id INT PRIMARY KEY, n INT, big TEXT) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF s FOR VALUES FROM (0) TO (10)",
        "INSERT INTO s SELECT 1, 0, string_agg(md5(n::text), '') FROM generate_series(1, 500) n",
    )
    mirror.drain()
    db.run("UPDATE s SET n = 1", "CREATE TABLE high PARTITION OF s FOR VALUES FROM (10) TO (20)")
    db.run("INSERT INTO s SELECT 11, 0, big FROM s", "UPDATE s SET n = n + 1")
    assert "read anew" not in mirror.drain()
    mirror.equals("s")
    db.run("DROP TABLE low")
    mirror.drain()
    mirror.equals("s")
    assert list(mirror.status()) == ["s"]


@on_both
@pytest.mark.sample(1)
def test_a_slow_snapshot_holds_no_other_table_up_and_resumes(db, mirror):
    make_table(db, "a")
    job = mirror.start("--snapshot-rate=200", "--snapshot-connections=1").ready()
    mirror.comes_to_equal("a")
    db.run("CREATE TABLE big (id INT, v VARCHAR(20))")
    db.run("INSERT INTO big VALUES " + ", ".join(f"({n}, 'x')" for n in range(20_000)))
    db.run("ALTER TABLE big ADD PRIMARY KEY (id)")
    eventually(lambda: bool(mirror.records("big")))
    db.run("UPDATE a SET v = 'meanwhile'", "UPDATE big SET v = 'y' WHERE id % 5000 = 0")
    mirror.comes_to_equal("a")
    assert mirror.phases()["big"] == "snapshot"
    job.kill()
    stored = len(mirror.records("big"))
    assert stored < 20_000
    assert f"committed {20_000 - stored + 4} rows" in mirror.drain()
    mirror.equals("big")


@on("mysql-8.4")
@pytest.mark.parametrize(("behavior", "is_dump"), [("lenient", False), ("evolve", True)])
def test_a_snapshot_that_resumes_tells_an_altered_table_from_another(db, mirror, behavior, is_dump):
    db.run("CREATE TABLE big (id INT PRIMARY KEY, v VARCHAR(20))")
    db.run("INSERT INTO big VALUES " + ", ".join(f"({n}, 'x')" for n in range(20_000)))
    option = f"--schema-change={behavior}"
    job = mirror.start(option, "--snapshot-rate=200", "--snapshot-connections=1").ready()
    eventually(lambda: bool(mirror.records("big")))
    job.kill()
    assert len(mirror.records("big")) < 20_000
    # MySQL keeps a table's time of creation in seconds.
    time.sleep(1.1)
    change = db.unlogged if is_dump else db.run
    change("DELETE FROM big WHERE id < 10", "ALTER TABLE big ENGINE = InnoDB, ALGORITHM = COPY")
    assert ("read anew" in mirror.drain(option)) == is_dump
    mirror.equals("big")


@on("mysql-8.4")
@pytest.mark.parametrize("kind", ["gtid", "timestamp"])
def test_start_from_a_point_in_the_binlog(db, mirror, kind):
    make_table(db, "a")
    time.sleep(0.01)
    point = db.log_end()[2] if kind == "gtid" else datetime.now(timezone.utc).isoformat()
    time.sleep(0.01)
    db.run("INSERT INTO a VALUES (4, 'after')")
    mirror.drain("--start-from", f"{kind}:{point}")
    assert mirror.rows("a") == [[4, "after"]]
    make_table(db, "late")
    mirror.drain("--start-from", f"{kind}:{point}")
    mirror.equals("late")


@on_postgres
def test_start_from_another_jobs_slot_and_table(db, mirror, cowl):
    make_table(db, "s")
    cowl.table = mirror.lake / "s"
    db.mirrored(db.script("id INT, v STRING", {"slot.name": db.name}))
    db.run("DELETE FROM s WHERE id = 1")
    assert "has no slot absent" in mirror.drain("--start-from", "slot:absent", status=1)
    assert "committed 1 rows" in mirror.drain("--start-from", f"slot:{db.name}")
    db.run("UPDATE s SET v = 'later'")
    mirror.drain()
    mirror.equals("s")
    assert db.slots() == [[db.name]]


@on_both
def test_snapshots_come_from_a_replica(db, mirror):
    make_table(db, "a")
    with closing(replica_of(db)) as replica, closing(replica.connect(db.name)) as session:
        address = f"127.0.0.1:{replica.port}"
        mirror.drain("--snapshot-from", address)
        mirror.equals("a")
        scans = (
            "SELECT count_fetch > 0 FROM performance_schema.table_io_waits_summary_by_table "
            "WHERE object_name = 'a'"
            if db.is_mysql
            else "SELECT seq_scan + idx_scan > 0 FROM pg_stat_user_tables"
        )
        eventually(lambda: db.run(scans, session=session), [[True]])
        db.run("UPDATE a SET v = 'later'")
        mirror.drain("--snapshot-from", address)
        assert mirror.diff("--snapshot-from", address) == []
    assert address in mirror.drain("--snapshot-from", address, status=75)


@on("postgres")
@stored_on("hdfs", "s3")
@with_metastore("2.3")
@pytest.mark.sample(1)
def test_a_remote_lake_is_registered(db, mirror, lake, metastore):
    make_table(db, "a")
    mirror.lake = lake
    mirror.drain("--catalog", metastore.uri)
    job = mirror.start("--catalog", metastore.uri).ready()
    db.run("ALTER TABLE a ADD w INT", "UPDATE a SET w = id")
    mirror.comes_to_equal("a")
    assert mirror.diff() == []
    assert mirror.command("mirror resync")[0]["target"] == "a"
    job.kill()
    mirror.drain("--catalog", metastore.uri)
    by_name = mirror.cowl.sql(
        f"SELECT id, w FROM {db.name}.a ORDER BY 1", "--catalog", metastore.uri
    )
    assert by_name == [[1, 1], [2, 2], [3, 3]]
