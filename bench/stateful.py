"""Queries that keep state: an auction's bids from Kafka, and state far larger than the memory."""

from __future__ import annotations

import json
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bench.engines import Cowl
from bench.flink import WITH_PAIMON, Flink
from bench.measure import Results, measure
from bench.shapes import COWL
from bench.streams import query
from tools.kafka import Broker

BIDS_AN_AUCTION = 15
COLUMNS = {
    "bids": """auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING,
        ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND""",
    "auctions": "id BIGINT, seller BIGINT, category BIGINT, item STRING, ts TIMESTAMP(3)",
}
ROWS = {
    "bids": f"""SELECT greatest(n // {BIDS_AN_AUCTION} - (hash(n) % 100)::INT, 0) AS auction,
        (hash(n, 1) % 20000)::INT AS bidder, (hash(n, 2) % 1000000)::INT AS price,
        'channel-' || hash(n, 3) % 100 AS channel, 'https://example.com/item/' || n AS url,
        (TIMESTAMP '2026-01-01' + to_milliseconds(n))::VARCHAR AS ts FROM range({{}}) r(n)""",
    "auctions": f"""SELECT n AS id, (hash(n) % 5000)::INT AS seller, n % 5 AS category,
        'item ' || n AS item, (TIMESTAMP '2026-01-01' + to_milliseconds(n * 15))::VARCHAR AS ts
        FROM range({{}} // {BIDS_AN_AUCTION} + 1) r(n)""",
}
PEER_SETTINGS = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
    "table.exec.sink.upsert-materialize": "NONE",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "execution.checkpointing.interval": "5s",
    "state.checkpoint-storage": "filesystem",
}


@dataclass
class Query:
    title: str
    goal: int
    columns: str
    key: str
    sql: str
    # Both engines' tables must have the same count of rows, and the same sum of this.
    summed: str = "n"


QUERIES = [
    Query(
        "totals by auction",
        4,
        "auction BIGINT, n BIGINT, low BIGINT, high BIGINT, total BIGINT",
        "auction",
        "SELECT auction, COUNT(*), MIN(price), MAX(price), SUM(price) FROM bids GROUP BY auction",
        "n + low + high + total",
    ),
    Query(
        "distinct by channel",
        5,
        "channel STRING, n BIGINT, auctions BIGINT",
        "channel",
        """SELECT channel, COUNT(DISTINCT bidder), COUNT(DISTINCT auction) FROM bids
        GROUP BY channel""",
        "n + auctions",
    ),
    Query(
        "last bid of each bidder",
        5,
        "auction BIGINT, bidder BIGINT, n BIGINT, channel STRING, ts TIMESTAMP(3)",
        "auction, bidder",
        """SELECT auction, bidder, price, channel, ts FROM (SELECT *, ROW_NUMBER() OVER
        (PARTITION BY auction, bidder ORDER BY ts DESC) AS place FROM bids) WHERE place = 1""",
    ),
    Query(
        "join, highest, sum",
        5,
        "category BIGINT, n BIGINT",
        "category",
        """SELECT category, SUM(high) FROM (SELECT id, category, MAX(price) AS high
        FROM auctions JOIN bids ON id = auction GROUP BY id, category) GROUP BY category""",
    ),
    Query(
        "hopping windows",
        5,
        "auction BIGINT, ending TIMESTAMP(3), n BIGINT",
        "auction, ending",
        """SELECT auction, window_end, COUNT(*) FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts),
        INTERVAL '2' SECOND, INTERVAL '10' SECOND)) GROUP BY auction, window_start, window_end""",
    ),
]


def sources(broker: Broker, bids: int) -> str:
    """Sends the rows, and declares their tables. Both engines stop at the topics' ends."""
    script = ""
    for name, columns in COLUMNS.items():
        topic = broker.topic(4)
        lines = enumerate(query(ROWS[name].format(bids)))
        broker.send(topic, ({"value": line[:-1], "partition": n % 4} for n, line in lines))
        script += f"""CREATE TEMPORARY TABLE {name} ({columns}) WITH ('connector' = 'kafka',
            'topic' = '{topic}', 'properties.bootstrap.servers' = '{broker.servers}',
            'format' = 'json', 'scan.startup.mode' = 'earliest-offset',
            'scan.bounded.mode' = 'latest-offset');"""
    return script


