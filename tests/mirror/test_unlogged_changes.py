"""Rows and values that change with no row in the log."""

import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from database_support import MysqlShop, on, on_both
from mirror_support import Mirror, make_table
from stream_support import eventually

from tools.databases import PASSWORD, Mysql


@on("mysql-8.0", "mysql-8.4", "mariadb")
@pytest.mark.sample(1)
def test_mysqls_ddl_is_taken_to_change_rows_unless_it_is_known_not_to(db, mirror):
    changes = {
        "regenerated": "MODIFY g INT AS (n * 3) STORED",
        "required": "MODIFY n INT NOT NULL",
        "narrowed": "MODIFY v TINYTEXT",
        "stamped": "ADD t TIMESTAMP",
        "numbered": "MODIFY n INT AUTO_INCREMENT, ADD KEY (n), DROP g",
        "emptied": "ENGINE = BLACKHOLE" if db.server.version != "10" else "ENGINE = MyISAM",
        "back": "DROP v, ADD w INT",
        "harmless": "MODIFY v MEDIUMTEXT COMMENT 'more', MODIFY n BIGINT, ADD KEY (n), ADD x INT",
    }
    for name in changes:
        generated = ", g INT AS (n * 2) STORED" * (name in ("regenerated", "numbered"))
        make_table(db, name, columns=f"v TEXT, n INT{generated}")
        db.run(f"UPDATE {name} SET n = id, v = repeat('x', 300) WHERE id > 1")
    mirror.drain()
    db.run("SET sql_mode = ''", "SET explicit_defaults_for_timestamp = OFF")
    for name, change in changes.items():
        db.run(f"ALTER TABLE {name} {change}")
    db.run("ALTER TABLE back ADD v TEXT")
    assert "harmless is compared" not in mirror.drain("--audit=off")
    assert "harmless: " not in "".join(line for line in mirror.log.splitlines() if "anew" in line)
    assert mirror.rows("stamped", "count(t)") == [[3]]
    mirror.has_the_rows_of(*set(changes) - {"stamped"})


