"""The compiled extension, whose source is in client/python/native.

Its numbers are those of the C headers, without the prefix GPUREDUCE_.
"""

from typing import Any, Generic, TypeVar

from typing_extensions import Self

_Result = TypeVar("_Result")

MAX_INPUTS: int
MAX_OUTPUTS: int
MAX_KEYS: int
INVALID: int
BAD_DATA: int
NO_MEMORY: int
LIMIT: int
NOT_FOUND: int
EXISTS: int
DENIED: int
STALE: int
CANCELLED: int
TIMEOUT: int
UNREACHABLE: int
DISCONNECTED: int
OUTCOME_UNKNOWN: int
RESTARTED: int
DAMAGED: int
DEVICE_FAULT: int
UNSUPPORTED: int
F32: int
F64: int
F16: int
BF16: int
I32: int
I64: int
PLAN: int
INT8: int
INT4: int
PER_COLUMN: int
PER_ROW: int
HOST: int
DEVICE: int
SUM: int
MEAN: int
MAX: int
WEIGHTED_MEAN: int
DETERMINISTIC: int
ACCUMULATE: int
SKIP_INVALID: int
EXCLUSIVE: int
REVERSE: int
RESET: int
ZERO_INVALID: int
SKIP_PADDING: int
SKIP_NAN: int
ELEMENTWISE: int
LOG: int
ZERO_MASKED: int
SMALLEST: int
UNSIGNED: int
TABLE: int
KEYED: int
NO_RINGS: int
NO_SPIN: int
NO_RECONNECT: int
OTHERS_READ: int
OTHERS_WRITE: int
IF_ABSENT: int
PERSIST: int
NO_PERSIST: int
REFUSED: int
OPERATIONS: dict[str, int]  # Each operation's number, by its word in the table of operations.
OPERATORS: tuple[str, ...]
FAULT_CODES: tuple[str, ...]

# The roles of a job's arrays. PICKS is the field `gather`, and BOUNDS is `offsets`. The k-th of a
# job's `outputs` has the role OUTPUTS + k, and likewise for `inputs`. ROLES has each role's name.
X: int
INDEX: int
PICKS: int
WEIGHTS: int
BOUNDS: int
LENGTHS: int
Y: int
OUT: int
POSITIONS: int
COUNT: int
OUTPUTS: int
INPUTS: int
ROLES: tuple[str, ...]

class Request(Generic[_Result]):
    """A use of the connection that has not started yet."""

    def run(self) -> _Result: ...
    # Runs until it would sleep, and gives the descriptor (or -1) to wait for, whether for writing
    # too, and the most seconds to wait. It gives None once the request has ended.
    def step(self) -> tuple[int, bool, float] | None: ...
    def stop(self) -> None: ...
    def result(self) -> _Result: ...

class Handle:
    """A buffer or a prepared chain, which is freed with its last reference."""

    connection: Connection
    freed: bool
    address: int
    dtype: int
    rows: int
    cols: int
    flags: int
    max_rows: int
    def free(self) -> None: ...

class Connection:
    socket: str
    pinned_limit: int
    timeout_ms: int
    def __new__(cls, timeout_ms: int, /) -> Self: ...
    def connect(self, socket: bytes | None, label: bytes | None, flags: int, /) -> Request[bool]: ...
    def close(self) -> None: ...
    # One row: the fields of `Info`, and then the limit on pinned bytes.
    def info(self) -> Request[list[list[Any]]]: ...
    # A row for each counter: its name, its value, and the name and value of each label.
    def stats(self) -> Request[list[list[Any]]]: ...
    # A row for each name: name, uid, flags, dtype, rows, columns and bytes.
    def names(self) -> Request[list[list[Any]]]: ...
    def allocate(self, memory: int, dtype: int, rows: int, cols: int, /) -> Request[Handle]: ...
    def open(self, name: bytes, /) -> Request[Handle]: ...
    def create_table(
        self, name: bytes, flags: int, dtype: int, rows: int, width: int, max_rows: int, /
    ) -> Request[Handle]: ...
    def save(self, name: bytes | None, /) -> Request[bool]: ...
    def restore(self, name: bytes, /) -> Request[bool]: ...
    def remove(self, name: bytes, /) -> Request[bool]: ...
    # Puts the job's x.
    def put(self, source: Job, name: bytes, flags: int, /) -> Request[bool]: ...
    # Sorts the job's index, with the job's groups and flags.
    def plan(self, source: Job, /) -> Request[Handle]: ...
    def prepare(self, *jobs: Job) -> Request[Handle]: ...
    def fileno(self) -> int: ...
    # The tickets of the jobs that have ended since the last call. It never waits.
    def answered(self) -> list[int]: ...

