"""Hiding fails closed: what a pipeline or a query keeps from the lake reaches nothing else."""

import base64
import json
import stat

import pyarrow.parquet as pq
import pytest
from database_support import on, on_both
from mirror_support import make_table
from stream_support import QUICKLY, eventually, sink

SECRETS = ["ann@secret.example", "ssn-of-ann"]
MASK = "transform:\n  - {source-table: DB.people, projection: 'id, MD5(email) AS email, n'}\n"


@pytest.fixture(autouse=True)
def people(db):
    db.run("CREATE TABLE people (id INT PRIMARY KEY, email VARCHAR(50), ssn TEXT, n TEXT)")
    db.run(f"INSERT INTO people VALUES (1, '{SECRETS[0]}', '{SECRETS[1]}', '7')")
    make_table(db, "orders")


def assert_hidden(cowl, *texts):
    """In none of the texts, and in no file that Cowl wrote, logs of jobs included."""
    contents = [text.encode() for text in texts]
    for path in filter(lambda path: path.is_file(), cowl.folder.rglob("*")):
        contents.append(path.read_bytes())
        if path.suffix == ".parquet":
            contents.append(str(pq.read_table(path).to_pylist()).encode())
    for secret in (text.encode() for text in SECRETS):
        for spelling in (secret, base64.b64encode(secret), secret.hex().encode()):
            assert not any(spelling in content for content in contents), spelling


def copy_people(db, name):
    like = "LIKE people" if db.is_mysql else "(LIKE people INCLUDING ALL)"
    db.run(f"CREATE TABLE {name} {like}", f"INSERT INTO {name} SELECT * FROM people")


HIDING_PIPELINES = {
    "projection": MASK,
    "override": "transform:\n  - {source-table: DB.people, projection: \"*, '' email, '' AS ssn\"}",
    "filter": "transform:\n  - {source-table: DB.people, filter: id > 1}",
    "exclusion": "source:\n  tables.exclude: DB.people",
    "catch-all route": MASK
    + r"route: [{source-table: DB.\.*, sink-table: <>, replace-symbol: <>}]",
}


@on("postgres")
@pytest.mark.parametrize("pipeline", HIDING_PIPELINES.values(), ids=HIDING_PIPELINES)
def test_a_later_table_is_left_out(db, mirror, cowl, pipeline):
    config = mirror.config(pipeline)
    mirror.drain(*config)
    copy_people(db, "backup")
    log = mirror.drain(*config, "--tables=*")
    assert "backup is left out" in log
    assert mirror.phases()["public.backup"] == "left out"
    [[table, _, difference, _]] = mirror.diff(*config, status=1)
    assert table == "backup" and difference.startswith("not compared")
    assert_hidden(cowl, log)


@on_both
def test_a_renamed_table_stays_hidden_and_its_transform_is_then_an_error(db, mirror, cowl):
    running = mirror.start(*mirror.config(MASK))
    eventually(lambda: mirror.phases().get("people"), "streaming")
    db.run("ALTER TABLE people RENAME TO customers")
    copied = f"{mirror.schema}.customers"
    eventually(lambda: mirror.phases().get(copied), "left out")
    running.stop()
    assert "a transform: the pattern" in mirror.drain(*mirror.config(MASK), status=1)
    mirror.drain(*mirror.config(MASK.replace("people", "customers")))
    assert mirror.rows("customers", "id, length(email)") == [[1, 32]]
    assert_hidden(cowl)


@on_both
def test_a_later_table_is_copied_once_it_is_named(db, mirror):
    make_table(db, "shard_0", rows=0)
    pipeline = MASK + "route: [{source-table: 'DB.shard_[0-9]', sink-table: shards}]"
    mirror.drain(*mirror.config(pipeline))
    for name in ("listed", "ruled", "shard_1", "unnamed"):
        make_table(db, name)
    pipeline = pipeline.replace("route:", "  - {source-table: DB.ruled}\nroute:")
    mirror.drain(*mirror.config(pipeline), "--tables=*,listed")
    tables = [".cowl", "listed", "orders", "people", "ruled", "shards"]
    assert sorted(path.name for path in mirror.lake.iterdir()) == tables
    assert mirror.rows("shards", "id, v") == db.run("SELECT * FROM shard_1 ORDER BY id")


@on("postgres")
def test_a_pipeline_that_hides_nothing_takes_later_tables(db, mirror):
    config = mirror.config(
        "transform: [{source-table: DB.people, projection: '*, id + 1 AS next'}]"
    )
    mirror.drain(*config)
    make_table(db, "later")
    mirror.drain(*config)
    mirror.equals("later")


