"""Cowl alone, at a workload's size and at ten times that."""

from __future__ import annotations

from collections.abc import Callable

from bench.engines import Cowl
from bench.files import TINY
from bench.measure import Results

FACTOR = 10


def run(measure: Callable[[int], Results]) -> None:
    """`measure` takes the multiple of the size. It fails if Cowl passes its memory limit."""
    small, large = measure(1), measure(FACTOR)
    print(f"| Workload | Wall, s | At {FACTOR} times | Ratio | CPU's | Rows' | Peak, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for workload, costs in small.items():
        before, after = costs[Cowl.name], large[workload][Cowl.name]
        print(
            f"| {workload} | {before.wall_seconds:.3g} | {after.wall_seconds:.3g}",
            f"| {after.wall_seconds / before.wall_seconds:.1f}",
            f"| {after.cpu_seconds / before.cpu_seconds:.1f}",
            f"| {1 if workload.startswith(TINY) else FACTOR} | {after.peak_bytes / 1e6:.0f} |",
        )
