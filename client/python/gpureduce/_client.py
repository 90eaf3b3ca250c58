"""The client: a connection, its memory, and the daemon's named arrays."""

import ctypes
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _abi
from ._arrays import (
    DTYPES,
    DeviceArray,
    DType,
    HostArray,
    Plan,
    dtype_number,
    open_shaped,
    shared_array,
    widened,
)
from ._connection import Connection, check
from ._job_builder import Input, read_operand
from ._jobs import Job, Operand, Placement, Prepared
from ._operations import Jobs, Operations, count_groups
from ._rules import Shape, as_matrix, c_string, whole
from .errors import Exists, Invalid

Access = Literal["none", "read", "write"]
_ACCESS_FLAGS = {"none": 0, "read": _abi.OTHERS_READ, "write": _abi.OTHERS_WRITE}


class Info(NamedTuple):
    socket: str
    version: str
    backend: str
    reason: str
    device: str
    device_bytes: int
    epoch: int
    rings: bool


class Stat(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


class Entry(NamedTuple):
    """A named array. A plan has no dtype, and the shape (entries, rows)."""

    name: str
    uid: int
    others: Access
    dtype: DType | None
    shape: Shape
    nbytes: int


def _shape(shape: int | Sequence[int]) -> Shape:
    sizes = shape if isinstance(shape, Sequence) else [shape]
    return tuple(whole("a size in shape", size) for size in sizes)


def _entry(entry: _abi.Entry) -> Entry:
    others: Access = "read" if entry.flags & _abi.OTHERS_READ else "none"
    vector = entry.cols == 1 and entry.dtype != _abi.PLAN
    return Entry(
        os.fsdecode(entry.name),
        entry.uid,
        "write" if entry.flags & _abi.OTHERS_WRITE else others,
        DTYPES.get(entry.dtype),
        (entry.rows,) if vector else (entry.rows, entry.cols),
        entry.bytes,
    )


class Client(Operations[Any]):
    """A connection to the daemon. Threads may share it, and it works after fork or pickling.

    `socket` defaults to $GPUREDUCE_SOCKET and then the standard paths. `label` names the client in
    the daemon's statistics. `timeout` bounds each blocking call, in seconds.
    """

    _shared = False

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        label: str | None = None,
        timeout: float | None = None,
        rings: bool = True,
        spin: bool = True,
        reconnect: bool = True,
    ) -> None:
        if timeout is not None and not 0 < timeout < 2**40:
            raise Invalid(f"timeout is {timeout}, but it must be positive and finite, or None")
        options = _abi.Options(
            size=ctypes.sizeof(_abi.Options),
            flags=(0 if rings else _abi.NO_RINGS)
            | (0 if spin else _abi.NO_SPIN)
            | (0 if reconnect else _abi.NO_RECONNECT),
            socket=None if socket is None else c_string("socket", socket),
            label=None if label is None else c_string("label", label),
            timeout_ms=math.ceil((timeout or 0) * 1000),
        )
        self._connection = Connection(options)
        self._library = self._connection.library
        self._again = functools.partial(
            Client,
            socket,
            label=label,
            timeout=timeout,
            rings=rings,
            spin=spin,
            reconnect=reconnect,
        )
        self.jobs = Jobs(self._connection)
        """The same operations, each giving a `Job` to submit or prepare."""

    def close(self) -> None:
        """Frees all but named arrays in the daemon. NumPy arrays keep their values."""
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Staging memory refers to its connection, which would otherwise await the collector.
        if hasattr(self, "_connection"):
            self._connection.spare.clear()

    def __reduce__(self) -> tuple[Callable[[], "Client"], tuple[()]]:
        return self._again, ()

    def _deliver(self, job: Job) -> Any:
        return job.run()

    def info(self) -> Info:
        info = _abi.Info(size=ctypes.sizeof(_abi.Info))
        with self._connection as handle:
            check(self._library.gpureduce_get_info(handle, info))
            words = (info.socket, info.version, info.backend, info.reason, info.device)
        socket, version, backend, reason, device = (os.fsdecode(word or b"") for word in words)
        return Info(
            socket,
            version,
            backend,
            reason,
            device,
            info.device_bytes,
            info.epoch,
            bool(info.rings),
        )

    def stats(self) -> list[Stat]:
        """The daemon's counters."""
        stats = []

        def visit(_: int, name: bytes, labels: Any, value: float) -> None:
            words: list[str] = []
            while labels[len(words)] is not None:
                words.append(os.fsdecode(labels[len(words)]))
            stats.append(
                Stat(name.decode(), dict(zip(words[::2], words[1::2], strict=True)), value)
            )

        self._connection.call(self._library.gpureduce_stats, _abi.StatVisitor(visit), None)
        return stats

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> HostArray:
        """A NumPy array of zeros in shared memory. Jobs use it, or a dense view of it, in place."""
        dtype_number("dtype", dtype)
        return shared_array(self._connection, _shape(shape), np.dtype(dtype))

    def share(self, source: ArrayLike) -> HostArray:
        """A copy of `source` in shared memory."""
        values = widened("source", source)
        array = self.empty(values.shape, values.dtype)
        array[...] = values
        return array

    def device_zeros(
        self, shape: int | Sequence[int], dtype: DTypeLike = np.float32
    ) -> DeviceArray:
        """An array of zeros in the daemon's device memory, private to this client."""
        sizes, array = _shape(shape), _abi.Array()
        rows, cols = as_matrix(sizes)
        number = dtype_number("dtype", dtype)
        new = self._library.gpureduce_array_new
        self._connection.call(new, _abi.DEVICE, number, rows, whole("columns", cols), array)
        result = DeviceArray(self, array)
        result.shape, result.dtype = sizes, np.dtype(dtype)
        return result

    def to_device(self, source: ArrayLike) -> DeviceArray:
        """A copy of `source` in the daemon's device memory, private to this client."""
        values = widened("source", source)
        result = self.device_zeros(values.shape, values.dtype)
        self.copy(values, out=result)
        return result

    def plan(self, index: Input, rows: int | None = None, *, skip_invalid: bool = False) -> Plan:
        """Sorts an index once, for any number of `scatter` and `softmax` jobs."""
        slot, plan = _abi.Array(), _abi.Array()
        array = read_operand("index", slot, index, integers=True)
        rows = count_groups("rows", rows, array)
        flags = _abi.SKIP_INVALID if skip_invalid else 0
        operand = Operand("index", slot, array)
        self._call_with(operand, self._library.gpureduce_plan_new, slot, rows, flags, plan)
        return Plan(self, plan)

    def prepare(self, *jobs: Job) -> Prepared:
        """Validates and captures a chain of jobs from `client.jobs`, to replay with fresh data."""
        return Prepared(self._connection, jobs)

    def put(
        self, name: str, source: Input | Plan, *, others: Access = "none", if_absent: bool = False
    ) -> Any:
        """Gives a copy of `source` a name on the device, and opens it with the same axes.

        It replaces an array of that name in one step, or with `if_absent` leaves it as it is.
        `others` is what other users may do with it.
        """
        if others not in _ACCESS_FLAGS:
            raise Invalid(f"others is {others!r}, but it must be 'none', 'read' or 'write'")
        flags = _ACCESS_FLAGS[others] | (_abi.IF_ABSENT if if_absent else 0)
        slot = _abi.Array()
        operand = Operand("source", slot, read_operand("source", slot, source))
        try:
            self._call_with(
                operand, self._library.gpureduce_put, c_string("name", name), slot, flags
            )
        except Exists:
            if not if_absent:
                raise
        return open_shaped(self, name, getattr(operand.array, "shape", ()))

    def open(self, name: str) -> Any:
        """The `DeviceArray` or `Plan` of that name. "1000/table" is one of user 1000's."""
        array = _abi.Array()
        self._connection.call(self._library.gpureduce_open, c_string("name", name), array)
        return (Plan if array.dtype == _abi.PLAN else DeviceArray)(self, array, name)

    def get(self, source: str | DeviceArray, *, reset: bool = False) -> HostArray:
        """Copies an array from the device. With `reset`, zeroes it in the same step."""
        array = self.open(source) if isinstance(source, str) else source
        return np.asarray(self.copy(array, reset=reset))

    def remove(self, name: str) -> None:
        self._connection.call(self._library.gpureduce_remove, c_string("name", name))

    def names(self) -> list[Entry]:
        """The named arrays that this user may read."""
        entries: list[Entry] = []
        visit = _abi.EntryVisitor(lambda _, entry: entries.append(_entry(entry.contents)))
        self._connection.call(self._library.gpureduce_list, visit, None)
        return entries

    def _call_with(
        self, operand: Operand, function: Callable[..., int], *arguments: object
    ) -> None:
        """A blocking call of the library that reads one array."""
        placement = Placement(self._connection, [operand])
        placement.call(function, *arguments)
        placement.finish()
