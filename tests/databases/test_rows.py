"""What holds for both databases: keys, order, transactions, queries and bad values."""

import json
import re
from contextlib import closing

import pytest
from database_support import on, on_all, on_both
from stream_support import QUICKLY, eventually, sink
from support import BINARY, SHARED, needs_shared, tree

from bench.measure import measure
from tools.cutting_proxy import Cutter
from tools.databases import PASSWORD
from tools.loopback import make_certificate

CITY = "id INT, city STRING"
TYPES = pytest.mark.parametrize("kind", ["COPY_ON_WRITE", "MERGE_ON_READ"])


def numbers(db, count):
    """A relation of `n`, from 1."""
    if not db.is_mysql:
        return f"generate_series(1, {count}) n"
    digit = "(" + " UNION ALL ".join(f"SELECT {n} d" for n in range(10)) + ")"
    places = range(len(str(count - 1)))
    value = " + ".join(f"{10**place} * d{place}.d" for place in places)
    return (
        f"(SELECT 1 + {value} n FROM {', '.join(f'{digit} d{place}' for place in places)} "
        f"HAVING n <= {count}) numbers"
    )


def cities(db, *rows):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, city VARCHAR(200))")
    db.run(*[f"INSERT INTO s VALUES ({key}, '{city}')" for key, city in rows] or ["SELECT 1"])


@on_both
@TYPES
@pytest.mark.parametrize("index", ["GLOBAL_SIMPLE", "BUCKET"])
@pytest.mark.sample(4)
def test_a_row_moves_with_its_partition_value_and_its_key(cowl, db, kind, index):
    cities(db, (7, "oslo"), (9, "oslo"))
    options = {"table.type": kind, "index.type": index, "hoodie.compact.inline": "false"}
    script = db.script(CITY, {}, options, "PARTITIONED BY (city)")
    db.mirrored(script)
    for city in ("lima", "kyiv", "oslo"):
        db.run(f"UPDATE s SET city = '{city}' WHERE id = 7")
        assert db.mirrored(script) == [[7, city], [9, "oslo"]]
    db.run("UPDATE s SET id = 90 WHERE id = 9", "DELETE FROM s WHERE id = 7")
    assert db.mirrored(script) == [[90, "oslo"]]
    assert {path.name for path in cowl.table.iterdir()} == {".hoodie", "oslo", "lima", "kyiv"}


@on_both
def test_an_event_time_table_that_exists_takes_the_logs_order_and_its_keys_are_found(cowl, db):
    cowl.write([{"id": n, "ts": 1} for n in range(1, 1001)], "--key", "id", "--ordering", "ts")
    db.run(
        "CREATE TABLE s (id BIGINT PRIMARY KEY, ts BIGINT)", "INSERT INTO s VALUES (5, 1), (6, 1)"
    )
    script = db.script("id BIGINT, ts BIGINT", {"scan.startup.mode": "latest-offset"})
    assert "follows the order of" in db.drain(script)
    for ts in (3, 2):
        db.run(f"UPDATE s SET ts = {ts} WHERE id = 5")
        db.drain(script)
        assert cowl.rows("count(*), max(ts), arg_max(id, ts)") == [[1000, ts, 5]]


@on_all
@TYPES
@pytest.mark.sample(2)
def test_truncating_leaves_only_the_later_rows(cowl, db, kind):
    cities(db, (0, "old"))
    script = db.script(CITY, {}, {"table.type": kind}, "PARTITIONED BY (city)")
    db.drain(script)
    db.run(
        "INSERT INTO s VALUES (1, 'a'), (2, 'b')",
        "TRUNCATE s",
        "INSERT INTO s VALUES (3, 'a'), (4, 'c')",
        "DELETE FROM s WHERE id = 4",
    )
    assert db.mirrored(script) == [[3, "a"]]
    db.run("TRUNCATE s", "INSERT INTO s VALUES (5, 'a')")
    assert "truncated; that is ignored" in db.drain(
        db.script(CITY, {"debezium.skipped.operations": "t"}, {}, "PARTITIONED BY (city)")
    )
    assert cowl.rows() == [[3, "a"], [5, "a"]]
    db.run("TRUNCATE s")
    assert db.mirrored(script) == []


