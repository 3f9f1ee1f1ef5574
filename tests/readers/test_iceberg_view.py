"""The Iceberg view has exactly the table's rows, as pyiceberg reads it."""

import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from evolving import PARTIAL, PartialModel, evolve
from lake_support import stored_on
from stream_support import QUICKLY, eventually, sink
from support import flags, tree

from tools.readers import pyiceberg_table

VIEW = {"cowl.iceberg.enabled": "true"}
SCHEMA = pa.schema(
    {"id": pa.int32(), "ts": pa.int64(), "p": pa.utf8(), "v": pa.utf8()}
    | {"_hoodie_is_deleted": pa.bool_()}
)
UNCOMPACTED = {"type": "mor", "hoodie.compact.inline": "false"}


def viewed(table, **scan):
    """Its rows without the meta columns, by id."""
    rows = pyiceberg_table(table).scan(**scan).to_arrow()
    own = [name for name in rows.column_names if not name.startswith("_hoodie")]
    return rows.select(own).sort_by("id").to_pylist()


def agrees(cowl):
    rows = cowl.arrow().sort_by("id").to_pylist()
    # pyiceberg makes a null list of structs an empty one, whoever wrote the file.
    assert viewed(cowl.table) == [
        row | {"tags": []} if row.get("tags", []) is None else row for row in rows
    ]
    return rows


