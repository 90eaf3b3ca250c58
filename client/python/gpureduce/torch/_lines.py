"""The public functions that run along one dimension. As in PyTorch, `axis` also names `dim`."""

from typing import Literal, NamedTuple

from torch import Tensor

from .._launcher import EXCLUSIVE, LOG, REVERSE, SMALLEST, ZERO_MASKED
from .._rules import exact_fill, operator_number
from ..errors import Invalid
from . import _operators
from ._arguments import (
    Plan,
    along,
    axis_of,
    contiguous_groups,
    flags_of,
    indexed,
    need_rows,
    size_of,
)


class TopK(NamedTuple):
    """The result of `topk`, with the names that torch.topk() gives its own."""

    values: Tensor
    indices: Tensor


def softmax(
    x: Tensor,
    index: Tensor | Plan | None = None,
    *,
    dim: int | None = None,
    groups: int | None = None,
    offsets: Tensor | None = None,
    lengths: Tensor | None = None,
    log: bool = False,
    zero_masked: bool = False,
    fill: float = 0,
    deterministic: bool | None = None,
    skip_invalid: bool = False,
    axis: int | None = None,
) -> Tensor:
    """Normalises along `dim`, within the groups of an index, offsets or lengths if one is given.

    `dim` defaults to the first dimension where there are groups, and otherwise to the last. With
    `zero_masked`, a group whose values are all -inf gives zeros and not NaN.
    """
    need_rows("x", x)
    if isinstance(index, int):
        raise Invalid(f"index is {index}, but it must be a tensor; a dimension is given as dim=")
    dim = dim if axis is None else axis
    flags = flags_of(deterministic, skip_invalid)
    flags |= (LOG if log else 0) | (ZERO_MASKED if zero_masked else 0)
    if index is None and groups is not None:
        raise Invalid("softmax takes groups only with an index")
    if offsets is None and lengths is None:
        if index is None:
            line = -1 if dim is None else dim
            return along(x, line, lambda y, per: (_operators.dense_softmax(y, per, flags),))[0]
        by, (values, plan, rows) = "index", indexed(index, groups, "groups")
    elif index is None:
        plan, (values, by, rows) = None, contiguous_groups("softmax", offsets, lengths)
    else:
        raise Invalid("softmax takes only one of an index, offsets and lengths")
    line = axis_of(x, dim or 0)
    settings = values, plan, by, rows, flags, exact_fill(fill)
    if not line:
        return _operators.softmax(x, *settings)
    return _operators.softmax(x.movedim(line, 0), *settings).movedim(0, line).contiguous()


def scan(
    x: Tensor,
    op: Literal["sum", "prod", "min", "max"] = "sum",
    *,
    dim: int | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    offsets: Tensor | None = None,
    lengths: Tensor | None = None,
    deterministic: bool | None = None,
    axis: int | None = None,
) -> Tensor:
    """The running fold along `dim`, or through all of x, in the shape of x.

    It starts afresh in each segment, if offsets or lengths are given.
    """
    need_rows("x", x)
    operator_number(op)
    if offsets is not None or lengths is not None:
        contiguous_groups("scan", offsets, lengths)
    flags = flags_of(deterministic) | (EXCLUSIVE if exclusive else 0) | (REVERSE if reverse else 0)

    def run(values: Tensor, per: str) -> tuple[Tensor]:
        return (_operators.scan(values, offsets, lengths, per, op, flags),)

    dim = dim if axis is None else axis
    return along(x.flatten(), 0, run)[0].view(x.shape) if dim is None else along(x, dim, run)[0]


def topk(
    x: Tensor, k: int, dim: int | None = -1, largest: bool = True, *, axis: int | None = None
) -> TopK:
    """The k best values along `dim`, best first, and their positions. With None, x is read flat.

    The lowest position wins a tie, and NaN is the largest.
    """
    need_rows("x", x)
    count, flags = size_of("k", k), 0 if largest else SMALLEST
    dim = dim if axis is None else axis
    if dim is None:
        x, dim = x.flatten(), 0
    return TopK(*along(x, dim, lambda values, per: _operators.topk(values, per, count, flags)))
