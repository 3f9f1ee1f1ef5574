"""The benchmarks' input files."""

from __future__ import annotations

import subprocess
from pathlib import Path

from bench.engines import COWL

REPEATS = 3


class Trips:
    """The table's rows, batches of a tenth as many, and tiny batches."""

    def __init__(self, folder: Path, rows: int) -> None:
        def generate(count: int, batch: int) -> Path:
            path = folder / f"trips-{rows}-{batch}.parquet"
            numbers = [f"--rows={count}", f"--batch={batch}", f"--base-rows={rows}"]
            subprocess.run([COWL, "generate", "trips", *numbers, "--output", path], check=True)
            return path

        self.base = generate(rows, 0)
        self.batches = [generate(rows // 10, 1 + i) for i in range(REPEATS)]
        self.tiny = [generate(1000, 1 + REPEATS + i) for i in range(REPEATS)]
