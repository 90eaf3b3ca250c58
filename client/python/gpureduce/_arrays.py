"""Arrays that the daemon can reach: NumPy arrays in shared memory, and its own on the device."""

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._inputs import DTYPES, DType, HostArray, dtype_number
from ._native import Connection, Handle
from ._rules import Shape, as_matrix, c_string
from .errors import Invalid, NoMemory, Stale

if TYPE_CHECKING:
    from ._client import Client

_HOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class _SharedMemory:
    """The base of a shared array. The memory stays mapped even after its client has closed."""

    def __init__(self, handle: Handle, size: int) -> None:
        self.handle = handle
        place = handle.address, False
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": place, "version": 3}


def request_shared(connection: Connection, shape: Shape, dtype: DType) -> "_native.Request[Handle]":
    number, count = dtype_number("dtype", dtype), math.prod(shape)
    if (size := count * dtype.itemsize) > _HOST_BYTES:
        raise NoMemory(f"the array needs {size} bytes, but this host has {_HOST_BYTES}")
    return connection.allocate(_native.HOST, number, count, 1)


def shared_array(handle: Handle, shape: Shape, dtype: DType) -> HostArray:
    memory = _SharedMemory(handle, max(handle.rows * dtype.itemsize, 1))
    return np.ndarray(shape, dtype, np.asarray(memory))


def is_shared(connection: Connection, array: HostArray) -> bool:
    """Whether the daemon can use the array where it lies."""
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    ours = isinstance(base, _SharedMemory) and base.handle.connection is connection
    return ours and array.flags.c_contiguous and array.flags.aligned


class Resident:
    """Memory that the daemon owns. Its last reference, or `free()`, lets go of it."""

    def __init__(self, client: "Client", handle: Handle, name: str | None) -> None:
        self.name = name
        self._client = client
        self._handle = handle
        self._guest: Handle | None = None  # The handle of the last other client to use the name.

    def free(self) -> None:
        """Frees the memory, or only this handle if it has a name."""
        self._handle.free()
        if self._guest:
            self._guest.free()

    def _handle_on(self, connection: Connection, role: str) -> Handle:
        """Any client of the same daemon can use a named array, by opening the name itself."""
        own, guest = self._handle, self._guest
        if own.connection is connection:
            return own
        if self.name is None or own.connection.socket != connection.socket:
            raise Invalid(f"{role} belongs to another client")
        if own.freed:
            raise Invalid(f"{role} was freed")
        if guest is None or guest.connection is not connection:
            guest = connection.open(c_string("name", self.name)).run()
            if (guest.dtype, guest.rows, guest.cols) != (own.dtype, own.rows, own.cols):
                raise Stale(f"{self.name} has changed its type or shape; open it again")
            self._guest = guest
        return guest

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name is None:
            raise TypeError("only a named array can pass to another process: see Client.put()")
        return open_shaped, (self._client, self.name, getattr(self, "shape", ()))


class DeviceArray(Resident):
    """An array in the daemon's device memory. It stands wherever a NumPy array does."""

    def __init__(self, client: "Client", handle: Handle, name: str | None = None) -> None:
        super().__init__(client, handle, name)
        self.dtype = DTYPES[handle.dtype]
        self.shape: Shape = (handle.rows,) if handle.cols == 1 else (handle.rows, handle.cols)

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

    def __init__(self, client: "Client", handle: Handle, name: str | None = None) -> None:
        super().__init__(client, handle, name)
        self.entries: int = handle.rows
        self.rows: int = handle.cols

    def __repr__(self) -> str:
        return f"Plan(name={self.name!r}, entries={self.entries}, rows={self.rows})"


def opened(client: "Client", handle: Handle, name: str, shape: Shape = ()) -> Any:
    """The daemon keeps only rows and columns, so the handle remembers the axes that they had."""
    if handle.dtype == _native.PLAN:
        return Plan(client, handle, name)
    array = DeviceArray(client, handle, name)
    if shape and as_matrix(shape) == as_matrix(array.shape):
        array.shape = shape
    return array


def open_shaped(client: "Client", name: str, shape: Shape) -> Any:
    return opened(client, client._connection.open(c_string("name", name)).run(), name, shape)