@on("postgres")
def test_truncating_spares_a_table_that_another_job_has_written(cowl, db, job):
    cities(db, (1, "a"))
    db.run("CREATE TABLE s2 (id INT PRIMARY KEY, city TEXT)", "INSERT INTO s2 VALUES (2, 'b')")
    running = job("sql", "-c", db.script(CITY)).ready()
    db.drain(db.script(CITY, {"table-name": "s2"}))
    eventually(cowl.rows, [[1, "a"], [2, "b"]])
    db.run("TRUNCATE s")
    assert "has the rows of other sources too" in running.wait(1)
    assert len(cowl.rows()) == 2


@on_both
def test_a_view_filters_and_computes_and_the_terminal_shows_each_change(cowl, db, job):
    cities(db, (1, "oslo"), (2, "lima"))
    source = db.source(CITY + ", PRIMARY KEY (id)")
    script = source + sink(cowl, "k BIGINT PRIMARY KEY, name STRING")
    script += (
        "CREATE VIEW v AS SELECT id + 100, upper(city) FROM s WHERE city <> "
        "'lima'; INSERT INTO t FROM v;"
    )
    db.drain(script)
    assert cowl.rows() == [[101, "OSLO"]]
    shown = job("sql", "--format=jsonl", "-c", source + "SELECT * FROM s").ready()
    eventually(shown.lines, [["+I", 1, "oslo"], ["+I", 2, "lima"]])
    db.run(
        "UPDATE s SET city = 'lima' WHERE id = 1",
        "UPDATE s SET city = 'kyiv' WHERE id = 2",
        "DELETE FROM s WHERE id = 1",
    )
    eventually(
        lambda: [line[:2] for line in shown.lines()[2:] if line[0] != "-U"],
        [["+U", 1], ["+U", 2], ["-D", 1]],
    )
    shown.stop()
    db.drain(script)
    assert cowl.rows() == [[102, "KYIV"]]
    assert db.is_mysql or len(db.slots()) == 1


@on_both
def test_shards_are_read_by_pattern_with_their_names(cowl, db):
    db.run(
        "CREATE TABLE s_1 (id INT PRIMARY KEY, city TEXT)",
        "CREATE TABLE s_2 (city TEXT, extra INT, id INT PRIMARY KEY)",
        "CREATE TABLE s_x (id INT PRIMARY KEY)",
    )
    db.run("INSERT INTO s_1 VALUES (1, 'a')", "INSERT INTO s_2 VALUES ('b', 0, 1)")
    columns = (
        "db STRING METADATA FROM 'database_name', shard STRING METADATA FROM 'table_name', "
        "op_ts TIMESTAMP_LTZ(3) METADATA, "
    )
    script = db.source(columns + CITY + ", PRIMARY KEY (id)", {"table-name": "s_[0-9]+"})
    script += sink(
        cowl,
        "shard STRING, id INT, city STRING, db STRING, is_recent BOOLEAN, PRIMARY KEY (shard, id)",
    )
    script += "INSERT INTO t SELECT shard, id, city, db, op_ts > now() - INTERVAL 1 HOUR FROM s"
    db.drain(script)
    db.run(
        "INSERT INTO s_2 VALUES ('c', 0, 2)",
        "DELETE FROM s_2 WHERE id = 1",
        "INSERT INTO s_x VALUES (1)",
    )
    db.drain(script)
    assert cowl.rows() == [["s_1", 1, "a", db.name, False], ["s_2", 2, "c", db.name, True]]
    db.run("TRUNCATE s_1")
    assert "s_1 was truncated, and its rows cannot be told from those of other tables" in db.drain(
        script, status=1
    )


@on_both
def test_a_bad_value_stops_the_job_after_the_transactions_before_it(cowl, db):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, n BIGINT)")
    script = db.script("id INT, n INT")
    assert "INT cannot hold all its values; declare it BIGINT" in db.drain(script)
    db.run(
        "INSERT INTO s VALUES (1, 1)",
        "INSERT INTO s VALUES (2, 2), (3, 3000000000)",
        "INSERT INTO s VALUES (4, 4)",
    )
    for _ in range(2):
        assert re.search(
            r"\.s, (at|before) \S+: column `n` \(INT\) cannot take the value 3000000000",
            db.drain(script, status=1),
        )
        assert cowl.rows() == [[1, 1]]
    db.drain(script, "--reject-path=bad")
    assert cowl.rows("id") == [[1], [2], [4]]
    [kept] = (cowl.folder / "bad").iterdir()
    assert json.loads(kept.read_text())["after"] == {"id": "3", "n": "3000000000"}


