"""The file workloads: loads, upserts, scans and compaction of the trips table."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from bench.engines import COWL, FLOOR, SCAN, Cowl, Delta, Engine, Java, Layout, hudi_rs_scan, native
from bench.measure import Cost, Results
from bench.trips import REPEATS, Trips

LAYOUTS = {
    "cow": Layout("COW", "COPY_ON_WRITE"),
    "mor": Layout("MOR", "MERGE_ON_READ"),
    "buckets": Layout("MOR with buckets", "MERGE_ON_READ", buckets=4),
}
INDEXED = Layout("MOR with a record index", "MERGE_ON_READ", record_index=True)
TINY = "upsert of 1,000 rows"
TIMED_LOAD = LAYOUTS["cow"]
TIMED_SCANS = [LAYOUTS["cow"], LAYOUTS["buckets"]]


def median(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.wall_seconds)[len(costs) // 2]


def has_logs(table: Path) -> bool:
    command = [COWL, "table", "describe", str(table), "--format", "jsonl"]
    return bool(json.loads(subprocess.check_output(command))["log_files"])


def run_layout(
    engine: Engine, table: Path, layout: Layout, trips: Trips, results: Results, compares: bool
) -> list[str]:
    """Returns what the table held after each stage."""

    def record(workload: str, costs: list[Cost], name: str = engine.name) -> str:
        cost = results[f"{workload}, {layout.name}"][name] = median(costs)
        print(f"{workload}, {layout.name}: {name} {cost.wall_seconds:.2f} s", file=sys.stderr)
        return cost.output

    def load() -> Cost:
        if table.exists():
            shutil.rmtree(table)
        os.sync()  # One load does not pay for the last one's unwritten pages.
        return engine.write(table, trips.base, layout, load=True)

    def upsert(workload: str, files: list[Path]) -> None:
        record(workload, [engine.write(table, file, layout, load=False) for file in files])

    def note_rows() -> None:
        if compares:
            answers.append(engine.digest(table))

    answers: list[str] = []
    record("load", [load() for _ in range(REPEATS if layout == TIMED_LOAD else 1)])
    if not layout.record_index:
        upsert("upsert", trips.batches)
    if layout in TIMED_SCANS:
        answers.append(record("scan", [engine.scan(table) for _ in range(REPEATS)]))
        if (
            isinstance(engine, Java)
            and [record("scan", [hudi_rs_scan(table)], "hudi-rs")] != answers
        ):
            raise SystemExit("bench: hudi-rs and Java Hudi read different rows")
    note_rows()
    if layout.buckets and isinstance(engine, Cowl | Java):
        with_logs = shutil.copytree(table, table.with_name("with-logs"))
        os.sync()
        record("compaction", [engine.compact(table)])
        if has_logs(table):
            raise SystemExit(f"bench: {engine.name} left logs uncompacted")
        note_rows()
        shutil.rmtree(table)
        with_logs.rename(table)
    if layout.buckets or layout.record_index:
        upsert(TINY, trips.tiny)
        note_rows()
    shutil.rmtree(table)
    return answers


def add_floors(folder: Path, trips: Trips, results: Results) -> None:
    plain = folder / "plain.parquet"
    copy = median([native("floor_copy", trips.base, plain) for _ in range(REPEATS)])
    scan = median([native("floor_scan", plain, SCAN) for _ in range(REPEATS)])
    plain.unlink()
    for workload, costs in results.items():
        if workload.startswith("scan"):
            costs[FLOOR] = scan
        elif workload.startswith(("load", "compaction", "upsert, COW")):
            costs[FLOOR] = copy


def warm_up(java: Java, folder: Path, layouts: list[Layout]) -> None:
    trips = Trips(folder, 300_000)
    for layout in layouts:
        table = folder / "warm"
        for file in [trips.base, *trips.batches[:2]]:
            java.write(table, file, layout, load=file == trips.base)
        java.scan(table)
        if layout.buckets:
            java.compact(table)
        shutil.rmtree(table)


def run(folder: Path, layouts: list[Layout], rows: int, java: Java | None) -> Results:
    """Without Java, Cowl runs alone."""
    results: Results = defaultdict(dict)
    trips, table = Trips(folder, rows), folder / "trips"
    answers = {one: run_layout(Cowl(), table, one, trips, results, bool(java)) for one in layouts}
    if not java:
        return results
    peers: list[tuple[Engine, Layout]] = [(Delta(), one) for one in layouts if one.name == "COW"]
    warm_up(java, folder, layouts)
    for peer, layout in peers + [(java, layout) for layout in layouts]:
        found = run_layout(peer, table, layout, trips, results, compares=True)
        if found != answers[layout]:
            raise SystemExit(f"bench: {peer.name} ends with {found}, Cowl with {answers[layout]}")
    add_floors(folder, trips, results)
    return results
