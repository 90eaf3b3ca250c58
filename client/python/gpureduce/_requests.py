"""The clients' methods that are not operations.

Each is written once, as a coroutine. `AsyncClient` has it as it is, and `Client` as `blocking`.
"""

import contextlib
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import DeviceArray, Plan, layout, request_shared, shared_array
from ._descriptions import (
    Access,
    Entry,
    Info,
    Stat,
    read_entry,
    read_info,
    read_stats,
    shape_of_name,
)
from ._inputs import DTYPES, HostArray, HostInput, as_array, dtype_number, widened
from ._job_builder import Input, JobBuilder
from ._native import OPERATIONS, Connection, Handle, X
from ._operations import count_groups
from ._rows import STORED, as_packed, check_scales, stored_number
from ._rules import Shape, as_matrix, c_string, chosen, whole
from ._tables import AsyncTable, Table
from .errors import BadData, Denied, Exists, Invalid, NotFound, Stale

if TYPE_CHECKING:
    from ._async_client import AsyncClient
    from ._client import Client

AnyClient: TypeAlias = "Client | AsyncClient"

_ACCESS_FLAGS = {"none": 0, "read": _native.OTHERS_READ, "write": _native.OTHERS_WRITE}
# Rows are converted this many values at a time, so the device never holds the source whole.
_PIECE = 1 << 21

os.register_at_fork(
    before=_native.before_fork,
    after_in_parent=_native.after_fork_in_parent,
    after_in_child=_native.after_fork_in_child,
)


def connect(
    socket: str | os.PathLike[str] | None,
    label: str | None,
    timeout: float | None,
    rings: bool,
    spin: bool,
    reconnect: bool,
) -> Connection:
    if timeout is not None and not 0 < timeout < 2**40:
        raise Invalid(f"timeout is {timeout}, but it must be positive and finite, or None")
    connection = Connection(math.ceil((timeout or 0) * 1000))
    connection.connect(
        None if socket is None else c_string("socket", socket),
        None if label is None else c_string("label", label),
        (0 if rings else _native.NO_RINGS)
        | (0 if spin else _native.NO_SPIN)
        | (0 if reconnect else _native.NO_RECONNECT),
    ).run()
    ((path, *_, connection.pinned_limit),) = connection.info().run()
    connection.socket = os.path.realpath(path)
    return connection


async def info(client: AnyClient) -> Info:
    return read_info(await client._request(client._connection.info()))


async def stats(client: AnyClient) -> list[Stat]:
    """The daemon's counters."""
    return read_stats(await client._request(client._connection.stats()))


def _shape_of(shape: int | Sequence[int]) -> Shape:
    sizes = shape if isinstance(shape, Sequence) else [shape]
    return tuple(whole("a size in shape", size) for size in sizes)


async def empty(
    client: AnyClient, shape: int | Sequence[int], dtype: DTypeLike = np.float32
) -> HostArray:
    """A NumPy array of zeros in shared memory. Jobs use it, or a dense view of it, in place."""
    form = _shape_of(shape), np.dtype(dtype)
    return shared_array(await client._request(request_shared(client._connection, *form)), *form)


async def share(client: AnyClient, source: HostInput) -> HostArray:
    """A copy of `source` in shared memory."""
    values = widened("source", source)
    array = await empty(client, values.shape, values.dtype)
    array[...] = values
    return array


async def _allocate(client: AnyClient, shape: Shape, number: int) -> Handle:
    rows, cols = as_matrix(shape)
    request = client._connection.allocate(_native.DEVICE, number, rows, whole("columns", cols))
    return await client._request(request)


async def device_zeros(
    client: AnyClient, shape: int | Sequence[int], dtype: DTypeLike = np.float32
) -> DeviceArray:
    """An array of zeros in the daemon's device memory, private to this client."""
    sizes = _shape_of(shape)
    handle = await _allocate(client, sizes, dtype_number("dtype", dtype))
    return DeviceArray(client, handle, None, sizes, np.dtype(dtype))


