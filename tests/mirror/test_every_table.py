"""Tables with no key or an odd one, and values that outgrow their columns."""

from contextlib import closing

import pytest
from database_support import on, on_both, on_postgres
from mirror_support import make_table
from stream_support import eventually

from tools.databases import PASSWORD


@on("mysql-8.0", "mysql-8.4", "mariadb", "postgres")
@pytest.mark.sample(2)
def test_tables_without_a_primary_key_keep_equal_rows(db, mirror):
    db.run(
        "CREATE TABLE plain (a INT, b VARCHAR(5))",
        "CREATE TABLE sole (a INT NOT NULL UNIQUE, b INT)",
    )
    if not db.is_mysql:
        db.run("ALTER TABLE plain REPLICA IDENTITY FULL", "ALTER TABLE sole REPLICA IDENTITY FULL")
    db.run("INSERT INTO plain VALUES (1, 'x'), (1, 'x'), (1, 'x'), (NULL, NULL), (2, '')")
    db.run("INSERT INTO sole VALUES (1, 1), (2, 1)")
    mirror.drain()
    one = "LIMIT 1" if db.is_mysql else "AND ctid = (SELECT min(ctid) FROM plain WHERE a = 1)"
    db.run(f"DELETE FROM plain WHERE a = 1 {one}", f"UPDATE plain SET b = 'y' WHERE a = 1 {one}")
    db.run(
        "INSERT INTO plain VALUES (2, ''), (3, '')", "DELETE FROM plain WHERE a IS NULL OR a = 3"
    )
    db.run("UPDATE sole SET a = 3 WHERE a = 1")
    assert "compared" not in mirror.drain()
    mirror.has_the_rows_of("plain", "sole")
    assert mirror.rows("sole", "_hoodie_record_key") == [["2"], ["3"]]
    assert mirror.sql("FROM plain ORDER BY ALL")[0] == [[1, "x"], [1, "y"], [2, ""], [2, ""]]
    assert mirror.diff() == []

    mirror.cowl.sql(
        f"CREATE TABLE t USING hudi LOCATION '{mirror.lake}/plain'; "
        "DELETE FROM t WHERE _cowl_row = (SELECT min(_cowl_row) FROM t WHERE a = 2)"
    )
    assert [row[2:] for row in mirror.diff("--repair")] == [["missing", True]]
    mirror.has_the_rows_of("plain")


@on_postgres
def test_a_table_that_cannot_be_published_is_named_with_its_remedy(db, mirror):
    make_table(db, "a")
    db.run("CREATE TABLE plain (a INT)", "CREATE TABLE sole (a INT NOT NULL UNIQUE)")
    log = mirror.drain()
    assert "ALTER TABLE plain REPLICA IDENTITY FULL" in log
    assert "ALTER TABLE sole REPLICA IDENTITY USING INDEX sole_a_key" in log
    assert [row[0] for row in mirror.diff(status=1) if "not compared" in row[2]] == [
        "plain",
        "sole",
    ]
    db.run("UPDATE plain SET a = 1", "ALTER TABLE sole REPLICA IDENTITY USING INDEX sole_a_key")
    db.run("INSERT INTO sole VALUES (1)")
    mirror.drain()
    assert mirror.rows("sole") == [[1]]


@on_postgres
def test_a_parent_has_its_heirs_rows_and_generated_columns_have_their_values(db, mirror):
    make_table(db, "parent")
    db.run("CREATE TABLE heir (w INT, PRIMARY KEY (id)) INHERITS (parent)")
    kind = "VIRTUAL" if db.server.version == "18" else "STORED"
    make_table(
        db,
        "made",
        columns=f"v TEXT, big TEXT, g TEXT GENERATED ALWAYS AS (v || length(big)) {kind}",
    )
    big = "(SELECT string_agg(md5(n::TEXT), '') FROM generate_series(1, 900) n)"
    db.run("INSERT INTO heir VALUES (1, 'heir', 1)", f"UPDATE made SET big = {big}")
    mirror.drain()
    db.run("INSERT INTO heir VALUES (2, 'two', 2)", "UPDATE parent SET v = 'both' WHERE id = 1")
    db.run("DELETE FROM ONLY parent WHERE id = 2", "UPDATE made SET v = 'it''s' WHERE id < 3")
    db.run("INSERT INTO made SELECT n, n, 'b' FROM generate_series(10, 1500) n")
    assert "anew" not in mirror.drain()
    mirror.has_the_rows_of("parent", "heir", "made")
    assert mirror.diff() == []


