"""Turns whatever the caller gives as ids, rows or a table's type into what the daemon takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._inputs import DTYPES, DType, HostArray, as_array, dtype_number
from ._rules import Shape
from .errors import BadData, Fault, Invalid


class Quantised(str):
    """The type "int8" or "int4". A row of it is its codes, and then a scale and a bias."""

    kind = "q"  # It is none of the kinds of NumPy's types.

    @property
    def number(self) -> int:
        return _WORDS[self]

    def width(self, size: int) -> int:
        """The values in a row of `size` bytes."""
        return size - 8 if self == "int8" else (size - 4) * 2

    def size(self, width: int) -> int:
        return width + 8 if self == "int8" else width // 2 + 4


_WORDS = {
    "f32": _native.F32,
    "f16": _native.F16,
    "bf16": _native.BF16,
    "bfloat16": _native.BF16,
    "int8": _native.INT8,
    "int4": _native.INT4,
}
STORED: dict[int, DType | Quantised] = {
    **DTYPES,
    _native.INT8: Quantised("int8"),
    _native.INT4: Quantised("int4"),
}


def stored_number(dtype: DTypeLike) -> int:
    """Our words come first, since NumPy takes "f16" for a float of 16 bytes."""
    try:
        word = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        return _WORDS.get(word) or dtype_number("dtype", dtype)
    except (TypeError, Invalid):
        raise Invalid(f"dtype is {dtype!r}, but it must be f32, f16, bf16, int8 or int4") from None


def row_bytes(dtype: DType | Quantised, width: int) -> int:
    return dtype.size(width) if isinstance(dtype, Quantised) else width * dtype.itemsize


def as_id(name: str, value: Any, keyed: bool) -> int:
    """The id as an int64. A key may also be given as the uint64 with the same bits."""
    bits = 64 if keyed else 63
    if not isinstance(value, int | np.integer) or not -(2**63) <= int(value) < 2**bits:
        raise Invalid(
            f"{name} is {value!r}, but it must be a whole number from -2^63 to 2^{bits} - 1"
        )
    return int(value) - 2**64 if int(value) >= 2**63 else int(value)


def as_ids(source: Any, keyed: bool) -> HostArray:
    try:
        ids = as_array("ids", source)
    except ValueError as error:
        if isinstance(error, Invalid) or not isinstance(source, list | tuple):
            raise
        raise Invalid(
            "the ids are lists of different lengths, but they must form one array: join them with"
            " np.concatenate(), and give a lookup their lengths"
        ) from error
    kind = ids.dtype.kind
    # NumPy makes floats of an empty list or range, and of one that fits neither int64 nor uint64.
    if kind == "O" or (kind == "f" and (isinstance(source, Sequence) or not ids.size)):
        exact = [as_id("an id", value, keyed) for value in np.array(source, object).flat]
        return np.array(exact, np.int64).reshape(ids.shape)
    if kind not in "iu":
        advice = ": for a mask, use np.flatnonzero()" if kind == "b" else ""
        raise Invalid(f"the ids are {ids.dtype}, but they must be integers{advice}")
    if keyed and kind == "u" and ids.itemsize == 8:
        return ids.astype(np.uint64, copy=False).view(np.int64)
    return ids


def as_floats(name: str, source: Any) -> HostArray:
    array = as_array(name, source)
    return array.astype(np.float64) if array.dtype.kind in "biu" else array


def _as_integers(source: Any, dtype: DType) -> HostArray:
    """NumPy would truncate or wrap a value in silence."""
    given = as_array("x", source)
    if given.dtype == dtype or given.dtype.kind not in "biuf":
        return given
    with np.errstate(invalid="ignore"):
        integers = given.astype(dtype)
    if (lost := np.flatnonzero(integers != given)).size:
        raise Invalid(f"x holds {given.flat[lost[0]]}, which an {dtype} cannot")
    return integers


def as_rows(source: Any, shape: Shape, dtype: Any) -> HostArray:
    """Rows to store as `dtype`, broadcast to `shape`. The daemon rounds or quantises floats."""
    rows = _as_integers(source, dtype) if dtype.kind == "i" else as_floats("x", source)
    if rows.shape == shape:
        return rows
    if rows.shape == (0,) and 0 in shape:  # An empty list of rows cannot show their width.
        return rows.reshape(shape)
    broadcast = np.empty(shape, rows.dtype)
    try:
        broadcast[...] = rows
    except ValueError:
        raise Invalid(f"x has the shape {rows.shape}, but the rows to write have {shape}") from None
    return broadcast


def as_packed(name: str, source: Any, dtype: Any, width: int | None = None) -> HostArray:
    """The bytes of quantised rows, which must hold `width` values each if that is given."""
    if not isinstance(dtype, Quantised):
        raise Invalid(f"packed rows are int8 or int4, but the dtype is {dtype}")
    packed = as_array(name, source)
    held = dtype.width(packed.shape[-1]) if packed.dtype == np.uint8 and packed.ndim else 0
    if held < 1 or width not in (None, held):
        size = f"more than {dtype.size(0)}" if width is None else dtype.size(width)
        raise Invalid(
            f"{name} is {packed.dtype} with the shape {packed.shape}, but packed {dtype} rows are"
            f" uint8, with {size} bytes each"
        )
    return packed


def check_scales(name: str, packed: HostArray, dtype: Quantised) -> None:
    """The daemon checks the scale and bias of a row that it sets, but not of one that it copies."""
    ends = np.ascontiguousarray(packed[..., -dtype.size(0) :])
    finite = np.isfinite(ends.view(np.float32 if dtype == "int8" else np.float16)).all(-1)
    if not finite.all():
        row = int(finite.argmin())
        error = BadData(f"row {row} of {name} has a scale or bias that is not finite")
        error.fault = Fault("unquantisable", row, 0, 0)
        raise error
