"""The public C headers in ctypes. A test compiles them to check every number and offset here.

The libraries load on first use, and ctypes releases the GIL around each call.
"""

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_uint64
from ctypes import c_void_p as c_pointer
from enum import IntEnum
from pathlib import Path
from typing import Any

SO_VERSION = 0
MAX_OUTPUTS = 8


class Status(IntEnum):
    INVALID = 1
    BAD_DATA = 2
    NO_MEMORY = 3
    LIMIT = 4
    NOT_FOUND = 5
    EXISTS = 6
    DENIED = 7
    STALE = 8
    CANCELLED = 9
    TIMEOUT = 10
    UNREACHABLE = 11
    DISCONNECTED = 12
    OUTCOME_UNKNOWN = 13
    RESTARTED = 14
    DEVICE_FAULT = 15
    UNSUPPORTED = 17


F32, F64, F16, BF16, I32, I64, PLAN = range(1, 8)
REDUCE, SCATTER, SEGMENT, GATHER, SOFTMAX, SCAN = range(1, 7)
OFFSETS, HISTOGRAM, BINCOUNT, COPY, MAKE_PLAN = range(7, 12)
WHOLE, PER_COLUMN, PER_ROW = range(3)
HOST, DEVICE = range(2)
DETERMINISTIC, ACCUMULATE, SKIP_INVALID, EXCLUSIVE, REVERSE, RESET = (1 << n for n in range(6))
NO_RINGS, NO_SPIN, NO_RECONNECT = (1 << n for n in range(24, 27))
OTHERS_READ, OTHERS_WRITE, IF_ABSENT = (1 << n for n in range(16, 19))

# A word's position is its number.
OPERATORS = ("sum", "mean", "prod", "min", "max", "argmin", "argmax", "var", "std", "logsumexp")
FAULT_CODES = (
    "none",
    "index",
    "gather",
    "lookup",
    "bin",
    "offset_start",
    "offset_order",
    "offset_end",
    "length_negative",
    "length_long",
    "length_short",
    "split_negative",
    "split_align",
    "split_overflow",
)


def _fields(*groups: tuple[str, Any]) -> list[tuple[str, Any]]:
    return [(name, kind) for names, kind in groups for name in names.split()]


class Array(ctypes.Structure):
    _fields_ = _fields(
        ("data buffer", c_pointer), ("offset rows cols", c_uint64), ("dtype reserved", c_uint32)
    )


class OffsetsOutput(ctypes.Structure):
    _fields_ = _fields(("array", Array), ("stride", c_uint64), ("leading_zero reserved", c_uint32))


class Job(ctypes.Structure):
    _fields_ = _fields(
        ("size operation op per flags ddof", c_uint32),
        ("x index gather weights offsets lengths out positions", Array),
        ("groups", c_uint64),
        ("fill lo hi", c_double),
        ("align", c_uint64),
        ("outputs", OffsetsOutput * MAX_OUTPUTS),
    )


class Fault(ctypes.Structure):
    _fields_ = _fields(
        ("code _lock", c_uint32),
        ("position", c_uint64),
        ("value bound", c_int64),
        ("_state", c_uint64),
    )


class Options(ctypes.Structure):
    _fields_ = _fields(
        ("size flags", c_uint32), ("socket label", c_char_p), ("timeout_ms", c_int64)
    )


class Info(ctypes.Structure):
    _fields_ = _fields(
        ("size rings", c_uint32),
        ("epoch", c_uint64),
        ("socket version backend reason device", c_char_p),
        ("device_bytes", c_uint64),
    )


class Entry(ctypes.Structure):
    _fields_ = _fields(
        ("size flags", c_uint32),
        ("name", c_char_p),
        ("uid dtype", c_uint32),
        ("rows cols bytes", c_uint64),
    )


StatVisitor = ctypes.CFUNCTYPE(None, c_pointer, c_char_p, POINTER(c_char_p), c_double)
EntryVisitor = ctypes.CFUNCTYPE(None, c_pointer, POINTER(Entry))

# Each function's result, then its parameters.
_CLIENT: dict[str, tuple[Any, ...]] = {
    "last_error": (c_char_p,),
    "last_fault": (POINTER(Fault),),
    "job_output": (c_int, POINTER(Job), c_uint64, POINTER(Array)),
    "connect": (c_int, POINTER(Options), POINTER(c_pointer)),
    "close": (None, c_pointer),
    "get_info": (c_int, c_pointer, POINTER(Info)),
    "stats": (c_int, c_pointer, StatVisitor, c_pointer),
    "buffer_from_memfd": (c_int, c_pointer, c_int, POINTER(c_pointer)),
    "buffer_free": (None, c_pointer),
    "array_new": (c_int, c_pointer, c_int, c_int, c_uint64, c_uint64, POINTER(Array)),
    "plan_new": (c_int, c_pointer, POINTER(Array), c_uint64, c_uint32, POINTER(Array)),
    "submit": (c_int, c_pointer, POINTER(Job), POINTER(c_uint64)),
    "wait": (c_int, c_pointer, c_uint64, c_int64),
    "cancel": (c_int, c_pointer, c_uint64),
    "prepare": (c_int, c_pointer, POINTER(Job), c_size_t, POINTER(c_pointer)),
    "submit_run": (c_int, c_pointer, POINTER(c_uint64)),
    "prepared_free": (None, c_pointer),
    "put": (c_int, c_pointer, c_char_p, POINTER(Array), c_uint32),
    "open": (c_int, c_pointer, c_char_p, POINTER(Array)),
    "remove": (c_int, c_pointer, c_char_p),
    "list": (c_int, c_pointer, EntryVisitor, c_pointer),
}
_CUDA: dict[str, tuple[Any, ...]] = {
    "cuda_scratch_size": (c_int, POINTER(Job), POINTER(c_uint64)),
    "cuda_plan_size": (c_uint64, c_uint64, c_uint64),
    "cuda_run": (c_int, POINTER(Job), c_pointer, c_uint64, c_pointer, c_pointer),
    "cuda_check": (c_int, POINTER(Fault)),
    "cuda_last_error": (c_char_p,),
}


def _find(file: str) -> str:
    """A folder that the user names is final; otherwise the wheel's, a build's, or the system's."""
    if named := os.environ.get("GPUREDUCE_LIBRARY_DIR"):
        return str(Path(named, file).absolute())
    folders = [Path(__file__).parent / "lib"]
    if programs := os.environ.get("GPUREDUCE_BIN"):
        folders.append(Path(programs).absolute().parent / "lib")
    return next((str(folder / file) for folder in folders if (folder / file).exists()), file)


def _load(name: str, functions: dict[str, tuple[Any, ...]], advice: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(_find(f"{name}.so.{SO_VERSION}"))
    except OSError as error:
        raise ImportError(
            f"{error}. {advice}, or set GPUREDUCE_LIBRARY_DIR to the folder that holds {name}."
        ) from None
    for suffix, (result, *parameters) in functions.items():
        function = getattr(library, f"gpureduce_{suffix}")
        function.restype, function.argtypes = result, parameters
    return library


@functools.cache
def client_library() -> ctypes.CDLL:
    return _load("libgpureduce", _CLIENT, "Install gpureduce with pip")


@functools.cache
def cuda_library() -> ctypes.CDLL:
    return _load("libgpureduce_cuda", _CUDA, "Install gpureduce with pip on a host that has nvcc")
