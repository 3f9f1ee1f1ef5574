"""The Kafka workloads: a backlog, and how fresh a steady stream keeps the table."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.engines import MEMORY_LIMIT_BYTES, Cowl, Java
from bench.files import LAYOUTS
from bench.measure import Cost, memory_bytes, watch
from bench.shapes import COWL, REALS, TRIPS
from tools.java_hudi import WRITE_DEFAULTS, location
from tools.kafka import Broker

BACKLOG, FRESHNESS = "Kafka backlog", "freshness, 99th percentile"
LAYOUT = LAYOUTS["buckets"]
COLUMNS = "uuid STRING, ts BIGINT, rider STRING, driver STRING, partitionpath STRING, "
COLUMNS += ", ".join(f"{name} DOUBLE" for name in REALS)
RATE = 1000
PEER_SECONDS = 60
# The last tenth of a run may hold this much more memory than its second tenth.
FLAT = 1.25


def query(sql: str) -> Iterator[bytes]:
    with subprocess.Popen(
        [COWL, "sql", "--format=jsonl", "-c", sql], stdout=subprocess.PIPE
    ) as run:
        assert run.stdout
        yield from run.stdout
    if run.returncode != 0:
        raise SystemExit("bench: a query failed")


def backlog_topic(broker: Broker, messages: int) -> str:
    """Each message is one of half as many trips, at random, with a later `ts` and a new fare."""
    keys = messages // 2
    drawn = f"""WITH trips AS (SELECT *, row_number() OVER () - 1 AS n FROM generate_trips({keys}))
        SELECT trips.* EXCLUDE (n) REPLACE (ts + range AS ts, fare + range % 7 AS fare)
        FROM range({messages}) JOIN trips ON n = hash(range) % {keys} ORDER BY range"""
    topic = broker.topic(4)
    broker.send(
        topic, ({"value": line[:-1], "partition": n % 4} for n, line in enumerate(query(drawn)))
    )
    return topic


def script(broker: Broker, topic: str, table: Path) -> str:
    options = {**LAYOUT.options(), "connector": "hudi", "path": str(table)}
    del options["hoodie.compact.inline"]
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
    return f"""CREATE TABLE k ({COLUMNS}) WITH ('connector' = 'kafka', 'topic' = '{topic}',
        'properties.bootstrap.servers' = '{broker.servers}');
        CREATE TABLE t ({COLUMNS}) WITH ({listed}); INSERT INTO t SELECT * FROM k"""


def start_java(java: Java, broker: Broker, topic: str, table: Path, batch: int = 0) -> None:
    """With a batch size it returns at the backlog's end; without, it goes on."""
    source = {
        "kafka.bootstrap.servers": broker.servers,
        "subscribe": topic,
        "startingOffsets": "earliest",
    }
    options = {
        **WRITE_DEFAULTS,
        **LAYOUT.options(),
        "hoodie.table.name": "trips",
        "checkpointLocation": f"{table}-checkpoint",
    }
    options |= {
        "hoodie.datasource.compaction.async.enable": "false",
        "hoodie.parquet.small.file.limit": "0",
    }
    options |= {"hoodie.parquet.compression.codec": "zstd"}
    source |= {"maxOffsetsPerTrigger": str(batch)} if batch else {}
    java.hudi.request(
        stream=source, columns=COLUMNS, sink=location("hudi", table, options), drains=batch > 0
    )


