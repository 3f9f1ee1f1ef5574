"""The binlog's forms, its DDL, and positions in it."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from database_support import MysqlShop, on, on_mysql
from stream_support import eventually

from tools.databases import Mysql

COLUMNS = "id INT, v STRING"
on_mysql_8 = on("mysql-8.0", "mysql-8.4")


@pytest.fixture
def script(db):
    """A job that has read the table's first row."""
    db.run(
        "CREATE TABLE s (id INT PRIMARY KEY, a INT, v VARCHAR(20), z INT)",
        "INSERT INTO s (id, v) VALUES (0, 'old')",
    )
    db.drain(db.script(COLUMNS))
    return db.script(COLUMNS)


def insert(key, value="new"):
    return f"INSERT INTO s (id, v) VALUES ({key}, '{value}')"


@on_mysql
def test_each_event_is_read_by_the_columns_of_its_time(db, script):
    db.run(
        insert(1),
        "ALTER TABLE s ADD COLUMN w VARCHAR(20) DEFAULT 'wrong' AFTER id",
        insert(2),
        "ALTER TABLE s DROP a",
        insert(3),
    )
    db.run(
        "CREATE TABLE _s_new LIKE s",
        "ALTER TABLE _s_new MODIFY v ENUM('old', 'new', 'é') FIRST",
        "INSERT INTO _s_new (id, v) SELECT id, v FROM s",
    )
    db.run("RENAME TABLE s TO _s_old, _s_new TO s", "DROP TABLE _s_old", insert(4, "é"))
    db.run(
        "CREATE TABLE other (a INT)",
        "CREATE TRIGGER x BEFORE INSERT ON other FOR EACH ROW SET @a = 'ALTER TABLE s DROP v'",
        "CREATE VIEW seen AS SELECT * FROM s",
    )
    db.run(
        "SET sql_mode = 'ANSI_QUOTES', NAMES latin1",
        b"""/* by a tool */ ALTER TABLE "s" ADD INDEX (z),
        /*!50100 MODIFY "v" ENUM('old', 'new', '\xe9', '\xfc') */""",
        "SET NAMES utf8mb4",
        insert(5, "ü"),
    )
    db.run("ALTER TABLE s ADD tail INT")
    assert len(db.mirrored(script, "id, v")) == 6
    db.run(insert(6), "ALTER TABLE s DROP v")
    assert "has no column `v`" in db.drain(script, status=1)


@on_mysql
def test_random_ddl_is_followed(db, script):
    choices, spare = random.Random(2), ["a", "z"]
    types = [
        "INT UNSIGNED",
        "BOOL DEFAULT 1",
        "DEC(5, 2) COMMENT 'a, b'",
        "VARCHAR(9) DEFAULT 'x' COLLATE latin1_bin",
        "NCHAR(3)",
        "DATETIME(3) DEFAULT NOW(3)",
        "SET('a', 'b)')",
        "JSON",
        "REAL",
        "LONG VARBINARY",
        "INT AS (id + 1)",
    ]

    def place():
        return choices.choice(["", " FIRST", " AFTER id", " AFTER `v`"])

    for n in range(1, 80):
        old = spare.pop(choices.randrange(len(spare)))
        add = choices.choice(
            [
                f"ADD c{n} {choices.choice(types)}{place()}",
                f"ADD COLUMN (c{n} {choices.choice(types)})",
            ]
        )
        change = choices.choice(
            [
                f"MODIFY v VARCHAR({20 + n}) CHARSET "
                f"{choices.choice(['latin1', 'utf16', 'utf8mb4'])} FIRST",
                "CHANGE v V TEXT AFTER id",
                "DEFAULT CHARSET = gbk",
                "ALTER id SET DEFAULT 1",
            ]
        )
        spare.append(f"c{n}")
        db.run(f"ALTER TABLE s {add}, DROP COLUMN {old}, {change}", insert(n, f"é{n}"))
    db.run(
        "ALTER TABLE s CONVERT TO CHARACTER SET utf32",
        insert(80, "é"),
        "ALTER TABLE s ADD tail INT",
    )
    assert len(db.mirrored(script, "id, v")) == 81