@on_both
def test_the_check_names_what_is_wrong_with_a_declaration(cowl, db):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, day DATE, n BIGINT)")
    for columns, options, message in [
        ("id INT, day INT", {}, "is date, which INT cannot hold; declare it DATE"),
        ("id INT, dey DATE", {}, "has no column `dey`, only id, day, n"),
        ("id INT", {"table-name": "nothing"}, "no table"),
        (
            "id INT",
            {"password": "not-the-password"},
            "denied" if db.is_mysql else "authentication failed",
        ),
        ("id INT", {"table-name": "s("}, "not a regular expression"),
        ("id INT", {"hostnam": "x"}, "did you mean hostname?"),
    ]:
        log = db.drain(db.source(columns, options) + "SELECT * FROM s", status=1)
        assert message in log and "not-the-password" not in log
    script = (
        db.source("id INT PRIMARY KEY, n BIGINT")
        + sink(cowl, "id INT PRIMARY KEY, n INT")
        + "INSERT INTO t FROM s"
    )
    assert (
        f"`n` of {cowl.table} cannot hold all its values; declare it BIGINT there too"
        in db.drain(script)
    )
    assert not any(PASSWORD.encode() in content for content in tree(cowl.table).values() if content)


@on_both
def test_an_added_column_is_filled_and_a_new_snapshot_is_taken_once(cowl, db):
    cities(db, (1, "a"))
    db.drain(db.script(CITY))
    db.run(
        "INSERT INTO s VALUES (2, 'b')",
        "ALTER TABLE s ADD COLUMN tier INT NOT NULL DEFAULT 3",
        "INSERT INTO s VALUES (3, 'c', 9)",
    )
    cowl.sql(sink(cowl, CITY + ", PRIMARY KEY (id)") + "ALTER TABLE t ADD COLUMNS (tier INT)")
    assert "`tier` is newly declared" in db.drain(db.script(CITY + ", tier INT"))
    assert cowl.rows("id, tier") == [[1, 3], [2, 3], [3, 9]]
    again = db.script(CITY + ", tier INT", {"cowl.resnapshot": "for tier"})
    assert db.mirrored(again, "id, tier") == [[1, 3], [2, 3], [3, 9]]
    assert "anew" not in db.drain(again)


@on_all
@pytest.mark.sample(1)
def test_a_connection_that_is_cut_within_a_transaction_loses_nothing(cowl, db):
    cities(db)
    with closing(Cutter(db.server.port, after=2_000_000)) as proxy:
        script = db.script(CITY, {"port": proxy.port})
        db.drain(script)
        db.run(f"INSERT INTO s SELECT n, repeat('x', 60) FROM {numbers(db, 50_000)}")
        assert "going back to the last commit" in db.drain(script)
    assert cowl.rows("count(*), count(DISTINCT id), count(DISTINCT _hoodie_commit_time)") == [
        [50_000, 50_000, 1]
    ]


@on("postgres")
def test_a_drain_that_is_always_cut_gives_up(cowl, db):
    cities(db)
    db.run(f"INSERT INTO s SELECT n, repeat('x', 200) FROM {numbers(db, 2000)}")
    with closing(Cutter(db.server.port, after=100_000)) as proxy:
        proxy.cuts = 100
        db.drain(db.script(CITY, {"port": proxy.port}), status=75)
    assert len(db.mirrored(db.script(CITY))) == 2000


@on_both
@pytest.mark.parametrize("rows", [300_000, pytest.param(2_000_000, marks=pytest.mark.long)])
@pytest.mark.sample(1)
def test_a_huge_transaction_is_one_commit_within_the_memory_limit(cowl, db, rows):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, city TEXT)")
    script = db.script(CITY)
    db.drain(script)
    db.run(f"INSERT INTO s SELECT n, repeat(md5(concat(n)), 30) FROM {numbers(db, rows)}")
    assert (
        measure([BINARY, "sql", "--drain", "--memory-limit=250MB", "-c", script]).peak_bytes < 250e6
    )
    assert cowl.rows("count(*), min(length(city)), count(DISTINCT _hoodie_commit_time)") == [
        [rows, 960, 1]
    ]
    db.run("DROP TABLE s")


