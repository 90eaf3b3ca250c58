"""Arrays that the daemon can reach: NumPy arrays in shared memory, and its own on the device."""

import ctypes
import fcntl
import math
import mmap
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _abi
from ._connection import Connection, Owned
from ._rules import Shape, as_matrix, c_string
from .errors import Invalid, NoMemory, Stale

if TYPE_CHECKING:
    from ._client import Client

HostArray = NDArray[Any]
DType = np.dtype[Any]

# NumPy has no such type, so this one only holds the bits. That of ml_dtypes is accepted too.
bfloat16: DType = np.dtype([("bfloat16", np.uint16)])

DTYPES: dict[int, DType] = {
    _abi.F32: np.dtype(np.float32),
    _abi.F64: np.dtype(np.float64),
    _abi.F16: np.dtype(np.float16),
    _abi.BF16: bfloat16,
    _abi.I32: np.dtype(np.int32),
    _abi.I64: np.dtype(np.int64),
}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
_HOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

_libc = ctypes.CDLL(None, use_errno=True)
# Linux has these numbers on every architecture.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SHRINK = 1033, 2


def dtype_number(name: str, dtype: DTypeLike) -> int:
    known = np.dtype(dtype)
    number = _NUMBERS.get(known) or (_abi.BF16 if known.name == "bfloat16" else 0)
    if not number:
        raise Invalid(
            f"{name} is {known}, but it must be float16, bfloat16, float32, float64, int32 or int64"
        )
    return number


def widened(name: str, source: ArrayLike) -> HostArray:
    """The same values in a type that the daemon has, if there is one."""
    if isinstance(source, np.ma.MaskedArray):
        raise Invalid(f"{name} is a masked array, whose mask would be ignored")
    array = np.asarray(source)
    dtype = array.dtype
    if dtype in _NUMBERS:
        return array
    if dtype.kind not in "biu":
        return array.astype(dtype.newbyteorder("="), copy=False)
    if dtype.kind == "u" and array.size and int(array.max()) >= 2**63:
        raise Invalid(f"{name} holds {array.max()}, which an int64 cannot")
    return array.astype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)


class Mapping(mmap.mmap):
    """Shared memory. This mapping is apart from the library's, so arrays outlive their client."""

    buffer: Owned
    address: int


def _memfd() -> int:
    """As os.memfd_create(), which a Python built for old systems lacks, as conda's is."""
    descriptor: int = _libc.memfd_create(b"gpureduce", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def map_shared(connection: Connection, size: int) -> Mapping:
    library, buffer = connection.library, ctypes.c_void_p()
    size = max(size, 1)
    # Filling a memfd that is too large would call the OOM killer rather than fail.
    if size > _HOST_BYTES:
        raise NoMemory(f"the array needs {size} bytes, but this host has {_HOST_BYTES}")
    descriptor = _memfd()
    try:
        os.posix_fallocate(descriptor, 0, size)  # Pages are charged to whoever touches them first.
        fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK)
        connection.call(library.gpureduce_buffer_from_memfd, descriptor, buffer)
        owned = Owned(connection, buffer.value, library.gpureduce_buffer_free)
        mapping = Mapping(descriptor, size)
    finally:
        os.close(descriptor)
    mapping.buffer = owned
    mapping.address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
    return mapping


def shared_array(connection: Connection, shape: Shape, dtype: DType) -> HostArray:
    return np.ndarray(shape, dtype, map_shared(connection, math.prod(shape) * dtype.itemsize))


def locate(connection: Connection, array: HostArray) -> tuple[Owned, int] | None:
    """The buffer and offset of an array that the daemon can use where it lies."""
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, Mapping) or base.buffer.connection is not connection:
        return None
    if not array.flags.c_contiguous or not array.flags.aligned:
        return None
    return base.buffer, array.ctypes.data - base.address if array.size else 0


class Resident:
    """Memory that the daemon owns. Its last reference, or `free()`, lets go of it."""

    def __init__(self, client: "Client", array: _abi.Array, name: str | None) -> None:
        connection = client._connection
        self.name = name
        self._client = client
        self._array = array
        self._buffer = Owned(connection, array.buffer, connection.library.gpureduce_buffer_free)
        self._guest: Owned | None = None  # The handle of the last other client to use the name.

    def free(self) -> None:
        """Frees the memory, or only this handle if it has a name."""
        self._buffer.free()
        if self._guest:
            self._guest.free()

    def _handle_on(self, connection: Connection, role: str) -> Owned:
        """Any client of the same daemon can use a named array, by opening the name itself."""
        own, guest = self._buffer, self._guest
        if own.connection is connection:
            return own
        if self.name is None or own.connection.socket != connection.socket:
            raise Invalid(f"{role} belongs to another client")
        if not own.address:
            raise Invalid(f"{role} was freed")
        if guest is None or guest.connection is not connection:
            library, now, was = connection.library, _abi.Array(), self._array
            connection.call(library.gpureduce_open, c_string("name", self.name), now)
            guest = Owned(connection, now.buffer, library.gpureduce_buffer_free)
            if (now.dtype, now.rows, now.cols) != (was.dtype, was.rows, was.cols):
                raise Stale(f"{self.name} has changed its type or shape; open it again")
            self._guest = guest
        return guest

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name is None:
            raise TypeError("only a named array can pass to another process: see Client.put()")
        return open_shaped, (self._client, self.name, getattr(self, "shape", ()))


class DeviceArray(Resident):
    """An array in the daemon's device memory. It stands wherever a NumPy array does."""

    def __init__(self, client: "Client", array: _abi.Array, name: str | None = None) -> None:
        super().__init__(client, array, name)
        self.dtype = DTYPES[array.dtype]
        self.shape: Shape = (array.rows,) if array.cols == 1 else (array.rows, array.cols)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise Invalid("an array on the device cannot be read without a copy")
        return np.asarray(self._client.get(self), dtype)

    def __repr__(self) -> str:
        return f"DeviceArray(name={self.name!r}, shape={self.shape}, dtype={self.dtype})"


class Plan(Resident):
    """A sorted index, which stands for that index in `scatter` and `softmax`."""

    def __init__(self, client: "Client", array: _abi.Array, name: str | None = None) -> None:
        super().__init__(client, array, name)
        self.entries: int = array.rows
        self.rows: int = array.cols

    def __repr__(self) -> str:
        return f"Plan(name={self.name!r}, entries={self.entries}, rows={self.rows})"


def open_shaped(client: "Client", name: str, shape: Shape) -> Any:
    """The daemon keeps only rows and columns, so the handle remembers the axes that they had."""
    array = client.open(name)
    if isinstance(array, DeviceArray) and shape and as_matrix(shape) == as_matrix(array.shape):
        array.shape = shape
    return array