@on("mysql-8.4")
def test_a_column_that_is_dropped_and_added_again_stops_the_job(cowl, db, script):
    db.run(insert(1), "ALTER TABLE s DROP v", "ALTER TABLE s ADD v TEXT", insert(2))
    assert re.search(
        r"before binlog\.\d+:\d+: \w+\.s has no column `v`", db.drain(script, status=1)
    )
    assert cowl.rows("id") == [[0], [1]]


@on("mysql-8.0")
def test_other_tables_statements_are_passed_by(db, script):
    db.run(
        "CREATE TABLE sums (tbl TEXT, s INT)",
        "SET binlog_format = STATEMENT",
        "REPLACE INTO sums SELECT 's', count(*) FROM s",
    )
    db.run(
        "UPDATE sums SET s = 1 WHERE tbl = 's'",
        "DELETE FROM sums WHERE s IN (SELECT id FROM s)",
        "SET binlog_format = ROW",
        insert(1),
    )
    db.run(
        "SET NAMES gbk",
        "CREATE TABLE copy (a INT COMMENT '数') SELECT 1 a".encode("gbk"),
        "SET NAMES utf8mb4",
        insert(2),
    )
    assert len(db.mirrored(script, "id, v")) == 3


@on("mysql-8.0")
def test_a_shard_that_is_made_if_absent_and_then_altered(cowl, db):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, v TEXT)")
    script = db.script(COLUMNS, {"table-name": "s.*"})
    db.drain(script)
    db.run(
        "CREATE TABLE IF NOT EXISTS s (v INT, id TEXT)",
        "CREATE TABLE IF NOT EXISTS s2 (v TEXT, id INT PRIMARY KEY)",
    )
    db.run(insert(1), "INSERT INTO s2 VALUES ('x', 2)", "ALTER TABLE s2 ADD w INT FIRST")
    db.drain(script)
    assert cowl.rows() == [[1, "new"], [2, "x"]]


@on_mysql
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("ENUM('z', '👍', 'a', '👎')", [1, 2, 3, 4]),
        ("SET('z', '👍', '👎')", [0, 1, 3, 4, 7]),
        ("BIT(9)", [0, 2, 300]),
        ("VARBINARY(2)", ["X''", "X'00'", "X'FF27'"]),
        ("DATETIME(3)", ["'2024-01-01'", "'2024-01-01 00:00:00.5'"]),
        ("DECIMAL(5, 2)", [-1.5, 2, 10]),
    ],
)
@pytest.mark.sample(6)
def test_chunks_by_keys_of_other_types(cowl, db, kind, values):
    db.run(f"CREATE TABLE s (k {kind}, id INT, PRIMARY KEY (k, id)) COLLATE utf8mb4_bin")
    rows = [f"({value}, {3 * place + n})" for place, value in enumerate(values) for n in range(3)]
    db.run(f"INSERT INTO s VALUES {', '.join(rows)}")
    declared, shown = ("BYTES", "hex(k)") if "BINARY" in kind else ("STRING", "concat(k)")
    options = {"scan.incremental.snapshot.chunk.size": 2}
    assert len(cowl.sql(db.source("id INT", options) + "FROM s", "--drain")) == len(rows)
    for _ in range(2):
        db.drain(db.script(f"id INT, k {declared}", options))
        own = db.run(f"SELECT id, {'concat(k + 0)' if 'BIT' in kind else shown} FROM s ORDER BY id")
        assert cowl.rows(f"id, {shown}") == own
        db.run("UPDATE s SET id = id + 100")