@on_all
def test_a_snapshot_by_the_servers_collation_resumes_after_a_kill(cowl, db, job):
    text = "VARCHAR(9) COLLATE " + (
        "latin1_general_ci" if db.is_mysql else '"und-x-icu"' if db.server.version > "13" else '"C"'
    )
    db.run(f"CREATE TABLE s (id {text}, part INT, n INT, PRIMARY KEY (id, part))")
    keys = [f"{letter}{n}" for letter in "aBcDé'" for n in range(10)]
    db.run(
        "INSERT INTO s VALUES "
        + ", ".join(
            f"('{key.replace(chr(39), chr(39) * 2)}', {part}, 0)"
            for key in keys
            for part in (1, 2, 3)
        )
    )
    columns = "id STRING, part INT, n INT, PRIMARY KEY (id, part)"

    def script(rate):
        return (
            QUICKLY
            + db.source(columns, {"scan.incremental.snapshot.chunk.size": 2})
            + sink(cowl, columns, {"write.rate.limit": rate})
            + "INSERT INTO t FROM s"
        )

    running = job("sql", "-c", script(40)).ready()
    eventually(lambda: running.metric("rows_total") >= 20)
    db.run("UPDATE s SET n = 1 WHERE part = 2", "DELETE FROM s WHERE part = 3 AND id LIKE '%1'")
    running.kill()
    [[done]] = cowl.rows("count(*)")
    assert done < 150
    [[first]] = cowl.rows("min(_hoodie_commit_time)")
    db.run("UPDATE s SET id = 'A0' WHERE id = 'a0'", "UPDATE s SET id = '!' WHERE id = 'D9'")
    db.mirrored(script(0))
    assert cowl.rows("min(_hoodie_commit_time)") == [[first]]


@on_both
def test_a_snapshot_alone_ends_by_itself_and_leaves_nothing_on_the_server(cowl, db):
    cities(db, (1, "a"))
    for key in (2, 3):
        db.run(f"INSERT INTO s VALUES ({key}, 'b')")
        cowl.sql(db.script(CITY, {"scan.startup.mode": "snapshot"}))
        assert cowl.rows() == db.run("SELECT * FROM s ORDER BY id")
    if not db.is_mysql:
        eventually(db.slots, [])
        assert db.run("TABLE pg_publication") == []


@on_both
def test_tls_is_verified_when_that_is_asked(cowl, db, tmp_path):
    cities(db, (1, "a"))
    db.run(f"ALTER USER {db.name} REQUIRE SSL" if db.is_mysql else "SELECT 1")
    select = "SELECT id FROM s"
    verified = {"ssl.mode": "verify-full", "ssl.ca": db.server.certificate}
    assert cowl.sql(db.source(CITY, verified) + select, "--drain") == [["+I", 1]]
    stranger, _ = make_certificate(tmp_path)
    assert "certificate" in db.drain(
        db.source(CITY, {**verified, "ssl.ca": stranger}) + select, status=1
    )


@needs_shared
@on("mysql-8.0", "mysql-8.4", "postgres")
def test_the_tutorials_scripts(cowl, db, job):
    text = next(SHARED.glob("tutorials/1-*.txt")).read_text()
    ends = ["INSERT INTO users_sink_hudi_hive", "INSERT INTO pg_hudi_hive"]
    end = text.index(";", text.index(ends[not db.is_mysql])) + 1
    script = text[text.rindex("set execution.checkpointing.interval", 0, end) : end]
    given = {
        "hostname": "127.0.0.1",
        "port": db.server.port,
        "username": db.name,
        "password": PASSWORD,
        "database-name": db.name,
        "path": cowl.table,
        "hive_sync.enable": "false",
    }
    for key, value in given.items():
        script = re.sub(f"('{key}' *= *)'[^']*'", f"\\1'{value}'", script)
    if db.is_mysql:
        db.run(
            "CREATE TABLE tbl_users (id BIGINT PRIMARY KEY, name VARCHAR(20), birthday "
            "TIMESTAMP(3) NULL, ts DATETIME)",
            "SET time_zone = '+08:00'",
        )
        db.run(
            "INSERT INTO tbl_users VALUES (1, 'a', '2000-01-02 03:00:00', '2024-01-01'), (2, "
            "'b', '1990-01-01', NULL), (3, 'c', NULL, NULL)"
        )
        changes = [
            "UPDATE tbl_users SET birthday = '2001-01-02 03:00:00', ts = '2020-01-01' WHERE id = 1",
            "UPDATE tbl_users SET birthday = NULL WHERE id = 2",
            "DELETE FROM tbl_users WHERE id = 3",
        ]
        wanted = [[1, "a", "20010102"], [2, "b", "__HIVE_DEFAULT_PARTITION__"]]
    else:
        db.run(
            "CREATE TABLE test (id INT PRIMARY KEY, username TEXT)",
            "INSERT INTO test VALUES (1, 'zoe'), (2, 'a/b'), (3, 'c')",
        )
        changes = [
            "UPDATE test SET username = 'amy' WHERE id = 1",
            "UPDATE test SET username = NULL WHERE id = 2",
            "DELETE FROM test WHERE id = 3",
        ]
        wanted = [[1, "amy", "amy"], [2, None, "__HIVE_DEFAULT_PARTITION__"]]
    running = job("sql", "-c", script).ready()
    eventually(lambda: cowl.rows("id"), [[1], [2], [3]])
    db.run(*changes)
    eventually(lambda: cowl.rows("id, name, _hoodie_partition_path"), wanted)
    assert "follows the order of its source's changes" in running.stop()


