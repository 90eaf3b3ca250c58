"""Fills in one C job from arrays and shapes. The C library holds the rules of type and shape."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._arrays import (
    DTYPES,
    DeviceArray,
    DType,
    HostArray,
    Plan,
    dtype_number,
    shared_array,
    widened,
)
from ._connection import Connection, check
from ._jobs import Job, Operand
from ._rules import Shape, as_matrix, exact_fill, operator_number, whole
from .errors import Invalid

Input = ArrayLike | DeviceArray
Output = HostArray | DeviceArray


def read_operand(name: str, slot: _abi.Array, source: Input | Plan, integers: bool = False) -> Any:
    """Describes an input in `slot`, and returns it as an array or a plan."""
    if isinstance(source, Plan):
        slot.dtype, slot.rows, slot.cols = _abi.PLAN, source.entries, source.rows
        return source
    array = source if isinstance(source, DeviceArray) else widened(name, source)
    if integers and isinstance(source, list | tuple) and not source:
        array = np.empty(0, np.int64)  # NumPy takes an empty list for floats.
    slot.dtype = dtype_number(name, array.dtype)
    slot.rows, slot.cols = as_matrix(array.shape)
    return array


def _rounded(weights: HostArray, dtype: DType) -> HostArray:
    if weights.dtype == dtype:
        return weights
    with np.errstate(over="ignore"):
        rounded = weights.astype(dtype)
    if (lost := np.flatnonzero(np.isinf(rounded) & np.isfinite(weights))).size:
        raise Invalid(
            f"weights[{lost[0]}] is {weights.flat[lost[0]]}, which does not fit x's type, {dtype}"
        )
    return rounded


def _alike(x: Input, weights: Input) -> tuple[Input, Input]:
    """Weights take the type of a float x. An integer x is widened to hold its weights."""
    if isinstance(weights, DeviceArray):
        return x, weights
    factors = widened("weights", weights)
    values = x if isinstance(x, DeviceArray) else widened("x", x)
    if factors.dtype.kind not in "if":
        return x, factors
    if values.dtype.kind == "f":
        return values, _rounded(factors, values.dtype)
    if values.dtype.kind != "i" or isinstance(values, DeviceArray):
        return x, factors
    both = np.result_type(values, factors)
    return values.astype(both, copy=False), factors.astype(both, copy=False)


class JobBuilder:
    def __init__(self, connection: Connection, shared: bool, operation: int, op: str) -> None:
        """With `shared`, nothing is staged: every array must be in the daemon's reach."""
        self.struct = _abi.Job(ctypes.sizeof(_abi.Job), operation, operator_number(op))
        self._connection = connection
        self._shared = shared
        self._operands: list[Operand] = []
        self._results: list[Output] = []
        self._dtypes = DTYPES

    def set(self, flags: int = 0, *, fill: float = 0, ddof: int = 0) -> None:
        self.struct.flags, self.struct.fill = flags, exact_fill(fill)
        self.struct.ddof = whole("ddof", ddof, bits=32)

    def read(self, name: str, source: Input | Plan | None, integers: bool = False) -> Any:
        if source is None:
            return None
        slot = getattr(self.struct, name)
        array = read_operand(name, slot, source, integers)
        if slot.dtype == _abi.BF16:
            self._dtypes = {**DTYPES, _abi.BF16: array.dtype}
        self._operands.append(Operand(name, slot, array))
        return array

    def picks(self, name: str, source: Input | None) -> None:
        """Reads the numbers of the rows to gather. NumPy would take booleans for a mask."""
        if source is None:
            return
        if not isinstance(source, DeviceArray | Plan) and np.asarray(source).dtype == bool:
            raise Invalid(f"{name} is a boolean mask, but it must be row numbers: np.flatnonzero()")
        self.read(name, source, integers=True)

    def values(self, x: Input, integers: bool = False) -> Output:
        if x is None or isinstance(x, Plan):
            raise Invalid(f"x is {x!r}, but it must be an array")
        array: Output = self.read("x", x, integers)
        return array

    def weighted(self, x: Input, weights: Input | None) -> Output:
        """Reads x and its weights, which the library wants in one type."""
        if weights is not None and not self._shared:
            x, weights = _alike(x, weights)
        values = self.values(x)
        self.read("weights", weights)
        return values

    def along(self, shape: Shape, axis: int | None) -> Shape:
        """Makes x a matrix with `axis` along one side, and returns the shape without that axis."""
        if axis is None:
            return ()
        if shape and axis in (0, -len(shape)):
            self.struct.per = _abi.PER_COLUMN
            return shape[1:]
        if shape and axis in (-1, len(shape) - 1):
            self.struct.per = _abi.PER_ROW
            self.struct.x.cols, self.struct.x.rows = as_matrix(shape[::-1])
            return shape[:-1]
        raise Invalid(f"axis is {axis}, but it must be the first or last of x's {len(shape)}")

    def infer(self, groups: int = 0) -> _abi.Array:
        """Checks the inputs, and gives the type and size of the output."""
        out = _abi.Array()
        check(self._connection.library.gpureduce_job_output(self.struct, groups, out))
        return out

    def write(
        self, name: str, slot: _abi.Array, like: _abi.Array, shape: Shape, out: Output | None
    ) -> None:
        """Adds an output: the caller's, or a new one."""
        accumulates = bool(self.struct.flags & _abi.ACCUMULATE)
        if out is None:
            if accumulates:
                raise Invalid("accumulate needs out, which holds what to fold into")
            out = self._allocate(shape, self._dtypes[like.dtype])
        slot.rows, slot.cols = like.rows, like.cols
        if isinstance(out, DeviceArray):
            if out.shape != shape:  # the library judges whether it will do
                slot.rows, slot.cols = as_matrix(out.shape)
        elif not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise Invalid(f"{name} must be a writeable NumPy array or a DeviceArray")
        elif out.shape != shape:
            raise Invalid(f"{name} has the shape {out.shape}, but the result has {shape}")
        slot.dtype = dtype_number(name, out.dtype)
        self._operands.append(Operand(name, slot, out, read=accumulates, written=True))
        self._results.append(out)

    def _allocate(self, shape: Shape, dtype: DType) -> HostArray:
        if self._shared:
            return shared_array(self._connection, shape, dtype)
        return np.empty(shape, dtype)

    def finish(
        self,
        like: _abi.Array,
        shape: Shape,
        out: Output | None,
        positions: bool | Output | None = None,
    ) -> Job:
        self.write("out", self.struct.out, like, shape, out)
        if positions is False or positions is None:
            return self.job(self._results[0])
        like.dtype = _abi.I64
        given = None if positions is True else positions
        self.write("positions", self.struct.positions, like, shape, given)
        return self.job()

    def job(self, result: Output | None = None) -> Job:
        outputs = tuple(self._results) if result is None else result
        job = Job(self._connection, self.struct, self._operands, outputs)
        if self._shared and job._placement.outside:
            raise Invalid(
                f"{job._placement.outside[0].name} is not a dense array in this client's shared or"
                " device memory, so a job could not read it afresh; see Client.share()"
            )
        return job
