"""The arguments of the requests that are not jobs, for the blocking and the awaitable client."""

import math
import os
from collections.abc import Sequence

from numpy.typing import DTypeLike

from . import _native
from ._arrays import Plan
from ._descriptions import Access
from ._inputs import dtype_number
from ._job_builder import Input, JobBuilder
from ._native import Connection, Handle
from ._operations import count_groups
from ._rules import Shape, as_matrix, c_string, whole
from .errors import Invalid

_ACCESS_FLAGS = {"none": 0, "read": _native.OTHERS_READ, "write": _native.OTHERS_WRITE}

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


def shape_of(shape: int | Sequence[int]) -> Shape:
    sizes = shape if isinstance(shape, Sequence) else [shape]
    return tuple(whole("a size in shape", size) for size in sizes)


def device_zeros(
    connection: Connection, shape: Shape, dtype: DTypeLike
) -> "_native.Request[Handle]":
    rows, cols = as_matrix(shape)
    number = dtype_number("dtype", dtype)
    return connection.allocate(_native.DEVICE, number, rows, whole("columns", cols))


def plan(
    connection: Connection, index: Input, rows: int | None, skip_invalid: bool
) -> "_native.Request[Handle]":
    flags = _native.SKIP_INVALID if skip_invalid else 0
    job = JobBuilder(connection, False, _native.OPERATIONS["make_plan"], 0, flags)
    job.groups = count_groups("rows", rows, job.read(_native.INDEX, index, integers=True))
    return connection.plan(job)


def put(
    connection: Connection, name: str, source: Input | Plan, others: Access, if_absent: bool
) -> "tuple[_native.Request[bool], Shape]":
    """The request, and the shape of its source."""
    if others not in _ACCESS_FLAGS:
        raise Invalid(f"others is {others!r}, but it must be 'none', 'read' or 'write'")
    if source is None:
        raise Invalid("source is None, but it must be an array or a plan")
    flags = _ACCESS_FLAGS[others] | (_native.IF_ABSENT if if_absent else 0)
    job = JobBuilder(connection, False, _native.OPERATIONS["copy"])
    array = job.read(_native.X, source, name="source")
    return connection.put(job, c_string("name", name), flags), getattr(array, "shape", ())