@on_mysql_8
def test_compressed_transactions(db, script):
    db.run(
        "SET binlog_transaction_compression = ON",
        insert(1),
        "BEGIN",
        "INSERT INTO s (id, v) VALUES " + ", ".join(f"({n}, 'x')" for n in range(2, 20000)),
        "DELETE FROM s WHERE id % 2",
        "COMMIT",
    )
    db.run(
        "XA START 'c'",
        insert(-1),
        "XA END 'c'",
        "XA PREPARE 'c'",
        "XA COMMIT 'c'",
        "UPDATE s SET v = 'y' WHERE id = 2",
    )
    assert len(db.mirrored(script, "id, v")) == 10001


@on_mysql
def test_xa_rows_count_when_they_commit(cowl, db, script):
    def prepare(name, statement):
        session = db.server.connect(db.name)
        db.run(
            f"XA START '{name}'",
            statement,
            f"XA END '{name}'",
            f"XA PREPARE '{name}'",
            session=session,
        )
        return session

    many = "INSERT INTO s (id, v) VALUES " + ", ".join(f"({n}, 'big')" for n in range(100, 40100))
    sessions = {
        name: prepare(name, statement)
        for name, statement in [("late", insert(1)), ("undone", insert(2)), ("big", many)]
    }
    db.run("XA ROLLBACK 'undone'", session=sessions["undone"])
    db.run("XA COMMIT 'big'", session=sessions["big"])
    db.run(
        "XA START 'one'",
        insert(3),
        "XA END 'one'",
        "XA COMMIT 'one' ONE PHASE",
        "FLUSH BINARY LOGS",
    )
    assert db.mirrored(script, "id, v")[:3] == [[0, "old"], [3, "new"], [100, "big"]]
    db.run("XA COMMIT 'late'", session=sessions["late"])
    assert db.mirrored(script, "id, v")[1] == [1, "new"]


@on("mysql-8.4")
def test_tagged_gtids(db, script):
    for key in (1, 2):
        db.run(
            "SET gtid_next = 'AUTOMATIC:my_tag'",
            insert(key),
            "SET gtid_next = AUTOMATIC",
            insert(key + 10),
        )
        assert len(db.mirrored(script, "id, v")) == 1 + 2 * key


