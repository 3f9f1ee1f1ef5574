"""A table: its rows, its history and its services."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from cowl import _core
from cowl._arguments import (
    Columns,
    Limits,
    Location,
    Moment,
    Properties,
    moment,
    names,
    open_table,
    operation,
    table_options,
)
from cowl.errors import InvalidError
from cowl.rows import Filters, Readable, Scan, to_request, to_table
from cowl.writing import Commit, Input, Position


class Table(Readable):
    """A Hudi table, at a folder or URI. Each call sees its latest commit. Thread-safe.

    Rows come with the five `_hoodie_*` columns first. A service returns a row for each thing that
    it did or, with `dry_run`, would do: `action`, `instant` and `target`. It takes its triggers
    and retention from `options`, which are Hudi's own.
    """

    def __init__(
        self, path: Location, options: Properties = None, *, limits: Limits | None = None
    ) -> None:
        self._options, self._limits = dict(options or {}), limits
        self._table = open_table(path, table_options(limits, options))

    @classmethod
    def create(
        cls,
        path: Location,
        schema: pa.Schema,
        key: Columns = None,
        ordering: Columns = None,
        partition: Columns = None,
        *,
        type: str | None = None,
        options: Properties = None,
        limits: Limits | None = None,
    ) -> Table:
        """Makes an empty table in an empty folder. The arguments are those of `cowl.write`."""
        given = table_options(limits, options, key, ordering, partition, type)
        return cls(_core.Table.create(os.fspath(path), schema, given).path, options, limits=limits)

    @staticmethod
    def exists(path: Location, options: Properties = None) -> bool:
        """Whether there is a Hudi table there."""
        return _core.Table.exists(os.fspath(path), table_options(None, options))

    def __repr__(self) -> str:
        return f"cowl.Table({self.path!r})"

    @property
    def path(self) -> str:
        """In full."""
        return self._table.path

    @property
    def type(self) -> str:
        """`COPY_ON_WRITE` or `MERGE_ON_READ`."""
        return "MERGE_ON_READ" if self._table.merge_on_read else "COPY_ON_WRITE"

    @property
    def version(self) -> int:
        """Hudi's table version."""
        return self._table.version

    @property
    def key(self) -> list[str]:
        """The record key's columns."""
        return self._table.key

    @property
    def ordering(self) -> list[str]:
        """The columns whose greatest values win."""
        return self._table.ordering

    @property
    def partition(self) -> list[str]:
        """The partition columns."""
        return self._table.partition

    @property
    def schema(self) -> pa.Schema:
        """The latest, without the meta columns."""
        return to_table(self._table.empty()).schema

    def write(self, data: Any, op: str = "upsert", *, position: Position | None = None) -> Commit:
        """As `cowl.write`, for rows."""
        return Input(data).write_to(self._table, operation(op), position)

    def drop_partitions(self, paths: str | Sequence[str]) -> Commit:
        """Removes partitions, given by their paths within the table."""
        return Commit(
            *self._table.drop_partitions([paths] if isinstance(paths, str) else list(paths))
        )

    def positions(self) -> dict[str, str]:
        """The source positions that commits have stored, by name."""
        return self._table.positions()

    def scan(
        self,
        columns: Columns = None,
        filters: Filters = None,
        *,
        as_of: Moment = None,
        query_type: str = "snapshot",
    ) -> Scan:
        """A fixed view of the rows.

        Args:
            columns: By default, all.
            filters: Conditions that rows must all meet, which also skip files: `("fare", ">", 20)`,
                `("city", "in", ["a", "b"])`, `("tip", "is null")`.
            as_of: An instant, or a date and time; without a zone, in the timeline's.
            query_type: `snapshot`, or `read_optimized` for base files alone.
        """
        if query_type.lower() not in ("snapshot", "read_optimized"):
            raise InvalidError(
                f"{query_type!r} is not snapshot or read_optimized; changes() is incremental"
            )
        scan = self._table.scan(query_type.lower() == "read_optimized", moment(as_of))
        return Scan(scan, to_request(columns, filters))

    def changes(
        self,
        begin: Moment = "earliest",
        end: Moment = None,
        columns: Columns = None,
        filters: Filters = None,
    ) -> Scan:
        """Each key's net change after `begin`, up to and including `end`.

        A last column, `_hoodie_operation`, is `I`, `U` or `D`.
        """
        return Scan(self._table.changes(moment(begin), moment(end)), to_request(columns, filters))

    def to_arrow(
        self,
        columns: Columns = None,
        filters: Filters = None,
        *,
        as_of: Moment = None,
        query_type: str = "snapshot",
    ) -> pa.Table:
        """The rows of `scan`, in memory."""
        return self.scan(columns, filters, as_of=as_of, query_type=query_type).to_arrow()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__()

    def timeline(self) -> pa.Table:
        """A row an instant, archived ones included, oldest first."""
        return to_table(self._table.timeline())

    def files(self) -> pa.Table:
        """A row for each base and log file of the latest snapshot."""
        return to_table(self._table.files())

    def describe(self) -> dict[str, Any]:
        """Sizes, backlogs and advice."""
        return dict(to_table(self._table.describe()).to_pylist()[0])

    def check(self) -> pa.Table:
        """Reads everything. A row a finding: `problem`, `path` and `detail`."""
        return to_table(self._table.check())

    def indexes(self) -> pa.Table:
        """A row for each index of the metadata table."""
        return to_table(self._table.indexes())

    def change_indexes(
        self, add: Columns = None, drop: Columns = None, *, rebuild: bool = False
    ) -> pa.Table:
        """Builds or drops `files`, `column_stats`, `partition_stats` or `record_index`."""
        return to_table(self._table.change_indexes(names(add), names(drop), rebuild))

    def compact(self, *, plan_only: bool = False) -> pa.Table:
        """Merges every log into a new base file."""
        return to_table(self._table.compact(plan_only))

    def cluster(self, sort_by: Columns = None) -> pa.Table:
        """Merges small files or, with `sort_by`, rewrites whole partitions in order."""
        return to_table(self._table.cluster(names(sort_by)))

    def clean(self, *, dry_run: bool = False) -> pa.Table:
        """Deletes old file versions."""
        return to_table(self._table.clean(dry_run))

    def archive(self, *, dry_run: bool = False) -> pa.Table:
        """Moves old instants off the active timeline."""
        return to_table(self._table.archive(dry_run))

    def savepoint(self, instant: str | None = None) -> pa.Table:
        """Keeps a commit, by default the latest, for `restore`."""
        return to_table(self._table.savepoint(moment(instant)))

    def delete_savepoint(self, instant: str | None = None, *, dry_run: bool = False) -> pa.Table:
        """Lets a savepoint's files, by default the latest's, be cleaned."""
        return to_table(self._table.delete_savepoint(moment(instant), dry_run))

    def restore(self, instant: str | None = None, *, dry_run: bool = False) -> pa.Table:
        """Undoes every commit after a savepoint, by default the latest."""
        return to_table(self._table.restore(moment(instant), dry_run))

    def rollback(self, instant: str | None = None, *, dry_run: bool = False) -> pa.Table:
        """Undoes the latest commit, or a pending instant."""
        return to_table(self._table.rollback(moment(instant), dry_run))

    def repair(self, *, drop_damaged: bool = False, dry_run: bool = False) -> pa.Table:
        """Undoes the commits since the table was last whole, or drops its damaged file groups."""
        return to_table(self._table.repair(drop_damaged, dry_run))

    def purge(self, where: str, *, dry_run: bool = False) -> pa.Table:
        """Erases the rows that meet a SQL condition, with every file version that holds them."""
        return to_table(self._table.purge(where, dry_run))

    def upgrade(self, version: int | None = None) -> pa.Table:
        """To 6, 8 or 9. By default versions 3 to 5 become 6, and later ones 9."""
        effects = to_table(self._table.upgrade(version or 0))
        kept = {k: v for k, v in self._options.items() if not k.lower().endswith("table.version")}
        self._table = open_table(self.path, table_options(self._limits, kept))
        return effects

    def sync_hive(self) -> pa.Table:
        """Registers the table in the Hive Metastore that its options name."""
        return to_table(self._table.sync_hive())
