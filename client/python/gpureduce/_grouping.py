"""`groupby` and `unique`, whose results have a length that depends on the data.

A job has room for a number of groups, its capacity. A client guesses that number, and runs the job
again if the daemon answers that it needs more.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import DeviceArray
from ._inputs import DType, HostArray, as_array, dtype_number, result_dtype, widened
from ._job_builder import Input, JobBuilder, Output
from ._native import COUNT, I64, INPUTS, OUT, OUTPUTS, POSITIONS
from ._operations import Operations, Result
from ._rows import as_ids
from ._rules import Operator, Shape, as_matrix, operator_number, whole
from .errors import BadData, Invalid

if TYPE_CHECKING:
    from ._requests import AnyClient

Keys = Input | tuple[Input, ...]
Aggregate = tuple[Input | None, Operator]

_FIRST_CAPACITY = 1 << 16


class Options(NamedTuple):
    ddof: int = 0
    fill: float = 0
    skip_nan: bool = False
    deterministic: bool = False


class _KeyColumn(NamedTuple):
    """A column in a type that the daemon has, and the type and shape that the caller gave."""

    source: Input
    dtype: DType
    shape: Shape

    @property
    def is_uint64(self) -> bool:
        return self.dtype.kind == "u" and self.dtype.itemsize == 8


def _key_column(name: str, source: Any) -> _KeyColumn:
    keys: Any = source if isinstance(source, DeviceArray) else as_array(name, source)
    # NumPy makes floats of an empty list, and of one with numbers on both sides of 2^63.
    if (
        keys.dtype.kind == "f"
        and isinstance(source, list)
        and all(type(k) is int and k >= 0 for k in source)
    ):
        keys = as_ids(source, keyed=True).view(np.uint64 if source else np.int64)
    if keys.dtype.kind not in "biu":
        raise Invalid(f"{name} is {keys.dtype}, but it must hold integers")
    column = _KeyColumn(keys, keys.dtype, keys.shape)
    if column.is_uint64:
        return column._replace(source=keys.astype(np.uint64, copy=False).view(np.int64))
    return column


def key_columns(keys: Keys) -> list[_KeyColumn]:
    if not isinstance(keys, tuple):
        return [_key_column("keys", keys)]
    if not 1 <= len(keys) <= _native.MAX_KEYS:
        raise Invalid(
            f"keys is a tuple of {len(keys)} columns, but it must have 1 to {_native.MAX_KEYS}"
        )
    columns = [_key_column(f"keys[{k}]", column) for k, column in enumerate(keys)]
    if not columns[0].shape:
        raise Invalid("keys is a tuple of numbers, but a tuple holds columns: pass a list")
    for k, column in enumerate(columns):
        if column.shape != columns[0].shape:
            raise Invalid(
                f"keys[{k}] has the shape {column.shape}, but keys[0] has {columns[0].shape}"
            )
    return columns


def checked_aggregates(aggregates: Sequence[Any]) -> list[Aggregate]:
    for k, aggregate in enumerate(aggregates):
        if not isinstance(aggregate, tuple) or len(aggregate) != 2:
            raise Invalid(
                f'aggregate {k} must be a pair such as (values, "sum") or (None, "count")'
            )
        values, op = aggregate
        operator_number(op)
        if values is None and op != "count":
            raise Invalid(f"aggregate {k} has no values, but only count needs none")
    return list(aggregates)


def _with_rows(aggregates: Sequence[Aggregate], rows: int) -> list[Aggregate]:
    """Checks every aggregate before any job runs, and turns its values into an array."""
    arrays: list[Aggregate] = []
    for k, (source, op) in enumerate(checked_aggregates(aggregates)):
        values = (
            source
            if source is None or isinstance(source, DeviceArray)
            else widened("values", source)
        )
        if values is not None and values.shape[:1] != (rows,):
            raise Invalid(f"aggregate {k} has the shape {values.shape}, but there are {rows} keys")
        arrays.append((values, op))
    return arrays


def _add_keys(job: JobBuilder, columns: list[_KeyColumn], capacity: int) -> list[Output]:
    job.key_count, outputs = len(columns), []
    for k, column in enumerate(columns):
        keys = job.read(INPUTS + k, column.source, name="keys")
        job.reshape(INPUTS + k, math.prod(column.shape), 1)
        job.fold(k, 0, _native.UNSIGNED if column.is_uint64 else 0, 0)
        like = dtype_number("keys", keys.dtype), capacity, 1
        outputs.append(job.write(OUTPUTS + k, like, (capacity,), None))
    return outputs


def _add_aggregate(
    job: JobBuilder, k: int, aggregate: Aggregate, capacity: int, options: Options
) -> Output:
    source, op = aggregate
    values = job.read(INPUTS + k, source, name="values")
    ddof = whole("ddof", options.ddof, bits=32) if op in ("var", "std") else 0
    job.fold(k, operator_number(op), _native.SKIP_NAN if options.skip_nan else 0, ddof)
    number = dtype_number("values", result_dtype(op, values.dtype))
    like = number, capacity, as_matrix(values.shape)[1]
    return job.write(OUTPUTS + k, like, (capacity, *values.shape[1:]), None)


def _groupby_job(
    maker: Operations[Any],
    columns: list[_KeyColumn],
    aggregates: Sequence[Aggregate],
    capacity: int,
    options: Options,
    inverse: bool = False,
) -> JobBuilder:
    """Its result is the key columns, the folds, each entry's group or None, and the count."""
    job = maker._job_builder("groupby", fill=options.fill, deterministic=options.deterministic)
    keys, shape = _add_keys(job, columns, capacity), columns[0].shape
    folds, sizes, k = [], None, len(columns)
    for aggregate in aggregates:
        if aggregate[0] is None:
            if sizes is None:
                sizes = job.write(OUT, (I64, capacity, 1), (capacity,), None)
            folds.append(sizes)
        elif k < _native.MAX_INPUTS:
            folds.append(_add_aggregate(job, k, aggregate, capacity, options))
            k += 1
        else:
            raise Invalid(f"one job takes at most {k} key columns and aggregates together")
    groups = job.write(POSITIONS, (I64, math.prod(shape), 1), shape, None) if inverse else None
    job.result = keys, folds, groups, job.write(COUNT, (I64, 1, 1), (), None)
    return job