def rows_of(keys, v="v", ts=1, p="x", deleted=False):
    rows = [
        {"id": n, "ts": ts, "p": p, "v": f"{v}{n}", "_hoodie_is_deleted": deleted} for n in keys
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def start(cowl, options=None, keys=range(3000)):
    cowl.write(rows_of(keys), "--key=id", *flags(VIEW | UNCOMPACTED | (options or {})))


def own_files(cowl, kind):
    return set((cowl.table / "metadata").glob(f"cowl-*.{kind}"))


@pytest.mark.parametrize("kind", ["cow", "mor"])
@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.parametrize("index", ["GLOBAL_SIMPLE", "BUCKET"])
@pytest.mark.parametrize("ordering", [[], ["--ordering=ts"]])
@pytest.mark.sample(3)
def test_random_changes_and_services(cowl, kind, version, index, ordering):
    chance = random.Random(f"{os.environ.get('COWL_SEED')} {kind} {version} {index} {ordering}")
    options = (
        VIEW | UNCOMPACTED | {"type": kind, "index.type": index, "write.table.version": version}
    )
    options |= {"clean.retain_commits": 2, "archive.min_commits": 4, "archive.max_commits": 6}

    def write():
        # Hudi's default partition holds both nulls and empty texts.
        places = ["a", "b=c d", "", None]
        rows = [
            {"id": n, "ts": chance.randrange(5), "v": f"v{chance.random()}"}
            | {"p": places[n % 4 if index == "BUCKET" else chance.randrange(4)]}
            | {"_hoodie_is_deleted": chance.random() < 0.2}
            for n in chance.sample(range(150), chance.choice([3, 20, 100]))
        ]
        arguments = ["--key=id", "--partition=p", *ordering, *flags(options)]
        cowl.write(pa.Table.from_pylist(rows, SCHEMA), *arguments)

    write()
    for _ in range(16):
        service = chance.choice(["compact", "clean", "cluster", "rollback", *[None] * 10])
        if service in (None, "rollback"):
            write()
        if service and (service, index) != ("cluster", "BUCKET"):
            cowl.verb(service, status=None)
        agrees(cowl)
    view = pyiceberg_table(cowl.table)
    for kept in view.snapshots():
        assert len(view.scan(snapshot_id=kept.snapshot_id).to_arrow()) <= 150
    assert cowl.verb("check") == []


def test_an_update_writes_only_what_changed(cowl):
    start(cowl, keys=range(30_000))
    [base] = cowl.table.glob("*.parquet")
    assert [task.file.file_path for task in pyiceberg_table(cowl.table).scan().plan_files()] == [
        str(base)
    ]
    assert pq.read_schema(base).field("v").metadata[b"PARQUET:field_id"] == b"9"
    for turn in range(20):
        before = own_files(cowl, "rows")
        cowl.write(rows_of(range(10 * turn, 10 * turn + 15), f"turn {turn}: "))
        [side] = own_files(cowl, "rows") - before
        assert pq.read_metadata(side).num_rows <= (15 if turn < 8 else 215)
    assert len(agrees(cowl)) == 30_000
    assert len(list(pyiceberg_table(cowl.table).scan().plan_files())) <= 10
    before = tree(cowl.table / "metadata")
    assert cowl.verb("sync-iceberg") == [] and tree(cowl.table / "metadata") == before


def test_partitions_and_statistics_prune_files(cowl):
    columns = "n AS id, n // 100 AS p, DATE '2024-01-01' + (n // 300)::INT AS day, 'v' || n AS v"
    columns += ", (n - 350)::DECIMAL(20, 2) AS price, make_timestamp(n * 1000000) AS at"
    cowl.sql(f"COPY (SELECT {columns} FROM range(7000) r(n)) TO 'rows.parquet'")
    cowl.write(cowl.folder / "rows.parquet", "--key=id", "--partition=p,day")
    assert [row["action"] for row in cowl.verb("sync-iceberg")] == ["wrote"]
    view = pyiceberg_table(cowl.table)
    assert [field.name for field in view.spec().fields] == ["p", "day"]
    for condition, files, rows in [
        ("p = 3", 1, 100),
        ("day = '2024-01-02'", 3, 300),
        ("id >= 6950", 1, 50),
        ("price < -300.00", 1, 50),
        ("at < '1970-01-01T00:02:00'", 2, 120),
    ]:
        assert len(list(view.scan(condition).plan_files())) == files, condition
        assert len(viewed(cowl.table, row_filter=condition)) == rows
    # Every later writer keeps it, and leaves the manifests of the other groups as they are.
    manifests = {one.manifest_path for one in view.current_snapshot().manifests(view.io)}
    cowl.sql("CREATE TABLE t USING hudi LOCATION 't'; DELETE FROM t WHERE id = 5")
    assert len(agrees(cowl)) == 6999
    view = pyiceberg_table(cowl.table)
    now = {one.manifest_path for one in view.current_snapshot().manifests(view.io)}
    assert len(now) > 1 and len(now - manifests) == 1


@pytest.mark.parametrize("kind", ["cow", "mor"])
def test_changed_columns(cowl, kind):
    table = evolve(cowl, kind, 6)
    cowl.verb("sync-iceberg")
    agrees(cowl)
    cowl.sql(table + "UPDATE t SET ts = 5")
    cowl.verb("compact")
    copies = own_files(cowl, "rows")
    for change in ["RENAME COLUMN title TO label", "DROP COLUMN n", "ADD COLUMNS (n INT)"]:
        cowl.sql(table + f"ALTER TABLE t {change}")
        agrees(cowl)
    assert own_files(cowl, "rows") <= copies
    cowl.sql(table + "ALTER TABLE t ALTER COLUMN home.code TYPE STRING")
    assert agrees(cowl)[0]["home"]["code"] == "7"


def test_partial_updates(cowl):
    model = PartialModel(random.Random(1), PARTIAL)
    options = flags(VIEW | UNCOMPACTED | {"payload.class": PARTIAL})
    for _ in range(4):
        cowl.write(model.batch(), "--key=id", "--ordering=ts", *options)
        assert [list(row.values()) for row in viewed(cowl.table)] == model.listed()


def test_cleaning_leaves_what_a_kept_snapshot_needs(cowl):
    start(cowl, {"type": "cow", "clean.retain_commits": 1}, range(5))
    for turn in range(3):
        cowl.write(rows_of([1], f"turn {turn}: "))
    view = pyiceberg_table(cowl.table)
    seen = [viewed(cowl.table, snapshot_id=one.snapshot_id)[1]["v"] for one in view.snapshots()]
    assert seen == ["v1", "turn 0: 1", "turn 1: 1", "turn 2: 1"]
    cowl.verb("clean")
    kept = pyiceberg_table(cowl.table).snapshots()
    assert {viewed(cowl.table, snapshot_id=one.snapshot_id)[1]["v"] for one in kept} == {*seen[2:]}
    assert len(list(cowl.table.glob("*.parquet"))) == 2


def test_a_purge_erases_from_the_view_too(cowl):
    start(cowl, {"hoodie.parquet.compression.codec": "uncompressed"})
    cowl.write(rows_of([7, 8], "zz secret "))
    cowl.write(rows_of([7], deleted=True))
    assert any(
        b"zz secret 7" in (content or b"") for content in tree(cowl.table / "metadata").values()
    )
    cowl.verb("purge", "--where", "id = 7")
    assert not any(b"zz secret 7" in (content or b"") for content in tree(cowl.table).values())
    assert len(agrees(cowl)) == 2999


def test_a_restore_and_a_damaged_view_are_caught_up_with(cowl):
    start(cowl)
    cowl.verb("savepoint")
    cowl.write(rows_of([1], "later"))
    cowl.verb("compact")
    cowl.verb("restore")
    assert agrees(cowl)[1]["v"] == "v1"
    for state in own_files(cowl, "state"):
        state.write_bytes(state.read_bytes()[:-1])
    (cowl.table / "metadata/version-hint.text").write_text("1")
    assert cowl.verb("describe")[0]["view_stale_since"]
    cowl.write(rows_of([2], "last"))
    assert agrees(cowl)[2]["v"] == "last2"


def test_it_is_removed_when_it_is_turned_off(cowl):
    start(cowl)
    cowl.write(rows_of([1]), "-o", "cowl.iceberg.enabled=false")
    cowl.write(rows_of([2]))
    assert not (cowl.table / "metadata").exists()
    assert cowl.verb("describe")[0]["iceberg_view"] is None


def test_what_it_cannot_hold_is_refused_when_it_is_turned_on(cowl):
    cowl.write(rows_of([1]), "--key=id")
    (cowl.table / "metadata").mkdir()
    other = cowl.table / "metadata/v1.metadata.json"
    other.write_text(json.dumps({"format-version": 2}))
    assert "another program" in cowl.refuses(rows_of([2]), *flags(VIEW))
    other.unlink()
    with (cowl.table / ".hoodie/hoodie.properties").open("a") as properties:
        properties.write("hoodie.compaction.payload.class=com.example.Merger\n")
    error = cowl.run("table", "sync-iceberg", cowl.table, status=1).stderr
    assert "Iceberg view" in error and "com.example.Merger" in error


@stored_on("s3")
def test_on_s3(cowl, minio):
    start(cowl)
    cowl.write(rows_of([1], deleted=True))
    cowl.write(rows_of([2], "new"))
    login = {"s3.access-key-id": minio.access_key, "s3.secret-access-key": minio.secret_key}
    place = {"s3.endpoint": minio.endpoint, "s3.region": minio.region}
    rows = pyiceberg_table(cowl.table, login | place).scan().to_arrow().sort_by("id")
    assert len(rows) == 2999 and rows["v"].to_pylist()[:2] == ["v0", "new2"]


def following(cowl, options):
    """A job that copies a folder's files, and a function that adds one."""
    (cowl.folder / "in").mkdir()
    source = "CREATE TABLE f (id INT, v STRING) WITH ('connector' = 'filesystem', 'path' = 'in', "
    source += "'format' = 'json', 'source.monitor-interval' = '50ms');"
    script = source + sink(cowl, "id INT PRIMARY KEY NOT ENFORCED, v STRING", options)

    def add(keys, v):
        cowl.file([{"id": n, "v": f"{v}{n}"} for n in keys]).rename(cowl.folder / f"in/{v}.json")

    return QUICKLY + script + "INSERT INTO t SELECT * FROM f", add


def test_a_job_keeps_it_and_shows_when_it_falls_behind(cowl, job):
    script, add = following(cowl, VIEW | {"type": "mor", "cowl.iceberg.interval": "100ms"})
    add(range(3000), "a")
    running = job("sql", "-c", script).ready()
    hint = cowl.table / "metadata/version-hint.text"
    eventually(lambda: hint.exists() and len(viewed(cowl.table)), 3000)
    in_the_way = cowl.table / "metadata/v99.metadata.json"
    in_the_way.write_text("{}")
    add([1], "b")
    eventually(lambda: cowl.rows("v")[-1], ["b1"])
    eventually(lambda: running.metric("iceberg_behind"), 1)
    assert "Iceberg view" in running.get("/")[1]
    in_the_way.unlink()
    eventually(lambda: viewed(cowl.table)[1]["v"], "b1")
    eventually(lambda: running.metric("iceberg_behind"), 0)


def test_a_quiet_job_compacts_old_logs_and_a_drain_tells_their_age(cowl, job):
    script, add = following(cowl, {"type": "mor"})
    for keys, v in [(range(30_000), "a"), ([1], "b")]:
        add(keys, v)
        log = cowl.run("sql", "--drain", "-c", script).stderr
        assert ("are stale by up to" in log) == (v == "b")
    assert "readers of base files" not in cowl.verb("describe")[0]["readers"]
    job("sql", "-c", "SET 'cowl.compaction.max-log-age' = '3s';" + script).ready()
    eventually(lambda: cowl.verb("describe")[0]["base_stale_since"], None)
    base = f"hudi_scan('{cowl.table}', query_type := 'read_optimized')"
    assert cowl.sql(f"SELECT v FROM {base} WHERE id = 1") == [["b1"]]


@pytest.mark.parametrize(("release", "version"), [("0.15.0", 6), ("1.2.0", 6), ("1.2.0", 9)])
@pytest.mark.sample(1)
def test_java_takes_turns_on_a_table_with_a_view(cowl, releases, release, version):
    java, write = releases(release), "hoodie.datasource.write."
    options = {"hoodie.write.table.version": str(version), write + "table.type": "MERGE_ON_READ"}
    options |= {write + "recordkey.field": "id", write + "precombine.field": "ts"}
    start(cowl, options)

    def by_java(keys, v, ts, **more):
        rows = rows_of(keys, v, ts).drop_columns("_hoodie_is_deleted")
        java.write(cowl.table, cowl.file(rows), options | more)

    by_java([1, 2, 5000], "java", 2)
    assert cowl.verb("describe")[0]["view_stale_since"]
    cowl.write(rows_of([2, 3], "cowl", 3))
    assert [row["v"] for row in agrees(cowl)[:4]] == ["v0", "java1", "cowl2", "cowl3"]
    by_java([3], "gone", 4, **{write + "operation": "delete"})
    java.compact(cowl.table, options=options)
    cowl.verb("sync-iceberg")
    rows = [list(row.values()) for row in agrees(cowl)]
    assert (
        len(rows) == 3000
        and java.query(cowl.table, "SELECT id, ts, p, v FROM t ORDER BY 1") == rows
    )
