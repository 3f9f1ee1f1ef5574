"""Tells a streaming batch that Spark runs again from one that is new."""

from __future__ import annotations

from pyspark.sql import SparkSession

from cowl import _core
from cowl.errors import InvalidError
from cowl.writing import Position

# By query and table: the latest run and batch, and how many of its writes have ended.
_writes: dict[tuple[str, str], tuple[tuple[str, int], int]] = {}


class BatchWrite:
    """Its position is `BATCH:N`, since a batch may write one table several times."""

    def __init__(self, query: str, run: str, batch: int, table: _core.Table) -> None:
        self._key = (query, table.path)
        self._batch = (run, batch)
        latest, ended = _writes.get(self._key, (None, 0))
        self._number = ended if latest == self._batch else 0
        name = f"spark:{query}"
        stored = table.positions().get(name)
        self.position = Position(name, stored, f"{batch}:{self._number}")
        last_batch, last_number = map(int, (stored or "-1:0").split(":"))
        if last_batch > batch:
            raise InvalidError(
                f"{table.path} already has batch {last_batch} of this query, which is now at "
                f"{batch}; its checkpoint has gone back, so restore the table or use a new one"
            )
        self.is_replay = (last_batch, last_number) >= (batch, self._number)

    @classmethod
    def running(cls, spark: SparkSession, table: _core.Table) -> BatchWrite | None:
        """None outside `foreachBatch`."""
        names = ("sql.streaming.queryId", "spark.jobGroup.id", "streaming.sql.batchId")
        query, run, batch = map(spark.sparkContext.getLocalProperty, names)
        return cls(query, run, int(batch), table) if query and batch else None

    def end(self) -> None:
        _writes[self._key] = (self._batch, self._number + 1)
