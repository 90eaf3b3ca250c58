"""The functions whose groups an index names: `scatter`, `segment_coo` and their forms.

The result joins what `out` holds, if that is given. The index of a segment is said to be sorted,
but nothing here depends on that.
"""

from torch import Tensor

from ..torch._arguments import axis_of, need_rows
from ._entries import (
    SCATTER_OPERATORS,
    SEGMENT_OPERATORS,
    Entries,
    by_index,
    check_out,
    operator_of,
    pick,
)


def _extreme(entries: Entries, op: str, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """Where no entry wins, the position is the number of entries."""
    values, positions = entries.extreme(op)
    values, positions = entries.restored(values), entries.moved_back(positions)
    wins = positions >= 0
    if out is not None:
        check_out(out, values)
        wins &= (values > out if op == "max" else values < out) | values.isnan()
        values = out.copy_(values.where(wins, out))
    return values, positions.where(wins, entries.x.shape[0])


def _fold_into(out: Tensor, entries: Entries, op: str, rounding: str) -> Tensor:
    if op in ("min", "max"):
        return _extreme(entries, op, out)[0]
    folded = entries.fold("prod" if op == "prod" else "sum")
    result = entries.restored(folded)
    check_out(out, result)
    if op == "prod":
        return out.mul_(result)
    if op == "sum":
        return out.add_(result)
    counts = entries.moved_back(entries.counts().clamp(min=1))
    if out.is_floating_point():
        return out.add_(result).div_(counts)
    return out.copy_((out + entries.moved_back(folded)).div(counts, rounding_mode=rounding))


def _fold(entries: Entries, op: str, out: Tensor | None, rounding: str) -> Tensor:
    """`rounding` is that of a mean of integers."""
    if out is not None:
        return _fold_into(out, entries, op, rounding)
    return entries.restored(entries.mean(rounding) if op == "mean" else entries.fold(op))


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Folds the slices of `src` along `dim` into the `dim_size` slices that `index` names."""
    op = operator_of(reduce, SCATTER_OPERATORS)
    return _fold(by_index(src, index, dim, out, dim_size), op, out, "floor")


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "sum")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mul")


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mean")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return _extreme(by_index(src, index, dim, out, dim_size), "min", out)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return _extreme(by_index(src, index, dim, out, dim_size), "max", out)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """As `scatter`, along the last dimension of `index`."""
    op = operator_of(reduce, SEGMENT_OPERATORS)
    return _fold(by_index(src, index, index.ndim - 1, out, dim_size), op, out, "trunc")


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(by_index(src, index, index.ndim - 1, out, dim_size), "min", out)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(by_index(src, index, index.ndim - 1, out, dim_size), "max", out)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Picks the slices of `src` that `index` names, along the last dimension of `index`."""
    need_rows("index", index)
    result = pick(src, index, axis_of(src, index.ndim - 1))
    return result if out is None else check_out(out, result).copy_(result)


scatter_add = scatter_sum
segment_add_coo = segment_sum_coo
