"""Tables: named rows that are found by number or by key."""

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arrays import DeviceArray
from ._blocking import blocking
from ._inputs import HostArray
from ._job_builder import Input
from ._native import Handle
from .errors import BadData

if TYPE_CHECKING:
    from ._requests import AnyClient


class _Table(DeviceArray):
    """What cannot be awaited, and so blocks in both kinds of table."""

    def __init__(self, client: "AnyClient", handle: Handle, name: str) -> None:
        self.keyed = bool(handle.flags & _native.KEYED)
        self.width = handle.cols
        self.max_rows = handle.max_rows or None
        super().__init__(client, handle, name, (None if self.keyed else handle.rows, self.width))

    def __len__(self) -> int:
        client = self._client._blocking
        return int(client._deliver(client._unsent.keys(self)) if self.keyed else self.shape[0])

    def __contains__(self, key: int) -> bool:
        client = self._client._blocking
        return bool(client._deliver(client._unsent.contains(self, key)))

    def __delitem__(self, ids: Input) -> None:
        client = self._client._blocking
        client._deliver(client._unsent.delete(self, self._ids(ids)))

    def __repr__(self) -> str:
        kind = "keyed=True" if self.keyed else f"rows={self.shape[0]}"
        form = f"width={self.width}, dtype={self.dtype}, {kind}"
        return f"{type(self).__name__}(name={self.name!r}, {form})"


class AsyncTable(_Table):
    """A table of an `AsyncClient`. It has the methods of `Table`, as coroutines."""

    async def get(self: _Table, ids: Input) -> HostArray:
        """The rows of these ids. Quantised ones come as float32."""
        return np.asarray(await self._client._job(self._client._unsent.take(self, ids)))

    async def set(self: _Table, ids: Input, rows: Input, *, packed: bool = False) -> None:
        """Inserts or overwrites rows. With `packed`, they are the bytes of quantised ones."""
        await self._client._job(self._client._unsent.set(rows, ids, out=self, packed=packed))

    async def add(self: _Table, ids: Input, deltas: Input, *, deterministic: bool = False) -> None:
        """Adds to rows of floats. Repeated ids all count, and a new key starts at zero."""
        job = self._client._unsent.add(deltas, ids, out=self, deterministic=deterministic)
        await self._client._job(job)

    async def delete(self: _Table, ids: Input, *, skip_invalid: bool = False) -> None:
        """Removes keys. One that is absent is bad data, unless `skip_invalid` is set."""
        await self._client._job(self._client._unsent.delete(self, ids, skip_invalid))

    async def contains(self: _Table, ids: Input) -> Any:
        """Whether the table has each key, as booleans in the shape of `ids`."""
        return await self._client._job(self._client._unsent.contains(self, ids))

    async def count(self: _Table) -> int:
        """The number of keys or rows, as len(table) gives it."""
        if not self.keyed:
            return len(self)
        return int(await self._client._job(self._client._unsent.keys(self)))

    async def keys(self: _Table) -> HostArray:
        """The keys at one moment, as int64 and in no particular order."""
        count = await AsyncTable.count(self)
        while True:
            # Other clients may insert keys meanwhile, so the list has some room to spare.
            keys = np.empty(count + count // 8 + 64, np.int64)
            try:
                return keys[: await self._client._job(self._client._unsent.keys(self, keys))]
            except BadData as error:
                count = error.fault.value


class Table(_Table):
    """Named rows on the device, which `lookup` pools. A keyed table has the shape (None, width).

    It takes `t[ids]`, `t[ids] = rows` and `len(t)`, and if keyed, `del t[ids]` and `key in t`.
    """

    get = blocking(AsyncTable.get)
    set = blocking(AsyncTable.set)
    add = blocking(AsyncTable.add)
    delete = blocking(AsyncTable.delete)
    contains = blocking(AsyncTable.contains)
    count = blocking(AsyncTable.count)
    keys = blocking(AsyncTable.keys)
