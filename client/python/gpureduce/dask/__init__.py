"""`reduce`, `scatter`, `groupby`, `bincount` and `histogram` on Dask arrays.

Each worker folds its blocks on a daemon of its own host, and Dask combines the partial results.
Every function returns a lazy array. docs/dask.md is the manual.
"""

from collections.abc import Sequence
from itertools import accumulate, product
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import Array

from .._grouping import checked_aggregates, key_columns
from .._inputs import DType, dtype_number, result_dtype, widened
from .._rules import Operator, exact_fill, operator_number, whole
from ..errors import Invalid
from . import _blocks, _folds, _groups

__all__ = ["bincount", "groupby", "histogram", "reduce", "scatter"]

_FAN_IN = 8


def _task(function: Any, *arguments: object) -> Any:
    return dask.delayed(function, pure=True)(*arguments)


def _check_chunks(name: str, array: Array) -> None:
    if np.isnan(array.shape).any():
        raise Invalid(f"{name} has chunks of unknown size: call compute_chunk_sizes() on it first")
    if isinstance(array._meta, np.ma.MaskedArray):
        raise Invalid(f"{name} is a masked array, whose mask would be ignored")


def _array(name: str, source: Any) -> Array:
    array = da.asarray(source)
    _check_chunks(name, array)
    dtype = widened(name, np.empty(0, array.dtype)).dtype
    dtype_number(name, dtype)
    if dtype.kind not in "if":
        raise Invalid(f"{name} is bfloat16, which NumPy cannot combine: convert it to float32")
    if dtype == array.dtype:
        return array
    return array.map_blocks(lambda block: widened(name, block), meta=np.empty(0, dtype))


def _beside(name: str, source: Any, chunks: tuple[tuple[int, ...], ...]) -> Array:
    """An array whose blocks line up with those of x."""
    array, shape = _array(name, source), tuple(map(sum, chunks))
    if array.shape != shape:
        raise Invalid(f"{name} has the shape {array.shape}, but x needs {shape}")
    return array.rechunk(chunks)


def _count_groups(name: str, given: int | None, index: Array) -> int:
    if given is not None:
        return whole(name, given)
    return max(int(index.max().compute()) + 1, 0) if index.size else 0


def _check_integers(name: str, array: Array) -> None:
    if array.dtype.kind != "i" or array.ndim != 1:
        raise Invalid(f"{name} is {array.dtype} of {array.ndim} axes, but it must be 1 of integers")


def _check_options(op: str, dtype: DType, fill: float, ddof: int) -> None:
    if whole("ddof", ddof, bits=32) and op not in ("var", "std"):
        raise Invalid(f"ddof is for var and std, not {op}")
    if dtype.kind == "i" and not np.isinf(exact_fill(fill)):
        limits = np.iinfo(dtype)
        if not (float(fill).is_integer() and limits.min <= fill <= limits.max):
            raise Invalid(f"fill is {fill}, which an {dtype} cannot hold")


def _tree(combine: Any, setting: object, parts: list[Any]) -> Any:
    while len(parts) > 1:
        groups = (parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN))
        parts = [_task(combine, setting, group) for group in groups]
    return parts[0]


def _lazy(result: Any, shape: Sequence[float], dtype: DType) -> Array:
    return da.from_delayed(result, tuple(shape), dtype, np.empty([0] * len(shape), dtype))


def _folded(
    parts: list[Any], op: str, shape: Sequence[int], dtype: DType, fill: float = 0, ddof: int = 0
) -> Array:
    whole_fold = _tree(_folds.combine, op, parts)
    return _lazy(_task(_folds.finish, op, whole_fold, dtype, fill, ddof), shape, dtype)


def _starts(sizes: Sequence[int]) -> list[int]:
    return list(accumulate(sizes[:-1], initial=0))


def _across(chunks: Sequence[Sequence[int]], fold: Any, at: tuple[int, ...] = ()) -> Any:
    """Calls fold(place, shape) for each block of the axes that are kept, as lists for da.block."""
    if len(at) == len(chunks):
        return fold(at, [sizes[number] for sizes, number in zip(chunks, at, strict=True)])
    return [_across(chunks, fold, (*at, n)) for n in range(len(chunks[len(at)]))]


