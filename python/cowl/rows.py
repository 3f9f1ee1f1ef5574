"""Rows on their way out: a scan that is yet to run, or a query's result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from cowl import _core
from cowl._arguments import Columns, names
from cowl.errors import InvalidError

if TYPE_CHECKING:
    import pandas
    import polars

Filters = Sequence[tuple[str, str] | tuple[str, str, Any]] | None

_COMPARISONS = {
    "=": _core.Comparison.among,
    "==": _core.Comparison.among,
    "in": _core.Comparison.among,
    "<": _core.Comparison.less,
    "<=": _core.Comparison.less_equal,
    ">": _core.Comparison.greater,
    ">=": _core.Comparison.greater_equal,
    "is null": _core.Comparison.null,
    "is not null": _core.Comparison.not_null,
}


def to_table(rows: _core.Rows) -> pa.Table:
    return pa.RecordBatchReader.from_stream(rows).read_all()


def to_request(columns: Columns, filters: Filters) -> _core.Request:
    request = _core.Request()
    if columns is not None:
        request.columns = names(columns)
    for column, word, *values in filters or []:
        op = word.lower()
        is_among = op == "in" and len(values) == 1 and not isinstance(values[0], str)
        if (
            op not in _COMPARISONS
            or len(values) != (not op.startswith("is"))
            or (op == "in") != is_among
        ):
            raise InvalidError(
                f"the filter on {column!r} must be (column, op, value) with =, <, <=, > or >=; "
                '(column, "in", values); (column, "is null"); or (column, "is not null")'
            )
        request.add_filter(column, _COMPARISONS[op], pa.array(values[0] if is_among else values))
    return request


class Readable(ABC):
    """Rows that PyArrow, Polars and DuckDB take as they are, by Arrow's stream protocol."""

    @abstractmethod
    def to_arrow(self) -> pa.Table:
        """All the rows, in memory."""

    @abstractmethod
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

    def to_reader(self) -> pa.RecordBatchReader:
        """The rows, a batch at a time."""
        return pa.RecordBatchReader.from_stream(self)

    def to_pandas(self, **options: Any) -> pandas.DataFrame:
        """With Arrow's types, which copies nothing and keeps whole numbers beside nulls exact.

        `options` are those of `pyarrow.Table.to_pandas`; `types_mapper=None` gives NumPy's types.
        """
        import pandas

        return self.to_arrow().to_pandas(**{"types_mapper": pandas.ArrowDtype, **options})

    def to_polars(self) -> polars.DataFrame:
        """All the rows, in memory."""
        import polars

        return polars.DataFrame(self.to_arrow())


class Scan(Readable):
    """A fixed view of a table, from `Table.scan` or `Table.changes`. It can be read many times."""

    def __init__(self, scan: _core.Scan, request: _core.Request) -> None:
        self._scan = scan
        self._request = request

    def to_arrow(self) -> pa.Table:
        """All the rows, in memory, read on all of the table's threads."""
        return to_table(self._scan.read_all(self._request))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._scan.stream(self._request).__arrow_c_stream__()


class Result(Readable):
    """A query's rows, which are in memory."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        batches = table.to_batches(max_chunksize=1024)
        self._cursor: Iterator[tuple[Any, ...]] = (
            row
            for batch in batches
            for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)
        )

    def to_arrow(self) -> pa.Table:
        """All the rows, whatever has been fetched."""
        return self._table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The next row, or None after the last."""
        return next(self._cursor, None)

    def fetchall(self) -> list[tuple[Any, ...]]:
        """The rows that have not been fetched yet."""
        return list(self._cursor)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._cursor

    def __repr__(self) -> str:
        return (
            f"<cowl.Result of {self._table.num_rows} rows: {', '.join(self._table.column_names)}>"
        )
