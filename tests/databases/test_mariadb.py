"""What MariaDB has of its own: GTIDs, events, compression, types and DDL."""

from contextlib import closing

import pytest
from database_support import MysqlShop, on
from mirror_support import Mirror, make_table

from tools.databases import PASSWORD, Mariadb

pytestmark = pytest.mark.xdist_group("mariadb")

VALUES = {
    "u UUID": ["'123e4567-e89b-12d3-a456-426655440000'", "'00000000-0000-4000-8000-00000000c000'"],
    "four INET4": ["'10.0.0.0'", "'1.2.3.4'"],
    "six INET6": ["'2001:db8:0:1::'", "'::ffff:1.2.3.4'", "'1:0:2:3:4:5:6:7'", "'::'", "'::1'"],
    "j JSON": ["""'{"a":  [1, "é"]}'"""],
    "packed TEXT COMPRESSED": ["repeat('é', 500)", "''", "'short'"],
    "small VARCHAR(400) COMPRESSED CHARACTER SET latin1": ["repeat('é', 300)", "'é'"],
    "long_key TEXT UNIQUE": ["uuid()"],
    "y YEAR": ["2024"],
    "n INT UNSIGNED": ["4294967295"],
    "d DECIMAL(9, 3)": ["-1.5"],
}


@on("mariadb")
@pytest.mark.parametrize("compresses", ["OFF", "ON"])
def test_its_types_come_alike_from_a_snapshot_and_from_any_kind_of_event(db, mirror, compresses):
    db.run(f"CREATE TABLE a (id INT PRIMARY KEY, {', '.join(VALUES)})")

    def insert(keys):
        for key in keys:
            values = ", ".join(ways[key % len(ways)] for ways in VALUES.values())
            db.run(f"INSERT INTO a VALUES ({key}, {values})")

    insert(range(5))
    mirror.drain()
    db.run(f"SET GLOBAL log_bin_compress = {compresses}, log_bin_compress_min_len = 10")
    try:
        insert(range(5, 15))
        db.run("UPDATE a SET n = 1 WHERE id > 9", "DELETE FROM a WHERE id = 14")
        db.run(
            "SET STATEMENT lock_wait_timeout = 9 FOR ALTER TABLE a WAIT 5 "
            "ADD COLUMN IF NOT EXISTS n INT, ADD IF NOT EXISTS w INT, DROP IF EXISTS nothing"
        )
        db.run("UPDATE a SET w = 1 WHERE id = 0")
    finally:
        db.run("SET GLOBAL log_bin_compress = OFF")
    assert "anew" not in mirror.drain()
    mirror.has_the_rows_of("a")


@on("mariadb")
def test_a_sql_job_follows_its_domains_and_xa_transactions(db):
    make_table(db, "s")
    script = db.script("id INT, v STRING")
    db.mirrored(script)
    db.run(
        "SET gtid_domain_id = 7", "UPDATE s SET v = 'seven' WHERE id = 1", "SET gtid_domain_id = 0"
    )
    with closing(db.server.connect(db.name)) as session:
        prepare = [
            "XA START 'x', 'y'",
            "DELETE FROM s WHERE id = 2",
            "XA END 'x', 'y'",
            "XA PREPARE 'x', 'y'",
        ]
        db.run(*prepare, session=session)
        assert len(db.mirrored(script)) == 3
        db.run("XA COMMIT 'x', 'y'", *(one.replace("2", "3") for one in prepare), session=session)
        db.run("XA ROLLBACK 'x', 'y'", session=session)
    assert db.mirrored(script) == [[1, "seven"], [3, "3"]]
    db.run("DELETE FROM s")
    db.purge()
    assert "cowl.resnapshot" in db.drain(script, status=1)


@on("mariadb")
def test_its_own_ddl_is_followed_or_refused_by_name(db, mirror):
    for name in ("replaced", "thinned", "versioned"):
        make_table(db, name)
    db.run("CREATE SEQUENCE numbers", "UPDATE thinned SET v = 'same'")
    mirror.url = mirror.url.replace("mysql:", "mariadb:")
    mirror.drain()
    db.run(
        "CREATE OR REPLACE TABLE replaced (id INT PRIMARY KEY) SELECT 5 AS id",
        "SELECT NEXTVAL(numbers)",
    )
    db.run(
        "ALTER IGNORE TABLE thinned ADD UNIQUE (v)", "ALTER TABLE versioned ADD SYSTEM VERSIONING"
    )
    assert "versioned cannot be followed: it is system-versioned" in mirror.drain(status=1)
    mirror.equals("replaced", "thinned")


@on("mariadb")
def test_a_mirror_goes_on_from_a_promoted_replica(db, mirror, cowl):
    with (
        closing(Mariadb(["--log-slave-updates"])) as replica,
        closing(MysqlShop(replica, cowl, db.name, is_new=True)) as copy,
    ):
        copy.run(
            "RESET MASTER",
            f"SET GLOBAL gtid_slave_pos = '{db.log_end()[2]}'",
            f"CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {db.server.port}, "
            f"MASTER_USER = '{db.name}', MASTER_PASSWORD = '{PASSWORD}', "
            "MASTER_USE_GTID = slave_pos",
            "START SLAVE",
        )
        make_table(db, "a")
        mirror.drain()
        db.run("DELETE FROM a WHERE id = 1")
        assert copy.run(f"SELECT MASTER_GTID_WAIT('{db.log_end()[2]}', 60)") == [[0]]
        copy.run("STOP SLAVE", "UPDATE a SET v = 'promoted' WHERE id = 2")
        promoted = Mirror(copy, cowl, None)
        assert "anew" not in promoted.drain()
        promoted.equals("a")
