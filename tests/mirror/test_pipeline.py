"""Flink CDC's pipeline files."""

import hashlib

from database_support import on, on_both
from mirror_support import make_table
from support import tree

from tools.databases import PASSWORD

PIPELINE = r"""
# As Flink CDC takes it.
source:
  type: {kind}
  hostname: 127.0.0.1
  port: {port}
  username: {name}
  password: ${{env:SECRET}}
  tables: {prefix}.\.*
  tables.exclude: {prefix}.private
sink:
  type: hudi
  path: {lake}
  table.properties.hoodie.table.type: COPY_ON_WRITE
route:
  - source-table: {prefix}.orders_[0-9]+
    sink-table: ods.orders
transform:
  - source-table: {prefix}.orders_\.*
    projection: \*, __table_name__ AS shard
    primary-keys: shard, id
  - source-table: {prefix}.people
    projection: id AS person, MD5(email) AS email, city
    filter: city <> 'nowhere'
    partition-keys: city
    table-options: hoodie.table.type=MERGE_ON_READ,hoodie.parquet.compression.codec=snappy
pipeline:
  name: all of it
  schema.change.behavior: evolve
"""


@on_both
def test_routes_and_transforms(db, mirror, cowl, monkeypatch):
    for name in ("orders_1", "orders_2", "private"):
        make_table(db, name, rows=2)
    db.run("CREATE TABLE people (id INT PRIMARY KEY, email TEXT, city TEXT, ssn TEXT)")
    db.run("INSERT INTO people VALUES (1, 'a@x.example', 'oslo', 'ssn-1'), (2, '', 'nowhere', '')")
    monkeypatch.setenv("SECRET", PASSWORD)
    text = PIPELINE.format(
        kind="mysql" if db.is_mysql else "postgres",
        port=db.server.port,
        name=db.name,
        prefix=db.name if db.is_mysql else f"{db.name}.public",
        lake=mirror.lake,
    )
    config = "--config", cowl.file(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), "yaml")
    cowl.run("mirror", *config, "--drain")
    assert sorted(p.name for p in mirror.lake.iterdir()) == [".cowl", "orders", "people"]
    digest = hashlib.md5(b"a@x.example").hexdigest()
    assert mirror.rows("people") == [[1, digest, "oslo"]]

    db.run(
        "UPDATE people SET city = 'lima' WHERE id = 1",
        "UPDATE people SET city = 'kyiv' WHERE id = 2",
    )
    db.run("ALTER TABLE people DROP ssn", "DELETE FROM orders_2 WHERE id = 1")
    make_table(db, "orders_3", rows=1)
    assert "read anew" not in mirror.drain(*config)
    assert mirror.rows("people", "person, _hoodie_partition_path") == [
        [1, "city=lima"],
        [2, "city=kyiv"],
    ]
    shards = [[1, "orders_1"], [1, "orders_3"], [2, "orders_1"], [2, "orders_2"]]
    assert mirror.rows("orders", "id, shard") == shards

    db.run("UPDATE people SET city = 'nowhere' WHERE id = 1", "TRUNCATE orders_1")
    mirror.drain(*config)
    assert mirror.rows("people", "person") == [[2]]
    assert mirror.rows("orders", "id, shard") == [[1, "orders_3"], [2, "orders_2"]]
    assert mirror.diff(*config) == []
    assert not list((mirror.lake / "orders").glob(".*.log.*"))
    assert list((mirror.lake / "people").glob("*/.*.log.*"))
    for words in ("mirror", "diff", "mirror resync"):
        mirror.command(words, status=1)
        assert "give it with --config" in mirror.log
    for secret in (b"a@x.example", b"ssn-1", PASSWORD.encode()):
        assert not any(secret in (content or b"") for content in tree(mirror.lake).values())


@on_both
def test_a_changed_transform_rebuilds_only_its_table(db, mirror):
    for name in ("a", "s1", "s2"):
        make_table(db, name, rows=1)
    route = "route:\n  - {source-table: 'DB.s[12]', sink-table: s}\n"
    mirror.drain(*mirror.config(route))
    untouched = mirror.instants("s")
    hidden = mirror.config(route + "transform:\n  - {source-table: DB.a, projection: id}")
    assert "a: its configuration has changed" in mirror.drain(*hidden)
    assert mirror.records("a") == [{"id": 1}]
    assert mirror.instants("s") == untouched
    assert mirror.diff(*hidden) == []


BAD = {
    "source:\n  type: oracle": "line 2: source.type: oracle is not supported",
    "source:\n  hostnme: h": "line 2: source.hostnme: the option hostnme is not supported; did you",
    "sink:\n  type: doris": "sink.type: doris is not supported",
    "udf:\n  - name: f": "line 1: udf: this key is not supported",
    "pipeline:\n  schema.change.behavior: try_evolve": "use evolve, lenient or exception",
    "pipeline:\n  model: m": "pipeline.model: this key is not supported",
    "route:\n  - source-table: DB.a": "a route needs source-table and sink-table",
    "route:\n  source-table: DB.a": "begins with a dash",
    "source:\n  tables: DB.*": r"any name is written \.*",
    "source:\n  tables: DB.b": "matches no table",
    "source: [": "line 1",
    "transform:\n  - {source-table: DB.b, projection: id}": "a transform: the pattern",
    "transform:\n  - {source-table: DB.a, converter-after-transform: X}": "converter-after",
    "transform:\n  - {source-table: DB.a, projection: 'id, w'}": '"w"',
    "transform:\n  - {source-table: DB.a, projection: v}": "`id` is not among the columns",
    "transform:\n  - {source-table: DB.a, filter: 'true; DROP TABLE a'}": "semicolon",
    "transform:\n  - {source-table: DB.a, table-options: nonsense=1}": "nonsense",
    "transform:\n  - {source-table: DB.a, filter: id > 1}\n  - {source-table: DB.a}": "several",
}


@on("postgres")
def test_bad_pipelines_are_refused_by_name(db, mirror):
    make_table(db, "a")
    for text, message in BAD.items():
        assert message in mirror.drain(*mirror.config(text), status=1), text
    assert "absent.yaml" in mirror.drain("--config", "absent.yaml", status=1)
    assert not mirror.lake.exists()
    assert db.slots() == []
