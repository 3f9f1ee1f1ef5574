"""A table that keeps every change of its source."""

from database_support import on, on_both
from mirror_support import make_table
from stream_support import QUICKLY, sink

HISTORY = {"scan.read-changelog-as-append-only.enabled": "true"}


def script_of(db, options=None):
    columns = (
        "kind STRING METADATA FROM 'row_kind' VIRTUAL, id INT, v STRING, "
        "PRIMARY KEY (id) NOT ENFORCED"
    )
    return (
        QUICKLY
        + db.source(columns, HISTORY | (options or {}))
        + sink(db.cowl, "kind STRING, id INT, v STRING", {"write.operation": "insert"})
        + "INSERT INTO t SELECT * FROM s"
    )


@on_both
def test_each_change_is_a_row_and_no_audit_or_truncate_takes_one_away(db):
    make_table(db, "s", rows=2)
    if not db.is_mysql:
        db.run("ALTER TABLE s REPLICA IDENTITY FULL")
    script = script_of(db, {"cowl.audit": 100})
    db.drain(script)
    db.run("UPDATE s SET v = 'new' WHERE id = 1", "DELETE FROM s WHERE id = 2", "TRUNCATE s")
    db.drain(script)
    assert db.cowl.rows() == [
        ["+I", 1, "1"],
        ["+I", 2, "2"],
        ["+U", 1, "new"],
        ["-D", 2, "2"],
        ["-U", 1, "1"],
    ]


@on("mysql-8.4")
def test_a_cascade_that_it_cannot_list_is_refused(db):
    make_table(db, "up")
    make_table(db, "s", columns="v TEXT, FOREIGN KEY (id) REFERENCES up (id) ON DELETE CASCADE")
    db.drain(script_of(db))
    db.run("DELETE FROM up WHERE id = 1")
    assert "foreign key's cascade" in db.drain(script_of(db), status=1)
    db.drain(script_of(db, {"debezium.skipped.operations": "t"}))
    assert len(db.cowl.rows()) == 3