@on("mysql-8.0")
@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (["SET binlog_row_image = MINIMAL", "UPDATE s SET a = 1"], "minimal row image"),
        (
            [
                "SET binlog_row_value_options = PARTIAL_JSON",
                "UPDATE s SET v = 'x', j = JSON_SET(j, '$[0]', 2)",
            ],
            "partial JSON update",
        ),
        (["SET binlog_format = STATEMENT", "UPDATE s SET v = 'x'"], "was logged as a statement"),
        (
            ["SET binlog_format = STATEMENT", "INSERT IGNORE `s` (id) VALUES (9)"],
            "was logged as a statement",
        ),
        (["RENAME TABLE s TO s_2024", "CREATE TABLE s LIKE s_2024"], "or renamed"),
        (["ALTER TABLE s TRUNCATE PARTITION p0"], "rows that the log does not list"),
        (["DROP TABLE s", "CREATE TABLE s (id INT PRIMARY KEY, v TEXT)"], "was dropped"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(cowl, db, statements, message):
    db.run(
        "CREATE TABLE s (id INT PRIMARY KEY, a INT, v TEXT, j JSON) PARTITION "
        "BY HASH (id) PARTITIONS 2"
    )
    db.drain(db.script(COLUMNS))
    db.run("INSERT INTO s VALUES (0, 0, 'old', JSON_ARRAY(1, REPEAT('x', 999)))", *statements)
    for _ in range(2):
        assert message in db.drain(db.script(COLUMNS), status=1)
        assert cowl.rows() == [[0, "old"]]


@pytest.mark.long
@on("mysql-5.7")
def test_rows_that_are_logged_and_then_rolled_back_are_refused(cowl, db, script):
    db.run(
        "SET binlog_format = MIXED",
        "BEGIN",
        "INSERT INTO s (id, z) VALUES (1, length(UUID()))",
        "SAVEPOINT p",
        "CREATE TEMPORARY TABLE m (a INT)",
    )
    db.run("INSERT INTO s (id, z) VALUES (2, length(UUID()))", "ROLLBACK TO p", "COMMIT")
    assert "rows that it then rolled back" in db.drain(script, status=1)
    assert cowl.rows() == [[0, "old"]]


@on_mysql
def test_an_idle_table_outlives_a_purge_and_a_gap_stops_the_job(cowl, db, script, job):
    running = job("sql", "-c", script).ready()
    db.run("CREATE TABLE other (n INT)", *["INSERT INTO other VALUES (1)"] * 50)
    time.sleep(0.5)
    assert running.metric("commits_total") <= 1
    before = running.metric("commits_total")
    db.run("FLUSH BINARY LOGS")
    eventually(lambda: running.metric("commits_total") > before)
    running.kill()
    eventually(
        lambda: (
            db.run(f"PURGE BINARY LOGS TO '{db.log_end()[0]}'") or len(db.run("SHOW BINARY LOGS"))
        ),
        1,
    )
    db.run(insert(1))
    db.mirrored(script, "id, v")

    db.run("DELETE FROM s WHERE id = 0", insert(2), "FLUSH BINARY LOGS")
    eventually(
        lambda: (
            db.run(f"PURGE BINARY LOGS TO '{db.log_end()[0]}'") or len(db.run("SHOW BINARY LOGS"))
        ),
        1,
    )
    assert re.search(
        r"purged the transactions \S+:\d+-\d+ |from binlog\.\d+:\d+, but .* purged",
        db.drain(script, status=1),
    )
    assert cowl.rows("id") == [[0], [1]]
    assert db.mirrored(db.script(COLUMNS, {"cowl.resnapshot": "1"}), "id, v") == [
        [1, "new"],
        [2, "new"],
    ]


@on_mysql
def test_every_start_mode(cowl, db):
    db.purge()
    db.run("CREATE TABLE s (id INT PRIMARY KEY, v TEXT)", insert(1))
    file, offset, gtids = db.log_end()
    db.run(insert(2), "FLUSH BINARY LOGS")
    time.sleep(1.1)
    moment = int(time.time()) * 1000
    db.run(insert(3))
    specific = "scan.startup.specific-offset."
    modes = [
        ("earliest-offset", {}, [1, 2, 3]),
        ("never", {}, [1, 2, 3]),
        ("specific-offset", {specific + "file": file, specific + "pos": offset}, [2, 3]),
        *([("specific-offset", {specific + "gtid-set": gtids}, [2, 3])] if gtids else []),
        ("timestamp", {"scan.startup.timestamp-millis": moment}, [3]),
        ("latest-offset", {}, []),
    ]
    for mode, options, keys in modes:
        source = db.source(COLUMNS, {"scan.startup.mode": mode, **options})
        assert cowl.sql(source + "SELECT id FROM s", "--drain") == [["+I", key] for key in keys], (
            mode
        )
    db.run("ALTER TABLE s ADD w TEXT AFTER id")
    assert "had here are not known" in db.drain(
        db.source(COLUMNS, {"scan.startup.mode": "specific-offset", **modes[2][1]}) + "FROM s",
        status=1,
    )


@on("mysql-8.0")
def test_two_jobs_share_a_server_and_a_new_shard_is_picked_up(cowl, db, job):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, v TEXT)")
    options = {"table-name": "s.*", "scan.startup.mode": "latest-offset"}
    jobs = [
        job(
            "sql",
            "--format=jsonl",
            "-c",
            db.source(COLUMNS, options) + "SELECT id FROM s",
        ).ready()
        for _ in range(2)
    ]
    db.run(insert(1), "CREATE TABLE s2 SELECT 2 id, 'x' v")
    for running in jobs:
        eventually(running.lines, [["+I", 1], ["+I", 2]])
    assert not any("going back" in running.stop() for running in jobs)


