"""Rows on their way in."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from cowl import _core
from cowl._arguments import (
    Columns,
    Limits,
    Location,
    Properties,
    open_table,
    operation,
    table_options,
)
from cowl.errors import AlreadyExistsError, Error, InvalidError
from cowl.rows import Readable


@dataclass(frozen=True)
class Commit:
    """What a write did. MERGE_ON_READ buckets look no key up, and count new keys as updated."""

    instant: str
    rows_received: int
    rows_inserted: int
    rows_updated: int
    rows_deleted: int
    files_written: int
    bytes_written: int


class Position(NamedTuple):
    """A source's place, stored with a commit only if the table still has the `expected` one."""

    name: str
    expected: str | None
    value: str


def _streamable(data: Any) -> Any:
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(data, pandas.DataFrame):
            # An index without a name only numbers the rows.
            return pa.Table.from_pandas(data, preserve_index=any(data.index.names))
        if isinstance(data, Mapping):
            return pa.table(dict(data))
        if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
            # `from_pylist` would drop the columns that the first row lacks.
            return pa.Table.from_struct_array(pa.array(data))
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidError(f"the rows do not fit Arrow's types: {error}") from error
    if hasattr(data, "__arrow_c_stream__"):
        return data
    raise TypeError(
        f"cannot write this {type(data).__name__}; give a DataFrame, an object with "
        "__arrow_c_stream__, a dict of columns or a list of one or more dicts"
    )


class Input:
    def __init__(self, data: Any) -> None:
        self._data = _streamable(data)
        self._unread = [pa.RecordBatchReader.from_stream(self._data)]
        self.schema = self._unread[0].schema

    def write_to(
        self, table: _core.Table, op: _core.Operation, position: Position | None
    ) -> Commit:
        def supply() -> object:
            return self._unread.pop() if self._unread else self._data

        repeats = isinstance(self._data, Sized | Readable)
        return Commit(*table.write(op, supply, repeats, position))


@contextmanager
def table_for(
    path: Location, schema: pa.Schema, op: _core.Operation, options: _core.Options
) -> Iterator[_core.Table]:
    """Opens the table. One that it has to create is removed again if the block fails."""
    created = None
    if op != _core.Operation.delete and not _core.Table.exists(os.fspath(path), options):
        with suppress(AlreadyExistsError):
            created = _core.Table.create_for(os.fspath(path), schema, options)
    try:
        yield created or open_table(path, options)
    except BaseException:
        with suppress(Error):
            if created:
                created.remove_if_never_written()
        raise


def write(
    path: Location,
    data: Any,
    key: Columns = None,
    ordering: Columns = None,
    partition: Columns = None,
    op: str = "upsert",
    *,
    type: str | None = None,
    options: Properties = None,
    position: Position | None = None,
    limits: Limits | None = None,
) -> Commit:
    """Writes rows in one commit, creating the table on first use.

    Args:
        path: The table's folder or URI.
        data: A pandas or Polars DataFrame, a DuckDB relation, anything else with
            `__arrow_c_stream__`, a dict of columns, a list of dicts, or the name of a Parquet, CSV
            or JSON file. A conflict with another writer is retried, unless it is a reader.
        key: The record key's columns. With none, every row is new.
        ordering: The column whose greatest value wins. With none, the last write wins.
        partition: The partition columns. An existing table needs none of these three.
        op: `upsert`, `insert`, `bulk_insert`, `delete`, `overwrite` (the rows' partitions) or
            `overwrite_table`.
        type: `cow`, the default, or `mor`.
        options: Hudi's own options.
        position: To be stored with the commit; see `Table.positions`.
    """
    kind = operation(op)
    given = table_options(limits, options, key, ordering, partition, type)
    if isinstance(data, str | os.PathLike):
        if position is not None:
            raise InvalidError("a position cannot be stored with a write of files; give their rows")
        return Commit(*_core.write_files(os.fspath(path), [os.fspath(data)], kind, given))
    rows = Input(data)
    with table_for(path, rows.schema, kind, given) as table:
        return rows.write_to(table, kind, position)
