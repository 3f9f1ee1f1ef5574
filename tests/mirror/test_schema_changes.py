"""The three ways with a schema change, between runs and under a running mirror."""

import pytest
from database_support import on, on_all, on_both
from mirror_support import make_table, retype
from stream_support import eventually


@on_all
@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.sample(2)
def test_evolve_follows_every_change(db, mirror, is_running):
    changes = {
        "added": ["ALTER TABLE added ADD w INT", "UPDATE added SET w = 5 WHERE id = 1"],
        "filled": ["ALTER TABLE filled ADD w INT DEFAULT 7"],
        "dropped": ["ALTER TABLE dropped DROP v"],
        "retyped": [retype(db, "retyped", "v", "INT")],
        "widened": [retype(db, "widened", "id", "BIGINT"), "INSERT INTO widened VALUES (9e12, '')"],
        "renamed": [
            "ALTER TABLE renamed ADD w INT",
            "UPDATE renamed SET w = id",
            "ALTER TABLE renamed " + ("CHANGE w x INT" if db.is_mysql else "RENAME w TO x"),
        ],
        "emptied": ["TRUNCATE emptied", "INSERT INTO emptied VALUES (8, 'new')"],
        "remade": ["DROP TABLE remade", "CREATE TABLE remade (id INT PRIMARY KEY, z INT)"],
        "indexed": ["CREATE INDEX by_v ON indexed (v)"],
    }
    for name in changes:
        make_table(db, name)
    mirror.drain()
    job = is_running and mirror.start().ready()
    for name, statements in changes.items():
        db.run(f"UPDATE {name} SET v = '0' WHERE id = 2", *statements)
        db.run(f"INSERT INTO {name} (id) VALUES (4)")
    if job:
        mirror.comes_to_equal(*changes)
    log = job.stop() if job else mirror.drain()
    mirror.equals(*changes)
    assert mirror.diff() == []
    rebuilt = {line.split(": ")[2] for line in log.splitlines() if "read anew" in line}
    assert "filled" in rebuilt
    assert not rebuilt & {"added", "emptied", "indexed"}


@on_both
def test_a_dropped_table_keeps_its_last_rows(db, mirror):
    make_table(db, "a")
    make_table(db, "b")
    mirror.drain()
    db.run("DELETE FROM a WHERE id > 1", "DROP TABLE a")
    assert "its rows stay" in mirror.drain()
    assert (mirror.rows("a"), mirror.phases()["a"]) == ([[1, "1"]], "gone")
    mirror.drain()
    assert mirror.diff() == []
    make_table(db, "a", rows=0)
    mirror.drain()
    assert mirror.rows("a") == []


@on("mysql-8.4")
def test_an_online_schema_change_swaps_a_table_in(db, mirror):
    make_table(db, "a")
    job = mirror.start().ready()
    mirror.comes_to_equal("a")
    db.run("CREATE TABLE _a_gho LIKE a", "ALTER TABLE _a_gho ADD w INT DEFAULT 1")
    db.run("INSERT INTO _a_gho (id, v) SELECT * FROM a", "RENAME TABLE a TO _a_del, _a_gho TO a")
    db.run("UPDATE a SET w = 2 WHERE id = 1")
    mirror.comes_to_equal("a")
    job.stop()
    assert list(mirror.status()) == ["a"]


@on_both
def test_lenient_loses_no_row_or_column(db, mirror):
    for name in ("dropped", "emptied", "retyped", "filled"):
        make_table(db, name, rows=2)
    mirror.drain("--schema-change=lenient")
    db.run("UPDATE dropped SET v = 'last' WHERE id = 2", "ALTER TABLE dropped DROP v")
    db.run(
        "INSERT INTO dropped VALUES (3)", "TRUNCATE emptied", "INSERT INTO emptied VALUES (3, '')"
    )
    db.run(retype(db, "retyped", "v", "INT"), "INSERT INTO retyped VALUES (3, 3)")
    db.run("ALTER TABLE filled ADD w INT DEFAULT 7")
    mirror.drain("--schema-change=lenient")
    assert mirror.rows("dropped") == [[1, "1"], [2, "last"], [3, None]]
    assert mirror.rows("emptied", "id") == [[1], [2], [3]]
    assert mirror.rows("retyped") == [[1, "1"], [2, "2"], [3, "3"]]
    mirror.equals("filled")
    assert mirror.diff("--repair") == []
    assert "emptied keeps 2 rows" in mirror.log

    db.run("ALTER TABLE dropped ADD n INT", "UPDATE dropped SET n = 1 WHERE id = 3")
    mirror.drain("--schema-change=lenient")
    db.run(retype(db, "dropped", "n", "VARCHAR(5)"), "INSERT INTO dropped VALUES (4, 'four')")
    mirror.drain("--schema-change=lenient")
    assert mirror.rows("dropped", "id, v, n, n__2")[1:] == [
        [2, "last", None, None],
        [3, None, 1, None],
        [4, None, None, "four"],
    ]
    mirror.command("mirror resync")
    mirror.equals("dropped", "emptied", "retyped")


@on_both
@pytest.mark.parametrize("change", ["ALTER TABLE a ADD w INT", "TRUNCATE a", "DROP TABLE a"])
@pytest.mark.sample(3)
def test_exception_stops_until_told_otherwise(db, mirror, change):
    make_table(db, "a")
    make_table(db, "b")
    mirror.drain("--schema-change=exception")
    before = mirror.records("a")
    db.run("CREATE INDEX by_v ON b (v)", change)
    for way, phase in [("stop", "failed"), ("pause", "paused")]:
        log = mirror.drain("--schema-change=exception", f"--on-table-error={way}", status=1)
        assert "--schema-change evolve" in log
        assert (mirror.records("a"), mirror.phases()["a"]) == (before, phase)
    mirror.drain()
    assert mirror.records("a") == (before if "DROP" in change else mirror.source_records("a"))


@on_both
def test_another_key_rebuilds_the_table_under_a_running_mirror(db, mirror):
    make_table(db, "a")
    job = mirror.start().ready()
    eventually(mirror.phases, {"a": "streaming"})
    old = "PRIMARY KEY" if db.is_mysql else "CONSTRAINT a_pkey"
    db.run(f"ALTER TABLE a DROP {old}, ADD PRIMARY KEY (id, v)", "INSERT INTO a VALUES (1, 'x')")
    eventually(lambda: len(mirror.records("a") or []), 4)
    job.stop()
    mirror.has_the_rows_of("a")
