"""Java Hudi merges a database's changes in the log's order too."""

import pytest
from database_support import on, on_both
from mirror_support import make_table, retype


@on_both
@pytest.mark.parametrize(("release", "version"), [("0.15.0", 6), ("1.2.0", 6), ("1.2.0", 9)])
@pytest.mark.sample(1)
def test_the_log_beats_the_ordering_column(cowl, db, releases, release, version):
    java = releases(release)
    db.run("CREATE TABLE s (id INT PRIMARY KEY, v VARCHAR(9), ts BIGINT)")
    options = {
        "table.type": "MERGE_ON_READ",
        "write.precombine.field": "ts",
        "write.table.version": version,
        "hoodie.compact.inline": "false",
    }
    script = db.script("id INT, v STRING, ts BIGINT", {}, options)
    for statements in [
        ["INSERT INTO s VALUES (3, 'new', 500), (4, 'other', 1)"],
        ["UPDATE s SET v = 'fixed', ts = 100 WHERE id = 3"],
        ["DELETE FROM s WHERE id = 3"],
        ["INSERT INTO s VALUES (3, 'again', 50)", "UPDATE s SET ts = NULL WHERE id = 4"],
    ]:
        db.run(*statements)
        rows = db.mirrored(script)
        assert java.query(cowl.table, "SELECT id, v, ts FROM t ORDER BY id") == rows
    assert list(cowl.table.glob(".*.log.*"))
    cowl.verb("compact")
    assert java.query(cowl.table, "SELECT id, v, ts FROM t ORDER BY id") == rows
    db.run("TRUNCATE s", "INSERT INTO s VALUES (5, 'last', 1)")
    assert db.mirrored(script) == java.query(cowl.table, "SELECT id, v, ts FROM t")


@on("postgres")
@pytest.mark.parametrize(("release", "version"), [("0.15.0", 6), ("1.2.0", 9)])
@pytest.mark.sample(1)
def test_a_mirror_is_read_through_its_rebuilds(db, mirror, releases, release, version):
    java, table = releases(release), mirror.lake / "a"
    make_table(db, "a", columns="v VARCHAR(9), old INT")
    for statements in [
        ["UPDATE a SET old = 1"],
        ["ALTER TABLE a ADD w INT", "UPDATE a SET w = 5 WHERE id = 1"],
        [retype(db, "a", "w", "BIGINT"), "UPDATE a SET w = 9e12 WHERE id = 2"],
        ["ALTER TABLE a DROP old", retype(db, "a", "v", "INT")],
        ["DELETE FROM a WHERE id = 1", "UPDATE a SET v = v + 1"],
    ]:
        db.run(*statements)
        mirror.drain("-o", f"hoodie.write.table.version={version}")
        rows = [row[5:] for row in java.query(table, "SELECT * FROM t ORDER BY id")]
        assert rows == db.run("SELECT * FROM a ORDER BY id")


@on("mysql-8.4")
def test_a_mirrors_types_are_read(db, mirror, releases):
    db.run(
        "CREATE TABLE s (id BINARY(2) PRIMARY KEY, a DATETIME(6), b TIME, c BIGINT UNSIGNED)",
        "INSERT INTO s VALUES (x'00ff', '2024-01-02 03:04:05.678901', '00:00:02', ~0)",
    )
    mirror.drain()
    db.run("INSERT INTO s SELECT x'0102', a, b, c FROM s")
    mirror.drain()
    sql = "SELECT id_hex, string(a), string(b), string(c) FROM t ORDER BY 1"
    rest = ["2024-01-02 03:04:05.678901", "2000000", "18446744073709551615"]
    assert releases("1.2.0").query(mirror.lake / "s", sql) == [["00FF", *rest], ["0102", *rest]]
