"""The GPU through libgpureduce_bench: arrays, seeded inputs, references and the comparison.

Memory is kept by name and reused from case to case, since allocating gigabytes takes longer than
most cases do.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .settings import BenchError, SkippedError

DISTRIBUTIONS = ("uniform", "skewed", "sorted", "equal")


class Dtype(IntEnum):
    F32 = 1
    F64 = 2
    F16 = 3
    BF16 = 4
    I32 = 5
    I64 = 6
    PLAN = 7
    INT8 = 8
    INT4 = 9


# NumPy has no bf16, so its bits travel as i16.
TYPESTR = {
    Dtype.F32: "<f4",
    Dtype.F64: "<f8",
    Dtype.F16: "<f2",
    Dtype.BF16: "<i2",
    Dtype.I32: "<i4",
    Dtype.I64: "<i8",
}


@dataclass(frozen=True)
class Array:
    address: int
    dtype: Dtype
    rows: int
    cols: int = 1

    @property
    def count(self) -> int:
        return self.rows * self.cols

    @property
    def bytes(self) -> int:
        return self.count * int(TYPESTR[self.dtype][2:])

    def part(self, first: int, rows: int) -> "Array":
        return replace(self, address=self.address + replace(self, rows=first).bytes, rows=rows)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        shape = (self.rows,) if self.cols == 1 else (self.rows, self.cols)
        return {
            "shape": shape,
            "typestr": TYPESTR[self.dtype],
            "data": (self.address, False),
            "version": 2,
        }


class Tolerance(NamedTuple):
    """A sum of n values may be off by per_entry * n + per_root * sqrt(n) + relative * |sum|."""

    per_entry: float = 0
    per_root: float = 0
    relative: float = 0


# The values have mean 0, so a running sum grows as sqrt(n), and its rounding errors, which are as
# often up as down, add to about eps * n. That bound still notices one lost entry in a million.
EXACT = Tolerance()
ANY_ORDER = Tolerance(per_entry=4 * 2**-23)
BLOCKED = Tolerance(per_root=1e-4)


class Expected(NamedTuple):
    values: Array
    counts: Array | None  # of the entries behind each row; None for a running sum
    tolerance: Tolerance


def native(argument: object) -> object:
    """Every scalar parameter of the library is 64 bits wide, as a pointer is."""
    if isinstance(argument, Array):
        return ctypes.c_void_p(argument.address)
    return ctypes.c_uint64(argument) if isinstance(argument, int) else argument


def cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


class Device:
    def __init__(self, library: Path) -> None:
        if not library.exists():
            raise SkippedError(f"{library} is missing; it is built where nvcc is")
        self.library = ctypes.CDLL(str(library))
        self.library.bench_error_text.restype = ctypes.c_char_p
        self.slots: dict[str, tuple[int, int]] = {}
        name = ctypes.create_string_buffer(256)
        facts = (ctypes.c_uint64 * 4)()
        try:
            self.call("open", name, len(name), facts)
        except BenchError as error:
            raise SkippedError(f"there is no usable GPU ({error})") from error
        self.card = name.value.decode()
        self.stream: int = facts[0]
        self.cache_bytes: int = facts[1]
        self.versions = {
            "CUDA and CUB": cuda_version(facts[2]),
            "driver API": cuda_version(facts[3]),
        }

    def bind(self, name: str, *arguments: object) -> Callable[[], None]:
        function = getattr(self.library, f"bench_{name}")
        converted = [native(argument) for argument in arguments]

        def call() -> None:
            if error := function(*converted):
                raise BenchError(f"{name}: {self.library.bench_error_text(error).decode()}")

        return call

    def call(self, name: str, *arguments: object) -> None:
        self.bind(name, *arguments)()

    def memory(self, slot: str, size: int) -> int:
        """The slot's address. Asking for more than it holds ends every array made from it."""
        address, held = self.slots.get(slot, (0, -1))
        if held < size:
            self.slots.pop(slot, None)
            self.call("free", address)
            held = 1 << max(size - 1, 255).bit_length()
            fresh = ctypes.c_uint64()
            self.call("allocate", ctypes.byref(fresh), held)
            address = fresh.value
            self.slots[slot] = (address, held)
        return address

    def array(self, slot: str, dtype: Dtype, rows: int, cols: int = 1) -> Array:
        shape = Array(0, dtype, rows, cols)
        return replace(shape, address=self.memory(slot, shape.bytes))

    def upload(self, slot: str, dtype: Dtype, values: NDArray[Any]) -> Array:
        host = np.ascontiguousarray(values, TYPESTR[dtype])
        array = self.array(slot, dtype, len(host))
        self.call("copy", array, host.ctypes.data, array.bytes)
        self.call("wait")
        return array

    def download(self, array: Array) -> NDArray[Any]:
        host = np.empty(array.count, TYPESTR[array.dtype])
        self.call("copy", host.ctypes.data, array, array.bytes)
        self.call("wait")
        return host

    def poison(self, array: Array) -> None:
        self.call("set", array, 0xFF, array.bytes)

    def cub(self, name: str, *arguments: object) -> Callable[[], None]:
        """Binds a CUB algorithm to its scratch memory."""
        size = ctypes.c_uint64()
        self.call(f"cub_{name}", None, ctypes.byref(size), *arguments)
        scratch = self.memory(f"cub {name}", size.value)
        return self.bind(f"cub_{name}", scratch, ctypes.byref(size), *arguments)

    def values(self, rows: int, cols: int = 1, dtype: Dtype = Dtype.F32) -> Array:
        x = self.array("x", dtype, rows, cols)
        self.call("draw_values", x, dtype, x.count, 1)
        return x

    def index(self, entries: int, rows: int, distribution: str, slot: str = "index") -> Array:
        if distribution == "sorted":
            return self.sorted(self.index(entries, rows, "uniform", "unsorted"), slot)
        index = self.array(slot, Dtype.I32, entries)
        if distribution == "equal":
            self.call("repeat_index", index, entries, rows // 2)
        else:
            seed = sum(slot.encode())
            self.call("draw_index", index, entries, rows, distribution == "skewed", seed)
        return index

    def sorted(self, keys: Array, slot: str) -> Array:
        out = self.array(slot, Dtype.I32, keys.rows)
        self.cub("sort", keys, out, keys.rows)()
        return out

    def fold(
        self,
        x: Array,
        index: Array | None,
        rows: int,
        gather: Array | None = None,
        maximum: bool = False,
    ) -> tuple[Array, Array]:
        """The f64 sum or maximum of each group, and its number of entries."""
        out = self.array("wanted", Dtype.F64, rows, x.cols)
        counts = self.array("counts", Dtype.F64, rows)
        entries = (index or x).rows
        self.call("fold", x, x.dtype, index, gather, entries, x.cols, rows, maximum, out, counts)
        return out, counts

    def check(self, got: Array, expected: Expected) -> None:
        verdict = self.array("verdict", Dtype.I64, 2)
        tolerance = (ctypes.c_double * 3)(*expected.tolerance)
        wanted, counts = expected.values, expected.counts
        self.call(
            "compare", got, got.dtype, wanted, got.count, got.cols, counts, tolerance, verdict
        )
        wrong, complement = (int(word) for word in self.download(verdict))
        if wrong:
            at = ~complement
            raise BenchError(
                f"wrong in {wrong} of {got.count} elements; [{at // got.cols}, {at % got.cols}] is"
                f" {self.element(got, at):.7g}, not {self.element(wanted, at):.7g}"
            )

    def element(self, array: Array, at: int) -> float:
        value = self.download(replace(array, cols=1).part(at, 1))
        if array.dtype == Dtype.BF16:
            value = (value.astype("<i4") << 16).view("<f4")
        return float(value[0])
