"""gpureduce/cuda.h in ctypes. A test compiles the header to check every offset here.

The library loads on first use, and ctypes releases the GIL around each call.
"""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_uint32, c_uint64
from ctypes import c_void_p as c_pointer
from typing import Any

from .. import _library
from .._native import MAX_OUTPUTS


def _fields(*groups: tuple[str, Any]) -> list[tuple[str, Any]]:
    return [(name, kind) for names, kind in groups for name in names.split()]


class Array(ctypes.Structure):
    _fields_ = _fields(
        ("data buffer", c_pointer), ("offset rows cols", c_uint64), ("dtype reserved", c_uint32)
    )


class Input(ctypes.Structure):
    _fields_ = _fields(("array", Array), ("op flags ddof reserved", c_uint32))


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
        ("count", Array),
        ("tables", c_pointer),
        ("table_count", c_uint64),
        ("padding", c_int64),
        ("pad_to heads", c_uint64),
        ("k key_count", c_uint32),
        ("y", Array),
        ("inputs", Input * 8),
    )


class Fault(ctypes.Structure):
    _fields_ = _fields(
        ("code _lock", c_uint32),
        ("position", c_uint64),
        ("value bound", c_int64),
        ("_state", c_uint64),
    )


# Each function's result, then its parameters.
_CUDA: dict[str, tuple[Any, ...]] = {
    "cuda_scratch_size": (c_int, POINTER(Job), POINTER(c_uint64)),
    "cuda_plan_size": (c_uint64, c_uint64, c_uint64),
    "cuda_run": (c_int, POINTER(Job), c_pointer, c_uint64, c_pointer, c_pointer),
    "cuda_check": (c_int, POINTER(Fault)),
    "cuda_last_error": (c_char_p,),
}


@functools.cache
def cuda_library() -> ctypes.CDLL:
    advice = "Install gpureduce with pip on a host that has nvcc"
    library = _library.load("libgpureduce_cuda", advice)
    for suffix, (result, *parameters) in _CUDA.items():
        function = getattr(library, f"gpureduce_{suffix}")
        function.restype, function.argtypes = result, parameters
    return library