@on("mysql-8.0")
def test_the_check_gives_the_statement_that_mends_the_server(db, script):
    for variable, value, status, remedy in [
        ("binlog_format", "MIXED", 1, "binlog_format = 'ROW'"),
        ("binlog_row_image", "MINIMAL", 1, "binlog_row_image = 'FULL'"),
        ("binlog_expire_logs_seconds", 3600, 0, "binlog_expire_logs_seconds = 604800"),
    ]:
        db.run(f"SET GLOBAL {variable} = {value}")
        try:
            assert f"SET PERSIST {remedy}" in db.drain(script, status=status)
        finally:
            db.run(f"SET GLOBAL {variable} = DEFAULT")
    db.run(
        "CREATE TABLE p (id INT PRIMARY KEY)",
        "ALTER TABLE s ADD FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE",
    )
    assert "is compared with its source" in db.drain(script)
    db.run(f"REVOKE REPLICATION SLAVE ON *.* FROM {db.name}")
    assert "GRANT REPLICATION SLAVE" in db.drain(script, status=1)
    db.run(f"REVOKE ALL ON {db.name}.* FROM {db.name}")
    assert f"GRANT SELECT ON `{db.name}`.*" in db.drain(script, status=1)


@pytest.mark.long
def test_a_job_follows_a_promoted_replica_by_gtids(cowl):
    with (
        closing(Mysql("8.4.2", gtids=True)) as first,
        closing(Mysql("8.4.2", gtids=True, extra=["--log-bin=elsewhere"])) as second,
    ):
        db = MysqlShop(first, cowl)
        db.run(
            "CREATE TABLE s (id INT PRIMARY KEY, v TEXT)",
            insert(1),
            "CREATE USER copier",
            "GRANT REPLICATION SLAVE ON *.* TO copier",
        )
        db.drain(db.script(COLUMNS))
        db.run(insert(2))
        follow = (
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = "
            f"{first.port}, SOURCE_USER = 'copier', SOURCE_AUTO_POSITION = 1"
        )
        db.run(
            follow,
            "START REPLICA",
            f"SELECT WAIT_FOR_EXECUTED_GTID_SET('{db.log_end()[2]}', 60)",
            "STOP REPLICA",
            session=second.connect(),
        )
        promoted = MysqlShop(second, cowl, db.name)
        promoted.run(insert(3))
        assert len(promoted.mirrored(promoted.script(COLUMNS))) == 3
        assert "lacks the transactions" in db.drain(db.script(COLUMNS), status=1)
        db.restart("--gtid-mode=OFF")
        assert "is another, with no GTIDs to go by" in db.drain(db.script(COLUMNS), status=1)
        promoted.restart(f"--binlog-ignore-db={db.name}")
        assert "out of its binlog" in promoted.drain(promoted.script(COLUMNS), status=1)


@on("mysql-8.0")
def test_without_gtids_or_a_lock_a_snapshot_waits_for_what_is_logged(db):
    """With no replica to answer it, the insert is logged for seconds before it can be seen."""
    db.run("CREATE TABLE s (id INT PRIMARY KEY, v TEXT)")
    db.run(f"REVOKE LOCK TABLES ON {db.name}.* FROM {db.name}")
    db.run("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
    db.run(
        "SET GLOBAL rpl_semi_sync_source_timeout = 4000, GLOBAL rpl_semi_sync_source_enabled = 1"
    )
    before = db.log_end()
    with closing(db.server.connect(db.name)) as session, ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(db.run, insert(1), session=session)
            eventually(lambda: db.log_end() != before)
            assert db.run("SELECT id FROM s") == []
            db.drain(db.script(COLUMNS))
        finally:
            db.run("UNINSTALL PLUGIN rpl_semi_sync_source")
    assert db.cowl.rows() == [[1, "new"]]
