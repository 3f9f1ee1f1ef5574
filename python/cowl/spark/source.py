"""`format("cowl")`: a Python data source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from cowl import _core
from cowl._arguments import table_options
from cowl.errors import CommitConflictError, InvalidError, UnsupportedError
from cowl.rows import to_request, to_table
from cowl.spark.options import (
    AS_OF,
    BEGIN,
    DUPLICATES,
    END,
    OPERATION,
    OVERWRITE_MODE,
    QUERY_TYPE,
    Options,
)
from cowl.spark.tasks import Batches, Remote, Tasks
from cowl.writing import table_for

CHANGE = "_hoodie_operation"
COMPARISONS = {
    "EqualTo": "=",
    "In": "in",
    "LessThan": "<",
    "LessThanOrEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanOrEqual": ">=",
    "IsNull": "is null",
    "IsNotNull": "is not null",
}


class Reader(DataSourceReader):  # type: ignore[misc]
    def __init__(self, path: str, options: Options, columns: StructType | None = None) -> None:
        self.table = Remote(path, options.table)
        self.given = options.statement
        self.is_incremental = self.given.get(QUERY_TYPE) == "incremental" or BEGIN in self.given
        self.filters: list[Any] = [(CHANGE, "in", ["I", "U"])] if self.is_incremental else []
        table = self.table.open()
        self.table = Remote(table.path, options.table)
        stored = to_table(self.scan(table).empty()).schema
        if self.is_incremental:
            stored = stored.remove(len(stored) - 1)
        self.columns = columns or from_arrow_schema(stored, prefer_timestamp_ntz=True)
        self.stored = {field.name.lower(): field.type for field in stored}

    def scan(self, table: _core.Table) -> _core.Scan:
        if self.is_incremental:
            return table.changes(self.given.get(BEGIN, "earliest"), self.given.get(END, ""))
        return table.scan(
            self.given.get(QUERY_TYPE) == "read_optimized",
            self.given.get(AS_OF, self.given.get(END, "")),
        )

    def pushFilters(self, filters: Sequence[Any]) -> Sequence[Any]:
        """Spark applies them all again, so those that are taken need only never drop too much."""
        declared = to_arrow_schema(self.columns)
        for one in filters:
            op = COMPARISONS.get(type(one).__name__)
            if op is None or len(one.attribute) != 1:
                continue
            name = one.attribute[0]
            kind = self.stored.get(name.lower())
            if (
                kind is None
                or pa.types.is_nested(kind)
                or name not in declared.names
                or declared.field(name).type != kind
            ):
                continue
            self.filters.append((name, op) if op.startswith("is") else (name, op, one.value))
        return filters

    def partitions(self) -> list[InputPartition]:
        splits = self.scan(self.table.open()).split(to_request(self.columns.names, self.filters))
        return [InputPartition(split) for split in splits or [""]]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        if not partition.value:
            return
        scan = self.table.open().scan_of_split(partition.value)
        schema = to_arrow_schema(self.columns)
        rows = scan.stream(to_request(schema.names, self.filters))
        for batch in pa.RecordBatchReader.from_stream(rows):
            columns = [
                column.cast(field.type) for column, field in zip(batch.columns, schema, strict=True)
            ]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)


@dataclass
class Reports(WriterCommitMessage):  # type: ignore[misc]
    texts: list[str]


class Writer(DataSourceArrowWriter):  # type: ignore[misc]
    """Spark makes it, runs it and commits it in different processes."""

    def __init__(self, path: str, options: Options, columns: StructType, overwrite: bool) -> None:
        named = options.operation(None)
        op = named or _core.Operation.insert
        if overwrite and op != _core.Operation.delete:
            is_dynamic = (
                options.statement.get(OVERWRITE_MODE) == "DYNAMIC"
                or op == _core.Operation.overwrite
            )
            op = _core.Operation.overwrite if is_dynamic else _core.Operation.overwrite_table
        properties = options.table
        # Hudi would upsert, so a key that is there must not be added again unasked.
        if not named and not overwrite and DUPLICATES not in properties:
            properties = {**properties, DUPLICATES: "fail"}
        schema = to_arrow_schema(columns)
        opening = table_options(None, options.table)
        self.is_new = not _core.Table.exists(path, opening)
        with table_for(path, schema, op, opening) as table:
            remote = Remote(table.path, properties)
            self.tasks = Tasks(remote, _core.begin_detached(remote.open(), op, schema))

    def write(self, iterator: Batches) -> Reports:
        return Reports(self.tasks.reports(iter(iterator)))

    def resume(self) -> closing[_core.Leader]:
        return closing(_core.Leader.resume(self.tasks.table.open(), self.tasks.plan))

    def commit(self, messages: Sequence[Reports]) -> None:
        with self.resume() as leader:
            leader.commit([text for message in messages for text in message.texts])

    def abort(self, messages: Sequence[Reports | None]) -> None:
        # A commit that has failed has already cleared up.
        with suppress(CommitConflictError), self.resume():
            pass
        if self.is_new:
            self.tasks.table.open().remove_if_never_written()


class Source(DataSource):  # type: ignore[misc]
    @classmethod
    def name(cls) -> str:
        return "cowl"

    def given(self, *known: str) -> tuple[str, Options]:
        options = dict(self.options)
        if "path" not in options:
            raise InvalidError("give the table's path, and only one, to load() or save()")
        return options.pop("path"), Options(options, *known)

    def schema(self) -> StructType:
        return self.reader(None).columns

    def reader(self, schema: StructType | None) -> Reader:
        return Reader(*self.given(QUERY_TYPE, AS_OF, BEGIN, END), schema)

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        return Writer(*self.given(OPERATION, OVERWRITE_MODE), schema, overwrite)

    def streamWriter(self, schema: StructType, overwrite: bool) -> None:
        raise UnsupportedError("a stream writes with cowl.spark.write, from foreachBatch")


def register(spark: SparkSession) -> None:
    """Adds `format("cowl")`, which takes Hudi's options, and turns on Spark's filter pushdown."""
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(Source)
