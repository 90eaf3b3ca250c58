"""Fills in one C job from arrays and shapes. The C library holds the rules of type and shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._arrays import DeviceArray, Plan, Resident, is_shared, request_shared, shared_array
from ._inputs import DTYPES, DType, HostArray, HostInput, as_array, dtype_number, widened
from ._native import INDEX, LENGTHS, OUT, POSITIONS, ROLES, WEIGHTS, X, Y
from ._rows import Quantised, as_floats, as_ids, as_packed, as_rows
from ._rules import Shape, as_matrix, whole
from .errors import Invalid, NoMemory

Input = HostInput | DeviceArray
Output = HostArray | DeviceArray
Outline = tuple[int, int, int]  # The type, rows and columns of an output.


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


def _is_empty(source: object) -> bool:
    """Whether `source` is a list of nothing but empty lists."""
    return isinstance(source, list | tuple) and all(map(_is_empty, source))


class JobBuilder(_native.Builder):
    """Takes what its base class passes on: whatever is not a plain array, and every mistake.

    With `shared`, nothing is staged: every array must be in the daemon's reach.
    """

    __slots__ = ("_bfloat16",)  # An input's bfloat16 type, ours or ml_dtypes', for the result.

    def _dense(self, name: str, array: HostArray) -> HostArray:
        if self.shared and not is_shared(self.connection, array):
            raise Invalid(
                f"{name} is not a dense array in this client's shared or device memory, so a job"
                " could not read it afresh; see Client.share()"
            )
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()

    def _place_dense(self, role: int, name: str, array: HostArray) -> HostArray:
        """Places the array or a dense copy of it, and returns whichever it was."""
        is_bfloat16 = dtype_number(name, array.dtype) == _native.BF16
        array = self._dense(name, array)
        if is_bfloat16:
            self.place(role, array.view(np.uint16), _native.BF16)
        else:
            self.place(role, array)
        return array

    def place_packed(self, role: int, packed: HostArray, dtype: Quantised) -> None:
        """Places bytes whose last axis is a quantised row."""
        self.place(role, self._dense(ROLES[role], packed), dtype.number)
        self.reshape(role, math.prod(packed.shape[:-1]), dtype.width(packed.shape[-1]))

    def place_resident(self, role: int, resident: Resident, name: str = "") -> None:
        self.place_part(role, resident._part(self.connection, name or ROLES[role]))

    def _place_unkeyed(self, role: int, name: str, resident: Resident) -> None:
        if isinstance(resident, DeviceArray):
            resident._check_not_keyed(name)
        self.place_resident(role, resident, name)

    def _read(self, role: int, source: Any, integers: bool = False, name: str = "") -> Any:
        name = name or ROLES[role]
        if isinstance(source, Resident):
            self._place_unkeyed(role, name, source)
            array: Any = source
        elif integers and _is_empty(source):
            # NumPy would make it floats.
            array = self._place_dense(role, name, np.array(source, np.int64))
        else:
            array = self._place_dense(role, name, widened(name, source))
        if not isinstance(array, Plan) and array.dtype.kind == "V":
            self._bfloat16 = array.dtype
        return array

    def _picks(self, role: int, source: Input) -> None:
        """Refuses booleans, which NumPy would take for a mask."""
        name = ROLES[role]
        if not isinstance(source, Resident) and as_array(name, source).dtype == bool:
            raise Invalid(f"{name} is a boolean mask, but it must be row numbers: np.flatnonzero()")
        self._read(role, source, True)

    def _values(self, x: Any, integers: bool = False) -> Any:
        if x is None or isinstance(x, Plan):
            raise Invalid(f"x is {x!r}, but it must be an array")
        return self._read(X, x, integers)

    def weighted(self, x: Input, weights: Input) -> Output:
        """Reads x and its weights, which the library wants in one type."""
        if not self.shared:
            x, weights = _alike(x, weights)
        values: Output = self.values(x)
        self.read(WEIGHTS, weights)
        return values

    def pairs(self, a: Input, b: Input) -> None:
        """Reads the two matrices of a `dot`, which the library wants in one float type."""
        if not (self.shared or isinstance(a, Resident) or isinstance(b, Resident)):
            a, b = as_floats("a", a), as_floats("b", b)
            if a.dtype.kind == b.dtype.kind == "f":
                both = np.result_type(a, b)
                a, b = a.astype(both, copy=False), b.astype(both, copy=False)
        self.read(X, a, name="a")
        self.read(Y, b, name="b")

    def pad(self, pad_to: int) -> None:
        """The default stays unsent, so that a daemon without padding takes the job."""
        if whole("pad_to", pad_to, least=1) > 1:
            self.pad_to = pad_to

    def _shape_read(self, role: int, source: Input, integers: bool = False) -> Shape:
        array = self.read(role, source, integers)
        if isinstance(array, Plan):
            raise Invalid(f"{ROLES[role]} is a plan, but it must be an array")
        return array.shape  # type: ignore[no-any-return]

    def ids(self, source: Input, keyed: bool) -> Shape:
        """Reads ids of any shape as a flat index, and returns that shape."""
        ids = source if isinstance(source, Resident) else as_ids(source, keyed)
        shape = self._shape_read(INDEX, ids)
        if len(shape) > 1:
            self.reshape(INDEX, math.prod(shape), 1)
        return shape

    def changed_rows(self, x: Input, index: Input, out: Output, packed: bool) -> "JobBuilder":
        """Adds the arrays of a job that writes rows of `out`, as out[index] = x does in NumPy."""
        if isinstance(out, DeviceArray):
            self.place_resident(OUT, out)
        else:
            self._place_output(OUT, np.shape(out), out)
        if not out.shape:
            raise Invalid("out has no axes, so it has no rows to write")
        ids, row = self.ids(index, getattr(out, "keyed", False)), out.shape[1:]
        if packed:
            self.place_packed(X, as_packed("x", x, out.dtype, math.prod(row)), out.dtype)  # type: ignore[arg-type]
        else:
            as_it_is = self.shared or isinstance(x, Resident) or x is None
            given = self.values(x if as_it_is else as_rows(x, ids + row, out.dtype)).shape
            if given == ids + row:
                self.reshape(X, math.prod(ids), math.prod(row))
        self.infer(0)
        self.result = out
        return self

    def bags(
        self,
        tables: DeviceArray | Sequence[DeviceArray],
        ids: Input,
        lengths: Input | None,
        weights: Input | None,
    ) -> bool:
        """Adds the inputs of a lookup, and returns whether any table is keyed."""
        connection = self.connection
        try:
            tables = [tables] if isinstance(tables, DeviceArray) else list(tables)
            self.place_tables([table._part(connection, "a table") for table in tables])
            keyed = any(table.keyed for table in tables)
        except (AttributeError, TypeError):
            raise Invalid(
                "tables must be a table or a device array, or a list of them; see Client.open()"
            ) from None
        shape = self.ids(ids, keyed)
        if lengths is None and len(shape) > 2:
            raise Invalid(f"ids has the shape {shape}, but without lengths it has at most two axes")
        index = as_matrix(shape) if lengths is None else (math.prod(shape), 1)
        self.reshape(INDEX, *index)
        if lengths is not None:
            sizes = self._shape_read(LENGTHS, lengths, integers=True)
            if len(sizes) == 1 and tables and sizes[0] % len(tables) == 0:
                self.reshape(LENGTHS, len(tables), sizes[0] // len(tables))
        if weights is not None:
            if not isinstance(weights, Resident):
                weights = as_floats("weights", weights)
            if self._shape_read(WEIGHTS, weights) == shape:
                self.reshape(WEIGHTS, *index)
        return keyed

    def along(self, shape: Shape, axis: int) -> Shape:
        """Makes x a matrix with `axis` along one side, and returns the shape without that axis."""
        if shape and axis in (0, -len(shape)):
            self.per = _native.PER_COLUMN
            return shape[1:]
        if shape and axis in (-1, len(shape) - 1):
            self.per = _native.PER_ROW
            self.reshape(X, *as_matrix(shape[::-1])[::-1])
            return shape[:-1]
        raise Invalid(f"axis is {axis}, but it must be the first or last of x's {len(shape)}")

    def write(self, role: int, like: Outline, shape: Shape, out: Output | None) -> Output:
        """Adds an output, which is the caller's or a new one, and returns it."""
        number, rows, cols = like
        if out is not None:
            self._place_output(role, shape, out)
            if out.shape != shape:  # It is on the device, and the library judges if it will do.
                return out
        elif self.flags & _native.ACCUMULATE:
            raise Invalid("accumulate needs out, which holds what to fold into")
        elif number not in DTYPES:
            raise Invalid("x has quantised rows, which only get() copies from the device")
        else:
            dtype = DTYPES[number]
            if number == _native.BF16:
                dtype = getattr(self, "_bfloat16", dtype)
            if self.shared:
                handle = request_shared(self.connection, shape, dtype).run()
                out = shared_array(handle, shape, dtype)
            else:
                try:
                    out = np.empty(shape, dtype)
                except MemoryError as error:
                    raise NoMemory(f"there is no memory for {ROLES[role]}: {error}") from None
            if not self.place(role, out):
                self._place_dense(role, ROLES[role], out)
        if shape:
            self.reshape(role, rows, cols)
        return out

    def _place_output(self, role: int, shape: Shape, out: Output) -> None:
        name = ROLES[role]
        if isinstance(out, DeviceArray):
            self._place_unkeyed(role, name, out)
        elif not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise Invalid(f"{name} must be a writeable NumPy array or a DeviceArray")
        elif out.shape != shape:
            raise Invalid(f"{name} has the shape {out.shape}, but the result has {shape}")
        elif self.shared or not self.place(role, out):
            plain = np.asarray(out)
            dense = self._place_dense(role, name, plain)
            # Assigning to a subclass may do more than write its memory, such as clear its mask.
            if dense is not out and not self.shared:
                self.copies = (*(self.copies or ()), (out, dense))

    def _finish(
        self, shape: Shape, out: Output | None, positions: bool | Output | None = None
    ) -> "JobBuilder":
        like = self.like
        values = self.write(OUT, like, shape, out)
        if positions is None or positions is False:
            self.result, self.scalar = values, not shape and isinstance(values, np.ndarray)
        else:
            given = None if positions is True else positions
            self.result = values, self.write(POSITIONS, (_native.I64, *like[1:]), shape, given)
        return self