def _as_given(keys: Keys, columns: Sequence[Any]) -> Any:
    return tuple(columns) if isinstance(keys, tuple) else columns[0]


def _vectors(keys: Keys) -> list[_KeyColumn]:
    columns = key_columns(keys)
    if len(columns[0].shape) != 1:
        raise Invalid(
            f"keys has the shape {columns[0].shape}, but it must be a vector, or a tuple of them"
        )
    return columns


class SharedOperations(Operations[Result]):
    """Builds jobs to run many times. They cannot try again, so they are told their capacity."""

    _shared = True

    def groupby(
        self,
        keys: Keys,
        *aggregates: Aggregate,
        capacity: int,
        ddof: int = 0,
        fill: float = math.nan,
        skip_nan: bool = False,
        deterministic: bool = False,
    ) -> Result:
        """The result is (keys, [results], count), of which the first `count` rows are groups."""
        options, room = Options(ddof, fill, skip_nan, deterministic), whole("capacity", capacity)
        columns = _vectors(keys)
        job = _groupby_job(self, columns, _with_rows(aggregates, *columns[0].shape), room, options)
        distinct, folds, _, count = job.result
        job.result = _as_given(keys, distinct), folds, count
        return self._deliver(job)

    def unique(self, keys: Keys, *, capacity: int) -> Result:
        """The result is (values, inverse, counts, count)."""
        room = whole("capacity", capacity)
        job = _groupby_job(self, key_columns(keys), [(None, "count")], room, Options(), True)
        distinct, (counts,), inverse, count = job.result
        job.result = _as_given(keys, distinct), inverse, counts, count
        return self._deliver(job)


async def _run(
    client: "AnyClient",
    columns: list[_KeyColumn],
    aggregates: Sequence[Aggregate],
    capacity: int | None,
    options: Options,
    inverse: bool = False,
) -> tuple[list[HostArray], list[HostArray], Any]:
    entries = math.prod(columns[0].shape)
    room = min(entries, _FIRST_CAPACITY if capacity is None else whole("capacity", capacity))
    while True:
        try:
            job = _groupby_job(client._unsent, columns, aggregates, room, options, inverse)
            keys, folds, groups, count = await client._job(job)
            break
        except BadData as error:
            if error.fault.code != "capacity":
                raise
            room = error.fault.value
    # These are copies, since views would keep the room that was not needed alive.
    keys = [own[:count].astype(column.dtype) for column, own in zip(columns, keys, strict=True)]
    return keys, [fold[:count].copy() for fold in folds], groups


async def groupby(
    client: "AnyClient",
    keys: Keys,
    *aggregates: Aggregate,
    ddof: int = 0,
    fill: float = math.nan,
    skip_nan: bool = False,
    deterministic: bool = False,
    capacity: int | None = None,
) -> tuple[Any, list[HostArray]]:
    """Folds each (values, op) by key, and gives (keys, [results]), sorted by key.

    `keys` is a vector of integers, or a tuple of up to four. (None, "count") gives the size of each
    group. A `capacity` of at least the number of groups saves a second attempt.
    """
    columns = _vectors(keys)
    left = _with_rows(aggregates, *columns[0].shape)
    options, each = Options(ddof, fill, skip_nan, deterministic), _native.MAX_INPUTS - len(columns)
    distinct, results, _ = await _run(client, columns, left[:each], capacity, options)
    for start in range(each, len(left), each):
        more = await _run(client, columns, left[start : start + each], len(distinct[0]), options)
        results += more[1]
    return _as_given(keys, distinct), results


async def unique(
    client: "AnyClient", keys: Keys, *, capacity: int | None = None
) -> tuple[Any, HostArray, HostArray]:
    """The sorted distinct keys, each entry's place among them, and how often each occurs."""
    distinct, (counts,), inverse = await _run(
        client, key_columns(keys), [(None, "count")], capacity, Options(), inverse=True
    )
    return _as_given(keys, distinct), inverse, counts