def insert(one: Query, options: str) -> str:
    return f"""CREATE TABLE t ({one.columns}, PRIMARY KEY ({one.key}) NOT ENFORCED)
        WITH ({options});INSERT INTO t {one.sql}"""


def paimon(warehouse: Path) -> str:
    return f"CREATE CATALOG p WITH ('type' = 'paimon', 'warehouse' = '{warehouse}');USE CATALOG p;"


def peer_script(one: Query, tables: str, warehouse: Path) -> str:
    settings = {**PEER_SETTINGS, "state.checkpoints.dir": f"file://{warehouse}-checkpoints"}
    script = "".join(f"SET '{key}' = '{value}';" for key, value in settings.items())
    return script + paimon(warehouse) + tables + insert(one, "'bucket' = '2'")


def run(broker: Broker, folder: Path, bids: int, alone: bool) -> Results:
    results: Results = {}
    tables, few = sources(broker, bids), sources(broker, 100_000)
    for number, one in enumerate(QUERIES):
        ours, theirs = folder / f"kept{number}", folder / f"paimon{number}"
        options = f"'connector' = 'hudi', 'path' = '{ours}', 'table.type' = 'MERGE_ON_READ'"
        results[one.title] = {Cowl.name: Cowl().run("sql", "-c", tables + insert(one, options))}
        if alone:
            continue
        with closing(Flink("paimon", folder)) as flink:
            flink.run(peer_script(one, few, folder / f"warm{number}"))
            results[one.title][WITH_PAIMON] = flink.run(peer_script(one, tables, theirs))
            digest = f"SELECT COUNT(*), SUM({one.summed}) FROM"
            found = flink.run(f"SET 'execution.runtime-mode' = 'batch';{paimon(theirs)}{digest} t")
        [line] = query(f"{digest} hudi_scan('{ours}')")
        if found.output != f"+I{list(json.loads(line).values())}":
            raise SystemExit(f"bench: {one.title} is {found.output} in Flink, {line!r} in Cowl")
    return results


def run_large(folder: Path) -> bool:
    """Joins two folders whose rows, which the join keeps, are ten times the memory limit."""
    limit, rows, files = 256 << 20, 6_000_000, 12
    noise = " || ".join(f"unhex(sha256('{n}' || range))" for n in range(8))
    script = ""
    for name in ("l", "r"):
        (folder / name).mkdir()
        for file in range(files):
            copy = f"""COPY (SELECT (range * 7919) % {rows} AS id, {noise} AS noise
                FROM range({file * rows // files}, {(file + 1) * rows // files}))
                TO '{folder}/{name}/{file}.parquet' (ROW_GROUP_SIZE 16384)"""
            subprocess.run([COWL, "sql", "-c", copy], check=True, capture_output=True)
        script += f"""CREATE TABLE {name} (id BIGINT, noise BYTES) WITH ('path' = '{folder}/{name}',
            'connector' = 'filesystem', 'format' = 'parquet', 'source.monitor-interval' = '1s');"""
    script += f"""CREATE TABLE t (k BIGINT PRIMARY KEY NOT ENFORCED, n BIGINT)
        WITH ('connector' = 'hudi', 'path' = '{folder}/joined');
        INSERT INTO t SELECT MOD(l.id, 1000), COUNT(*) FROM l JOIN r
        ON l.id = r.id AND l.noise >= r.noise GROUP BY MOD(l.id, 1000);
        SELECT SUM(n) AS n FROM t"""
    cost = measure(
        [COWL, "sql", "--drain", "--format=jsonl", f"--memory-limit={limit}", "-c", script]
    )
    if json.loads(cost.output)["n"] != rows:
        raise SystemExit(f"bench: the join gave {cost.output}, and not {rows} rows")
    kept = 2 * rows * 8 * 32
    print(
        f"{kept / 1e6:.0f} MB of state under a limit of {limit / 1e6:.0f} MB: a peak of "
        f"{cost.peak_bytes / 1e6:.0f} MB, in {cost.wall_seconds:.0f} s"
    )
    return cost.peak_bytes <= limit
