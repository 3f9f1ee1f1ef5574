"""Java Hudi merges a database's changes in the log's order too."""

import pytest
from database_support import on_both


@on_both
@pytest.mark.parametrize(("release", "version"), [("0.15.0", 6), ("1.2.0", 6), ("1.2.0", 9)])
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
