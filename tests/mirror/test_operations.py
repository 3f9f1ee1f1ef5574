"""Errors, resyncs, savepoints and retirement."""

import json
import threading

import pytest
from database_support import on, on_both, on_postgres
from mirror_support import make_table
from stream_support import eventually
from support import tree

from tools.databases import PASSWORD


def make_fragile(db, mirror):
    """Makes a mirror whose columns keep their types, and returns a statement that outgrows one."""
    make_table(db, "a")
    make_table(db, "fragile", columns=f"v VARCHAR(9), odd {'TIME' if db.is_mysql else 'DATE'}")
    mirror.drain()
    [file] = mirror.lake.glob(".cowl/*/checkpoint.json")
    file.write_text(file.read_text().replace('"edition":2', '"edition":1'))
    return f"UPDATE fragile SET odd = '{'800:00:00' if db.is_mysql else 'infinity'}' WHERE id = 2"


@on_both
def test_a_bad_row_stops_the_job_until_it_is_set_aside(db, mirror, cowl):
    spoil = make_fragile(db, mirror)
    before = mirror.rows("fragile")
    db.run(spoil, "UPDATE fragile SET v = 'after' WHERE id = 3")
    log = mirror.drain(status=1)
    assert all(word in log for word in ("fragile", "`odd`", "--text", "--reject-path"))
    assert mirror.rows("fragile") == before
    mirror.drain("--reject-path", "rejects")
    [file] = (cowl.folder / "rejects").iterdir()
    assert json.loads(file.read_text())["after"]["id"] == "2"
    assert mirror.rows("fragile", "v") == [["1"], ["2"], ["after"]]
    assert "unstorable" in mirror.diff(status=1)[0][2]
    mirror.drain("--text", "fragile.odd")
    assert mirror.rows("fragile", "odd")[0] == ["800:00:00" if db.is_mysql else "infinity"]
    assert mirror.diff() == []


@on_both
def test_a_paused_table_holds_its_log_while_the_others_go_on(db, mirror):
    spoil = make_fragile(db, mirror)
    job = mirror.start("--on-table-error=pause").ready()
    eventually(mirror.phases, {"a": "streaming", "fragile": "streaming"})
    db.run(spoil, "UPDATE fragile SET odd = NULL, v = 'mended'")
    eventually(mirror.phases, {"a": "streaming", "fragile": "paused"})
    db.run("UPDATE a SET v = 'goes on'")
    mirror.comes_to_equal("a")
    eventually(lambda: mirror.status()["fragile"]["lag_seconds"] > 0)
    status = mirror.status()["fragile"]
    assert status["held_log_bytes"] > 0 and "`odd`" in status["error"]
    assert 'cowl_mirror_table_paused{stream="1",table="fragile"} 1' in job.get("/metrics")[1]
    assert "paused" in job.get("/")[1]
    job.stop()
    assert "fragile is paused" in mirror.drain("--on-table-error=pause", status=1)
    assert "read anew" not in mirror.drain("-o", "cowl.unholdable.values=null")
    mirror.equals("fragile")


@on_both
@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.sample(2)
def test_resync_replaces_a_table_in_one_commit(db, mirror, cowl, is_running):
    make_table(db, "a", rows=3000)
    make_table(db, "b")
    mirror.drain()
    cowl.table = mirror.lake / "a"
    cowl.write([{"id": -1, "v": "deleted meanwhile"}])
    commits, others = len(mirror.instants("a")), mirror.instants("b")
    slowly = "--snapshot-rate=1500"
    if is_running:
        mirror.start(slowly).ready()
    done = mirror.command("mirror resync", "--tables=a", slowly)
    assert [effect["target"] for effect in done] == ["a"]
    assert (len(mirror.instants("a")), mirror.instants("b")) == (commits + 1, others)
    mirror.equals("a")
    db.run("DELETE FROM a WHERE id > 5")
    if not is_running:
        mirror.drain()
    mirror.comes_to_equal("a")
    mirror.command("mirror resync", "--tables=c", status=1)
    assert "matches no table" in mirror.log


@on_both
@pytest.mark.long
def test_resync_asks_a_mirror_that_was_just_starting(db, mirror):
    make_table(db, "a")
    mirror.drain()
    mirror.start().ready()
    [running] = mirror.lake.glob(".cowl/*/running")
    hidden = running.rename(running.with_name("hidden"))
    # The command waits three seconds for the lock.
    threading.Timer(1.5, hidden.rename, [running]).start()
    assert [effect["target"] for effect in mirror.command("mirror resync")] == ["a"]
    assert "the running mirror has been asked" in mirror.log


@on_both
def test_a_lost_position_stops_or_resyncs(db, mirror):
    make_table(db, "a")
    mirror.drain()
    db.run("DELETE FROM a WHERE id = 1")
    if db.is_mysql:
        eventually(lambda: db.purge() or len(db.run("SHOW BINARY LOGS")), 1)
    else:
        db.as_superuser(f"SELECT pg_drop_replication_slot('{db.slots()[0][0]}')")
    assert "`cowl mirror resync`" in mirror.drain(status=1)
    assert len(mirror.rows("a")) == 3
    assert "has lost its position" in mirror.drain("--on-lost-position=resync")
    db.run("DELETE FROM a WHERE id = 2")
    mirror.drain()
    mirror.equals("a")