@on("postgres")
def test_postgresqls_catalog_shows_what_its_log_does_not(db, mirror):
    db.as_superuser(f"CREATE SCHEMA s AUTHORIZATION {db.name}_owner")
    db.run("CREATE TYPE mood AS ENUM ('sad', 'ok')")
    db.run(
        "CREATE TABLE moods (id INT PRIMARY KEY, v mood[])", "INSERT INTO moods VALUES (1, '{sad}')"
    )
    for name in ("moved", "cut"):
        db.run(f"CREATE TABLE {name} (id INT PRIMARY KEY, v TEXT) PARTITION BY LIST (id)")
        db.run(*(f"CREATE TABLE {name}{n} PARTITION OF {name} FOR VALUES IN ({n})" for n in (1, 2)))
        db.run(f"INSERT INTO {name} VALUES (1, 'a'), (2, 'b')")
    make_table(db, "s.away")
    db.as_superuser(
        "CREATE PUBLICATION own FOR TABLE moods, moved, cut, TABLES IN SCHEMA s "
        "WITH (publish_via_partition_root)"
    )
    options = ["-o", "debezium.publication.name=own", "--audit=off"]
    mirror.drain(*options)
    db.run("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "TRUNCATE cut1")
    db.run(
        "BEGIN; ALTER TABLE moved DETACH PARTITION moved1; UPDATE moved1 SET v = 'new'; "
        "ALTER TABLE moved ATTACH PARTITION moved1 FOR VALUES IN (1); COMMIT"
    )
    db.as_superuser(
        "ALTER PUBLICATION own DROP TABLES IN SCHEMA s",
        "DELETE FROM s.away WHERE id = 1",
        "ALTER PUBLICATION own ADD TABLES IN SCHEMA s",
    )
    mirror.drain(*options)
    mirror.equals("moved", "cut")
    assert mirror.rows("moods") == [[1, ["blue"]]]
    assert mirror.rows("s_away", "id") == [[2], [3]]


@on("postgres")
def test_a_column_that_a_publication_withholds_is_left_out(db, mirror):
    make_table(db, "a", columns="v TEXT, secret TEXT DEFAULT 'hidden'")
    db.as_superuser("CREATE PUBLICATION own FOR TABLE a (id, v)")
    mirror.drain("-o", "debezium.publication.name=own")
    db.run("UPDATE a SET v = 'new' WHERE id = 1")
    mirror.drain()
    assert mirror.rows("a") == [[1, "new"], [2, "2"], [3, "3"]]


@on("postgres")
def test_a_reload_by_pg_dump_is_followed(db, mirror):
    make_table(db, "a")
    mirror.drain()
    server = db.server
    url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{server.port}/{db.name}"
    dump = subprocess.check_output([server.prefix / "bin/pg_dump", "--clean", url])
    db.run("DELETE FROM a WHERE id = 1")
    mirror.drain()
    subprocess.run([server.prefix / "bin/psql", "-q", url], input=dump, check=True)
    db.run("UPDATE a SET v = 'new' WHERE id = 2")
    mirror.drain()
    mirror.equals("a")


@on("mysql-8.4", "mariadb")
@pytest.mark.sample(1)
def test_a_table_that_is_replaced_with_the_log_off_is_found_by_its_identity(db, mirror):
    make_table(db, "s", rows=1)
    script = db.script("id INT, v STRING")
    mirror.drain()
    db.drain(script)
    db.unlogged("DROP TABLE s", "CREATE TABLE s (v VARCHAR(9), id INT PRIMARY KEY)")
    db.unlogged("INSERT INTO s VALUES ('a', 2), ('b', 3)")
    mirror.drain("--audit=off")
    mirror.equals("s")
    assert db.mirrored(script, "id, v") == [[2, "a"], [3, "b"]]


@on_both
def test_dropped_and_renamed_columns_need_no_snapshot(db, mirror):
    make_table(db, "a", columns="v VARCHAR(9), x INT DEFAULT 5, y INT DEFAULT 6")
    mirror.drain()
    db.run("UPDATE a SET v = 'before' WHERE id = 1", "ALTER TABLE a DROP x")
    db.run("ALTER TABLE a RENAME COLUMN v TO w", "UPDATE a SET w = NULL WHERE id = 2")
    db.run("INSERT INTO a VALUES (4, 'after', 7)")
    log = mirror.drain("--audit=off")
    assert "from its own rows" in log and "anew" not in log and "compared" not in log
    mirror.equals("a")


@on_both
def test_a_sql_job_mends_values_that_no_log_has(db):
    make_table(db, "s", columns="v VARCHAR(9), w INT DEFAULT 7")
    db.drain(db.script("id INT, v STRING"))
    db.cowl.sql(
        f"CREATE TABLE t USING hudi LOCATION '{db.cowl.table}'; ALTER TABLE t ADD COLUMNS (w INT)"
    )
    script = db.script("id INT, v STRING, w INT")
    assert db.mirrored(script)[0] == [1, "1", 7]
    db.run("ALTER TABLE s DROP w, ADD w INT DEFAULT 8")
    assert db.mirrored(script)[0] == [1, "1", 8]


def test_mysql_with_folded_names_a_reset_binlog_and_rds_retention(cowl, job):
    server = Mysql("8.4.2", gtids=True, extra=["--lower-case-table-names=1"])
    with closing(server), closing(MysqlShop(server, cowl, "商城", is_new=True)) as db:
        mirror = Mirror(db, cowl, job)
        make_table(db, "Ärger")
        running = mirror.start().ready()
        eventually(mirror.phases, {"ärger": "streaming"})
        assert PASSWORD not in Path(f"/proc/{running.process.pid}/cmdline").read_text()
        db.run("TRUNCATE ÄRGER", "INSERT INTO ÄRGER VALUES (9, 'x')")
        mirror.comes_to_equal("ärger")
        running.stop()

        db.run("RESET BINARY LOGS AND GTIDS")
        for number in range(10, 40):
            db.run(f"INSERT INTO ärger VALUES ({number}, 'y')")
        assert "purged or reset" in mirror.drain(status=1)
        mirror.drain("--on-lost-position=resync")
        mirror.equals("ärger")

        db.run("CREATE TABLE mysql.rds_configuration (name TEXT, value TEXT)")
        db.run("INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL)")
        db.run(f"GRANT SELECT ON mysql.rds_configuration TO {db.name}")
        mirror.command("mirror", "--dry-run", status=1)
        assert "rds_set_configuration('binlog retention hours', 168)" in mirror.log


@on_both
def test_the_logs_order_wins_in_a_table_that_is_taken_over(db, mirror, cowl):
    make_table(db, "s", columns="v INT")
    cowl.table = mirror.lake / "s"
    cowl.sql(
        f"CREATE TABLE t USING hudi LOCATION '{cowl.table}' TBLPROPERTIES "
        "(type = 'mor', primaryKey = 'id', preCombineField = 'v') "
        "AS SELECT CAST(range AS INT) id, CAST(range AS INT) v FROM range(1, 4);"
        "INSERT INTO t VALUES (2, 0)"
    )
    if db.is_mysql:
        start = f"gtid:{db.log_end()[2]}"
    else:
        db.as_superuser("CREATE PUBLICATION own FOR TABLE s")
        db.as_superuser(f"SELECT pg_create_logical_replication_slot('{db.name}', 'pgoutput')")
        start = f"slot:{db.name}"
    db.run("UPDATE s SET v = 0 WHERE id = 3")
    mirror.drain("--start-from", start)
    mirror.equals("s")
