"""How many requests commits and scans make to S3, by the number of partitions."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median
from unittest import mock

import pyarrow as pa

import cowl
from tools.faulty_proxy import FaultyProxy
from tools.minio import Minio

PARTITIONS = (10, 1000)
COMMITS = 9


def rows(count: int) -> pa.Table:
    return pa.table({"id": range(count), "p": range(count)})


def measure(proxy: FaultyProxy, partitions: int) -> dict[str, float]:
    def counted(work: Callable[[], object]) -> int:
        before = len(proxy.requests)
        work()
        return len(proxy.requests) - before

    def opened() -> cowl.Table:
        return cowl.Table(path)

    path = f"s3://lake/t{partitions}"
    load = counted(lambda: cowl.write(path, rows(partitions), "id", None, "p", type="mor"))
    table = opened()
    return {
        "creating it, a file a partition": load,
        "a scan of it all": counted(lambda: opened().to_arrow()),
        "a scan of one partition": counted(lambda: opened().to_arrow(filters=[("p", "=", 0)])),
        "a small upsert, opening the table": counted(lambda: opened().write(rows(1))),
        f"one more, the median of {COMMITS}": median(
            counted(lambda: table.write(rows(1))) for _ in range(COMMITS)
        ),
    }


def run() -> None:
    figures = defaultdict(list)
    with ExitStack() as stack:
        minio = stack.enter_context(Minio())
        proxy = stack.enter_context(FaultyProxy(minio.port))
        minio.make_bucket("lake")
        stack.enter_context(
            mock.patch.dict(os.environ, minio.variables, AWS_ENDPOINT_URL=proxy.endpoint)
        )
        for partitions in PARTITIONS:
            for name, count in measure(proxy, partitions).items():
                figures[name].append(f"{count:,}")
    print(f"| Requests of | {' | '.join(f'{n:,} partitions' for n in PARTITIONS)} |")
    print("|---|--:|--:|")
    for name, counts in figures.items():
        print(f"| {name} | {' | '.join(counts)} |")
