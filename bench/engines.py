"""Each engine's way to load, upsert and scan a table."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench.measure import Cost, measure, watch
from bench.shapes import COWL, TRIPS, Shape
from tools.environments import peer_environment
from tools.java_hudi import JavaHudi, spark_kafka_jars

MEMORY_LIMIT_BYTES = 400_000_000
FLOOR = "floor"


@dataclass(frozen=True)
class Layout:
    name: str
    table_type: str
    buckets: int = 0
    record_index: bool = False
    shape: Shape = TRIPS

    def options(self) -> dict[str, str]:
        options = {
            "hoodie.datasource.write.table.type": self.table_type,
            "hoodie.datasource.write.recordkey.field": ",".join(self.shape.key),
            "hoodie.datasource.write.precombine.field": "ts",
            "hoodie.datasource.write.partitionpath.field": "partitionpath",
            "hoodie.index.type": "BUCKET" if self.buckets else "SIMPLE",
            "hoodie.compact.inline": "false",
        }
        if self.buckets:
            options["hoodie.bucket.index.num.buckets"] = str(self.buckets)
        if self.record_index:
            options["hoodie.index.type"] = "RECORD_INDEX"
            options["hoodie.metadata.record.index.enable"] = "true"
        return options


class Engine(Protocol):
    name: str

    def write(self, table: Path, file: Path, layout: Layout, load: bool) -> Cost: ...

    def scan(self, table: Path, shape: Shape) -> Cost:
        """The cost's output is the result, as a JSON list."""

    def digest(self, table: Path) -> str:
        """Of every row. It is not timed."""


def digest_of(rows: str) -> str:
    """It is equal only if the rows are, in any order and wherever their partition column stands."""
    others = "*COLUMNS(lambda name: name <> 'partitionpath' AND NOT starts_with(name, '_hoodie'))"
    query = f"SELECT count(*) n, sum(hash(partitionpath::TEXT, {others})) digest FROM {rows}"
    return measure([COWL, "sql", "--dialect=duckdb", "--format", "jsonl", "-c", query]).output


class Cowl:
    name = "Cowl"

    def run(self, *arguments: str | Path) -> Cost:
        cost = measure([COWL, *arguments, "--memory-limit", str(MEMORY_LIMIT_BYTES)])
        if cost.peak_bytes > MEMORY_LIMIT_BYTES:
            raise SystemExit(
                f"bench: Cowl peaked at {cost.peak_bytes / 1e6:.0f} MB, over its limit"
            )
        return cost

    def write(self, table: Path, file: Path, layout: Layout, load: bool) -> Cost:
        options = [f"--option={key}={value}" for key, value in layout.options().items()]
        return self.run("write", table, file, "--op", "bulk-insert" if load else "upsert", *options)

    def scan(self, table: Path, shape: Shape) -> Cost:
        view = f"CREATE VIEW t AS FROM hudi_scan('{table}')"
        cost = self.run("sql", "--format", "jsonl", "-c", view, "-c", shape.scan)
        cost.output = json.dumps(list(json.loads(cost.output).values()))
        return cost

    def digest(self, table: Path) -> str:
        return digest_of(f"hudi_scan('{table}')")

    def compact(self, table: Path) -> Cost:
        return self.run("table", "compact", table)


class Java:
    name = "Java Hudi"

    def __init__(self, folder: Path) -> None:
        self.hudi = JavaHudi("1.2.0", folder, heap="4g", more_jars=spark_kafka_jars())
        self.hudi.run("SELECT 1")

    def write(self, table: Path, file: Path, layout: Layout, load: bool) -> Cost:
        options = {
            **layout.options(),
            "hoodie.datasource.write.operation": "bulk_insert" if load else "upsert",
            "hoodie.parquet.compression.codec": "zstd",
        }
        if layout.table_type == "MERGE_ON_READ":
            options["hoodie.parquet.small.file.limit"] = "0"
        with watch(self.hudi.pid) as cost:
            self.hudi.write(table, file, options)
        return cost

    def scan(self, table: Path, shape: Shape) -> Cost:
        with watch(self.hudi.pid) as cost:
            cost.output = json.dumps(self.hudi.query(table, shape.scan)[0])
        return cost

    def digest(self, table: Path) -> str:
        return Cowl().digest(table)

    def compact(self, table: Path) -> Cost:
        with watch(self.hudi.pid) as cost:
            self.hudi.compact(table, options={"hoodie.parquet.compression.codec": "zstd"})
        return cost


def native(*arguments: str | Path) -> Cost:
    python = peer_environment() / "bin/python"
    wall, cpu, peak, rows = json.loads(
        measure([python, "-m", "bench.native_peer", *arguments]).output
    )
    return Cost(wall, cpu, peak, json.dumps(rows[0]) if rows else "")


class Delta:
    name = "delta-rs"

    def write(self, table: Path, file: Path, layout: Layout, load: bool) -> Cost:
        if load:
            return native("delta_load", table, file)
        return native("delta_upsert", table, file, *layout.shape.key)

    def scan(self, table: Path, shape: Shape) -> Cost:
        return native("delta_scan", table, shape.scan)

    def digest(self, table: Path) -> str:
        native("delta_export", table, table / "rows.export")
        return digest_of(f"read_parquet('{table}/rows.export')")


def hudi_rs_scan(table: Path, shape: Shape) -> Cost:
    return native("hudi_scan", table, shape.scan)
