"""Apache Hudi without the JVM.

    cowl.write("lake/orders", frame, key="id", ordering="ts")
    cowl.Table("lake/orders").to_pandas()
    cowl.connect().execute("SELECT count(*) FROM hudi_scan('lake/orders')").fetchone()

Notices are warnings of the logger `cowl`. `cowl.spark` needs PySpark 4.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from cowl import _core
from cowl._arguments import Limits
from cowl.errors import (
    AlreadyExistsError,
    CancelledError,
    CommitConflictError,
    CommitOutcomeUnknownError,
    Error,
    InvalidError,
    OutOfMemoryError,
    PositionMismatchError,
    StorageError,
    TableNotFoundError,
    UnavailableError,
    UnsupportedError,
)
from cowl.rows import Result, Scan
from cowl.sql import Connection, connect, generate_trips
from cowl.streams import MirroredTable, Stream, StreamStatus, mirror, stream_kafka, stream_table
from cowl.table import Table
from cowl.writing import Commit, Position, write

__version__ = _core.version
__all__ = [
    "AlreadyExistsError",
    "CancelledError",
    "Commit",
    "CommitConflictError",
    "CommitOutcomeUnknownError",
    "Connection",
    "Error",
    "InvalidError",
    "Limits",
    "MirroredTable",
    "OutOfMemoryError",
    "Position",
    "PositionMismatchError",
    "Result",
    "Scan",
    "StorageError",
    "Stream",
    "StreamStatus",
    "Table",
    "TableNotFoundError",
    "UnavailableError",
    "UnsupportedError",
    "connect",
    "generate_trips",
    "mirror",
    "stream_kafka",
    "stream_table",
    "write",
]

if TYPE_CHECKING:
    from cowl import spark as spark
else:

    def __getattr__(name: str) -> object:
        if name == "spark":
            return importlib.import_module("cowl.spark")
        raise AttributeError(f"module 'cowl' has no attribute {name!r}")
