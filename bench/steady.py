"""What a trickle of changes costs a default mirror of a small table, and of a large one."""

from __future__ import annotations

import json
import os
import random
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.engines import Cowl
from bench.measure import watch
from bench.shapes import COWL
from tools.databases import PASSWORD, Postgres

SMALL, LARGE, HUGE = 50_000, 5_000_000, 50_000_000
ROW_BYTES, TRANSACTIONS_A_SECOND = 80, 10
INSERTS_IN_TEN = {"inserts": 10, "updates": 0, "mixed": 3}
# The goals: of CPU against the small table's, of bytes, and of a scan against a compacted table's.
CPU_RATIO, BYTES_RATIO, BYTES_A_COMMIT, SCAN_RATIO = 2, 10, 32_000, 2


@dataclass(frozen=True)
class Case:
    changes: str
    rate: int
    shape: str = "plain"
    rows: int = LARGE

    def key(self, number: str) -> str:
        return f"md5(({number})::TEXT)" if self.shape == "text keys" else number

    def row(self, number: str) -> str:
        notes = f"md5(concat('a', {number})) || md5(concat('b', {number}))"
        return f"{self.key(number)}, {number} % 8, 0, {notes}"


@dataclass
class Outcome:
    cpu_seconds: float
    peak_bytes: float
    written_bytes: int
    allowed_bytes: int
    scan_ratio: float


# The goals of a mirror with an Iceberg view, against one without.
VIEW_CPU_RATIO, VIEW_BYTES_RATIO = 1.5, 3

CASES = [
    *(Case(changes, rate) for rate in (20, 1000) for changes in INSERTS_IN_TEN),
    Case("mixed", 20, "text keys"),
    Case("mixed", 20, "partitions"),
    Case("mixed", 20, rows=HUGE),
]


def file_sizes(lake: Path) -> dict[str, int]:
    return {
        os.path.join(folder, name): os.path.getsize(os.path.join(folder, name))
        for folder, _, names in os.walk(lake)
        for name in names
    }


