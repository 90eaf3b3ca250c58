"""Arrays that the daemon can reach: NumPy arrays in shared memory, and its own on the device."""

import math
import numbers
import os
from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._inputs import DType, HostArray, HostInput, dtype_number
from ._native import Connection, Handle
from ._rows import STORED, Quantised, row_bytes
from ._rules import Shape, c_string
from .errors import Invalid, NoMemory, Stale

if TYPE_CHECKING:
    from ._requests import AnyClient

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


def layout(handle: Handle) -> tuple[int, int, int, bool]:
    """What must stay the same for a name to mean what it did."""
    return handle.dtype, handle.rows, handle.cols, bool(handle.flags & _native.KEYED)


class Resident:
    """Memory that the daemon owns. Its last reference, or `free()`, lets go of it."""

    def __init__(self, client: "AnyClient", handle: Handle, name: str | None) -> None:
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
            if layout(guest) != layout(own):
                raise Stale(f"{self.name} has changed its type or shape; open it again")
            self._guest = guest
        return guest

    def _part(self, connection: Connection, role: str) -> tuple[Any, ...]:
        return (self._handle_on(connection, role),)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name is None:
            raise TypeError("only a named array can pass to another process: see Client.put()")
        return self._client._reopen, (self.name, getattr(self, "shape", ()))


class DeviceArray(Resident):
    """An array in the daemon's device memory. It stands wherever a NumPy array does.

    `a[ids]` reads rows into a NumPy array, `a[ids] = rows` writes them, and `a[i:j]` is a view.
    """

    keyed = False
    _offset = 0
    # Python would otherwise iterate by subscripts, with a job for each row and no end.
    __iter__ = __reversed__ = None

    def __init__(
        self,
        client: "AnyClient",
        handle: Handle,
        name: str | None,
        shape: tuple[Any, ...],
        dtype: DType | None = None,
    ) -> None:
        super().__init__(client, handle, name)
        self.shape = shape
        self.dtype: Any = STORED[handle.dtype] if dtype is None else dtype

    def _part(self, connection: Connection, role: str) -> tuple[Any, ...]:
        return self._handle_on(connection, role), self._offset, self.shape

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return int(self.shape[0])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise Invalid("an array on the device cannot be read without a copy")
        return np.asarray(self._client._blocking.get(self), dtype)

    def _check_not_keyed(self, role: str) -> None:
        if self.keyed:
            raise Invalid(
                f"{role} is the keyed table {self.name!r}, whose rows are in no order and can only"
                " be reached by key, as in table[table.keys()]"
            )

    def _slice(self, rows: slice) -> "DeviceArray":
        self._check_not_keyed("the array to slice")
        span, row = range(len(self))[rows], self.shape[1:]
        if span.step != 1:
            raise Invalid(f"the slice has the step {span.step}, but it must have 1: give ids")
        skipped = span.start * row_bytes(self.dtype, math.prod(row))
        return View(self, self._offset + skipped, (len(span), *row))

    def _ids(self, subscript: Any) -> Any:
        """A lone row number may count from the end. Arrays of ids are data, and may not."""
        if isinstance(subscript, tuple):
            raise Invalid(f"the subscript has {len(subscript)} parts, but it can only pick rows")
        lone = isinstance(subscript, numbers.Integral) and not self.keyed
        return int(subscript) + len(self) if lone and -len(self) <= subscript < 0 else subscript

    @overload
    def __getitem__(self, ids: slice | EllipsisType) -> "DeviceArray": ...
    @overload
    def __getitem__(self, ids: "HostInput | DeviceArray") -> Any: ...
    def __getitem__(self, ids: Any) -> Any:
        if isinstance(ids, slice | EllipsisType):
            return self._slice(slice(None) if ids is ... else ids)
        client = self._client._blocking
        return client._deliver(client._unsent.take(self, self._ids(ids)))

    def __setitem__(
        self, ids: "HostInput | DeviceArray | slice | EllipsisType", rows: "HostInput | DeviceArray"
    ) -> None:
        if isinstance(ids, slice | EllipsisType):
            view = self[ids]
            view[np.arange(len(view))] = rows
        else:
            self._client._blocking.set(rows, self._ids(ids), out=self)

    def reshape(self, *shape: int | Sequence[int]) -> "DeviceArray":
        """A view with the same elements in another shape, of which one size may be -1."""
        self._check_not_keyed("the array to reshape")
        try:
            # Elements of no size let NumPy work out the shape, with no memory.
            sizes = np.empty(self.shape, np.dtype([])).reshape(*shape).shape  # type: ignore[arg-type]
        except ValueError as error:
            raise Invalid(str(error)) from None
        if isinstance(self.dtype, Quantised) and sizes != self.shape:
            raise Invalid(f"{self.dtype} rows cannot be reshaped, since each has its own scale")
        return View(self, self._offset, sizes)

    def __repr__(self) -> str:
        return f"DeviceArray(name={self.name!r}, shape={self.shape}, dtype={self.dtype})"


class View(DeviceArray):
    """Consecutive elements of a device array. Freeing either of them frees both."""

    def __init__(self, array: DeviceArray, offset: int, shape: Shape) -> None:
        super().__init__(array._client, array._handle, array.name, shape, array.dtype)
        self._whole: DeviceArray = array._whole if isinstance(array, View) else array
        self._offset = offset

    def free(self) -> None:
        self._whole.free()

    def _handle_on(self, connection: Connection, role: str) -> Handle:
        return self._whole._handle_on(connection, role)

    def __reduce__(self) -> tuple[Any, ...]:
        return View, (self._whole, self._offset, self.shape)


class Plan(Resident):
    """A sorted index, which stands for that index in `scatter` and `softmax`."""

    def __init__(self, client: "AnyClient", handle: Handle, name: str | None = None) -> None:
        super().__init__(client, handle, name)
        self.entries: int = handle.rows
        self.rows: int = handle.cols

    def __repr__(self) -> str:
        return f"Plan(name={self.name!r}, entries={self.entries}, rows={self.rows})"