def backlog(broker: Broker, java: Java | None, folder: Path, messages: int) -> dict[str, Cost]:
    topic = backlog_topic(broker, messages)
    cowl = Cowl()
    costs = {cowl.name: cowl.run("sql", "--drain", "-c", script(broker, topic, folder / "ours"))}
    if java:
        start_java(java, broker, backlog_topic(broker, 200_000), folder / "warm-stream", 50_000)
        with watch(java.hudi.pid) as costs[java.name]:
            start_java(java, broker, topic, folder / "theirs", messages // 4)
        ours, theirs = (
            [java.scan(t, TRIPS).output, java.digest(t)]
            for t in (folder / "ours", folder / "theirs")
        )
        if ours != theirs:
            raise SystemExit(f"bench: Java Hudi ends with {theirs}, Cowl with {ours}")
    return costs


@dataclass
class Trickle:
    """New trips at a steady rate, each with the time of its sending as `ts`."""

    broker: Broker
    topic: str
    rate: int
    table: Path
    sent: int = 0
    completed_ms: dict[str, int] = field(default_factory=dict)
    resident: list[int] = field(default_factory=list)

    def note_commits(self) -> None:
        """Version 6 has no completion times, so they are taken from files, before archival."""
        for timeline in (".hoodie", ".hoodie/timeline"):
            for file in (self.table / timeline).glob("*.deltacommit"):
                if (instant := file.name[:17]) not in self.completed_ms:
                    self.completed_ms[instant] = file.stat().st_ctime_ns // 1_000_000

    def run(self, seconds: int, pid: int) -> None:
        trips = [json.loads(line) for line in query(f"FROM generate_trips({self.rate})")]
        producer = self.broker.producer()
        start = time.monotonic()
        while self.sent < seconds * self.rate:
            self.sent += 1
            time.sleep(max(0, start + self.sent / self.rate - time.monotonic()))
            trip = trips[self.sent % self.rate]
            trip |= {
                "uuid": f"{trip['uuid'][:28]}{self.sent:08}",
                "ts": time.time_ns() // 1_000_000,
            }
            producer.produce(self.topic, json.dumps(trip), partition=self.sent % 4)
            if self.sent % self.rate == 0:
                producer.poll(0)
                self.note_commits()
                self.resident.append(memory_bytes(pid, "VmRSS"))
        producer.flush(60)
        time.sleep(10)
        self.note_commits()

    def delay(self) -> float:
        """In seconds. The first five are left out, as the peer's start."""
        commits = self.table.with_suffix(".csv")
        commits.write_text("".join(f"{one},{done}\n" for one, done in self.completed_ms.items()))
        warm = f"right(uuid, 8)::INT > {5 * self.rate}"
        [line] = query(f"""SELECT count(*), quantile_cont(done - ts, 0.99) FILTER ({warm}) / 1000
            FROM hudi_scan('{self.table}')
            JOIN read_csv('{commits}', columns = {{instant: 'TEXT', done: 'BIGINT'}})
            ON instant = _hoodie_commit_time""")
        count, seconds = json.loads(line).values()
        if count != self.sent:
            raise SystemExit(f"bench: {self.table.name} has {count} of {self.sent} rows")
        return float(seconds)


def freshness(
    broker: Broker, java: Java | None, folder: Path, seconds: int, rate: int
) -> dict[str, Cost]:
    """A cost's wall time is the delay from send to commit, and its CPU time is for a minute."""
    costs: dict[str, Cost] = {}
    ours = Trickle(broker, broker.topic(4), rate, folder / "fresh")
    sql = "SET execution.checkpointing.interval=100ms;" + script(broker, ours.topic, ours.table)
    with subprocess.Popen([COWL, "sql", f"--memory-limit={MEMORY_LIMIT_BYTES}", "-c", sql]) as job:
        try:
            with watch(job.pid) as costs[Cowl.name]:
                ours.run(seconds, job.pid)
        finally:
            job.terminate()
    costs[Cowl.name].wall_seconds = ours.delay()
    costs[Cowl.name].cpu_seconds *= 60 / seconds
    tenths = [max(ours.resident[n * seconds // 10 : (n + 1) * seconds // 10]) for n in range(10)]
    print(
        "Cowl's resident MB, by tenths of the run:",
        *(size // 10**6 for size in tenths),
        file=sys.stderr,
    )
    costs[Cowl.name].output = "" if tenths[-1] <= FLAT * tenths[1] else "memory grew"
    if java:
        start_java(java, broker, backlog_topic(broker, 20_000), folder / "warm-trickle", 1000)
        theirs = Trickle(broker, broker.topic(4), rate, folder / "java-fresh")
        start_java(java, broker, theirs.topic, theirs.table)
        with watch(java.hudi.pid) as costs[java.name]:
            theirs.run(PEER_SECONDS, java.hudi.pid)
        java.hudi.request(stops_streams=True)
        costs[java.name].wall_seconds = theirs.delay()
        costs[java.name].cpu_seconds *= 60 / PEER_SECONDS
    return costs
