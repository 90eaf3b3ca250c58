"""The gradients of the folds in which an entry's slope depends on its own value.

No kernel computes such slopes, so PyTorch does, for a slice of the entries at a time. That keeps
the temporaries far smaller than entries x columns. The loop is an operator of its own, which hides
it from torch.compile.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .._launcher import ACCUMULATE
from ._groups import Groups, by_head, heads_of, per_row, weigh
from ._registry import Run, define

OPERATORS = frozenset(("prod", "var", "std", "logsumexp"))

# A slice takes about ten launches, which a smaller one would not repay.
_LEAST_SLICE_ELEMENTS = 1 << 21
_MOST_SLICES = 32


def _slopes(op: str, values: Tensor, scale: Tensor, other: Tensor) -> Tensor:
    """`scale` and `other` are the two terms of each value's group."""
    if op == "prod":
        is_zero = values == 0
        return other.where(is_zero, scale / values.masked_fill(is_zero, 1))
    deviations = values - other
    return scale * (deviations.exp() if op == "logsumexp" else deviations)


def _of_entries(
    x: Tensor,
    index: Tensor,
    picks: Tensor | None,
    weights: Tensor | None,
    scale: Tensor,
    other: Tensor,
    op: str,
    flags: int,
    may_skip: bool,
) -> tuple[Tensor, Tensor | None]:
    """The gradients of the row that each entry reads, and of its weights."""
    groups = Groups(index, None, scale.shape[0])
    sources = None if picks is None else Groups(picks, None, x.shape[0])
    rows = (x if sources is None else sources.pick(x, flags)).to(scale.dtype)
    if may_skip:  # A skipped entry may hold NaN, which a slope of zero would not cancel.
        kept = groups.is_valid()
        if sources is not None:
            kept = kept & sources.is_valid().view_as(kept)
        groups = groups._replace(values=index.where(kept, -1))
        rows = rows.where(per_row(kept, rows), 0)
        weights = None if weights is None else weights.where(per_row(kept, weights), 0)
    slopes = _slopes(op, weigh(rows, weights), groups.pick(scale, flags), groups.pick(other, flags))
    if weights is None:
        return slopes, None
    products = by_head(slopes * rows, heads_of(weights)).sum(2)
    return weigh(slopes, weights), products.view_as(weights).to(weights.dtype)


def _shapes(
    x: Tensor, index: Tensor, picks: Tensor | None, weights: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor | None]:
    return x.new_empty(x.shape), None if weights is None else weights.new_empty(weights.shape)


@define(
    "fold_slopes(Tensor x, Tensor index, Tensor? gather, Tensor? weights, Tensor scale,"
    " Tensor other, str op, int flags, bool may_skip) -> (Tensor, Tensor)",
    _shapes,
)
def _in_slices(
    run: Run,
    x: Tensor,
    index: Tensor,
    picks: Tensor | None,
    weights: Tensor | None,
    scale: Tensor,
    other: Tensor,
    op: str,
    flags: int,
    may_skip: bool,
) -> tuple[Tensor, Tensor | None]:
    grad_x = x.new_empty(x.shape) if picks is None else scale.new_zeros(x.shape)
    grad_weights = None if weights is None else weights.new_empty(weights.shape)
    if picks is not None:
        x = x.contiguous()  # Every slice reads all of it.
    terms = scale.contiguous(), other.contiguous(), op, flags, may_skip
    entries, columns = index.shape[0], max(math.prod(x.shape[1:]), 1)
    step = max(_LEAST_SLICE_ELEMENTS // columns, entries // _MOST_SLICES) + 1
    for part in (slice(start, start + step) for start in range(0, entries, step)):
        factors = None if weights is None else weights[part]
        if picks is None:
            grad_x[part], of_weights = _of_entries(x[part], index[part], None, factors, *terms)
        else:
            rows, of_weights = _of_entries(x, index[part], picks[part], factors, *terms)
            run("scatter", x=rows, index=picks[part], out=grad_x, flags=flags | ACCUMULATE)
        if grad_weights is not None:
            grad_weights[part] = of_weights
    return grad_x.to(x.dtype), grad_weights


def gradients(
    x: Tensor,
    index: Tensor,
    picks: Tensor | None,
    weights: Tensor | None,
    scale: Tensor,
    other: Tensor,
    op: str,
    flags: int,
    may_skip: bool,
) -> tuple[Tensor, Tensor | None]:
    """Those of x and of the weights. Gradients that are differentiated again cannot be sliced."""
    arguments = x, index, picks, weights, scale, other, op, flags, may_skip
    if not torch.is_grad_enabled():
        grad_x, grad_weights = _in_slices(*arguments)
        return grad_x, None if weights is None else grad_weights
    rows, grad_weights = _of_entries(*arguments)
    grad_x = rows if picks is None else Groups(picks, None, x.shape[0]).fold(rows, flags)
    return grad_x.to(x.dtype), grad_weights