def reduce(
    x: Any, op: Operator = "sum", *, axis: int | None = None, ddof: int = 0, fill: float = 0
) -> Array:
    """Folds all of x to one value, or folds away its first or last axis."""
    operator_number(op)
    x = _array("x", x)
    dtype, working = result_dtype(op, x.dtype), _folds.working_dtype(op, x.dtype)
    _check_options(op, dtype, fill, ddof)
    if axis is None:
        if not x.size and op not in ("sum", "prod", "logsumexp", "count"):
            raise Invalid(f"x is empty, so it has no {op}")
        # Positions and ends are those of row-major order, so the blocks must follow it.
        x = x.ravel() if op in ("argmin", "argmax", "first", "last") or not x.ndim else x
        sizes = [int(np.prod(shape)) for shape in product(*x.chunks)]
        blocks = zip(x.to_delayed().ravel(), _starts(sizes), sizes, strict=True)
        kept = [(block, start) for block, start, size in blocks if size or not x.size]
        parts = [_task(_blocks.reduce, *each, op, None, working) for each in kept]
        return _folded(parts, op, (), dtype, fill, ddof)
    if not x.ndim or axis not in (0, -1, -x.ndim, x.ndim - 1):
        raise Invalid(f"axis is {axis}, but it must be the first or last of x's {x.ndim}")
    axis %= x.ndim
    grid, starts = np.moveaxis(x.to_delayed(), axis, -1), _starts(x.chunks[axis])

    def fold(place: tuple[int, ...], shape: list[int]) -> Array:
        line = zip(grid[place], starts, strict=True)
        parts = [_task(_blocks.reduce, *each, op, axis, working) for each in line]
        return _folded(parts, op, shape, dtype, fill, ddof)

    return da.block(_across(x.chunks[:axis] + x.chunks[axis + 1 :], fold))


def scatter(
    x: Any,
    index: Any,
    op: Operator = "sum",
    *,
    rows: int | None = None,
    weights: Any = None,
    ddof: int = 0,
    fill: float = 0,
    deterministic: bool = False,
    skip_invalid: bool = False,
) -> Array:
    """Folds weights[e] * x[e] into row index[e]. Without `rows`, the index is computed at once."""
    operator_number(op)
    x = _array("x", x)
    if not x.ndim:
        raise Invalid("x has no axes, but it must have a row for each entry")
    index = _beside("index", index, x.chunks[:1])
    _check_integers("index", index)
    values, factors = x.dtype, [None] * x.numblocks[0]
    if weights is not None:
        weights = _beside("weights", weights, x.chunks[:1])
        values = values if values.kind == "f" else np.result_type(values, weights.dtype)
        factors = weights.to_delayed()
    dtype, working = result_dtype(op, values), _folds.working_dtype(op, values)
    _check_options(op, dtype, fill, ddof)
    count = _count_groups("rows", rows, index)
    options = {"deterministic": deterministic, "skip_invalid": skip_invalid}
    grid = np.moveaxis(x.to_delayed(), 0, -1)
    entries = index.to_delayed(), factors, _starts(x.chunks[0])

    def fold(place: tuple[int, ...], shape: list[int]) -> Array:
        line = zip(grid[place], *entries, strict=True)
        parts = [_task(_blocks.scatter, *each, op, working, count, options) for each in line]
        return _folded(parts, op, (count, *shape), dtype, fill, ddof)

    return da.block(_across(x.chunks[1:], fold))


def _key_arrays(keys: Any) -> list[Array]:
    """The key columns, in their own types and with blocks that line up."""
    columns = [da.asarray(column) for column in (keys if isinstance(keys, tuple) else [keys])]
    key_columns(tuple(np.empty(0, column.dtype) for column in columns))
    for column in columns:
        _check_chunks("keys", column)
        if column.ndim != 1 or column.shape != columns[0].shape:
            raise Invalid(
                f"keys has the shape {column.shape}, but it must be {columns[0].shape[:1]}"
            )
    return [column.rechunk(columns[0].chunks) for column in columns]


