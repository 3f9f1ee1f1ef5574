"""`format("cowl")`: a Python data source."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from pyspark.sql import SparkSession
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from cowl import _core
from cowl._arguments import table_options
from cowl.errors import CommitConflictError, InvalidError, UnsupportedError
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
from cowl.spark.reading import FILTERS, PUSHDOWN, PushedReader, Reader
from cowl.spark.tasks import Batches, Remote, Tasks
from cowl.writing import table_for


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

    def given(self, *known: str, own: Sequence[str] = ()) -> tuple[str, Options]:
        options = {key: value for key, value in self.options.items() if key not in own}
        if "path" not in options:
            raise InvalidError("give the table's path, and only one, to load() or save()")
        return options.pop("path"), Options(options, *known)

    def schema(self) -> StructType:
        return self.reader(None).columns

    def reader(self, schema: StructType | None) -> Reader:
        pushdown = self.options.get(PUSHDOWN, "false").lower()
        if pushdown not in ("true", "false"):
            raise InvalidError(f"{PUSHDOWN} is {pushdown!r}; give true or false")
        path, options = self.given(QUERY_TYPE, AS_OF, BEGIN, END, own=(FILTERS, PUSHDOWN))
        kind = PushedReader if pushdown == "true" else Reader
        return kind(path, options, schema, self.options.get(FILTERS, "[]"))

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        return Writer(*self.given(OPERATION, OVERWRITE_MODE), schema, overwrite)

    def streamWriter(self, schema: StructType, overwrite: bool) -> None:
        raise UnsupportedError("a stream writes with cowl.spark.write, from foreachBatch")


def register(spark: SparkSession) -> None:
    """Adds `format("cowl")`, which takes Hudi's options, and lets Spark offer it filters."""
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(Source)