@on_both
def test_shards_with_the_same_ids_stay_apart_or_are_an_error(db, mirror):
    for name in ("part_1", "part_2", "own_1", "own_2"):
        make_table(db, name, rows=2 * name.startswith("part"))
    db.run("INSERT INTO own_1 VALUES (1, 'a')", "INSERT INTO own_2 VALUES (2, 'b')")
    config = mirror.config(
        "route: [{source-table: 'DB.part_[12]', sink-table: parts}, "
        "{source-table: 'DB.own_[12]', sink-table: own}]\n"
        "transform: [{source-table: 'DB.own_[12]', primary-keys: id}]"
    )
    mirror.drain(*config)
    db.run("DELETE FROM part_1 WHERE id = 1")
    mirror.drain(*config)
    assert mirror.rows("parts", "id") == [[1], [2], [2]]
    db.run("INSERT INTO own_2 VALUES (1, 'clash')")
    assert "several rows of its sources have the key 1" in mirror.drain(*config, status=1)


@on_both
def test_a_changed_or_renamed_key_is_followed(db, mirror):
    make_table(db, "a")
    make_table(db, "b")
    job = mirror.start().ready()
    mirror.comes_to_equal("a", "b")
    before = mirror.instants("a")[-1][0]
    old = "PRIMARY KEY" if db.is_mysql else "CONSTRAINT a_pkey"
    db.run(f"ALTER TABLE a DROP {old}, ADD PRIMARY KEY (v)", "INSERT INTO a VALUES (1, 'x')")
    db.run("DELETE FROM a WHERE v = '2'", "UPDATE a SET v = 'y' WHERE id = 3")
    db.run("ALTER TABLE b RENAME COLUMN id TO code", "DELETE FROM b WHERE code = 1")
    job.stop()
    mirror.drain()
    mirror.has_the_rows_of("a", "b")
    assert mirror.rows("a", "_hoodie_record_key") == [["1"], ["x"], ["y"]]
    past = f"hudi_scan('lake/a', as_of := '{before}')"
    assert mirror.cowl.sql(f"SELECT id FROM {past} WHERE v = '2'") == [[2]]
    assert mirror.cowl.run("table", "check", mirror.lake / "a").stdout == ""


@on_both
def test_keys_that_hudi_would_confuse_are_kept_apart(db, mirror):
    db.run("CREATE TABLE one (k VARCHAR(20) PRIMARY KEY)", "INSERT INTO one VALUES ('a')")
    db.run("CREATE TABLE two (a VARCHAR(20), b VARCHAR(20), PRIMARY KEY (a, b))")
    db.run("INSERT INTO two VALUES ('x', '')")
    make_table(db, "given")
    if not db.is_mysql:
        db.run("ALTER TABLE given REPLICA IDENTITY FULL")
    db.run("UPDATE given SET v = NULL WHERE id = 1", "UPDATE given SET v = '__null__' WHERE id = 2")
    config = mirror.config("transform: [{source-table: DB.given, primary-keys: v}]")
    mirror.drain(*config)
    assert mirror.rows("two") == [["x", ""]]
    db.run("INSERT INTO one VALUES (''), ('__empty__')")
    db.run("INSERT INTO two VALUES ('x', '__empty__'), ('', ''), ('p,b:q', 'r'), ('p', 'q,b:r')")
    mirror.drain(*config)
    db.run("DELETE FROM two WHERE a = 'x' AND b = ''")
    mirror.drain(*config)
    mirror.has_the_rows_of("one", "two", "given")


def test_elsewhere_such_a_key_is_an_error(cowl):
    rows = [{"a": "x", "b": ""}, {"a": "x", "b": "__empty__"}]
    assert "cannot tell from an empty text" in cowl.refuses(rows, "--key", "a,b")


