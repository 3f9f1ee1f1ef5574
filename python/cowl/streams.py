"""Jobs that keep tables in step with a source, exactly once."""

from __future__ import annotations

import atexit
import os
import time
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from cowl import _core
from cowl._arguments import (
    Columns,
    Limits,
    Location,
    Properties,
    moment,
    names,
    operation,
    runtime,
    table_options,
    texts,
)


@dataclass(frozen=True)
class MirroredTable:
    """One table of a mirror, as `cowl mirror status` shows it."""

    name: str
    source: str
    phase: str
    rows: int
    lag_seconds: int
    error: str


@dataclass(frozen=True)
class StreamStatus:
    """`state` is `starting`, `running`, `retrying`, `ended` or `failed`.

    The counts are of what has been committed, but for `pending_messages`. `lag` is the offsets,
    commits or bytes of log that have not been read yet.
    """

    source: str
    table: str
    state: str
    commits: int
    messages: int
    rows: int
    rejected_messages: int
    pending_messages: int
    lag: int
    retries: int
    tables: list[MirroredTable]

    @classmethod
    def of(cls, values: tuple[Any, ...]) -> StreamStatus:
        """From the library's tuple."""
        fields: list[Any] = [*values[:-1], [MirroredTable(*table) for table in values[-1]]]
        return cls(*fields)


class Stream:
    """A job that runs in the background until it is stopped, or Python exits.

    Each commit holds the source's position, so the same call later goes on where the table stands.
    """

    def __init__(self, stream: _core.Stream) -> None:
        self._stream = stream
        atexit.register(self.stop)

    def status(self) -> StreamStatus:
        """How it is doing. Its notices are logged now."""
        return StreamStatus.of(self._stream.status())

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it has ended within `timeout` seconds, and raises its error if it failed.

        Ctrl-C ends the wait, not the job.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self.status().state not in ("ended", "failed"):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        self.stop()
        return True

    def stop(self) -> None:
        """Commits what it has read, does due upkeep, and ends. Raises its error if it failed."""
        atexit.unregister(self.stop)
        self._stream.stop()
        self._stream.wait()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _pace(
    interval: float, drain: bool, reject_path: Location | None, op: str
) -> _core.StreamOptions:
    return _core.StreamOptions(
        round(interval * 1000), drain, os.fspath(reject_path or ""), operation(op)
    )


def stream_kafka(
    path: Location,
    source: Properties,
    schema: pa.Schema | None = None,
    key: Columns = None,
    ordering: Columns = None,
    partition: Columns = None,
    op: str = "upsert",
    *,
    type: str | None = None,
    options: Properties = None,
    upsert_key: Columns = None,
    interval: float = 5,
    drain: bool = False,
    reject_path: Location | None = None,
    limits: Limits | None = None,
) -> Stream:
    """Starts writing Kafka's messages to a table. Other arguments are those of `cowl.write`.

    Args:
        source: As in SQL: `topic`, `properties.bootstrap.servers`, `format` and so on.
        schema: The messages' columns; by default, those of the Avro schema in `source`.
        upsert_key: Reads as `upsert-kafka`, with these columns as the messages' key.
        interval: Seconds between commits.
        drain: Ends once it has committed all that the source held at its start.
        reject_path: A folder for bad messages. Without one, the first ends the job.
    """
    table = table_options(limits, options, key, ordering, partition, type)
    schemas = [] if schema is None else [schema]
    pace = _pace(interval, drain, reject_path, op)
    return Stream(
        _core.Stream.from_kafka(
            texts(source), schemas, names(upsert_key), os.fspath(path), table, pace
        )
    )


def stream_table(
    path: Location,
    source: Location,
    after: str | None = "earliest",
    key: Columns = None,
    ordering: Columns = None,
    partition: Columns = None,
    op: str = "upsert",
    *,
    type: str | None = None,
    options: Properties = None,
    interval: float = 5,
    drain: bool = False,
    limits: Limits | None = None,
) -> Stream:
    """As `stream_kafka`, from another table's commits after an instant; None is from its latest."""
    table = table_options(limits, options, key, ordering, partition, type)
    pace = _pace(interval, drain, None, op)
    return Stream(
        _core.Stream.from_table(os.fspath(source), moment(after), os.fspath(path), table, pace)
    )


def mirror(
    url: str,
    lake: Location,
    tables: str = "",
    *,
    config: Location | None = None,
    catalog: str = "",
    options: Properties = None,
    drain: bool = False,
    limits: Limits | None = None,
) -> Stream:
    """Starts mirroring a MySQL or PostgreSQL database, as `cowl mirror` does.

    Args:
        url: `mysql://USER@HOST:PORT/DB` or `postgresql://USER@HOST:PORT/DB`.
        lake: The folder of the tables' folders.
        tables: Names or patterns, parted by commas; by default all.
        config: A Flink CDC pipeline file.
        catalog: A metastore's `thrift://` URIs.
        options: Hudi's and the database connectors'.
    """
    return Stream(
        _core.Stream.mirror(
            runtime(limits),
            url,
            os.fspath(lake),
            tables,
            os.fspath(config or ""),
            catalog,
            texts(options),
            drain,
        )
    )
