"""The operations, once for every way to use them.

`client.OP()` runs one, `client.jobs.OP()` builds one, and `AsyncClient` has each as a coroutine.
The first axis of an array is its rows. Any others are its columns, and the result keeps them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import DeviceArray, Plan
from ._bins import Bins, are_edges, bin_elements, bin_rows, range_of
from ._inputs import DTYPES, dtype_number
from ._job_builder import Input, JobBuilder, Outline, Output
from ._native import (
    BOUNDS,
    INDEX,
    LENGTHS,
    OPERATIONS,
    OUT,
    OUTPUTS,
    PICKS,
    ROLES,
    WEIGHTS,
    Connection,
    X,
)
from ._rows import STORED, as_id, stored_number
from ._rules import Operator, as_matrix, chosen, exact_fill, operator_number, per_output, whole
from .errors import Invalid, Limit

Result = TypeVar("Result")

_MISSING = {"error": 0, "skip": _native.SKIP_INVALID, "zero": _native.ZERO_INVALID}
_POOLINGS = {
    "sum": _native.SUM,
    "mean": _native.MEAN,
    "max": _native.MAX,
    "weighted_mean": _native.WEIGHTED_MEAN,
}


def count_groups(name: str, given: int | None, index: Any, out: object = None) -> int:
    """The number of groups: as given, or the plan's, the output's, or the largest index + 1."""
    if isinstance(index, Plan):
        if given is not None and given != index.rows:
            raise Invalid(f"{name} is {given}, but the plan was made for {index.rows}")
        return index.rows
    if given is not None:
        return whole(name, given)
    if shape := getattr(out, "shape", None):
        return int(shape[0])
    if not isinstance(index, np.ndarray):
        raise Invalid(f"{name} is needed when the index is on the device")
    if index.dtype.kind != "i":
        return 0  # The library refuses the index.
    if (largest := int(index.max(initial=-1))) >= 2**40:
        raise Invalid(f"the largest index is {largest}, but an array holds at most 2^40 elements")
    return largest + 1


def _listed(setting: object) -> object:
    return setting.tolist() if isinstance(setting, np.ndarray) else setting


class Operations(ABC, Generic[Result]):
    _connection: Connection
    _shared: bool

    @abstractmethod
    def _deliver(self, job: JobBuilder) -> Result: ...

    def _job_builder(
        self,
        operation: str,
        op: str = "sum",
        fill: float = 0,
        ddof: int = 0,
        deterministic: bool = False,
        accumulate: bool = False,
        skip_invalid: bool = False,
        skip_nan: bool = False,
        flags: int = 0,
    ) -> JobBuilder:
        if deterministic:
            flags |= _native.DETERMINISTIC
        if accumulate:
            flags |= _native.ACCUMULATE
        if skip_invalid:
            flags |= _native.SKIP_INVALID
        if skip_nan:
            flags |= _native.SKIP_NAN
        return JobBuilder(
            self._connection,
            self._shared,
            OPERATIONS[operation],
            0 if op == "sum" else operator_number(op),
            flags,
            exact_fill(fill) if fill else fill,
            0 if ddof == 0 else whole("ddof", ddof, bits=32),
        )

    def _count_groups(self, name: str, given: int | None, index: Any, out: object = None) -> int:
        if self._shared and given is None and out is None and not isinstance(index, Plan):
            raise Invalid(f"{name} is needed, since the index may change between a job's runs")
        return count_groups(name, given, index, out)

    def _check_room(self, role: int, index: Any, like: Outline) -> None:
        """One stray index can ask for a huge result, so that is held to the limit beforehand."""
        number, rows, cols = like
        size, connection = rows * cols * DTYPES[number].itemsize, self._connection
        if size <= connection.pinned_limit or not isinstance(index, np.ndarray):
            return
        # The daemon may have restarted with other limits.
        limit = connection.pinned_limit = connection.info().run()[0][-1]
        if size > limit and index.size:
            raise Limit(
                f"{ROLES[role]}[{index.argmax()}] is {rows - 1}, so the result needs {size} bytes,"
                f" but the limits of --max-pinned-bytes allow {limit}"
            )

    def _counts(self, job: JobBuilder, bins: int | None, x: Any, out: Output | None) -> Result:
        """Adds the output of a count. The bins of an `out` with several axes are its elements."""
        cells = math.prod(getattr(out, "shape", ()))
        grid = out.shape if out is not None and len(getattr(out, "shape", ())) > 1 else None
        count = self._count_groups("bins", cells if grid and bins is None else bins, x, out)
        if grid and cells != count:
            raise Invalid(f"out has the shape {grid}, but the result has {count} bins")
        like = job.infer(count)
        if bins is None and out is None:
            self._check_room(X, x, like)
        return self._deliver(job.finish(grid or (count,), out))

    def reduce(
        self,
        x: Input,
        op: Operator = "sum",
        *,
        axis: int | None = None,
        ddof: int = 0,
        fill: float = 0,
        positions: bool | Output | None = None,
        deterministic: bool = False,
        accumulate: bool = False,
        skip_nan: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Folds all of x to one value, or folds away its first or last axis."""
        builder = self._job_builder(
            "reduce", op, fill, ddof, deterministic, accumulate, False, skip_nan
        )
        values = builder.values(x)
        shape = () if axis is None else builder.along(values.shape, axis)
        return self._deliver(builder.finish(shape, out, positions))

    def scatter(
        self,
        x: Input,
        index: Input | Plan,
        op: Operator = "sum",
        *,
        rows: int | None = None,
        gather: Input | None = None,
        weights: Input | None = None,
        ddof: int = 0,
        fill: float = 0,
        positions: bool | Output | None = None,
        deterministic: bool = False,
        accumulate: bool = False,
        skip_invalid: bool = False,
        skip_nan: bool = False,
        elementwise: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Folds weights[e] * x[gather[e]] into row index[e] of the result.

        With `elementwise`, `index` has the shape of x, and names a row for each element.
        """
        flags = _native.ELEMENTWISE if elementwise else 0
        builder = self._job_builder(
            "scatter", op, fill, ddof, deterministic, accumulate, skip_invalid, skip_nan, flags
        )
        values = builder.values(x) if weights is None else builder.weighted(x, weights)
        index = builder.read(INDEX, index, integers=True)
        builder.picks(PICKS, gather)
        like = builder.infer(self._count_groups("rows", rows, index, out))
        if rows is None and out is None:
            self._check_room(INDEX, index, like)
        return self._deliver(builder.finish((like[1], *values.shape[1:]), out, positions))

    def segment(
        self,
        x: Input,
        op: Operator = "sum",
        *,
        offsets: Input | None = None,
        lengths: Input | None = None,
        gather: Input | None = None,
        weights: Input | None = None,
        ddof: int = 0,
        fill: float = 0,
        positions: bool | Output | None = None,
        deterministic: bool = False,
        accumulate: bool = False,
        skip_invalid: bool = False,
        skip_nan: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Folds contiguous groups of weights[e] * x[gather[e]], given by offsets or lengths."""
        builder = self._job_builder(
            "segment", op, fill, ddof, deterministic, accumulate, skip_invalid, skip_nan
        )
        values = builder.values(x) if weights is None else builder.weighted(x, weights)
        builder.read(BOUNDS, offsets, integers=True)
        builder.read(LENGTHS, lengths, integers=True)
        builder.picks(PICKS, gather)
        like = builder.infer(0)
        return self._deliver(builder.finish((like[1], *values.shape[1:]), out, positions))

    def gather(
        self,
        x: Input,
        index: Input,
        *,
        fill: float = 0,
        skip_invalid: bool = False,
        elementwise: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Picks the rows x[index], or with `elementwise` the elements x[index[e, c], c]."""
        flags = _native.ELEMENTWISE if elementwise else 0
        builder = self._job_builder("gather", fill=fill, skip_invalid=skip_invalid, flags=flags)
        columns = builder.values(x).shape[1:]
        builder.picks(INDEX, index)
        like = builder.infer(0)
        return self._deliver(builder.finish((like[1], *columns), out))

    def softmax(
        self,
        x: Input,
        index: Input | Plan | None = None,
        *,
        axis: int | None = None,
        groups: int | None = None,
        offsets: Input | None = None,
        lengths: Input | None = None,
        log: bool = False,
        zero_masked: bool = False,
        fill: float = 0,
        deterministic: bool = False,
        skip_invalid: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Normalises along an axis, or within the groups of an index, offsets or lengths.

        With `zero_masked`, a group that is all -inf gives zeros rather than NaN.
        """
        form = (_native.LOG if log else 0) | (_native.ZERO_MASKED if zero_masked else 0)
        builder = self._job_builder(
            "softmax", fill=fill, deterministic=deterministic, skip_invalid=skip_invalid, flags=form
        )
        shape = builder.values(x).shape
        if axis is not None:
            builder.along(shape, axis)
        index = builder.read(INDEX, index, integers=True)
        if index is not None or groups is not None:
            groups = self._count_groups("groups", groups, index)
            builder.groups = 0 if isinstance(index, Plan) else groups
        builder.read(BOUNDS, offsets, integers=True)
        builder.read(LENGTHS, lengths, integers=True)
        return self._deliver(builder.finish(shape, out))

    def scan(
        self,
        x: Input,
        op: Literal["sum", "prod", "min", "max"] = "sum",
        *,
        axis: int | None = None,
        exclusive: bool = False,
        reverse: bool = False,
        offsets: Input | None = None,
        lengths: Input | None = None,
        deterministic: bool = False,
        skip_nan: bool = False,
        out: Output | None = None,
    ) -> Result:
        """The running fold through all of x, or along its first or last axis, in x's shape."""
        order = (_native.EXCLUSIVE if exclusive else 0) | (_native.REVERSE if reverse else 0)
        builder = self._job_builder(
            "scan", op, deterministic=deterministic, skip_nan=skip_nan, flags=order
        )
        shape = builder.values(x).shape
        if axis is not None:
            builder.along(shape, axis)
        builder.read(BOUNDS, offsets, integers=True)
        builder.read(LENGTHS, lengths, integers=True)
        return self._deliver(builder.finish(shape, out))

    def offsets(
        self,
        splits: Input,
        *,
        align: int = 1,
        pad_to: int = 1,
        strides: int | Sequence[int] = 1,
        leading_zero: bool | Sequence[bool] = True,
        dtype: DTypeLike | Sequence[DTypeLike] = np.int64,
        out: Sequence[Output] | None = None,
    ) -> Result:
        """A tuple of running sums of `splits`, each times its stride.

        Every split must be a multiple of `align`, and is then rounded up to one of `pad_to`.
        `strides`, `leading_zero` and `dtype` have an entry for each output, or one for all.
        """
        builder = self._job_builder("offsets")
        builder.align = whole("align", align, least=1)
        builder.pad(pad_to)
        count = as_matrix(builder.values(splits, integers=True).shape)[0]
        settings = per_output(
            strides=_listed(strides), leading_zero=_listed(leading_zero), dtype=dtype, out=out
        )
        outputs = []
        for k, (stride, zero, kind, given) in enumerate(settings):
            builder.scale(k, whole("a stride", stride, least=1), bool(zero))
            like = dtype_number(ROLES[OUTPUTS + k], kind), count + bool(zero), 1
            outputs.append(builder.write(OUTPUTS + k, like, (like[1],), given))
        builder.result = tuple(outputs)
        return self._deliver(builder)

    def topk(
        self,
        x: Input,
        k: int,
        axis: int | None = -1,
        largest: bool = True,
        *,
        positions: bool | Output = True,
        out: Output | None = None,
    ) -> Result:
        """The k best values along the first or last axis, best first, and their positions.

        The lowest position wins a tie, and NaN is the largest. With `axis=None`, x is read flat.
        """
        builder = self._job_builder("topk", flags=0 if largest else _native.SMALLEST)
        builder.k = k = whole("k", k, bits=32)
        shape = builder.values(x).shape
        is_vector = len(shape) == 1 and axis in (0, -1)
        kept = () if axis is None or is_vector else builder.along(shape, axis)
        shape = (*kept, k) if builder.per == _native.PER_ROW else (k, *kept)
        return self._deliver(builder.finish(shape, out, positions))

    def route(
        self,
        ids: Input,
        groups: int,
        pad_to: int = 1,
        *,
        dtype: DTypeLike = np.int64,
        skip_invalid: bool = False,
        out: Sequence[Output] | None = None,
    ) -> Result:
        """Orders ids of any shape by group, and gives (counts, offsets, order, inverse).

        `order` has each group's flat positions from its offset on, with -1 as padding up to a
        multiple of `pad_to`. `inverse` is each position's place in `order`.
        """
        builder = self._job_builder("route", skip_invalid=skip_invalid)
        builder.groups = groups = whole("groups", groups, bits=40)
        builder.pad(pad_to)
        count = math.prod(builder.ids(ids, keyed=False))
        lengths = groups, groups + 1, builder.infer(0)[1], count
        if out is not None and len(out) != len(lengths):
            raise Invalid(f"out has {len(out)} arrays, but a route has {len(lengths)} results")
        if (number := dtype_number("dtype", dtype)) not in (_native.I32, _native.I64):
            raise Invalid(f"dtype is {np.dtype(dtype)}, but a route gives int32 or int64")
        builder.result = tuple(
            builder.write(
                OUTPUTS + k, (number, length, 1), (length,), None if out is None else out[k]
            )
            for k, length in enumerate(lengths)
        )
        return self._deliver(builder)

    def dot(
        self,
        a: Input,
        b: Input,
        left: Input | None = None,
        right: Input | None = None,
        heads: int = 1,
        *,
        fill: float = 0,
        skip_invalid: bool = False,
        out: Output | None = None,
    ) -> Result:
        """out[e, h] is the dot product of head h of a[left[e]] and of b[right[e]]."""
        builder = self._job_builder("dot", fill=fill, skip_invalid=skip_invalid)
        builder.heads = whole("heads", heads, least=1)
        builder.pairs(a, b)
        builder.picks(PICKS, left)
        builder.picks(INDEX, right)
        return self._deliver(builder.finish(builder.infer(0)[1:], out))

    def histogram(
        self,
        x: Input,
        bins: Bins | None = None,
        *,
        range: tuple[float, float] | None = None,
        weights: Input | None = None,
        deterministic: bool = False,
        accumulate: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Counts, or sums of weights, in the bins between a list of rising edges.

        A number of `bins` divides `range` equally, or else the range of x's finite values.
        """
        if are_edges(bins):
            builder = self._job_builder("histogramdd", "sum", 0, 0, deterministic, accumulate)
            return self._deliver(
                builder.finish(bin_elements(builder, x, bins, range, weights), out)
            )
        if bins is None and out is None:
            raise Invalid("histogram needs bins or out")
        builder = self._job_builder("histogram", deterministic=deterministic, accumulate=accumulate)
        values = builder.values(x)
        builder.lo, builder.hi = range_of(builder, values) if range is None else range
        builder.read(WEIGHTS, weights)
        return self._counts(builder, cast("int | None", bins), None, out)

    def histogramdd(
        self,
        x: Input,
        bins: Bins | Sequence[Bins] = 10,
        *,
        range: Sequence[tuple[float, float] | None] | None = None,
        weights: Input | None = None,
        deterministic: bool = False,
        accumulate: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Bins the rows of x, which has up to 3 columns, in a grid with an axis for each column.

        `bins` and `range` have an entry for each column, as `histogram` takes them.
        """
        builder = self._job_builder("histogramdd", "sum", 0, 0, deterministic, accumulate)
        return self._deliver(builder.finish(bin_rows(builder, x, bins, range, weights), out))

    def bincount(
        self,
        x: Input,
        bins: int | None = None,
        *,
        weights: Input | None = None,
        deterministic: bool = False,
        accumulate: bool = False,
        skip_invalid: bool = False,
        out: Output | None = None,
    ) -> Result:
        """How often each whole number occurs, or the sum of its weights."""
        builder = self._job_builder(
            "bincount",
            deterministic=deterministic,
            accumulate=accumulate,
            skip_invalid=skip_invalid,
        )
        values = builder.values(x, integers=True)
        builder.read(WEIGHTS, weights)
        return self._counts(builder, bins, values, out)

    def copy(
        self, x: Input, *, reset: bool = False, fill: float = 0, out: Output | None = None
    ) -> Result:
        """Copies x, to or from the device. With `reset`, sets x to `fill` in the same step."""
        if reset and not isinstance(x, DeviceArray):
            raise Invalid("reset is for arrays on the device")
        builder = self._job_builder("copy", fill=fill, flags=_native.RESET if reset else 0)
        shape = builder.values(x).shape
        return self._deliver(builder.finish(shape, out))

    def set(
        self,
        x: Input,
        index: Input,
        *,
        out: Output,
        packed: bool = False,
        skip_invalid: bool = False,
    ) -> Result:
        """out[index] = x, all or nothing. Of repeated indices, the last wins.

        With `packed`, x is the bytes of rows that are quantised already.
        """
        builder = self._job_builder("set", skip_invalid=skip_invalid)
        return self._deliver(builder.changed_rows(x, index, out, packed))

    def add(
        self,
        x: Input,
        index: Input,
        *,
        out: Output,
        deterministic: bool = False,
        skip_invalid: bool = False,
    ) -> Result:
        """out[index] += x, for floats, all or nothing. Repeated indices all count."""
        builder = self._job_builder("add", deterministic=deterministic, skip_invalid=skip_invalid)
        return self._deliver(builder.changed_rows(x, index, out, packed=False))

    def lookup(
        self,
        tables: DeviceArray | Sequence[DeviceArray],
        ids: Input,
        lengths: Input | None = None,
        *,
        op: Literal["sum", "mean", "max", "weighted_mean"] = "sum",
        weights: Input | None = None,
        missing: Literal["error", "skip", "zero"] = "error",
        padding: int | None = None,
        dtype: DTypeLike | None = None,
        deterministic: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Pools bags of rows. The result has a row for each bag, with the tables side by side.

        `ids` holds all of the first table's ids and then the second's, and `lengths` is tables x
        bags. Without `lengths` there is one table, and each row of `ids` is a bag.
        """
        flags = chosen("missing", missing, _MISSING)
        flags |= 0 if padding is None else _native.SKIP_PADDING
        flags |= _native.DETERMINISTIC if deterministic else 0
        pooling = chosen("op", op, _POOLINGS)
        builder = JobBuilder(self._connection, self._shared, OPERATIONS["lookup"], pooling, flags)
        keyed = builder.bags(tables, ids, lengths, weights)
        if padding is not None:
            builder.padding = as_id("padding", padding, keyed)
        shape = builder.infer(0)[1:]
        if dtype is None:
            return self._deliver(builder.finish(shape, out))
        number = stored_number(dtype)
        if number not in (_native.F32, _native.F16, _native.BF16):
            raise Invalid(f"dtype is {STORED[number]}, but a lookup gives f32, f16 or bf16")
        result = builder.result = builder.write(OUT, (number, *shape), shape, out)
        if stored_number(result.dtype) != number:
            raise Invalid(f"out is {result.dtype}, but dtype is {STORED[number]}")
        return self._deliver(builder)