@on("postgres")
def test_the_name_of_a_table_that_was_never_mirrored_is_not_trusted(db, mirror, cowl):
    db.run("CREATE TABLE scratch (n INT)")
    mirror.drain(*mirror.config(MASK))
    db.run("DROP TABLE scratch")
    copy_people(db, "scratch")
    assert "scratch is left out" in mirror.drain(*mirror.config(MASK))
    assert_hidden(cowl)


@on_both
@pytest.mark.parametrize("name", ["projection", "filter", "exclusion"])
@pytest.mark.sample(3)
def test_hidden_columns_cannot_come_under_a_trusted_name(db, mirror, cowl, name):
    config = mirror.config(HIDING_PIPELINES[name])
    mirror.drain(*config)
    copy_people(db, "copied")
    db.run("DROP TABLE orders", "ALTER TABLE copied RENAME TO orders")
    log = mirror.drain(*config, status=1)
    assert "orders now has the columns that the pipeline hides" in log
    assert_hidden(cowl, log)


@on_both
def test_a_masked_column_cannot_come_under_a_new_name(db, mirror, cowl):
    config = mirror.config(HIDING_PIPELINES["override"])
    mirror.drain(*config)
    db.run("ALTER TABLE people RENAME COLUMN email TO mail", "UPDATE people SET n = '8'")
    log = mirror.drain(*config, status=1)
    assert "has lost `email`, which its transform hides, and gained `mail`" in log
    assert_hidden(cowl, log)


def read_rejects(cowl):
    [path] = cowl.folder.glob("rejects/*")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    return [json.loads(line) for line in path.read_text().splitlines()]


FAILING_PROJECTIONS = {
    "a shown column": "id, MD5(email) AS email, CAST(n || 'x' AS INT) AS n",
    "a hidden column": "id, CAST(email AS INT) + 1 AS email",
}


@on_both
@pytest.mark.parametrize("projection", FAILING_PROJECTIONS.values(), ids=FAILING_PROJECTIONS)
def test_errors_and_rejects_have_only_what_the_lake_would(db, mirror, cowl, projection):
    config = mirror.config(f'transform: [{{source-table: DB.people, projection: "{projection}"}}]')
    texts = [mirror.drain(*config, status=1), str(mirror.status())]
    texts += [mirror.drain(*config, "--reject-path=rejects")]
    db.run("UPDATE people SET n = '8'")
    [reject] = read_rejects(cowl)
    assert reject["after"] == {"id": "1"}
    running = mirror.start(*config, "--on-table-error=pause")
    eventually(lambda: mirror.phases().get("people"), "paused")
    texts += [running.get(path)[1] for path in ("/", "/metrics")]
    running.stop()
    [[_, _, difference, _]] = mirror.diff(*config, status=1)
    assert difference.startswith("unstorable")
    assert_hidden(cowl, difference, mirror.log, *texts)


@on_both
def test_a_sql_jobs_rejects_lack_what_it_does_not_copy(db, cowl):
    script = db.source("id INT, email INT, n STRING", {"table-name": "people"})
    script = script.replace("email INT", "email STRING") + sink(
        cowl, "id INT PRIMARY KEY, x INT, n STRING"
    )
    script += "INSERT INTO t SELECT id, CAST(email AS INT) + 1, n FROM s"
    logs = [db.drain(script, status=1), db.drain(script, "--reject-path=rejects")]
    assert [reject["after"] for reject in read_rejects(cowl)] == [{"id": "1", "n": "7"}]
    assert_hidden(cowl, *logs)


@on_both
@pytest.mark.parametrize("kind", ["mirror", "sql"])
def test_a_hidden_key_is_in_no_position(db, mirror, cowl, kind):
    db.run("CREATE TABLE s (email VARCHAR(50) PRIMARY KEY)")
    db.run("INSERT INTO s VALUES " + ", ".join(f"('{SECRETS[0]}{n}')" for n in range(20)))
    if kind == "mirror":
        config = mirror.config("transform: [{source-table: DB.s, projection: MD5(email) AS email}]")
        mirror.drain(*config, "--tables=s", "--snapshot-rate=20", "--interval=10ms")
        cowl.table = mirror.lake / "s"
    else:
        script = QUICKLY + db.source("email STRING", {"scan.incremental.snapshot.chunk.size": 2})
        script += sink(cowl, "email STRING PRIMARY KEY", {"write.rate.limit": 20})
        db.drain(script + "INSERT INTO t SELECT MD5(email) FROM s")
    assert cowl.rows("count(*)") == [[20]]
    assert_hidden(cowl)


@on_both
def test_the_choice_of_tables_is_kept_until_it_is_given_again(db, mirror, cowl):
    mirror.drain("--tables=orders")
    assert "keeps its --tables orders" in mirror.drain()
    assert list(mirror.phases()) == ["orders"]
    assert_hidden(cowl)
    mirror.drain("--tables=*")
    mirror.equals("orders", "people")
