"""What runs on executors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import pyarrow as pa
from pyspark import TaskContext

from cowl import _core
from cowl._arguments import Limits, open_table, table_options

Batches = Iterator[pa.RecordBatch]

REPORT_SCHEMA = "report binary"
# Each of an executor's cores runs a task, outside the JVM's heap.
TASK_BYTES = 512 << 20


@dataclass(frozen=True)
class Remote:
    """A table, as any process opens it."""

    path: str
    properties: dict[str, str] = field(repr=False)
    limits: Limits = field(default_factory=Limits)

    def open(self) -> _core.Table:
        task = TaskContext.get()
        threads = self.limits.threads or (task.cpus() if task else 0)
        limits = replace(
            self.limits, threads=threads, memory_bytes=self.limits.memory_bytes or TASK_BYTES
        )
        return open_table(self.path, table_options(limits, self.properties))


def _readers(batches: Batches) -> Iterator[pa.RecordBatchReader]:
    """One, or none if the task has no rows."""
    first = next(batches, None)
    if first is not None:
        yield pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))


def _report(text: str) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict({"report": [text.encode()]})


def _number() -> int:
    return int(TaskContext.get().partitionId())


@dataclass(frozen=True)
class Tasks:
    """The steps of one commit, each in the form that `mapInArrow` takes."""

    table: Remote
    plan: str

    def route(self, batches: Batches) -> Batches:
        for rows in _readers(batches):
            routed = _core.route_rows(self.table.open(), self.plan, _number(), rows)
            yield from pa.RecordBatchReader.from_stream(routed)

    def reports(self, batches: Batches) -> list[str]:
        return [
            _core.write_rows(self.table.open(), self.plan, _number(), rows)
            for rows in _readers(batches)
        ]

    def write(self, batches: Batches) -> Batches:
        yield from map(_report, self.reports(batches))

    def compact(self, batches: Batches) -> Batches:
        for batch in batches:
            for group in batch.column(0).to_pylist():
                yield _report(_core.compact_group(self.table.open(), self.plan, group))
