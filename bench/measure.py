"""Wall time, CPU time and peak resident memory of a process."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# A child's peak starts from its parent's, so a small process stands between the two.
REPORTER = """
import os, sys, time
start = time.perf_counter()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


@dataclass
class Cost:
    wall_seconds: float = 0
    cpu_seconds: float = 0
    peak_bytes: float = 0
    output: str = ""


def measure(command: Sequence[str | Path]) -> Cost:
    """Runs a new process from start to exit."""
    result = subprocess.run(
        ["python", "-S", "-c", REPORTER, *command], capture_output=True, text=True
    )
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    *output, figures = result.stdout.splitlines()
    wall, cpu, peak = map(float, figures.split())
    return Cost(wall, cpu, peak, "\n".join(output))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_bytes(pid: int, name: str) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition(f"{name}:")[2].split()[0])


@contextmanager
def watch(pid: int) -> Iterator[Cost]:
    """Measures a stretch of a running process. The peak is that of its life so far."""
    cost = Cost()
    start, cpu = time.perf_counter(), cpu_seconds(pid)
    yield cost
    cost.wall_seconds = time.perf_counter() - start
    cost.cpu_seconds = cpu_seconds(pid) - cpu
    cost.peak_bytes = memory_bytes(pid, "VmHWM")


# By workload, and then by engine.
Results = dict[str, dict[str, Cost]]
