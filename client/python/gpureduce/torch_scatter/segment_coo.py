"""`segment_coo` and its forms. Nothing here depends on their index being sorted."""

from torch import Tensor

from ..torch._arguments import axis_of, need_rows
from ._by_index import extreme, fold
from ._entries import SEGMENT_OPERATORS, by_index, check_out, operator_of, pick


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """As `scatter`, along the last dimension of `index`."""
    op = operator_of(reduce, SEGMENT_OPERATORS)
    return fold(by_index(src, index, index.ndim - 1, out, dim_size), op, out, "trunc")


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
    return extreme(by_index(src, index, index.ndim - 1, out, dim_size), "min", out)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return extreme(by_index(src, index, index.ndim - 1, out, dim_size), "max", out)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Picks the slices of `src` that `index` names, along the last dimension of `index`."""
    need_rows("index", index)
    result = pick(src, index, axis_of(src, index.ndim - 1))
    return result if out is None else check_out(out, result).copy_(result)


segment_add_coo = segment_sum_coo
