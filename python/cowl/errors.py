"""What Cowl raises. After any but CommitOutcomeUnknownError, a failed write has changed nothing."""

from __future__ import annotations


class Error(Exception):
    """The base of all. `row` is the input row to blame, counted from 0, if there is one."""

    row: int | None = None


class InvalidError(Error, ValueError):
    """Bad rows, options or SQL, or a damaged table."""


class TableNotFoundError(InvalidError):
    """There is no Hudi table at the path."""


class AlreadyExistsError(Error):
    """The table, or the name, is taken."""


class UnsupportedError(Error, NotImplementedError):
    """A feature that Cowl lacks, or could not preserve."""


class StorageError(Error, OSError):
    """A disk or a server refused."""


class UnavailableError(StorageError):
    """A server could not be reached. Trying again later may work."""


class OutOfMemoryError(Error, MemoryError):
    """The work does not fit in the memory limit."""


class CancelledError(Error):
    """The work was stopped before its end."""


class CommitConflictError(Error):
    """Another writer changed the same files first. Write again."""


class CommitOutcomeUnknownError(Error):
    """Storage never confirmed the commit. Check the timeline before writing again."""


class PositionMismatchError(Error):
    """A source position was not the expected one: another copy of the job has committed."""
