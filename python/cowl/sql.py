"""Flink, Spark and Hive SQL."""

from __future__ import annotations

import os
import threading
import weakref

from cowl import _core
from cowl._arguments import Limits, Location, Properties, runtime, texts
from cowl.errors import InvalidError
from cowl.rows import Result, to_table
from cowl.streams import StreamStatus


def _end(host: _core.Runtime, lock: threading.Lock, sessions: list[_core.Session]) -> None:
    host.cancel()
    with lock:
        sessions.pop().wait()


class Connection:
    """A SQL session, from `connect`. Threads take turns on it.

    An INSERT from a stream goes on in the background until the connection is closed or dropped.
    """

    def __init__(self, host: _core.Runtime, session: _core.Session) -> None:
        self._host = host
        self._sessions = [session]
        self._lock = threading.Lock()
        self._end = weakref.finalize(self, _end, host, self._lock, self._sessions)

    def _session(self) -> _core.Session:
        if not self._sessions:
            raise InvalidError("the connection is closed")
        return self._sessions[0]

    def execute(self, sql: str) -> Result:
        """Runs a script up to its first error, and returns the result of its last query."""
        with self._lock:
            return Result(to_table(self._session().execute(sql)))

    def streams(self) -> list[StreamStatus]:
        """How its streams are doing."""
        return [StreamStatus.of(status) for status in _core.list_streams(self._host)]

    def wait(self) -> None:
        """Until its streams have ended, or one has failed. On Ctrl-C they commit and stop."""
        with self._lock:
            self._session().wait()

    def close(self) -> None:
        """Lets its streams commit and stop, and raises the error of any that has failed."""
        self._end()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    catalog: Location | None = None,
    *,
    variables: Properties = None,
    drain: bool = False,
    reject_path: Location | None = None,
    dialect: str | None = None,
    limits: Limits | None = None,
) -> Connection:
    """Opens a SQL session.

    Args:
        catalog: A folder, or a metastore's `thrift://` URIs, that keeps the names of tables.
            Without it they end with the session.
        variables: For `${name}` in scripts.
        drain: Each stream ends, before the next statement, once it has all that its source held.
        reject_path: A folder for streams' bad messages. Without one, the first ends its stream.
        dialect: `flink`, `spark`, `hive`, `duckdb` or `default`. Without it, each statement has
            that of its tables.
    """
    host = runtime(limits)
    session = _core.Session(
        host,
        os.fspath(catalog or ""),
        texts(variables),
        drain,
        os.fspath(reject_path or ""),
        dialect or "",
    )
    return Connection(host, session)


def generate_trips(
    rows: int, seed: int = 0, *, batch: int = 0, base_rows: int = 0, update_share: float = 0.8
) -> Result:
    """Taxi trips as in Hudi's quickstart: key `uuid`, ordering `ts`, partition `partitionpath`.

    The same arguments give the same rows. A `batch` from 1 has later times, and about
    `update_share` of it updates the `base_rows` of batch 0.
    """
    with connect() as connection:
        return connection.execute(
            f"FROM generate_trips({rows:d}, seed := {seed:d}, batch := {batch:d}, "
            f"base_rows := {base_rows:d}, update_share := {float(update_share)!r})"
        )
