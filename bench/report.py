"""The results as Markdown, and their place in docs/performance.md."""

from __future__ import annotations

import json
import os
import re
import subprocess
from pathlib import Path

from bench import stateful, streams
from bench.engines import Cowl, Java
from bench.flink import WITH_PAIMON, Flink
from bench.measure import Results
from tools.environments import ROOT, peer_environment

PAGE = ROOT / "docs/performance.md"
HEAD = [
    ["Workload", "Engine", "Wall, s", "CPU, s", "Peak, MB", "Times Cowl's wall", "First", "Goal"],
    ["---", "---", "--:", "--:", "--:", "--:", "---", "---"],
]
# How many times as fast as its JVM peer a workload must be, and is meant to become.
TARGETS = {
    "load, COW": (3, 10),
    "load, MOR with buckets": (3, 12),
    "upsert, COW": (6, 30),
    "scan, COW": (2, 8),
    "upsert, MOR": (10, 35),
    "upsert, MOR with buckets": (6, 20),
    "scan, MOR with buckets": (4, 25),
    "compaction, MOR with buckets": (4, 18),
    "upsert of 1,000 rows, MOR with buckets": (3, 20),
    streams.BACKLOG: (6, 25),
    streams.FRESHNESS: (3, 30),
    "MySQL snapshot": (4, 10),
    "MySQL changes": (2, 6),
    "PostgreSQL snapshot": (5, 12),
    "PostgreSQL changes": (1.5, 2.5),
    **{query.title: (1, query.goal) for query in stateful.QUERIES},
}
AHEAD_OF_DELTA = ["load, COW", "upsert, COW"]

Row = list[str]


def verdict(target: object, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def workload_of(title: str) -> str:
    """Without its shape."""
    return title.partition(" (")[0]


def verdicts(title: str, engine: str, results: Results) -> Row:
    workload, ours, cost = workload_of(title), results[title][Cowl.name], results[title][engine]
    ratio = cost.wall_seconds / ours.wall_seconds
    if engine in (Java.name, Flink.name, WITH_PAIMON) and workload in TARGETS:
        return [verdict(least, ratio >= least) for least in TARGETS[workload]]
    if engine == "delta-rs" and workload in AHEAD_OF_DELTA:
        return ["", verdict(1, ratio >= 1)]
    if engine == Cowl.name and workload == streams.FRESHNESS:
        return [verdict("flat memory", not cost.output), ""]
    return ["", ""]


def rows_of(results: Results) -> list[Row]:
    return [
        [
            workload,
            engine,
            f"{cost.wall_seconds:.{2 + (cost.wall_seconds < 0.2)}f}",
            f"{cost.cpu_seconds:.2f}",
            f"{cost.peak_bytes / 1e6:.0f}",
            f"{cost.wall_seconds / costs[Cowl.name].wall_seconds:.1f}",
            *verdicts(workload, engine, results),
        ]
        for workload, costs in results.items()
        for engine, cost in costs.items()
    ]


def as_table(rows: list[Row]) -> str:
    """With as many columns as the rows have."""
    lines = [*(line[: len(rows[0])] for line in HEAD), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def meets_first_targets(rows: list[Row]) -> bool:
    return not any("MISSED" in row[-2] for row in rows)


def hardware() -> str:
    [model, *_] = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["a CPU"]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    return f"Hardware: {len(os.sched_getaffinity(0))} cores of {model}, {memory:.0f} GB of memory."


def publish(rows: list[Row]) -> None:
    """Keeps the page's other workloads, if they are of the same hardware, and redraws the chart."""
    page = PAGE.read_text()
    [old] = re.findall(r"^Hardware: .*\n\n(?:\|.*\n)+", page, re.MULTILINE)
    machine, _, _, _, *lines = old.splitlines()
    kept = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    fresh = {row[0] for row in rows}
    # The page has the figures without the targets.
    rows = [row[:-2] for row in rows]
    rows += [row for row in kept if machine == hardware() and row[0] not in fresh]
    rows = [row for workload in TARGETS for row in rows if workload_of(row[0]) == workload]
    PAGE.write_text(page.replace(old, f"{hardware()}\n\n{as_table(rows)}\n"))
    subprocess.run(
        [peer_environment() / "bin/python", "-m", "bench.chart", PAGE.with_suffix(".png")],
        input=json.dumps(rows),
        text=True,
        check=True,
    )
