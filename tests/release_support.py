"""What a release stores, for later releases to open.

Run this file with `COWL_BINARY` at a release's build, and the name of a new folder of
`tests/releases`, to add that release's fixtures. The history that it makes is what the tests expect
of every folder, so add to it and change nothing.
"""

import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from database_support import MysqlShop, PostgresShop
from mirror_support import Mirror, make_table
from stream_support import Topic, ids
from support import ROOT, Cowl, flags

from tools.databases import Mysql, Postgres
from tools.kafka import Broker

RELEASES = ROOT / "tests/releases"
TABLES = [f"{kind}{version}" for kind in ("cow", "mor") for version in (6, 8, 9)]
COMMITS = 14
# A catalog has its tables' full paths, in which this stands for the fixture's folder.
HOME = "/fixture"
MYSQL_UUID = "00000000-0000-4000-8000-00000000c0de"
COLUMNS = "id INT, v STRING"


def commit_of(number):
    """Each commit adds a key and updates an older one."""
    return [
        {"id": key, "ts": number, "city": "xy"[key % 2], "note": f"{key} at {number}"}
        for key in sorted({number, number // 2})
    ]


def rows_after(commits):
    latest = {row["id"]: row for number in range(commits) for row in commit_of(number)}
    return sorted(list(row.values()) for row in latest.values())


def make_tables(cowl):
    for name in TABLES:
        cowl.table = cowl.folder / name
        options = {
            "hoodie.write.table.version": name[3:],
            "hoodie.metadata.enable": "true",
            "hoodie.metadata.index.column.stats.enable": "true",
            "hoodie.metadata.record.index.enable": "true",
            "hoodie.metadata.compact.max.delta.commits": 4,
            "clean.retain_commits": 3,
            "archive.min_commits": 5,
            "archive.max_commits": 7,
        }
        layout = ["--key=id", "--ordering=ts", "--partition=city", "--type", name[:3]]
        for number in range(COMMITS):
            cowl.write(commit_of(number), *layout, *flags(options))
    cowl.sql(
        "CREATE DATABASE shop; CREATE TABLE shop.orders (id INT, total DECIMAL(9, 2), day STRING) "
        "USING hudi TBLPROPERTIES (primaryKey = 'id') PARTITIONED BY (day); "
        "INSERT INTO shop.orders VALUES (1, 9.5, 'mon'), (2, 20, 'tue'); "
        "CREATE VIEW shop.large AS SELECT id, nvl(total, 0) AS total FROM shop.orders "
        "WHERE total > 10",
        "--catalog=catalog",
    )
    move_catalog(cowl.folder, cowl.folder, HOME)


def move_catalog(folder, old, new):
    for path in folder.glob("catalog/*.db/*.json"):
        path.write_text(path.read_text().replace(str(old), str(new)))


def filled_topic(kafka):
    topic = Topic(kafka, 2, name="released")
    for partition in (0, 1):
        topic.send(*ids(partition, partition + 2), partition=partition)
    return topic


def fill(db):
    for name in ("s", "idle"):
        make_table(db, name)


def change(db):
    db.run("UPDATE s SET v = 'logged' WHERE id = 1")


def new_mysql():
    """The same statements give the same GTIDs on each of these, so no data folder is kept."""
    server = Mysql("8.4.2", gtids=True)
    server.stop()
    (server.folder / "data/auto.cnf").write_text(f"[auto]\nserver-uuid={MYSQL_UUID}\n")
    server.start()
    return server


def follow(db):
    """Drains a SQL job into `t`, and a mirror into `lake`. Returns what they logged."""
    return db.drain(db.script(COLUMNS)) + Mirror(db, db.cowl, None).drain()


def make_database_jobs(db):
    fill(db)
    follow(db)
    change(db)
    follow(db)
    db.admin.close()


def make_kafka_job(cowl):
    with tempfile.TemporaryDirectory() as folder:
        kafka = Broker(Path(folder))
        try:
            cowl.run("sql", "--drain", "-c", filled_topic(kafka).appending(cowl))
        finally:
            kafka.stop()


def make_mysql_jobs(cowl):
    with closing(new_mysql()) as server:
        make_database_jobs(MysqlShop(server, cowl, "shop", is_new=True))


def make_postgres_jobs(cowl):
    """A position names the cluster, its log and its catalog, so the data folder is kept."""
    with closing(Postgres(log_file_mb=1)) as server:
        make_database_jobs(PostgresShop(server, cowl, "shop", is_new=True))
        server.stop()
        shutil.copytree(server.folder / "data", cowl.folder / "cluster")
        (cowl.folder / "cluster/postmaster.opts").unlink()
        server.start()


MAKERS = {
    "tables": make_tables,
    "kafka": make_kafka_job,
    "mysql": make_mysql_jobs,
    "postgres": make_postgres_jobs,
}


def unpack(release, name, cowl):
    shutil.unpack_archive(RELEASES / release / f"{name}.tar.xz", cowl.folder, filter="data")
    move_catalog(cowl.folder, HOME, cowl.folder)


def main(release):
    (RELEASES / release).mkdir()
    for name, make in MAKERS.items():
        with tempfile.TemporaryDirectory() as folder:
            make(Cowl(Path(folder)))
            with tarfile.open(RELEASES / release / f"{name}.tar.xz", "w:xz", preset=9) as archive:
                for path in sorted(Path(folder).glob("*/")):
                    archive.add(path, path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
