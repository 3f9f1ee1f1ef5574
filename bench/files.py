"""The file workloads: loads, upserts, scans and compaction of a table of each shape."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench.engines import FLOOR, Cowl, Delta, Engine, Java, Layout, hudi_rs_scan, native
from bench.measure import Cost, Results
from bench.shapes import COWL, REPEATS, Inputs, Shape

LAYOUTS = {
    "cow": Layout("COW", "COPY_ON_WRITE"),
    "mor": Layout("MOR", "MERGE_ON_READ"),
    "buckets": Layout("MOR with buckets", "MERGE_ON_READ", buckets=4),
}
INDEXED = Layout("MOR with a record index", "MERGE_ON_READ", record_index=True)
TINY = "upsert of 1,000 rows"
LONG_SECONDS = 10


def median(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.wall_seconds)[len(costs) // 2]


def repeated(step: Callable[[], Cost]) -> list[Cost]:
    """A long step varies little, so it runs once."""
    first = step()
    more = 0 if first.wall_seconds > LONG_SECONDS else REPEATS - 1
    return [first, *(step() for _ in range(more))]


def has_logs(table: Path) -> bool:
    command = [COWL, "table", "describe", str(table), "--format", "jsonl"]
    return bool(json.loads(subprocess.check_output(command))["log_files"])


def run_layout(
    engine: Engine, table: Path, layout: Layout, inputs: Inputs, results: Results, compares: bool
) -> list[str]:
    """Returns what the table held after each stage."""

    def record(workload: str, costs: list[Cost], name: str = engine.name) -> str:
        title = f"{workload}, {layout.name} ({layout.shape.name})"
        cost = results[title][name] = median(costs)
        print(f"{title}: {name} {cost.wall_seconds:.2f} s", file=sys.stderr)
        return cost.output

    def load() -> Cost:
        if table.exists():
            shutil.rmtree(table)
        os.sync()  # One load does not pay for the last one's unwritten pages.
        return engine.write(table, inputs.base, layout, load=True)

    def upsert(workload: str, files: list[Path]) -> None:
        record(workload, [engine.write(table, file, layout, load=False) for file in files])

    def note_rows() -> None:
        if compares:
            answers.append(engine.digest(table))

    answers: list[str] = []
    # The loads and scans of the other layouts have no goal.
    is_timed = layout.table_type == "COPY_ON_WRITE" or layout.buckets
    record("load", repeated(load) if is_timed else [load()])
    if not layout.record_index:
        upsert("upsert", inputs.batches)
    if is_timed:
        answers.append(record("scan", repeated(lambda: engine.scan(table, layout.shape))))
        if (
            isinstance(engine, Java)
            and [record("scan", [hudi_rs_scan(table, layout.shape)], "hudi-rs")] != answers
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
        upsert(TINY, inputs.tiny)
        note_rows()
    shutil.rmtree(table)
    return answers


def add_floors(folder: Path, inputs: Inputs, results: Results) -> None:
    plain = folder / "plain.parquet"
    copy = median([native("floor_copy", inputs.base, plain) for _ in range(REPEATS)])
    scan = median([native("floor_scan", plain, inputs.shape.scan) for _ in range(REPEATS)])
    plain.unlink()
    for workload, costs in results.items():
        if workload.startswith("scan"):
            costs[FLOOR] = scan
        elif workload.startswith(("load", "compaction", "upsert, COW")):
            costs[FLOOR] = copy


def warm_up(java: Java, folder: Path, layouts: list[Layout]) -> None:
    shape = layouts[0].shape
    inputs = Inputs(folder, shape, shape.rows * 3 // 50)
    for layout in layouts:
        table = folder / "warm"
        for file in [inputs.base, *inputs.batches[:2]]:
            java.write(table, file, layout, load=file == inputs.base)
        java.scan(table, shape)
        if layout.buckets:
            java.compact(table)
        shutil.rmtree(table)


def run(folder: Path, layouts: list[Layout], shape: Shape, rows: int, java: Java | None) -> Results:
    """Without Java, Cowl runs alone."""
    results: Results = defaultdict(dict)
    inputs, table = Inputs(folder, shape, rows), folder / shape.name
    layouts = [replace(one, shape=shape) for one in layouts]
    answers = {
        one.name: run_layout(Cowl(), table, one, inputs, results, bool(java)) for one in layouts
    }
    if not java:
        return results
    peers: list[tuple[Engine, Layout]] = [(Delta(), one) for one in layouts if one.name == "COW"]
    warm_up(java, folder, layouts)
    for peer, layout in peers + [(java, layout) for layout in layouts]:
        found = run_layout(peer, table, layout, inputs, results, compares=True)
        if found != answers[layout.name]:
            ours = answers[layout.name]
            raise SystemExit(f"bench: {peer.name} ends with {found}, Cowl with {ours}")
    add_floors(folder, inputs, results)
    return results
