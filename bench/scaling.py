"""Rates a core, in one process and on Spark's executors, and what a commit costs its leader."""

from __future__ import annotations

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import cowl
from bench.engines import Layout
from bench.shapes import TRIPS, Inputs
from cowl import _core
from cowl._arguments import open_table, table_options
from tools.spark_cluster import spark_session

Rates = dict[str, float]
FILES = (10, 1000, 10_000)


def seconds(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def totals(table: Path) -> str:
    with cowl.connect(variables={"t": table}) as connection:
        return repr(
            connection.execute(
                f"CREATE VIEW t AS FROM hudi_scan('${{t}}'); {TRIPS.scan}"
            ).fetchone()
        )


def rates(
    write: Callable[..., object], table: Path, layouts: list[Layout], trips: Inputs
) -> tuple[Rates, list[str]]:
    """Also gives what each table ends with."""
    found, answers = {}, []
    for layout in layouts:
        steps = [("load", trips.base), ("upsert", trips.batches[0])]
        for name, file in [*steps, ("upsert of 1,000 rows", trips.tiny[0])]:
            op = "bulk_insert" if name == "load" else "upsert"
            took = seconds(partial(write, table, file, op=op, options=layout.options()))
            if (name, file) in steps:
                rows = pq.read_metadata(file).num_rows
                found[f"{name}, {layout.name}: thousand rows a second"] = rows / took / 1000
            elif layout.buckets:
                found[f"{name}, {layout.name}: milliseconds"] = took * 1000
        answers.append(totals(table))
        shutil.rmtree(table)
    return found, answers


def commit_seconds(folder: Path, files: int) -> float:
    rows = pa.table({"id": range(files), "p": range(files)})
    path = cowl.Table.create(folder / f"files-{files}", rows.schema, "id", partition="p").path
    table = open_table(path, table_options(None, None))
    with closing(_core.Leader.begin(table, _core.Operation.bulk_insert, rows.schema, 1)) as leader:
        report = _core.write_rows(table, leader.plan, 0, rows)
        return seconds(lambda: leader.commit([report]))


def run(folder: Path, layouts: list[Layout], rows: int) -> None:
    trips, table = Inputs(folder, TRIPS, rows), folder / "scaled"
    runs = {
        name: rates(partial(cowl.write, limits=cowl.Limits(threads)), table, layouts, trips)
        for threads, name in [(1, "1 thread"), (2, "2 threads")]
    }
    with spark_session("local-cluster[2,1,2048]") as spark:

        def write(table: Path, file: Path, **options: Any) -> None:
            cowl.spark.write(spark.read.parquet(str(file)), table, **options)

        rates(write, table, layouts[-1:], Inputs(folder, TRIPS, 300_000))
        runs["2 executors"] = rates(write, table, layouts, trips)
    if len({tuple(answers) for _, answers in runs.values()}) != 1:
        raise SystemExit(f"bench: the runs end with different rows: {runs}")
    figures = defaultdict(list)
    for found, _ in runs.values():
        for name, value in found.items():
            figures[name].append(f"{value:,.0f}")
    print(f"| Workload | {' | '.join(runs)} |", "|---|--:|--:|--:|", sep="\n")
    for name, values in figures.items():
        print(f"| {name} | {' | '.join(values)} |")
    print("\n| Files in a commit | The leader's milliseconds |", "|--:|--:|", sep="\n")
    for files in FILES:
        print(f"| {files:,} | {commit_seconds(folder, files) * 1000:,.0f} |")