@on_both
def test_an_idle_table_keeps_up_with_the_log(db, mirror):
    make_table(db, "idle")
    make_table(db, "busy")
    mirror.drain()
    db.run(*(["FLUSH BINARY LOGS"] if db.is_mysql else []), "UPDATE busy SET v = 'x'")
    if db.is_mysql:
        mirror.drain()
        eventually(lambda: db.purge() or len(db.run("SHOW BINARY LOGS")), 1)
    else:
        [[end]] = db.run("SELECT pg_current_wal_lsn()::text")
        mirror.drain()
        assert db.slots(f"confirmed_flush_lsn >= '{end}'") == [[True]]
    db.run("UPDATE idle SET v = 'at last'")
    mirror.drain()
    mirror.equals("idle", "busy")


@on_both
@pytest.mark.sample(1)
def test_it_outlasts_a_restart_of_the_server(db, mirror):
    make_table(db, "a")
    job = mirror.start().ready()
    mirror.comes_to_equal("a")
    db.restart()
    db.run("UPDATE a SET v = 'back'")
    mirror.comes_to_equal("a")
    assert "trying again" in job.stop()


@on_postgres
def test_a_table_restored_to_before_the_slot_stops_with_a_remedy(db, mirror, cowl):
    make_table(db, "a")
    make_table(db, "b")
    mirror.drain()
    cowl.table = mirror.lake / "a"
    cowl.verb("savepoint")
    db.run("DELETE FROM a WHERE id = 1")
    mirror.drain()
    cowl.verb("restore")
    db.run("UPDATE a SET v = 'later'")
    before = tree(cowl.table)
    log = mirror.drain(status=1)
    assert "a is paused: the slot" in log and "after a restore" in log
    assert "`cowl mirror resync`" in log
    assert tree(cowl.table) == before
    mirror.command("mirror resync", "--tables=a")
    mirror.drain()
    mirror.equals("a", "b")


@on("mysql-8.4")
def test_a_lake_goes_back_and_replays(db, mirror, cowl, monkeypatch):
    make_table(db, "a")
    make_table(db, "idle")
    mirror.drain()
    db.run("UPDATE a SET v = 'saved'")
    mirror.drain()
    eventually(lambda: db.purge() or len(db.run("SHOW BINARY LOGS")), 1)
    job = mirror.start().ready()
    cowl.table = mirror.lake
    name = cowl.verb("savepoint")[-1]["instant"]
    db.run("DELETE FROM a", "DELETE FROM idle WHERE id = 1")
    mirror.comes_to_equal("a", "idle")
    assert "stop it first" in cowl.run("table", "restore", mirror.lake, status=75).stderr
    job.stop()
    assert "MYSQL_PWD" in cowl.run("table", "restore", mirror.lake, status=1).stderr
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    assert cowl.verb("restore", "--dry-run") and mirror.rows("a") == []
    assert {effect["target"] for effect in cowl.verb("restore", name)} == {"a", "idle"}
    assert (mirror.rows("a", "v"), len(mirror.rows("idle"))) == ([["saved"]] * 3, 3)
    mirror.drain()
    mirror.equals("a", "idle")
    assert len(cowl.verb("savepoint", "--delete")) == 3
    assert "has no savepoint" in cowl.run("table", "restore", mirror.lake, status=1).stderr


@on_postgres
def test_a_lake_stays_if_its_source_cannot_replay(db, mirror, cowl, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    make_table(db, "a")
    mirror.drain()
    cowl.table = mirror.lake
    cowl.verb("savepoint")
    db.run("DELETE FROM a WHERE id = 1")
    mirror.drain()
    log = cowl.run("table", "restore", mirror.lake, status=1).stderr
    assert "nothing was restored" in log and "--force" in log
    mirror.equals("a")
    cowl.verb("restore", "--force")
    assert len(mirror.rows("a")) == 3
    mirror.drain("--on-lost-position=resync")
    mirror.equals("a")


@on_postgres
def test_drop_retires_the_slot_and_keeps_the_data(db, mirror):
    make_table(db, "a")
    make_table(db, "b")
    job = mirror.start().ready()
    mirror.comes_to_equal("a", "b")
    mirror.command("mirror drop", status=75)
    job.stop()
    mirror.command("mirror drop", "--tables=b")
    assert db.run("SELECT tablename FROM pg_publication_tables") == [["a"]]
    mirror.drain("--tables=a")
    mirror.command("mirror drop")
    assert db.slots() == db.run("SELECT pubname FROM pg_publication") == []
    assert set(mirror.phases().values()) == {"retired"}
    mirror.equals("a", "b")
    db.run("DELETE FROM a WHERE id = 1")
    assert mirror.diff(status=1) == [["a", "1", "extra", False]]


@on_postgres
def test_drop_unpublishes_a_table_straight_after_its_first_snapshot(db, mirror):
    make_table(db, "a")
    make_table(db, "b")
    job = mirror.start().ready()
    mirror.comes_to_equal("a", "b")
    job.kill()
    mirror.command("mirror drop", "--tables=b")
    assert db.run("SELECT tablename FROM pg_publication_tables") == [["a"]]


@on_postgres
def test_a_table_that_has_lost_a_file_is_read_again(db, mirror):
    make_table(db, "a")
    mirror.drain()
    [file] = mirror.lake.glob("**/a/*.parquet")
    file.unlink()
    db.run("UPDATE a SET v = 'after' WHERE id = 2")
    assert f"{file.name} is missing" in mirror.drain()
    mirror.equals("a")
