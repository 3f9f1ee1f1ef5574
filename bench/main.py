"""usage: ./dev bench [NAME...] [OPTION...]; see docs/performance.md."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import reduce
from operator import or_
from pathlib import Path

from bench import (
    databases,
    files,
    growth,
    many_tables,
    report,
    s3_requests,
    scaling,
    stateful,
    steady,
    streams,
)
from bench.engines import Java
from bench.measure import Results
from bench.shapes import SHAPES, TRIPS
from tools.kafka import Broker

LAYOUTS = files.LAYOUTS
BY_WORKLOAD = {
    "load": ["cow", "buckets"],
    "upsert": list(LAYOUTS),
    "scan": ["cow", "buckets"],
    "compaction": ["buckets"],
}
STREAMS = ["kafka", "freshness"]
WITH_PEERS = [*LAYOUTS, *STREAMS, *databases.TITLES, "stateful"]
# These print tables of their own.
REPORTS = ["tables", "requests", "scaling", "steady", "view", "large-state"]
BACKLOG = 2_000_000


def measure(names: set[str], given: argparse.Namespace, times: int = 1) -> Iterator[Results]:
    """Yields each part as it ends, so that a later failure does not lose it."""
    backlog = times * (given.rows or BACKLOG)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cowl-bench-")))
        for kind in sorted(names & set(databases.TITLES)):
            yield databases.run(kind, folder, backlog, given.alone)
        java = Java(folder) if names & {*LAYOUTS, *STREAMS} and not given.alone else None
        if java:
            stack.callback(java.hudi.close)
        layouts = [layout for name, layout in LAYOUTS.items() if name in names]
        for shape in (SHAPES[name] for name in given.shape or SHAPES):
            rows = times * (given.rows or shape.rows)
            if layouts:
                yield files.run(folder, layouts, shape, rows, java)
            if "indexed" in names:
                yield files.run(folder, [files.INDEXED], shape, rows, None)
        if names & {*STREAMS, "stateful"}:
            broker = Broker(folder)
            stack.callback(broker.stop)
        if "stateful" in names:
            yield stateful.run(broker, folder, backlog, given.alone)
        if "kafka" in names:
            yield {streams.BACKLOG: streams.backlog(broker, java, folder, backlog)}
        if "freshness" in names:
            seconds, rate = given.seconds or 600, times * streams.RATE
            yield {streams.FRESHNESS: streams.freshness(broker, java, folder, seconds, rate)}


def run_reports(names: set[str], given: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory(prefix="cowl-bench-") as folder:
        if "requests" in names:
            s3_requests.run()
        if "scaling" in names:
            scaling.run(Path(folder), list(LAYOUTS.values()), given.rows or TRIPS.rows)
        is_steady = "steady" not in names or steady.run(Path(folder), given.seconds, given.rows)
        is_steady &= "view" not in names or steady.run_view(Path(folder), given.seconds, given.rows)
        are_cheap = "tables" not in names or many_tables.run(Path(folder), given.seconds or 300)
        fits = "large-state" not in names or stateful.run_large(Path(folder))
        return is_steady and are_cheap and fits


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=[*WITH_PEERS, *BY_WORKLOAD, "indexed", *REPORTS]
    )
    parser.add_argument("--shape", action="append", choices=SHAPES, help="by default, each")
    parser.add_argument("--rows", type=int, help="of the table, or of the backlog")
    parser.add_argument("--seconds", type=int, help="of a run for freshness, tables or steady")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--alone", action="store_true", help="without the peers")
    mode.add_argument("--growth", action="store_true", help="alone, and at ten times the size too")
    mode.add_argument("--publish", action="store_true", help="into docs/performance.md")
    given = parser.parse_args()
    if given.publish and given.rows:
        parser.error("only the standard sizes are published; leave out --rows")
    asked = given.names or [*WITH_PEERS, *(["indexed"] if given.growth else REPORTS)]
    names = {part for name in asked for part in BY_WORKLOAD.get(name, [name])}
    if given.growth:
        given.alone = True
        growth.run(lambda times: reduce(or_, measure(names, given, times)))
        return 0
    rows: list[report.Row] = []
    for results in measure(names, given):
        rows += report.rows_of(results)
        if given.publish:
            report.publish(rows)
    if rows:
        print(report.as_table(rows), flush=True)
    return 0 if run_reports(names, given) and report.meets_first_targets(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
