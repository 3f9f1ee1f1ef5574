"""Hudi's options, parted into those of the table and those of one read or write."""

from __future__ import annotations

from fnmatch import fnmatch

from cowl import _core
from cowl._arguments import Properties, operation, texts
from cowl.errors import InvalidError

OPERATION = "hoodie.datasource.write.operation"
OVERWRITE_MODE = "hoodie.datasource.overwrite.mode"
QUERY_TYPE = "hoodie.datasource.query.type"
AS_OF = "as.of.instant"
BEGIN = "hoodie.datasource.read.begin.instanttime"
END = "hoodie.datasource.read.end.instanttime"
DUPLICATES = "hoodie.datasource.insert.dup.policy"


class Options:
    def __init__(self, given: Properties, *known: str) -> None:
        """`known` are the options of a read or write that the caller heeds."""
        rest = texts(given)
        shuffles = [key for key in rest if fnmatch(key.lower(), "hoodie.*.shuffle.parallelism")]
        self._parallelism = {key.lower().split(".")[1]: rest.pop(key) for key in shuffles}
        self.table, self.statement = _core.part_options(rest)
        for key in self.statement.keys() - known:
            raise InvalidError(f"the option {key} is not supported here; remove it")

    def operation(self, named: str | None) -> _core.Operation | None:
        found = {operation(name) for name in (named, self.statement.get(OPERATION)) if name}
        if len(found) > 1:
            raise InvalidError(f"op and {OPERATION} name different operations")
        return found.pop() if found else None

    def parallelism(self, op: _core.Operation) -> int:
        """0 if it is not given."""
        word = "insert" if op.name.startswith("overwrite") else op.name.replace("_", "")
        value = self._parallelism.get(word, "0")
        if not value.isdigit():
            raise InvalidError(f"hoodie.{word}.shuffle.parallelism is {value!r}, not a number")
        return int(value)
