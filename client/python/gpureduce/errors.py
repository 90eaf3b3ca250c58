"""An exception for each status that a caller may want to tell apart.

Each is an `Error`, and also the built-in exception that fits, where one does.
"""

from typing import NamedTuple

from . import _native


class Fault(NamedTuple):
    """The first bad value that a job met, and the bound that it broke."""

    code: str
    position: int
    value: int
    bound: int


class Error(Exception):
    """A request failed."""


class Invalid(Error, ValueError):
    """An argument breaks a rule of type, shape or range."""


class BadData(Error, ValueError):
    """An index, id, offset, length, split or edge is bad, or a row cannot be quantised."""

    fault: Fault


class NoMemory(Error, MemoryError):
    """Host or device memory ran out."""


class Limit(Error):
    """One of the daemon's quotas refused the request."""


class NotFound(Error, LookupError):
    """There is no such name."""


class Exists(Error):
    """The name is taken. Only a call with `if_absent` meets this, and then opens the name."""


class Denied(Error, PermissionError):
    """The caller may not do that."""


class Stale(Error):
    """An array or a prepared job no longer means what it did."""


class Cancelled(Error):
    """The job was cancelled, and its output is unspecified."""


class Timeout(Error, TimeoutError):
    """The wait ended. If it was for a job, that goes on as `pending`."""

    pending: _native.Pending | None = None

    def __reduce__(self) -> tuple[type["Timeout"], tuple[object, ...]]:
        return type(self), self.args  # A job cannot be waited for from another process.


class Unreachable(Error, ConnectionError):
    """No daemon answers at the socket."""


class Disconnected(Error, ConnectionError):
    """The daemon went away before it answered."""


class OutcomeUnknown(Disconnected):
    """The daemon went away, and the request may have taken effect."""


class Restarted(Error):
    """Device memory, or a write to a persistent name, was lost when the daemon restarted."""


class Damaged(Error):
    """A persistent name is half written or cannot be loaded. Restore, replace or remove it."""


class DeviceFault(Error):
    """The GPU failed or hung."""


class Unsupported(Error):
    """This daemon, back end or version lacks the feature."""


_CLASSES: dict[int, type[Error]] = {
    _native.INVALID: Invalid,
    _native.BAD_DATA: BadData,
    _native.NO_MEMORY: NoMemory,
    _native.LIMIT: Limit,
    _native.NOT_FOUND: NotFound,
    _native.EXISTS: Exists,
    _native.DENIED: Denied,
    _native.STALE: Stale,
    _native.CANCELLED: Cancelled,
    _native.TIMEOUT: Timeout,
    _native.UNREACHABLE: Unreachable,
    _native.DISCONNECTED: Disconnected,
    _native.OUTCOME_UNKNOWN: OutcomeUnknown,
    _native.RESTARTED: Restarted,
    _native.DAMAGED: Damaged,
    _native.DEVICE_FAULT: DeviceFault,
    _native.UNSUPPORTED: Unsupported,
}


def from_status(status: int, message: str, fault: tuple[int, int, int, int] | None = None) -> Error:
    error = _CLASSES.get(status, Error)(message)
    if isinstance(error, BadData) and fault is not None:
        code, words = fault[0], _native.FAULT_CODES
        error.fault = Fault(words[code] if code < len(words) else str(code), *fault[1:])
    return error