async def to_device(client: AnyClient, source: HostInput) -> DeviceArray:
    """A copy of `source` in the daemon's device memory, private to this client."""
    values = widened("source", source)
    result = await device_zeros(client, values.shape, values.dtype)
    await client._job(client._unsent.copy(values, out=result))
    return result


async def plan(
    client: AnyClient, index: Input, rows: int | None = None, *, skip_invalid: bool = False
) -> Plan:
    """Sorts an index once, for any number of `scatter` and `softmax` jobs."""
    job = client._unsent._job_builder("make_plan", skip_invalid=skip_invalid)
    job.groups = count_groups("rows", rows, job.read(_native.INDEX, index, integers=True))
    return Plan(client, await client._request(client._connection.plan(job)))


def _name_flags(others: Access, if_absent: bool, persist: bool | None) -> int:
    flags = chosen("others", others, _ACCESS_FLAGS) | (_native.IF_ABSENT if if_absent else 0)
    return (
        flags if persist is None else flags | (_native.PERSIST if persist else _native.NO_PERSIST)
    )


def _opened(client: AnyClient, handle: Handle, name: str, shape: Shape = ()) -> Any:
    """The daemon keeps only rows and columns, so the array remembers the axes that they had."""
    if handle.dtype == _native.PLAN:
        return Plan(client, handle, name)
    if handle.flags & _native.TABLE:
        return (Table if client is client._blocking else AsyncTable)(client, handle, name)
    if not shape or as_matrix(shape) != (handle.rows, handle.cols):
        shape = shape_of_name(handle.dtype, handle.rows, handle.cols, handle.flags)
    return DeviceArray(client, handle, name, shape)


def _reopen(client: AnyClient, name: str, shape: Shape) -> Any:
    """Unpickles an array, which cannot be awaited."""
    return _opened(client, client._connection.open(c_string("name", name)).run(), name, shape)


async def _open_shaped(client: AnyClient, name: str, shape: Shape) -> Any:
    handle = await client._request(client._connection.open(c_string("name", name)))
    return _opened(client, handle, name, shape)


async def open(client: AnyClient, name: str) -> Any:
    """The `DeviceArray`, `Table` or `Plan` of that name. "1000/items" is one of user 1000's."""
    return await _open_shaped(client, name, ())


async def _converted(client: AnyClient, source: Any, number: int) -> Input:
    """`source` if it has that type, and otherwise a converted copy on the device."""
    rows = source[:] if isinstance(source, DeviceArray) else as_array("source", source)
    if number in DTYPES and rows.dtype == DTYPES[number]:
        return rows
    if not rows.shape:
        raise Invalid("source has no axes, but only rows can be converted")
    result = DeviceArray(client, await _allocate(client, rows.shape, number), None, rows.shape)
    step = math.ceil(_PIECE / (as_matrix(rows.shape)[1] or 1))
    for start in range(0, len(rows), step):
        piece = rows[start : start + step]
        try:
            await client._job(client._unsent.set(piece, start + np.arange(len(piece)), out=result))
        except BadData as error:
            # The job has numbered the rows of its piece, and not those of the source.
            row = error.fault.position
            error.fault = error.fault._replace(position=start + row)
            error.args = (str(error).replace(f"row {row} of x", f"row {start + row} of source"),)
            raise
    return result


