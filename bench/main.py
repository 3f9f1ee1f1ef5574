"""usage: ./dev bench [NAME...] [--rows N] [--seconds N] [--alone]; see docs/performance.md."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from bench import databases, many_tables, s3_requests, scaling, streams
from bench.engines import COWL, Cowl, Delta, Engine, Java, Layout, hudi_rs_scan
from bench.flink import Flink
from bench.measure import Cost
from bench.trips import REPEATS, Trips
from tools.kafka import Broker

LAYOUTS = {
    "cow": Layout("COPY_ON_WRITE", "COPY_ON_WRITE"),
    "mor": Layout("MERGE_ON_READ", "MERGE_ON_READ"),
    "buckets": Layout("MERGE_ON_READ with buckets", "MERGE_ON_READ", buckets=4),
}
BY_WORKLOAD = {
    "load": ["cow"],
    "upsert": list(LAYOUTS),
    "scan": ["cow", "buckets"],
    "compaction": ["buckets"],
}
STREAMS = ["kafka", "freshness"]
# These have no peer, and print tables of their own.
REPORTS = ["tables", "requests", "scaling"]
# How many times faster than its JVM peer a workload must be.
TARGETS = {
    "load, COPY_ON_WRITE": 3,
    "upsert, COPY_ON_WRITE": 6,
    "scan, COPY_ON_WRITE": 2,
    "upsert, MERGE_ON_READ": 10,
    "upsert, MERGE_ON_READ with buckets": 6,
    "scan, MERGE_ON_READ with buckets": 4,
    "upsert of 1,000 rows, MERGE_ON_READ with buckets": 3,
    "compaction, MERGE_ON_READ with buckets": 4,
    streams.BACKLOG: 6,
    streams.FRESHNESS: 3,
    "MySQL snapshot": 4,
    "MySQL changes": 2,
    "PostgreSQL snapshot": 5,
    "PostgreSQL changes": 1.5,
}

Results = dict[str, dict[str, Cost]]


def median(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.wall_seconds)[len(costs) // 2]


def has_logs(table: Path) -> bool:
    command = [COWL, "table", "describe", str(table), "--format", "jsonl"]
    return bool(json.loads(subprocess.check_output(command))["log_files"])


def run(engine: Engine, table: Path, layout: Layout, trips: Trips, results: Results) -> list[str]:
    """Returns what the table held after each stage."""

    def record(workload: str, costs: list[Cost], name: str = engine.name) -> str:
        cost = results[f"{workload}, {layout.name}"][name] = median(costs)
        print(f"{workload}, {layout.name}: {name} {cost.wall_seconds:.2f} s", file=sys.stderr)
        return cost.output

    os.sync()  # One engine does not pay for the last one's unwritten pages.
    record("load", [engine.write(table, trips.base, layout, load=True)])
    record("upsert", [engine.write(table, file, layout, load=False) for file in trips.batches])
    repeats = REPEATS if f"scan, {layout.name}" in TARGETS else 1
    answers = [record("scan", [engine.scan(table) for _ in range(repeats)])]
    is_java = isinstance(engine, Java)
    if is_java and repeats > 1 and record("scan", [hudi_rs_scan(table)], "hudi-rs") != answers[0]:
        raise SystemExit("bench: hudi-rs and Java Hudi read different rows")
    if layout.buckets and isinstance(engine, Cowl | Java):
        with_logs = shutil.copytree(table, table.with_name("with-logs"))
        os.sync()
        record("compaction", [engine.compact(table)])
        if has_logs(table):
            raise SystemExit(f"bench: {engine.name} left logs uncompacted")
        answers.append(engine.scan(table).output)
        shutil.rmtree(table)
        with_logs.rename(table)
        record(
            "upsert of 1,000 rows",
            [engine.write(table, file, layout, load=False) for file in trips.tiny],
        )
        answers.append(engine.scan(table).output)
    shutil.rmtree(table)
    return answers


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


def report(results: Results) -> bool:
    print("| Workload | Engine | Wall, s | CPU, s | Peak, MB | Times Cowl's wall | Target |")
    print("|---|---|--:|--:|--:|--:|---|")
    all_met = True
    for workload, costs in results.items():
        for name, cost in costs.items():
            ratio = cost.wall_seconds / costs[Cowl.name].wall_seconds
            verdict = ""
            if name in (Java.name, Flink.name) and workload in TARGETS:
                met = ratio >= TARGETS[workload]
                verdict = f"{TARGETS[workload]}: {'met' if met else 'MISSED'}"
                all_met &= met
            if workload == streams.FRESHNESS and name == Cowl.name:
                verdict = f"flat memory: {'MISSED' if cost.output else 'met'}"
                all_met &= not cost.output
            figures = (
                f"{cost.wall_seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.peak_bytes / 1e6:.0f}"
            )
            print(f"| {workload} | {name} | {figures} | {ratio:.1f} | {verdict} |")
    return all_met


def run_files(
    folder: Path, names: set[str], rows: int, java: Java | None, results: Results
) -> None:
    layouts = [layout for name, layout in LAYOUTS.items() if name in names]
    trips = Trips(folder, rows)
    answers = {layout: run(Cowl(), folder / "trips", layout, trips, results) for layout in layouts}
    if not java:
        return
    peers: list[tuple[Engine, Layout]] = [(Delta(), LAYOUTS["cow"])] if "cow" in names else []
    warm_up(java, folder, layouts)
    for peer, layout in peers + [(java, layout) for layout in layouts]:
        found = run(peer, folder / "trips", layout, trips, results)
        if found != answers[layout]:
            raise SystemExit(f"bench: {peer.name} ends with {found}, Cowl with {answers[layout]}")


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=[*LAYOUTS, *BY_WORKLOAD, *STREAMS, *databases.TITLES, *REPORTS]
    )
    parser.add_argument("--rows", type=int, help="of the table, or of the backlog")
    parser.add_argument("--seconds", type=int, help="of a run for freshness, or for tables")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    arguments = parser.parse_args()
    asked = arguments.names or [*LAYOUTS, *STREAMS, *databases.TITLES, *REPORTS]
    names = {part for name in asked for part in BY_WORKLOAD.get(name, [name])}
    results: Results = defaultdict(dict)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cowl-bench-")))
        for kind in sorted(names & set(databases.TITLES)):
            results |= databases.run(kind, folder, arguments.rows or 2_000_000, arguments.alone)
        scales = "tables" not in names or many_tables.run(folder, arguments.seconds or 300)
        if "requests" in names:
            s3_requests.run()
        if "scaling" in names:
            scaling.run(folder, list(LAYOUTS.values()), arguments.rows or 5_000_000)
        needs_java = names & {*LAYOUTS, *STREAMS} and not arguments.alone
        java = Java(folder) if needs_java else None
        if java:
            stack.callback(java.hudi.close)
        if names & set(LAYOUTS):
            run_files(folder, names, arguments.rows or 5_000_000, java, results)
        if names & set(STREAMS):
            broker = Broker(folder)
            stack.callback(broker.stop)
        if "kafka" in names:
            results[streams.BACKLOG] = streams.backlog(
                broker, java, folder, arguments.rows or 2_000_000
            )
        if "freshness" in names:
            results[streams.FRESHNESS] = streams.freshness(
                broker, java, folder, arguments.seconds or 600
            )
    return 0 if (not results or report(results)) and scales else 1


if __name__ == "__main__":
    sys.exit(main())
