"""The operations, once for both ways to use them: `client.OP()` runs and `client.jobs.OP()` builds.

The first axis of an array is its rows. Any others are its columns, and the result keeps them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _abi
from ._arrays import DeviceArray, Plan, dtype_number
from ._connection import Connection
from ._job_builder import Input, JobBuilder, Output
from ._jobs import Job
from ._rules import Operator, per_output, whole
from .errors import Invalid

Result = TypeVar("Result")


def _flags(deterministic: bool = False, accumulate: bool = False, skip: bool = False) -> int:
    return (
        (_abi.DETERMINISTIC if deterministic else 0)
        | (_abi.ACCUMULATE if accumulate else 0)
        | (_abi.SKIP_INVALID if skip else 0)
    )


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
    # An index of the wrong type is the library's to refuse.
    return int(index.max(initial=-1)) + 1 if index.dtype.kind == "i" else 0


def _listed(setting: object) -> object:
    return setting.tolist() if isinstance(setting, np.ndarray) else setting


def _finite_range(x: Output) -> tuple[float, float]:
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "if":
        raise Invalid("range is needed when x is on the device or bfloat16")
    finite = x[np.isfinite(x)]
    lo, hi = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    return (lo, hi) if lo < hi else (lo - 0.5, hi + 0.5)


class Operations(ABC, Generic[Result]):
    _connection: Connection
    _shared: bool

    @abstractmethod
    def _deliver(self, job: Job) -> Result: ...

    def _job_builder(self, operation: int, op: str = "sum") -> JobBuilder:
        return JobBuilder(self._connection, self._shared, operation, op)

    def _count_groups(self, name: str, given: int | None, index: Any, out: object = None) -> int:
        if self._shared and given is None and out is None and not isinstance(index, Plan):
            raise Invalid(f"{name} is needed, since the index may change between a job's runs")
        return count_groups(name, given, index, out)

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
        out: Output | None = None,
    ) -> Result:
        """Folds all of x to one value, or folds away its first or last axis."""
        builder = self._job_builder(_abi.REDUCE, op)
        builder.set(_flags(deterministic, accumulate), fill=fill, ddof=ddof)
        shape = builder.along(builder.values(x).shape, axis)
        return self._deliver(builder.finish(builder.infer(), shape, out, positions))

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
        out: Output | None = None,
    ) -> Result:
        """Folds weights[e] * x[gather[e]] into row index[e] of the result."""
        builder = self._job_builder(_abi.SCATTER, op)
        builder.set(_flags(deterministic, accumulate, skip_invalid), fill=fill, ddof=ddof)
        columns = builder.weighted(x, weights).shape[1:]
        rows = self._count_groups("rows", rows, builder.read("index", index, integers=True), out)
        builder.picks("gather", gather)
        return self._deliver(builder.finish(builder.infer(rows), (rows, *columns), out, positions))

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
        out: Output | None = None,
    ) -> Result:
        """Folds contiguous groups of weights[e] * x[gather[e]], given by offsets or lengths."""
        builder = self._job_builder(_abi.SEGMENT, op)
        builder.set(_flags(deterministic, accumulate, skip_invalid), fill=fill, ddof=ddof)
        columns = builder.weighted(x, weights).shape[1:]
        builder.read("offsets", offsets, integers=True)
        builder.read("lengths", lengths, integers=True)
        builder.picks("gather", gather)
        like = builder.infer()
        return self._deliver(builder.finish(like, (like.rows, *columns), out, positions))

    def gather(
        self,
        x: Input,
        index: Input,
        *,
        fill: float = 0,
        skip_invalid: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Picks the rows x[index]."""
        builder = self._job_builder(_abi.GATHER)
        builder.set(_flags(skip=skip_invalid), fill=fill)
        columns = builder.values(x).shape[1:]
        builder.picks("index", index)
        like = builder.infer()
        return self._deliver(builder.finish(like, (like.rows, *columns), out))

    def softmax(
        self,
        x: Input,
        index: Input | Plan | None = None,
        *,
        groups: int | None = None,
        offsets: Input | None = None,
        lengths: Input | None = None,
        fill: float = 0,
        deterministic: bool = False,
        skip_invalid: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Normalises each column within the groups of an index, offsets or lengths."""
        builder = self._job_builder(_abi.SOFTMAX)
        builder.set(_flags(deterministic, skip=skip_invalid), fill=fill)
        shape = builder.values(x).shape
        index = builder.read("index", index, integers=True)
        if index is not None or groups is not None:
            groups = self._count_groups("groups", groups, index)
            builder.struct.groups = 0 if isinstance(index, Plan) else groups
        builder.read("offsets", offsets, integers=True)
        builder.read("lengths", lengths, integers=True)
        return self._deliver(builder.finish(builder.infer(), shape, out))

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
        out: Output | None = None,
    ) -> Result:
        """The running fold through all of x, or along its first or last axis, in x's shape."""
        builder = self._job_builder(_abi.SCAN, op)
        order = (_abi.EXCLUSIVE if exclusive else 0) | (_abi.REVERSE if reverse else 0)
        builder.set(_flags(deterministic) | order)
        shape = builder.values(x).shape
        builder.along(shape, axis)
        builder.read("offsets", offsets, integers=True)
        builder.read("lengths", lengths, integers=True)
        return self._deliver(builder.finish(builder.infer(), shape, out))

    def offsets(
        self,
        splits: Input,
        *,
        align: int = 1,
        strides: int | Sequence[int] = 1,
        leading_zero: bool | Sequence[bool] = True,
        dtype: DTypeLike | Sequence[DTypeLike] = np.int64,
        out: Sequence[Output] | None = None,
    ) -> Result:
        """A tuple of running sums of `splits`, each times its stride.

        `strides`, `leading_zero` and `dtype` have an entry for each output, or one for all.
        """
        builder = self._job_builder(_abi.OFFSETS)
        builder.struct.align = whole("align", align, least=1)
        builder.values(splits, integers=True)
        settings = per_output(
            strides=_listed(strides), leading_zero=_listed(leading_zero), dtype=dtype, out=out
        )
        for k, (stride, zero, kind, given) in enumerate(settings):
            output, name = builder.struct.outputs[k], f"outputs[{k}]"
            output.stride, output.leading_zero = whole("a stride", stride, least=1), bool(zero)
            rows = builder.struct.x.rows + bool(zero)
            like = _abi.Array(rows=rows, cols=1, dtype=dtype_number(name, kind))
            builder.write(name, output.array, like, (rows,), given)
        return self._deliver(builder.job())

    def histogram(
        self,
        x: Input,
        bins: int | None = None,
        *,
        range: tuple[float, float] | None = None,
        weights: Input | None = None,
        deterministic: bool = False,
        accumulate: bool = False,
        out: Output | None = None,
    ) -> Result:
        """Counts, or sums of weights, in equal bins over `range` or over x's finite values."""
        if bins is None and out is None:
            raise Invalid("histogram needs bins or out")
        if range is None and (accumulate or self._shared):
            raise Invalid("range is needed, so that every run has the same bins")
        builder = self._job_builder(_abi.HISTOGRAM)
        builder.set(_flags(deterministic, accumulate))
        values = builder.values(x)
        builder.struct.lo, builder.struct.hi = _finite_range(values) if range is None else range
        builder.read("weights", weights)
        bins = self._count_groups("bins", bins, None, out)
        return self._deliver(builder.finish(builder.infer(bins), (bins,), out))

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
        builder = self._job_builder(_abi.BINCOUNT)
        builder.set(_flags(deterministic, accumulate, skip_invalid))
        bins = self._count_groups("bins", bins, builder.values(x, integers=True), out)
        builder.read("weights", weights)
        return self._deliver(builder.finish(builder.infer(bins), (bins,), out))

    def copy(self, x: Input, *, reset: bool = False, out: Output | None = None) -> Result:
        """Copies x, to or from the device. With `reset`, zeroes x in the same step."""
        if reset and not isinstance(x, DeviceArray):
            raise Invalid("reset is for arrays on the device")
        builder = self._job_builder(_abi.COPY)
        builder.set(_abi.RESET if reset else 0)
        shape = builder.values(x).shape
        return self._deliver(builder.finish(builder.infer(), shape, out))


class Jobs(Operations[Job]):
    """Builds jobs without running them. Their arrays must be in shared or device memory."""

    _shared = True

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _deliver(self, job: Job) -> Job:
        return job