async def put(
    client: AnyClient,
    name: str,
    source: Input | Plan,
    *,
    dtype: DTypeLike | None = None,
    packed: bool = False,
    others: Access = "none",
    if_absent: bool = False,
    persist: bool | None = None,
) -> Any:
    """Gives a copy of `source` a name on the device, and opens it with the same axes.

    It replaces an array of that name in one step, or with `if_absent` leaves it as it is.
    `others` is what other users may do with it. The copy is converted to `dtype`, and "int8" or
    "int4" makes it a table. With `packed`, `source` is the bytes of such rows. With `persist`,
    the name outlives the daemon, as a table does by default.
    """
    flags = _name_flags(others, if_absent, persist)
    if source is None:
        raise Invalid("source is None, but it must be an array or a plan")
    job = JobBuilder(client._connection, False, OPERATIONS["copy"])
    shape: Shape = ()
    if packed:
        stored: Any = dtype if dtype is None else STORED[stored_number(dtype)]
        rows = as_packed("source", source, stored)
        check_scales("source", rows, stored)
        job.place_packed(X, rows, stored)
    else:
        if dtype is not None:
            source = await _converted(client, source, stored_number(dtype))
        shape = getattr(job.read(X, source, name="source"), "shape", ())
    try:
        await client._request(client._connection.put(job, c_string("name", name), flags))
    except Exists:
        if not if_absent:
            raise
    return await _open_shaped(client, name, shape)


async def create_table(
    client: AnyClient,
    name: str,
    *,
    width: int,
    dtype: DTypeLike = np.float32,
    keyed: bool = False,
    rows: int | None = None,
    max_rows: int | None = None,
    if_absent: bool = False,
    others: Access = "none",
    persist: bool | None = None,
) -> Any:
    """Makes a table of `rows` rows of zeros, or an empty keyed one with room for `rows` keys.

    It replaces whatever has that name. With `if_absent` it opens that instead, which must be a
    table of the same type and shape. The table is persistent if the daemon has a state folder,
    unless `persist` is False.
    """
    if rows is None and not keyed:
        raise Invalid("a table needs rows, or keyed=True")
    number, room = stored_number(dtype), whole("rows", 0 if rows is None else rows)
    request = client._connection.create_table(
        c_string("name", name),
        _name_flags(others, if_absent, persist) | (_native.KEYED if keyed else 0),
        number,
        room,
        whole("width", width, least=1, bits=32),
        0 if max_rows is None else whole("max_rows", max_rows, least=1),
    )
    try:
        return _opened(client, await client._request(request), name)
    except Exists:
        if not if_absent:
            raise
    found = await open(client, name)
    wanted = number, 0 if keyed else room, width, bool(keyed)
    if not found._handle.flags & _native.TABLE or layout(found._handle) != wanted:
        kind = "keyed=True" if keyed else f"rows={room}"
        raise Invalid(
            f"{name!r} is {found}, but if_absent needs it to be a table with width={width},"
            f" dtype={STORED[number]} and {kind}"
        )
    return found


async def remove(client: AnyClient, name: str) -> None:
    await client._request(client._connection.remove(c_string("name", name)))


async def save(client: AnyClient, *names: str) -> None:
    """Writes persistent names to the state folder. With no names, it saves all of this user's."""
    if not names:
        await client._request(client._connection.save(None))
    for name in names:
        await client._request(client._connection.save(c_string("name", name)))


async def restore(client: AnyClient, name: str) -> None:
    """Takes a persistent name back to its latest snapshot that is not damaged."""
    await client._request(client._connection.restore(c_string("name", name)))


async def _count_keys(client: AnyClient, name: str) -> int:
    table = await open(client, name)
    if not getattr(table, "keyed", False):
        raise Stale(f"{name} is no longer a keyed table")
    return await AsyncTable.count(table)


async def names(client: AnyClient) -> list[Entry]:
    """The named arrays and tables that this user may read."""
    entries, listed = [], await client._request(client._connection.names())
    for name, uid, flags, dtype, rows, cols, size in listed:
        # Only a job can count a table's keys, and by then the table may be gone.
        with contextlib.suppress(NotFound, Denied, Stale):
            has_keys = flags & _native.KEYED and not flags & _native.REFUSED
            count = await _count_keys(client, name) if has_keys else rows
            entries.append(read_entry(name, uid, flags, dtype, count, cols, size))
    return entries