@on_both
def test_odd_names_stay_names_and_a_password_can_come_from_the_environment(cowl, db, monkeypatch):
    quote = "`" if db.is_mysql else '"'
    table, key = (
        quote + name.replace(quote, 2 * quote) + quote for name in ('It\'s; "S"', "My 'Id'")
    )
    db.run(f"CREATE TABLE {table} ({key} INT PRIMARY KEY, {quote}select{quote} TEXT)")
    db.run(f"INSERT INTO {table} VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    monkeypatch.setenv("MYSQL_PWD" if db.is_mysql else "PGPASSWORD", PASSWORD)
    options = {"table-name": "It''s; \"S\"", "scan.incremental.snapshot.chunk.size": 1}
    source = db.source("`my 'id'` INT PRIMARY KEY, `select` STRING", options)
    assert PASSWORD not in cowl.run("sql", "-c", source + "SHOW CREATE TABLE s").stdout
    script = source.replace(f"'password' = '{PASSWORD}', ", "")
    script += (
        "CREATE TABLE t (id INT, v STRING) USING hudi TBLPROPERTIES (primaryKey = 'id') "
        f"LOCATION '{cowl.table}'; INSERT INTO t FROM s"
    )
    db.drain(script)
    db.run(f"DELETE FROM {table} WHERE {key} = 2")
    db.drain(script)
    assert cowl.rows() == [[1, "a"], [3, "c"]]


@on_both
def test_a_table_without_a_primary_key_goes_by_the_sinks(cowl, db):
    db.run("CREATE TABLE s (id INT, city TEXT)", "INSERT INTO s VALUES (1, 'a'), (2, 'b')")
    db.run("SELECT 1" if db.is_mysql else "ALTER TABLE s REPLICA IDENTITY FULL")
    db.mirrored(db.script(CITY))
    db.run("UPDATE s SET id = 3 WHERE id = 1", "DELETE FROM s WHERE id = 2")
    assert db.mirrored(db.script(CITY)) == [[3, "a"]]


@on("postgres")
def test_a_huge_transaction_of_bad_rows_is_set_aside_within_the_memory_limit(cowl, db):
    rows = 20_000
    db.run("CREATE TABLE s (id INT PRIMARY KEY, n BIGINT, pad TEXT)")
    script = db.script("id INT, n INT, pad STRING")
    db.drain(script)
    db.run(f"INSERT INTO s SELECT n, 3e9, repeat(md5(n::text), 400) FROM {numbers(db, rows)}")
    limits = ["--memory-limit=250MB", f"--reject-path={cowl.folder}/bad"]
    assert measure([BINARY, "sql", "--drain", *limits, "-c", script]).peak_bytes < 250e6
    files = list((cowl.folder / "bad").iterdir())
    assert sum(file.stat().st_size for file in files) > 250e6
    kept = [json.loads(line)["after"]["id"] for file in files for line in file.open()]
    assert sorted(map(int, kept)) == list(range(1, rows + 1))
    db.run("DROP TABLE s")


@on_both
def test_a_new_snapshot_replaces_the_table_in_one_commit(cowl, db):
    cities(db, *((key, "old") for key in range(40)))
    db.drain(db.script(CITY))
    db.run("DELETE FROM s WHERE id < 10", "UPDATE s SET city = 'new'")
    before = cowl.instants()
    options = {"cowl.resnapshot": "1", "scan.incremental.snapshot.chunk.size": 2}
    db.mirrored(db.script(CITY, options, {"write.rate.limit": 50}))
    for instant in cowl.instants()[len(before) :]:
        past = f"hudi_scan('{cowl.table}', as_of := '{instant}')"
        assert cowl.sql(f"SELECT count(*), max(city) FROM {past}") == [[30, "new"]]
    assert len(cowl.instants()) > len(before)