def _rows_beside(source: Any, keys: Array) -> Array:
    """An array with a block of whole rows for each block of the keys."""
    values = _array("values", source)
    if values.shape[:1] != keys.shape:
        raise Invalid(f"values has the shape {values.shape}, but there are {len(keys)} keys")
    return values.rechunk((keys.chunks[0], *values.shape[1:]))


def groupby(
    keys: Any,
    *aggregates: tuple[Any, Operator],
    ddof: int = 0,
    fill: float = np.nan,
    skip_nan: bool = False,
    deterministic: bool = False,
) -> tuple[Any, list[Array]]:
    """Folds each (values, op) by key, and gives (keys, [results]), of a length yet unknown."""
    columns, ddof = _key_arrays(keys), whole("ddof", ddof, bits=32)
    ops = [op for _, op in checked_aggregates(aggregates)]
    values = [None if x is None else _rows_beside(x, columns[0]) for x, _ in aggregates]
    dtypes = [np.dtype(np.int64) if x is None else x.dtype for x in values]
    folds = [(op, _folds.working_dtype(op, dtype)) for op, dtype in zip(ops, dtypes, strict=True)]
    options = {"skip_nan": skip_nan, "deterministic": deterministic}
    key_blocks = [column.to_delayed() for column in columns]
    value_blocks = [None if x is None else x.to_delayed().ravel() for x in values]
    parts = []
    for n, start in enumerate(_starts(columns[0].chunks[0])):
        block = [k[n] for k in key_blocks], [None if x is None else x[n] for x in value_blocks]
        parts.append(_task(_groups.of_block, *block, start, folds, options))
    groups = _tree(_groups.merge, ops, parts)

    def result(k: int, x: Array | None) -> Array:
        dtype = result_dtype(ops[k], dtypes[k])
        empty = fill if dtype.kind == "f" else 0
        folded = _task(_folds.finish, ops[k], groups[1][k], dtype, empty, ddof)
        return _lazy(folded, (np.nan, *(() if x is None else x.shape[1:])), dtype)

    distinct = [_lazy(groups[0][k], (np.nan,), column.dtype) for k, column in enumerate(columns)]
    results = [result(k, x) for k, x in enumerate(values)]
    return tuple(distinct) if isinstance(keys, tuple) else distinct[0], results


def _counted(method: str, x: Array, weights: Any, bins: int, **options: object) -> Array:
    blocks = x.to_delayed().ravel()
    dtype, factors = np.dtype(np.int64), [None] * len(blocks)
    if weights is not None:
        weights = _beside("weights", weights, x.chunks)
        dtype = result_dtype("sum", weights.dtype)
        factors = weights.astype(_folds.working_dtype("sum", weights.dtype)).to_delayed().ravel()
    starts = _starts(x.chunks[0]) if x.ndim == 1 else [0] * len(blocks)
    line = zip(blocks, factors, starts, strict=True)
    parts = [_task(_blocks.count, *each, method, {"bins": bins, **options}) for each in line]
    return _folded(parts, "sum", (bins,), dtype)


def bincount(
    x: Any,
    bins: int | None = None,
    *,
    weights: Any = None,
    deterministic: bool = False,
    skip_invalid: bool = False,
) -> Array:
    """How often each whole number occurs, or the sum of its weights.

    Without `bins`, x is computed at once to find its largest value.
    """
    x = _array("x", x)
    _check_integers("x", x)
    count = _count_groups("bins", bins, x)
    options = {"deterministic": deterministic, "skip_invalid": skip_invalid}
    return _counted("bincount", x, weights, count, **options)


def histogram(
    x: Any,
    bins: int,
    *,
    range: tuple[float, float] | None = None,
    weights: Any = None,
    deterministic: bool = False,
) -> Array:
    """Counts, or sums of weights, in equal bins.

    Without `range`, x is computed at once to find the range of its finite values.
    """
    x, count = _array("x", x), whole("bins", bins, least=1)
    if range is None:
        tasks = (_task(_blocks.finite_extremes, block) for block in x.to_delayed().ravel())
        lows, highs = zip(*dask.compute(*tasks), strict=True)
        lo, hi = min(lows), max(highs)
        range = (0, 1) if lo > hi else (lo, hi) if lo < hi else (lo - 0.5, hi + 0.5)
    return _counted("histogram", x, weights, count, range=range, deterministic=deterministic)
