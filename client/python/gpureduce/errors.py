"""An exception for each status that a caller may want to tell apart.

Each is an `Error`, and also the built-in exception that fits, where one does.
"""

from typing import TYPE_CHECKING, NamedTuple

from . import _abi

if TYPE_CHECKING:
    from ._jobs import Pending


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
    """An index, offset, length or split is bad."""

    fault: Fault


class NoMemory(Error, MemoryError):
    """Host or device memory ran out."""


class Limit(Error):
    """One of the daemon's quotas refused the request."""


class NotFound(Error, LookupError):
    """There is no such name."""


class Exists(Error):
    """The name is taken. Only `put(if_absent=True)` meets this, and takes it for success."""


class Denied(Error, PermissionError):
    """The caller may not do that."""


class Stale(Error):
    """An array or a prepared job no longer means what it did."""


class Cancelled(Error):
    """The job was cancelled, and its output is unspecified."""


class Timeout(Error, TimeoutError):
    """The wait ended. If it was for a job, that goes on as `pending`."""

    pending: "Pending | None" = None

    def __reduce__(self) -> tuple[type["Timeout"], tuple[object, ...]]:
        return type(self), self.args  # A job cannot be waited for from another process.


class Unreachable(Error, ConnectionError):
    """No daemon answers at the socket."""


class Disconnected(Error, ConnectionError):
    """The daemon went away before it answered."""


class OutcomeUnknown(Disconnected):
    """The daemon went away, and the request may have taken effect."""


class Restarted(Error):
    """Device memory was lost when the daemon restarted."""


class DeviceFault(Error):
    """The GPU failed or hung."""


class Unsupported(Error):
    """This daemon, back end or version lacks the feature."""


_CLASSES: dict[int, type[Error]] = {
    _abi.Status.INVALID: Invalid,
    _abi.Status.BAD_DATA: BadData,
    _abi.Status.NO_MEMORY: NoMemory,
    _abi.Status.LIMIT: Limit,
    _abi.Status.NOT_FOUND: NotFound,
    _abi.Status.EXISTS: Exists,
    _abi.Status.DENIED: Denied,
    _abi.Status.STALE: Stale,
    _abi.Status.CANCELLED: Cancelled,
    _abi.Status.TIMEOUT: Timeout,
    _abi.Status.UNREACHABLE: Unreachable,
    _abi.Status.DISCONNECTED: Disconnected,
    _abi.Status.OUTCOME_UNKNOWN: OutcomeUnknown,
    _abi.Status.RESTARTED: Restarted,
    _abi.Status.DEVICE_FAULT: DeviceFault,
    _abi.Status.UNSUPPORTED: Unsupported,
}


def from_status(status: int, message: bytes, fault: _abi.Fault | None = None) -> Error:
    error = _CLASSES.get(status, Error)(message.decode(errors="replace"))
    if isinstance(error, BadData) and fault is not None:
        known = fault.code < len(_abi.FAULT_CODES)
        code = _abi.FAULT_CODES[fault.code] if known else str(fault.code)
        error.fault = Fault(code, fault.position, fault.value, fault.bound)
    return error
