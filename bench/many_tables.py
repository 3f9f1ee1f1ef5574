"""What idle tables cost a mirror: 200 tables against their 5 busy ones alone, side by side."""

from __future__ import annotations

import os
import random
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from bench.measure import Cost, watch
from bench.shapes import COWL
from tools.databases import PASSWORD, Mysql, Postgres, Server
from tools.faulty_proxy import FaultyProxy
from tools.minio import Minio

TABLES, BUSY, ROWS = 200, 5, 10_000
CHANGES_A_SECOND, ROWS_A_TRANSACTION = 1000, 20
TARGET = 2


def fill(cursor: Any) -> None:
    values = ", ".join(f"({n}, {n % 997}, 'state-{n % 7}', 'door {n}')" for n in range(ROWS))
    for number in range(TABLES):
        cursor.execute(f"""CREATE TABLE t{number} (id BIGINT PRIMARY KEY, amount DECIMAL(12, 2),
            status VARCHAR(16), note VARCHAR(100))""")
        copy = f"SELECT * FROM t0 WHERE id < {ROWS if number < BUSY else 1000}"
        cursor.execute(f"INSERT INTO t{number} {copy if number else 'VALUES ' + values}")


def change(cursor: Any, seconds: int) -> None:
    choices, start = random.Random(1), time.monotonic()
    for done in range(0, seconds * CHANGES_A_SECOND, ROWS_A_TRANSACTION):
        time.sleep(max(0, start + done / CHANGES_A_SECOND - time.monotonic()))
        first = choices.randrange(ROWS - ROWS_A_TRANSACTION)
        cursor.execute(f"""UPDATE t{choices.randrange(BUSY)} SET amount = amount + 1
            WHERE id >= {first} AND id < {first + ROWS_A_TRANSACTION}""")


class Mirror:
    """On S3 it goes through a proxy of its own, which counts its requests."""

    def __init__(self, stack: ExitStack, url: str, lake: str, tables: int, minio: Minio) -> None:
        self.proxy = stack.enter_context(FaultyProxy(minio.port))
        self.variables = {**os.environ, **minio.variables, "AWS_ENDPOINT_URL": self.proxy.endpoint}
        names = ",".join(f"t{number}" for number in range(tables))
        self.arguments = [url, f"{lake}-{tables}", "--tables", names]
        self.cowl("mirror", "--drain")
        command = [COWL, "mirror", *self.arguments]
        self.process = subprocess.Popen(command, env=self.variables, stderr=subprocess.PIPE)
        stack.callback(self.process.kill)
        assert self.process.stderr is not None
        next(line for line in self.process.stderr if b"mirroring" in line)

    def cowl(self, *words: str) -> None:
        subprocess.run([COWL, *words, *self.arguments], env=self.variables, check=True)

    def end(self) -> None:
        self.process.terminate()
        self.process.communicate()
        self.cowl("mirror", "--drain")
        self.cowl("diff")


def compare(server: Server, url: str, lakes: list[str], minio: Minio, seconds: int) -> list[str]:
    """Gives the report's rows."""
    with ExitStack() as stack:
        cursor = stack.enter_context(closing(server.connect("shop"))).cursor()
        fill(cursor)
        mirrors = [Mirror(stack, url, lake, n, minio) for lake in lakes for n in (BUSY, TABLES)]
        time.sleep(5)
        requests = [-len(mirror.proxy.requests) for mirror in mirrors]
        with ExitStack() as watches:
            costs: list[Cost] = [watches.enter_context(watch(m.process.pid)) for m in mirrors]
            change(cursor, seconds)
        requests = [n + len(m.proxy.requests) for n, m in zip(requests, mirrors, strict=True)]
        for mirror in mirrors:
            mirror.end()
    figures = [
        ("CPU seconds, on disk", costs[0].cpu_seconds, costs[1].cpu_seconds),
        ("CPU seconds, on S3", costs[2].cpu_seconds, costs[3].cpu_seconds),
        ("requests to S3", requests[2], requests[3]),
    ]
    rows = [
        f"{name} | {few:.4g} | {many:.4g} | {many / few:.2f} | {TARGET}: "
        + ("met" if many <= TARGET * few else "MISSED")
        for name, few, many in figures
    ]
    few, many = (cost.peak_bytes / 1e6 for cost in costs[:2])
    return [*rows, f"peak MB, on disk | {few:.0f} | {many:.0f} | {many / few:.2f} |"]


def run(folder: Path, seconds: int) -> bool:
    """Prints its report, and returns whether the target is met."""
    rows = []
    with Minio() as minio:
        minio.make_bucket("lake")
        for kind in ("mysql", "postgresql"):
            with closing(Mysql("8.4.2", gtids=True) if kind == "mysql" else Postgres()) as server:
                user = server.make_database("shop")
                url = f"{kind}://{user}:{PASSWORD}@127.0.0.1:{server.port}/shop"
                lakes = [str(folder / kind), f"s3://lake/{kind}"]
                rows += [
                    f"| {kind} | {row} |" for row in compare(server, url, lakes, minio, seconds)
                ]
    print(f"| Source | Cost | {BUSY} tables | {TABLES} tables | Ratio | Target |")
    print("|---|---|--:|--:|--:|---|", *rows, sep="\n")
    return not any("MISSED" in row for row in rows)
