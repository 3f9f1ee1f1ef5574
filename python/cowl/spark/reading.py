"""The data source's readers: a task for each file slice."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from cowl import _core
from cowl.errors import InvalidError
from cowl.rows import to_request, to_table
from cowl.spark.options import AS_OF, BEGIN, END, QUERY_TYPE, Options
from cowl.spark.tasks import Remote

FILTERS = "cowl.filters"
PUSHDOWN = "cowl.filter.pushdown"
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
    def __init__(
        self, path: str, options: Options, columns: StructType | None, filters: str
    ) -> None:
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
        try:
            self.filters += [self.typed(*one) for one in json.loads(filters)]
        except (ValueError, TypeError, AttributeError, KeyError, pa.ArrowException) as error:
            raise InvalidError(
                f"{FILTERS} must be a JSON list of [column, op, value], such as "
                f'[["fare", ">", 20]], with the columns of the table: {error!r}'
            ) from error

    def typed(self, column: str, op: str, *values: Any) -> tuple[Any, ...]:
        """JSON has only text for dates, times and exact decimals."""
        kind = self.stored[column.lower()]

        def convert(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(convert, value))
            return pa.scalar(value).cast(kind).as_py() if isinstance(value, str) else value

        return (column, op, *map(convert, values))

    def scan(self, table: _core.Table) -> _core.Scan:
        if self.is_incremental:
            return table.changes(self.given.get(BEGIN, "earliest"), self.given.get(END, ""))
        return table.scan(
            self.given.get(QUERY_TYPE) == "read_optimized",
            self.given.get(AS_OF, self.given.get(END, "")),
        )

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


class PushedReader(Reader):
    """Only on request: Spark gives every scan of one `load()` the filters that it pushed last."""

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
