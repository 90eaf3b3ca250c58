"""One build of libgpureduce_cuda, loaded by path so that several can be timed side by side."""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

from .device import Array, Device, Dtype
from .settings import BenchError

DETERMINISTIC, ACCUMULATE, SKIP_INVALID = 1, 2, 4
SKIP_NAN, ELEMENTWISE, LOG, ZERO_MASKED, SMALLEST = (1 << bit for bit in range(8, 13))
FAULT_WORDS = 5


class Operation(IntEnum):
    REDUCE = 1
    SCATTER = 2
    SEGMENT = 3
    GATHER = 4
    SOFTMAX = 5
    SCAN = 6
    OFFSETS = 7
    HISTOGRAM = 8
    BINCOUNT = 9
    MAKE_PLAN = 11
    SET = 12
    LOOKUP = 14
    GROUPBY = 22
    TOPK = 23
    ROUTE = 24
    DOT = 25
    HISTOGRAMDD = 26


class Op(IntEnum):
    SUM = 0
    MEAN = 1
    MIN = 3
    MAX = 4
    ARGMIN = 5
    ARGMAX = 6
    VAR = 7
    STD = 8
    LOGSUMEXP = 9
    COUNT = 11
    FIRST = 12
    LAST = 13


class Per(IntEnum):
    WHOLE = 0
    COLUMN = 1
    ROW = 2


class JobArray(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("data", "buffer", "offset", "rows", "cols")),
        *((name, ctypes.c_uint32) for name in ("dtype", "reserved")),
    )

    @classmethod
    def of(cls, array: Array) -> "JobArray":
        return cls(data=array.address, rows=array.rows, cols=array.cols, dtype=array.dtype)


class JobInput(ctypes.Structure):
    _fields_ = (
        ("array", JobArray),
        *((name, ctypes.c_uint32) for name in ("op", "flags", "ddof", "reserved")),
    )


class JobOutput(ctypes.Structure):
    _fields_ = (
        ("array", JobArray),
        ("stride", ctypes.c_uint64),
        ("leading_zero", ctypes.c_uint32),
        ("reserved", ctypes.c_uint32),
    )


class Job(ctypes.Structure):
    """gpureduce_job."""

    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("size", "operation", "op", "per", "flags", "ddof")),
        *((name, JobArray) for name in ("x", "index", "gather", "weights", "offsets", "lengths")),
        *((name, JobArray) for name in ("out", "positions")),
        ("groups", ctypes.c_uint64),
        *((name, ctypes.c_double) for name in ("fill", "lo", "hi")),
        ("align", ctypes.c_uint64),
        ("outputs", JobOutput * 8),
        ("count", JobArray),
        ("tables", ctypes.POINTER(JobArray)),
        ("table_count", ctypes.c_size_t),
        ("padding", ctypes.c_int64),
        *((name, ctypes.c_uint64) for name in ("pad_to", "heads")),
        *((name, ctypes.c_uint32) for name in ("k", "key_count")),
        ("y", JobArray),
        ("inputs", JobInput * 8),
    )


def job_of(operation: Operation, **fields: Array | float | None) -> Job:
    job = Job(size=ctypes.sizeof(Job), operation=operation)
    for name, value in fields.items():
        if value is not None:
            setattr(job, name, JobArray.of(value) if isinstance(value, Array) else value)
    return job


def in_table(job: Job, table: Array) -> Job:
    job.tables, job.table_count = ctypes.pointer(JobArray.of(table)), 1
    return job


class Library:
    def __init__(self, name: str, path: Path, device: Device) -> None:
        try:
            self.library = ctypes.CDLL(str(path))
        except OSError as error:
            raise BenchError(str(error)) from error
        self.library.gpureduce_cuda_last_error.restype = ctypes.c_char_p
        self.library.gpureduce_cuda_plan_size.restype = ctypes.c_uint64
        self.name = name
        self.device = device
        self.fault = device.array(f"fault {name}", Dtype.I64, FAULT_WORDS)
        device.call("set", self.fault, 0, self.fault.bytes)

    def require(self, status: int) -> None:
        if status:
            raise BenchError(self.library.gpureduce_cuda_last_error().decode())

    def bind(self, job: Job, slot: str = "") -> Callable[[], None]:
        """Gives the job scratch memory full of rubbish, as the library allows.

        Jobs of one operation share that memory, so those of different sizes need a slot each.
        """
        size = ctypes.c_uint64()
        self.require(
            self.library.gpureduce_cuda_scratch_size(ctypes.byref(job), ctypes.byref(size))
        )
        scratch = self.device.memory(f"scratch {self.name} {job.operation} {slot}", size.value)
        self.device.call("set", scratch, 0xA5, size.value)
        rest = (scratch, size.value, self.fault.address, self.device.stream)
        arguments = (ctypes.byref(job), *map(ctypes.c_uint64, rest))
        return lambda: self.require(self.library.gpureduce_cuda_run(*arguments))

    def plan(self, index: Array, groups: int) -> tuple[Array, Callable[[], None]]:
        """The memory for a plan, and the call that builds it."""
        size = self.library.gpureduce_cuda_plan_size(*map(ctypes.c_uint64, (index.rows, groups)))
        plan = Array(self.device.memory(f"plan {self.name}", size), Dtype.PLAN, index.rows, groups)
        return plan, self.bind(job_of(Operation.MAKE_PLAN, index=index, out=plan))

    def check_fault(self) -> None:
        fault = self.device.download(self.fault)
        if status := self.library.gpureduce_cuda_check(ctypes.c_void_p(fault.ctypes.data)):
            self.device.call("set", self.fault, 0, self.fault.bytes)
            self.require(status)