def change(cursor: Any, case: Case, rows: int, seconds: int) -> None:
    choices, start = random.Random(1), time.monotonic()
    for done in range(seconds * TRANSACTIONS_A_SECOND):
        time.sleep(max(0, start + done / TRANSACTIONS_A_SECOND - time.monotonic()))
        kinds = [choices.randrange(10) for _ in range(case.rate // TRANSACTIONS_A_SECOND)]
        inserts = sum(kind < INSERTS_IN_TEN[case.changes] for kind in kinds)
        updated = [choices.randint(1, rows) for _ in range(len(kinds) - inserts)]
        cursor.execute(f"""INSERT INTO t SELECT {case.row("n")}
                FROM generate_series({rows + 1}, {rows + inserts}) n;
            UPDATE t SET version = version + 1
                WHERE id = ANY(ARRAY(SELECT {case.key("n")}
                    FROM unnest(ARRAY{updated}::INT[]) n))""")
        rows += inserts


def scan_seconds(table: Path) -> float:
    query = f"SELECT count(id), sum(version), max(note) FROM hudi_scan('{table}')"
    return min(Cowl().run("sql", "-c", query).wall_seconds for _ in range(3))


def run_case(
    server: Postgres, lake: Path, case: Case, rows: int, seconds: int, *flags: str
) -> Outcome:
    user = server.make_database(lake.name)
    config = lake.with_suffix(".yaml")
    source = {"type": "postgres", "hostname": "127.0.0.1", "port": server.port}
    source |= {"username": user, "password": PASSWORD, "tables": f"{lake.name}.public.t"}
    pipeline: dict[str, Any] = {"source": source, "sink": {"type": "hudi", "path": str(lake)}}
    if case.shape == "partitions":
        pipeline["transform"] = [{"source-table": "public.t", "partition-keys": "part"}]
    config.write_text(json.dumps(pipeline))
    with closing(server.connect(lake.name)) as connection:
        cursor = connection.cursor()
        key = "TEXT" if case.shape == "text keys" else "BIGINT"
        cursor.execute(f"""CREATE TABLE t (id {key}, part INT NOT NULL, version INT, note TEXT);
            INSERT INTO t SELECT {case.row("n")} FROM generate_series(1, {rows}) n;
            ALTER TABLE t ADD PRIMARY KEY (id); ANALYZE t""")
        Cowl().run("mirror", "--drain", "--config", str(config), *flags)
        before = file_sizes(lake)
        with subprocess.Popen([COWL, "mirror", "--config", config], stderr=subprocess.PIPE) as job:
            try:
                assert job.stderr is not None
                next(line for line in job.stderr if b"mirroring" in line)
                with watch(job.pid) as cost:
                    change(cursor, case, rows, seconds)
                    time.sleep(2)
            finally:
                job.terminate()
                job.communicate()
        # Nothing is cleaned within an hour, so the files that are new are those that were written.
        written = sum(size for path, size in file_sizes(lake).items() if path not in before)
        [table] = (found.parent for found in lake.rglob(".hoodie"))
        query = f"SELECT count(*) FROM hudi_timeline('{table}') WHERE operation = 'UPSERT'"
        commits = int(Cowl().run("sql", "--format=csv", "-c", query).output.split()[-1])
        trickled = scan_seconds(table)
        Cowl().run("diff", "--config", str(config))
        Cowl().run("table", "compact", str(table))
        cursor.execute("""DROP TABLE t; SELECT pg_drop_replication_slot(slot_name)
            FROM pg_replication_slots WHERE database = current_database()""")
    allowed = BYTES_RATIO * ROW_BYTES * case.rate * seconds + BYTES_A_COMMIT * commits
    return Outcome(
        cost.cpu_seconds, cost.peak_bytes, written, allowed, trickled / scan_seconds(table)
    )


def run(folder: Path, seconds: int | None, most_rows: int | None) -> bool:
    """Prints its report, and returns whether every goal is met."""
    print("| Changes | A second | Table | CPU, s | Ratio | MB written | Of | Scan | Peak, MB | |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|---|")
    is_met = True
    with closing(Postgres()) as server:
        for number, case in enumerate(CASES):
            if case.rows > (most_rows or HUGE):
                continue
            length = seconds or (60 if case.rate < 1000 else 600)
            outcomes = {
                rows: run_case(server, folder / f"steady{number}_{rows}", case, rows, length)
                for rows in (SMALL, case.rows)
            }
            for rows, one in outcomes.items():
                ratio = one.cpu_seconds / outcomes[SMALL].cpu_seconds
                goals = {
                    "CPU": ratio <= CPU_RATIO or rows == HUGE,
                    "bytes": one.written_bytes <= one.allowed_bytes,
                    "scan": one.scan_ratio <= SCAN_RATIO,
                }
                missed = ", ".join(goal for goal, holds in goals.items() if not holds)
                is_met &= not missed
                print(
                    f"| {case.changes} | {case.rate} | {rows:,}, {case.shape}",
                    f"| {one.cpu_seconds:.2f} | {ratio:.1f} | {one.written_bytes / 1e6:.1f}",
                    f"| {one.allowed_bytes / 1e6:.1f} | {one.scan_ratio:.1f}",
                    f"| {one.peak_bytes / 1e6:.0f} | {'MISSED ' + missed if missed else 'met'} |",
                    flush=True,
                )
    return is_met


def run_view(folder: Path, seconds: int | None, rows: int | None) -> bool:
    """Prints what the view adds to changes of a large table, and returns whether it is cheap."""
    print("| A second | CPU, s | With the view | Ratio | MB written | With the view | Ratio |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    is_met = True
    with closing(Postgres()) as server:
        for rate in (20, 1000):
            plain, viewed = (
                run_case(
                    server,
                    folder / f"view{rate}_{len(flags)}",
                    Case("mixed", rate),
                    rows or LARGE,
                    seconds or 300,
                    *flags,
                )
                for flags in ([], ["--iceberg"])
            )
            cpu, written = (
                viewed.cpu_seconds / plain.cpu_seconds,
                viewed.written_bytes / plain.written_bytes,
            )
            is_met &= cpu <= VIEW_CPU_RATIO and written <= VIEW_BYTES_RATIO
            print(
                f"| {rate} | {plain.cpu_seconds:.2f} | {viewed.cpu_seconds:.2f} | {cpu:.2f}",
                f"| {plain.written_bytes / 1e6:.1f} | {viewed.written_bytes / 1e6:.1f} |",
                f"{written:.2f} |",
                flush=True,
            )
    return is_met
