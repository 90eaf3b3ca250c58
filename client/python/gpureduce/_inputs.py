"""Turns whatever the caller gives as an array into a NumPy array of one of the daemon's types."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from .errors import Invalid


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...


HostArray = NDArray[Any]
HostInput = ArrayLike | SupportsDLPack
DType = np.dtype[Any]

# NumPy has no such type, so this one only holds the bits. That of ml_dtypes is accepted too.
bfloat16: DType = np.dtype([("bfloat16", np.uint16)])

DTYPES: dict[int, DType] = {
    _native.F32: np.dtype(np.float32),
    _native.F64: np.dtype(np.float64),
    _native.F16: np.dtype(np.float16),
    _native.BF16: bfloat16,
    _native.I32: np.dtype(np.int32),
    _native.I64: np.dtype(np.int64),
}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
# DLPack's numbers for plain host memory, and for that which CUDA or ROCm has pinned.
_HOST_DEVICES = (1, 3, 11)


def result_dtype(op: str, dtype: DType) -> DType:
    """The type of the result when `op` folds values of `dtype`."""
    if op in ("argmin", "argmax", "count"):
        return np.dtype(np.int64)
    if dtype.kind != "i" or op in ("min", "max", "first", "last"):
        return dtype
    return np.dtype(np.int64 if op in ("sum", "prod") else np.float64)


def dtype_number(name: str, dtype: DTypeLike) -> int:
    known = np.dtype(dtype)
    number = _NUMBERS.get(known) or (_native.BF16 if known.name == "bfloat16" else 0)
    if not number:
        raise Invalid(
            f"{name} is {known}, but it must be float16, bfloat16, float32, float64, int32 or int64"
        )
    return number


class _Exported:
    """Hands NumPy a DLPack capsule that has been exported already."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def _from_dlpack(name: str, source: Any) -> HostArray:
    device = source.__dlpack_device__()[0]
    if device not in _HOST_DEVICES:
        raise Invalid(
            f"{name} is on DLPack's device type {int(device)}, but it must be in host memory;"
            " gpureduce.torch takes CUDA tensors"
        )
    try:
        try:
            return np.from_dlpack(source)
        except (BufferError, RuntimeError):
            exported = _Exported(source.__dlpack__())
            if not _native.relabel_bfloat16(exported.capsule):
                raise
            return np.from_dlpack(exported).view(bfloat16)
    except (BufferError, RuntimeError) as error:
        raise Invalid(f"{name} cannot be read through DLPack: {error}") from error


def as_array(name: str, source: Any) -> HostArray:
    """A view of `source` where its memory allows one, and otherwise a copy."""
    if type(source) is np.ndarray:
        return source
    if isinstance(source, np.ma.MaskedArray):
        raise Invalid(f"{name} is a masked array, whose mask would be ignored")
    # NumPy would make NaN of Arrow's nulls, and so floats of a column of integers.
    if isinstance(nulls := getattr(source, "null_count", 0), int) and nulls:
        raise Invalid(f"{name} has {nulls} of Arrow's nulls, but it must have none")
    if isinstance(source, bytes):
        return np.frombuffer(source, np.uint8)
    if not hasattr(source, "__dlpack__"):
        return np.asarray(source)
    # A type's own conversion knows more, such as the sign of a lazily negated tensor.
    if hasattr(source, "__array__"):
        try:
            return np.asarray(source)
        except TypeError:
            pass
    return _from_dlpack(name, source)


def widened(name: str, source: HostInput) -> HostArray:
    """The same values in a type that the daemon has, if there is one."""
    array = as_array(name, source)
    dtype = array.dtype
    if dtype in _NUMBERS:
        return array
    if dtype.kind not in "biu":
        return array.astype(dtype.newbyteorder("="), copy=False)
    if dtype.kind == "u" and array.size and int(array.max()) >= 2**63:
        raise Invalid(f"{name} holds {array.max()}, which an int64 cannot")
    return array.astype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