class Job:
    connection: Connection
    shared: bool
    flags: int
    per: int
    groups: int
    lo: float
    hi: float
    align: int
    padding: int
    pad_to: int
    heads: int
    k: int
    key_count: int
    like: tuple[int, int, int]  # What infer() gave.
    result: Any
    scalar: bool
    copies: tuple[tuple[Any, Any], ...] | None
    def __new__(
        cls,
        connection: Connection,
        shared: bool,
        operation: int,
        op: int = 0,
        flags: int = 0,
        fill: float = 0,
        ddof: int = 0,
        /,
    ) -> Self: ...
    # Takes a plain, dense NumPy array of one of the daemon's types, and refuses anything else.
    # With `holds`, the array is the bits of that type.
    def place(self, role: int, array: object, holds: int = 0, /) -> bool: ...
    # A part is a buffer's handle, and then a byte offset and a shape unless it is a plan.
    def place_part(self, role: int, part: tuple[Any, ...], /) -> None: ...
    def place_tables(self, parts: list[tuple[Any, ...]], /) -> None: ...
    def reshape(self, role: int, rows: int, cols: int, /) -> None: ...
    def scale(self, output: int, stride: int, leading_zero: bool, /) -> None: ...
    def fold(self, input: int, op: int, flags: int, ddof: int, /) -> None: ...
    # Checks the inputs, and gives the type, rows and columns of the result.
    def infer(self, groups: int, /) -> tuple[int, int, int]: ...

# Each method takes plain arrays itself. It passes any other call on to the subclass's method of the
# same name with a leading underscore.
class Builder(Job):
    # Adds x, and returns it as an array.
    def values(self, x: object, /, integers: bool = False) -> Any: ...
    # Adds an input unless it is None, and returns it as an array or a plan.
    def read(self, role: int, source: object, /, integers: bool = False, name: str = "") -> Any: ...
    # Adds the numbers of the rows to gather, unless they are None.
    def picks(self, role: int, source: object, /) -> None: ...
    # Adds the output, which is `out` or a new one. Unless infer() was called, it calls infer(0).
    def finish(self, shape: tuple[int, ...], out: object, positions: object = None, /) -> Self: ...

class Pending:
    _ticket: int
    # Takes a job, or a prepared chain and then its jobs.
    def __new__(cls, *parts: Job | Handle) -> Self: ...
    def wait(self, timeout: float | None = None) -> Any: ...
    def done(self) -> bool: ...
    def cancel(self) -> None: ...
    def _submit(self) -> Self: ...
    def _run(self) -> Any: ...
    # After `error` has ended a call: hands this object to it if the job took values by a reset, or
    # else abandons the job, unless the error is this job's Timeout.
    def _give_up(self, error: BaseException, cancel: bool = False, /) -> None: ...
    def _time_out(self) -> None: ...
    # These two give None rather than sleep.
    def _try_send(self) -> bool | None: ...
    def _try_result(self) -> Any: ...
    def _sending(self) -> Request[bool]: ...
    def _receiving(self) -> Request[bool]: ...
    # None if the job has not ended.
    def _result(self) -> Any: ...

def before_fork() -> None: ...
def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...
def relabel_bfloat16(capsule: object, /) -> bool: ...
