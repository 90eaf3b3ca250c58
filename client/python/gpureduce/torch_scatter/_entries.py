"""Brings torch_scatter's arguments into the form of a job, and its results back.

A job's entries lie along the first dimension, and its index names a row for each entry or for each
element. torch_scatter takes any dimension, any type, and an index that broadcasts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._launcher import ELEMENTWISE, RAISE_PENDING
from ..errors import Invalid
from ..torch import _operators, _shortcut
from ..torch._arguments import axis_of, flags_of, may_be_recorded, need_rows, size_of
from ..torch._groups import Groups, per_row

_NARROW_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16)


def as_computed(src: Tensor) -> Tensor:
    """The kernels have no type of under 32 bits but the floats."""
    return src.int() if src.dtype in _NARROW_INTEGERS else src


def check_out(out: Tensor, result: Tensor) -> Tensor:
    if out.shape != result.shape or out.dtype != result.dtype:
        raise Invalid(
            f"out is {out.dtype} of shape {tuple(out.shape)}, but the result is {result.dtype} of"
            f" shape {tuple(result.shape)}"
        )
    return out


def expand_index(index: Tensor, shape: Sequence[int], axis: int) -> Tensor:
    """A vector lies along `axis`. Any other index has the leading dimensions of `shape`."""
    sizes = [1] * axis + [*index.shape] if index.ndim == 1 else [*index.shape]
    sizes += [1] * (len(shape) - len(sizes))
    if len(sizes) > len(shape) or any(sizes[d] not in (1, shape[d]) for d in range(len(shape))):
        raise Invalid(
            f"an index of shape {tuple(index.shape)} does not broadcast to {tuple(shape)} along"
            f" dimension {axis}"
        )
    return index.reshape(sizes).expand(shape)


def index_for_job(index: Tensor, shape: Sequence[int], axis: int) -> tuple[Tensor, int]:
    """The index with `axis` first, and its job's flags. It is a vector if that says as much."""
    if not isinstance(index, Tensor):
        raise Invalid(f"index is a {type(index).__name__}, but it must be a tensor")
    flags = flags_of() | RAISE_PENDING
    if index.ndim == 1 and index.shape[0] == shape[axis]:
        return index, flags
    spread = expand_index(index, shape, axis).movedim(axis, 0)
    others = range(1, spread.ndim)
    if all(spread.shape[d] == 1 or (spread.shape[d] and not spread.stride(d)) for d in others):
        return spread[(slice(None), *[0] * len(others))], flags
    return spread.contiguous(), flags | ELEMENTWISE


class Entries(NamedTuple):
    """The rows of x in groups, where x is the caller's `src` with `axis` moved first."""

    x: Tensor
    groups: Groups
    flags: int
    axis: int
    dtype: torch.dtype  # that of `src`

    def fold(self, op: str, x: Tensor | None = None) -> Tensor:
        """Folds these entries, or others of the same shape."""
        if op in ("min", "max"):
            return self.extreme(op, False)[0]
        values = self.x if x is None else x
        index, _, rows, by = self.groups
        if by == "index" and not self.flags & ELEMENTWISE:
            out = _shortcut.scatter(values, index, op, rows, self.flags)
            if out is not None:
                return out
        return self.groups.fold(values, self.flags, op)

    def extreme(self, op: str, wants_positions: bool = True) -> tuple[Tensor, Tensor]:
        """The values, and their positions or -1."""
        groups, _, rows, by = self.groups
        settings = by, op, rows, self.flags, 0.0, 0, wants_positions or may_be_recorded(self.x)
        values, positions = _operators.fold(self.x, groups, None, None, None, *settings, None)
        return values, positions

    def counts(self) -> Tensor:
        """The size of each group, which broadcasts to a fold. Counting reads no values."""
        if self.flags & ELEMENTWISE:
            return self.fold("count")
        counts = self.fold("count", self.groups.values.new_empty(self.x.shape[0]))
        return per_row(counts, self.x)

    def mean(self, rounding: str) -> Tensor:
        if self.dtype.is_floating_point:
            return self.fold("mean")
        return self.fold("sum").div(self.counts().clamp(min=1), rounding_mode=rounding)

    def spread(self, folded: Tensor) -> Tensor:
        """Gives each entry the value of its group, which an index must name."""
        return self.groups.pick(folded, self.flags)

    def moved_back(self, result: Tensor) -> Tensor:
        return result.movedim(0, self.axis).contiguous() if self.axis else result

    def restored(self, result: Tensor) -> Tensor:
        """The result with the dimensions and the type of `src`."""
        return self.moved_back(result if result.dtype == self.dtype else result.to(self.dtype))


def by_index(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> Entries:
    """Without `out` or `dim_size`, this waits for the GPU to read the largest index."""
    need_rows("src", src)
    axis = axis_of(src, dim)
    groups, flags = index_for_job(index, src.shape, axis)
    if out is not None:
        rows = out.shape[axis_of(out, axis)]
    elif dim_size is not None:
        rows = size_of("dim_size", dim_size)
    else:
        rows = max(int(groups.max()) + 1, 0) if groups.numel() else 0
    x = as_computed(src.movedim(axis, 0) if axis else src)
    return Entries(x, Groups(groups, None, rows), flags, axis, src.dtype)


def pick(src: Tensor, index: Tensor, axis: int, more_flags: int = 0) -> Tensor:
    """Picks along `axis`, which is the last dimension of the index."""
    shape = [*src.shape]
    shape[axis] = index.shape[-1]
    picks, flags = index_for_job(index, shape, axis)
    rows = _operators.gather(
        as_computed(src.movedim(axis, 0)), picks, flags | more_flags, 0.0, None
    )
    return rows.movedim(0, axis).contiguous().to(src.dtype)


def operator_of(reduce: str, operators: dict[str, str]) -> str:
    if reduce not in operators:
        raise Invalid(f"reduce is {reduce!r}, but it must be one of {', '.join(operators)}")
    return operators[reduce]


SEGMENT_OPERATORS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max"}
SCATTER_OPERATORS = SEGMENT_OPERATORS | {"mul": "prod"}
