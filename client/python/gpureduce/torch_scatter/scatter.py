"""`scatter` and its forms. The result joins what `out` holds, if that is given."""

from torch import Tensor

from ._by_index import extreme, fold
from ._entries import SCATTER_OPERATORS, by_index, operator_of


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
    return fold(by_index(src, index, dim, out, dim_size), op, out, "floor")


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
    return extreme(by_index(src, index, dim, out, dim_size), "min", out)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return extreme(by_index(src, index, dim, out, dim_size), "max", out)


scatter_add = scatter_sum
