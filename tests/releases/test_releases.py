"""What each earlier release stored opens whole, and its jobs go on with no new snapshot."""

from contextlib import closing

import pytest
from database_support import MysqlShop, PostgresShop
from mirror_support import Mirror, make_table
from release_support import (
    COMMITS,
    RELEASES,
    TABLES,
    change,
    commit_of,
    fill,
    filled_topic,
    follow,
    new_mysql,
    rows_after,
    unpack,
)
from stream_support import ids, stored_ids

from tools.databases import Postgres

pytestmark = pytest.mark.parametrize(
    "release", sorted(path.parent.name for path in RELEASES.glob("*/tables.tar.xz"))
)


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_read_written_and_kept_up(cowl, release, name):
    unpack(release, "tables", cowl)
    cowl.table = cowl.folder / name
    assert cowl.rows() == rows_after(COMMITS)
    indexes = {row["index"]: row["state"] for row in cowl.verb("index")}
    assert (
        indexes.items() >= dict.fromkeys(["files", "column_stats", "record_index"], "ready").items()
    )
    writes = [row for row in cowl.verb("timeline") if row["operation"] == "UPSERT"]
    assert len(writes) == COMMITS and writes[0]["archived"]
    past = f"hudi_scan('{name}', as_of := '{writes[-2]['instant']}')"
    assert cowl.sql(f"SELECT id, ts, city, note FROM {past} ORDER BY id") == rows_after(COMMITS - 1)
    assert cowl.verb("check") == []

    for number in range(COMMITS, COMMITS + 3):
        cowl.write(commit_of(number))
    for verb in (["compact"], ["clean", "--retain-commits=1"], ["archive", "--keep=2"]):
        cowl.verb(*verb)
    assert cowl.rows() == rows_after(COMMITS + 3)
    assert cowl.verb("check") == []


def test_a_catalog_keeps_its_table_and_view(cowl, release):
    unpack(release, "tables", cowl)
    script = "INSERT INTO shop.orders VALUES (3, 30, 'wed'); "
    script += "SELECT id, CAST(total AS INT) FROM shop.large ORDER BY id"
    assert cowl.sql(script, "--catalog=catalog") == [[2, 20], [3, 30]]


def test_a_kafka_job_goes_on(cowl, kafka, release):
    unpack(release, "kafka", cowl)
    topic = filled_topic(kafka)
    topic.send(*ids(4), partition=1)
    cowl.run("sql", "--drain", "-c", topic.appending(cowl))
    assert stored_ids(cowl) == [0, 1, 2, 3, 4]
    kafka.admin.delete_topics([topic.name])[topic.name].result(60)


def check_jobs_go_on(db):
    """A snapshot would give the rows that have not changed a new commit time."""
    mirror = Mirror(db, db.cowl, None)

    def unchanged_rows():
        columns = "id, _hoodie_commit_time"
        return [
            db.cowl.rows(columns)[0],
            mirror.rows("s", columns)[0],
            mirror.rows("idle", columns),
        ]

    before = unchanged_rows()
    db.run("UPDATE s SET v = 'later' WHERE id = 2", "DELETE FROM s WHERE id = 3")
    assert "anew" not in follow(db)
    assert db.cowl.rows() == [[1, "logged"], [2, "later"]]
    mirror.equals("s", "idle")
    assert unchanged_rows() == before
    assert mirror.diff() == []


def check_a_mirror_keeps_its_defaults(db):
    """With a pipeline file it is lenient, an open decimal is text, and shards share their key."""
    mirror = Mirror(db, db.cowl, None)
    config = mirror.config("route: [{source-table: 'DB.part_[12]', sink-table: parts}]")
    for name in ("part_1", "part_2"):
        make_table(db, name, rows=0, columns="v NUMERIC")
    db.run("INSERT INTO part_1 VALUES (1, 1.50)", "INSERT INTO part_2 VALUES (2, 2)")
    db.run("TRUNCATE s", "INSERT INTO s VALUES (9, 'new')")
    for _ in range(2):
        mirror.drain(*config, "--audit=100")
    assert mirror.rows("s") == [[1, "logged"], [2, "later"], [9, "new"]]
    assert mirror.rows("parts") == [[1, "1.50"], [2, "2"]]


def test_mysql_jobs_go_on(cowl, release):
    unpack(release, "mysql", cowl)
    with closing(new_mysql()) as server, closing(MysqlShop(server, cowl, "shop", True)) as db:
        fill(db)
        change(db)
        check_jobs_go_on(db)


def test_postgres_jobs_go_on_with_their_slots(cowl, release):
    unpack(release, "postgres", cowl)
    with (
        closing(Postgres(cluster=cowl.folder / "cluster")) as server,
        closing(PostgresShop(server, cowl, "shop")) as db,
    ):
        slots = db.slots()
        check_jobs_go_on(db)
        assert db.slots() == slots and len(slots) == 2
        check_a_mirror_keeps_its_defaults(db)
