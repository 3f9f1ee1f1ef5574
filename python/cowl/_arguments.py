"""Python's spellings of arguments, in the forms that the library takes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from cowl import _core
from cowl.errors import InvalidError, TableNotFoundError

Location = str | os.PathLike[str]
Columns = str | Sequence[str] | None
Properties = Mapping[str, object] | None
Moment = str | int | datetime | None


@dataclass(frozen=True)
class Limits:
    """What one table, connection or stream may use.

    By default that is a thread a core, 2 GiB, and TMPDIR for rows past it. `memory_bytes` bounds
    Cowl's own work, not the rows that Python holds.
    """

    threads: int = 0
    memory_bytes: int = 0
    spill_dir: Location = ""


def runtime(limits: Limits | None) -> _core.Runtime:
    limits = limits or Limits()
    return _core.Runtime(limits.threads, limits.memory_bytes, os.fspath(limits.spill_dir))


def names(columns: Columns) -> list[str]:
    if isinstance(columns, str):
        return [name.strip() for name in columns.split(",") if name.strip()]
    return list(columns or [])


def texts(properties: Properties) -> dict[str, str]:
    given = (properties or {}).items()
    return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in given if v is not None}


def moment(value: Moment) -> str:
    """Empty, which means the latest, only for None: an unset variable must not come to mean it."""
    if value == "":
        raise InvalidError("the instant is empty; give one, or None for the latest")
    if isinstance(value, datetime):
        return value.isoformat(" ", "milliseconds")
    return "" if value is None else str(value)


def operation(name: str) -> _core.Operation:
    known = _core.Operation.__members__
    spelled = name.lower().replace("-", "_").replace("insert_overwrite", "overwrite")
    if spelled not in known:
        raise InvalidError(f"{name!r} is not an operation; use one of {', '.join(known)}")
    return known[spelled]


def table_options(
    limits: Limits | None,
    options: Properties,
    key: Columns = None,
    ordering: Columns = None,
    partition: Columns = None,
    type: str | None = None,
) -> _core.Options:
    properties = texts(options)
    # Under another spelling than any that is given, so that a contradiction is refused.
    if type is not None:
        properties["Hoodie.Table.Type"] = type
    return _core.Options(runtime(limits), names(key), names(ordering), names(partition), properties)


def open_table(path: Location, options: _core.Options) -> _core.Table:
    try:
        return _core.Table.open(os.fspath(path), options)
    except InvalidError as error:
        if _core.Table.exists(os.fspath(path), options):
            raise
        raise TableNotFoundError(*error.args) from None
