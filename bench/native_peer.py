"""Runs inside the peers' environment: one step of a peer or the floor, timed without imports."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import duckdb
import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties, write_deltalake
from hudi import HudiTable

from bench.measure import watch

ZSTD = WriterProperties(compression="ZSTD", compression_level=1)


def delta_load(table: str, file: str) -> None:
    rows = pq.read_table(file)
    write_deltalake(table, rows, partition_by=["partitionpath"], writer_properties=ZSTD)


def delta_upsert(table: str, file: str, *key: str) -> None:
    same = " AND ".join(f"t.{name} = s.{name}" for name in (*key, "partitionpath"))
    merge = DeltaTable(table).merge(pq.read_table(file), same, "s", "t", writer_properties=ZSTD)
    merge.when_matched_update_all("s.ts >= t.ts").when_not_matched_insert_all().execute()


def query(rows: Any, sql: str) -> Any:
    return duckdb.from_arrow(rows).query("t", sql).fetchall()


def delta_scan(table: str, sql: str) -> Any:
    return query(DeltaTable(table).to_pyarrow_table(), sql)


def delta_export(table: str, file: str) -> None:
    pq.write_table(DeltaTable(table).to_pyarrow_table(), file)


def floor_copy(source: str, file: str) -> None:
    duckdb.execute("SET preserve_insertion_order = false")
    duckdb.execute(f"COPY (FROM '{source}') TO '{file}' (COMPRESSION zstd, COMPRESSION_LEVEL 1)")


def floor_scan(file: str, sql: str) -> Any:
    return duckdb.read_parquet(file).query("t", sql).fetchall()


def hudi_scan(table: str, sql: str) -> Any:
    import pyarrow as pa

    return query(pa.Table.from_batches(HudiTable(table).read()), sql)


if __name__ == "__main__":
    step = globals()[sys.argv[1]]
    with watch(os.getpid()) as cost:
        result = step(*sys.argv[2:])
    print(json.dumps([cost.wall_seconds, cost.cpu_seconds, cost.peak_bytes, result]), flush=True)
    os._exit(0)  # The peers' thread pools can hang the interpreter's shutdown.