@on("mysql-8.4")
def test_mysqls_odd_dates_and_times_become_text(db, mirror):
    make_table(db, "a", columns="v INT, day DATE, span TIME, zero DATE")
    mirror.drain()
    db.run("SET sql_mode = ''")
    db.run("UPDATE a SET day = '1980-05-00', span = '48:00', zero = '0000-00-00' WHERE id = 1")
    mirror.drain()
    assert mirror.rows("a", "day, span, zero, typeof(zero)")[0] == [
        "1980-05-00",
        "48:00:00",
        None,
        "DATE",
    ]


@on_postgres
def test_postgresqls_open_types_grow_only_as_values_need(db, mirror):
    make_table(db, "a", columns="v NUMERIC, cash MONEY, grid FLOAT8[][]")
    db.run("UPDATE a SET cash = -1234.5")
    mirror.drain()
    assert mirror.rows("a", "CAST(sum(v) AS INT), CAST(sum(cash) AS DOUBLE)") == [[6, -3703.5]]
    for value, kind in (("1.0 / 3", "DECIMAL(38,2"), ("1e36", "VARCHAR")):
        db.run(f"INSERT INTO a (id, v) SELECT max(id) + 1, {value} FROM a")
        mirror.drain()
        assert mirror.rows("a", "DISTINCT typeof(v)")[0][0].startswith(kind)
    db.run("UPDATE a SET grid = '{{1,2},{3,4}}' WHERE id = 1")
    mirror.drain()
    assert mirror.rows("a", "grid, v")[0] == ["{{1,2},{3,4}}", "1"]


@on("postgres")
def test_one_tables_trouble_pauses_it_alone(db, mirror):
    for name in ("fine", "unlogged", "secret", "secured"):
        make_table(db, name)
    db.run(
        "CREATE TABLE deferred (id INT PRIMARY KEY DEFERRABLE)",
        "INSERT INTO deferred VALUES (1), (2)",
    )
    db.run("ALTER TABLE deferred REPLICA IDENTITY FULL", "ALTER TABLE unlogged SET UNLOGGED")
    db.run("ALTER TABLE secured ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db.as_superuser("ALTER TABLE secret OWNER TO postgres")
    assert mirror.command("mirror", "--dry-run", "--tables=fine,secured", status=1)
    assert "BYPASSRLS" in mirror.log
    job = mirror.start().ready()
    mirror.comes_to_equal("fine")
    eventually(lambda: len(mirror.records("deferred") or []), 2)
    db.run("UPDATE deferred SET id = id + 1", "DELETE FROM fine WHERE id = 1")
    status, body = job.get("/healthz")
    assert status == 200 and all(
        f"{name} is paused" in body for name in ("unlogged", "secret", "secured")
    )
    assert 'cowl_mirror_table_paused{stream="1",table="secret"} 1' in job.get("/metrics")[1]
    job.stop()
    assert "is paused" in mirror.drain(status=1)
    mirror.has_the_rows_of("fine", "deferred")


@on("postgres")
def test_a_byte_that_is_no_text_pauses_only_its_table_which_then_holds_little_log(db, mirror):
    db.as_superuser(
        f"CREATE DATABASE {db.name}_raw ENCODING 'SQL_ASCII' TEMPLATE template0 OWNER {db.name}"
    )
    url = f"postgresql://{db.name}:{PASSWORD}@127.0.0.1:{db.server.port}/{db.name}_raw"
    mirror.url = url
    with closing(db.server.connect(f"{db.name}_raw")) as raw:
        db.run(f"SET ROLE {db.name}", session=raw)
        for name in ("good", "bad"):
            db.run(f"CREATE TABLE {name} (id INT PRIMARY KEY, v TEXT)", session=raw)
        mirror.drain()
        db.run(r"INSERT INTO bad VALUES (1, E'\xff')", session=raw)
        db.run(
            "INSERT INTO good SELECT n, md5(n::TEXT) FROM generate_series(1, 30000) n", session=raw
        )
    log = mirror.drain("-o", "cowl.paused.log.bytes=1000000", status=1)
    assert "bad is paused" in log and "not UTF-8" in log and "let go" in log
    assert mirror.rows("good", "count(*)") == [[30000]]
    mirror.command("mirror drop")
