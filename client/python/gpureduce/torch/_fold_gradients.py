"""The gradients of a fold, for x and for the weights. Each operator belongs to one of three kinds.

| kind     | operators                 | an entry's share of its group's gradient  |
| linear   | sum, mean                 | the same for all                          |
| choosing | min, max, first, last     | all of it for one entry in each column    |
| curved   | prod, var, std, logsumexp | a function of the entry's own value       |
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._launcher import ELEMENTWISE, SKIP_INVALID
from . import _operators, _slopes
from ._groups import (
    Groups,
    backward_flags,
    by_head,
    heads_of,
    index_or_none,
    over_counts,
    per_row,
    send,
    widened,
)
from ._registry import differentiate

Gradients = tuple[Tensor | None, Tensor | None]

_SCATTERS_BY_INT32 = torch.__version__ >= "2.8"


class _Fold(NamedTuple):
    """A fold that has run. `x` is kept only if a gradient depends on it."""

    x: Tensor
    groups: Groups
    picks: Groups | None
    weights: Tensor | None
    sources: int  # the rows of x
    needs_x: bool
    needs_weights: bool
    op: str
    ddof: int
    flags: int  # for the jobs of the backward pass
    may_skip: bool

    @property
    def entries(self) -> int:
        return self.sources if self.picks is None else self.picks.values.shape[0]

    def again(self, op: str, x: Tensor, weights: Tensor | None) -> Tensor:
        return self.groups.fold(x, self.flags, op, self.picks, weights)

    def counts(self, like: Tensor) -> Tensor:
        """The entries of each group. Counting reads no values, so any of the right shape do."""
        if self.flags & ELEMENTWISE:
            return self.again("count", self.groups.values, None)
        if self.may_skip:
            return per_row(self.again("count", like.new_empty(self.sources), None), like)
        return per_row(self.groups.fold(like.new_empty(self.entries), self.flags, "count"), like)


def _linear(fold: _Fold, grad: Tensor) -> Gradients:
    if fold.op == "mean":
        grad = over_counts(grad, fold.counts(grad))
    index = fold.groups.as_index(fold.entries)
    grad_x = grad_weights = None
    if fold.needs_weights:
        grad = grad.contiguous()  # Two jobs read it.
        picks = fold.picks[:2] if fold.picks else (None, None)
        heads = heads_of(fold.weights)
        products = _operators.dot(fold.x, grad, *picks, *index[:2], heads, fold.flags, 0.0)
        grad_weights = products.view_as(fold.weights)
    if fold.needs_x:
        grad_x = send(grad, index, fold.weights, fold.picks, fold.flags)
    return grad_x, grad_weights


def _ends(fold: _Fold, like: Tensor) -> Tensor:
    """The positions that `first` or `last` chose, which the job does not give."""
    index = fold.groups.as_index(fold.entries)
    if fold.picks is not None:
        values = index.values.flatten().where(fold.picks.is_valid().flatten(), -1)
        index = Groups(values, None, index.size)
    numbers = per_row(torch.arange(fold.entries, device=like.device), index.values)
    ends = index.fold(numbers.expand_as(index.values), fold.flags, fold.op, fill=-1.0)
    return per_row(ends, like).expand_as(like)


def _place(values: Tensor, places: Groups) -> Tensor:
    """Puts each value in the row that it names, where no other goes. The rest are zeros.

    PyTorch's plain stores are faster here than the atomics of a sum. A spare row takes the values
    that name none, and no number is left that could trip an assertion.
    """
    rows = places.size + 1
    if _SCATTERS_BY_INT32 and type(values) is Tensor and rows < 2**31:  # Compilers want int64.
        narrow = torch.empty_like(places.values, dtype=torch.int32)
        index = torch.remainder(places.values, rows, out=narrow)
    else:
        index = places.values.remainder(rows)
    return values.new_zeros((rows, *values.shape[1:])).scatter_(0, index, values)[:-1]


def _choosing(fold: _Fold, grad: Tensor, positions: Tensor) -> Gradients:
    flat, each = fold.flags & ~ELEMENTWISE, fold.flags | ELEMENTWISE
    rows = positions
    if fold.picks is not None:
        chosen = Groups(positions.flatten(), None, fold.entries)
        rows = chosen.pick(fold.picks.values, flat, -1.0).view(grad.shape)
    winners = Groups(rows, None, fold.sources)
    grad_weights = None
    if fold.weights is not None:
        heads = heads_of(fold.weights)
        slots = by_head(positions, heads) * heads + torch.arange(heads, device=grad.device)[:, None]
        used = Groups(slots.flatten(), None, fold.weights.numel())
        if fold.needs_weights:
            products = (grad * winners.pick(fold.x, each)).flatten()
            grad_weights = used.fold(products, flat).view_as(fold.weights)
        grad = grad * used.pick(fold.weights.flatten(), flat).view(grad.shape)
    if not fold.needs_x:
        return None, grad_weights
    return _place(grad, winners) if fold.picks is None else winners.fold(grad, each), grad_weights


def _product_terms(fold: _Fold, grad: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
    """A zero's slope is the product of the others, unless one of them is zero too."""

    def factors(function: Any) -> tuple[Tensor, Tensor | None]:
        return function(fold.x), None if fold.weights is None else function(fold.weights)

    zeros = fold.counts(grad) - fold.again("sum", *factors(lambda each: each.bool().int()))
    others = fold.again("prod", *factors(lambda each: each.where(each != 0, 1)))
    return grad * out, grad * others.where(zeros == 1, 0)


def _terms(fold: _Fold, grad: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
    """The two values for each group and column that _slopes.py makes a slope of."""
    if fold.op == "prod":
        return _product_terms(fold, grad, out)
    if fold.op == "logsumexp":
        return grad, widened(out.where(out != -math.inf, 0))
    counts = fold.counts(grad)
    scale = grad / (counts - fold.ddof).clamp(min=0).where(counts > 0, 1)
    # Where all the values are equal, `std` has a corner, and zero lies between its slopes.
    scale = 2 * scale if fold.op == "var" else scale / out.where(out != 0, math.inf)
    return scale, widened(fold.again("mean", fold.x, fold.weights))


def _curved(fold: _Fold, grad: Tensor, out: Tensor) -> Gradients:
    return _slopes.gradients(
        fold.x,
        fold.groups.as_index(fold.entries).values,
        None if fold.picks is None else fold.picks.values,
        fold.weights,
        *_terms(fold, widened(grad), out),
        fold.op,
        fold.flags,
        fold.may_skip,
    )


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    x, groups, plan, picks, weights, by, op, rows, flags, _, ddof, positions, picks_plan = inputs
    ctx.rows, ctx.by, ctx.sources = rows, by, x.shape[0]
    ctx.settings = op, ddof, backward_flags(flags), plan is not None or bool(flags & SKIP_INVALID)
    ctx.set_materialize_grads(False)
    is_curved = op in _slopes.OPERATORS
    keeps_x = is_curved or (weights is not None and weights.requires_grad)
    result = output[1] if positions else output[0] if is_curved and op != "var" else None
    ctx.save_for_backward(x if keeps_x else None, groups, plan, picks, picks_plan, weights, result)


def _backward(ctx: Any, grad: Tensor | None, _: object) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 13
    x, values, plan, picked, picks_plan, weights, result = ctx.saved_tensors
    groups = Groups(values, plan, ctx.rows, ctx.by)
    picks = index_or_none(picked, picks_plan, ctx.sources)
    needs = ctx.needs_input_grad
    fold = _Fold(x, groups, picks, weights, ctx.sources, needs[0], needs[4], *ctx.settings)
    if fold.op in ("sum", "mean"):
        grad_x, grad_weights = _linear(fold, grad)
    elif fold.op in _slopes.OPERATORS:
        grad_x, grad_weights = _curved(fold, grad, result)
    elif fold.op in ("first", "last"):
        grad_x, grad_weights = _choosing(fold, grad, _ends(fold, grad))
    elif result is None:
        raise NotImplementedError(f"the gradient of {fold.op} needs positions=True")
    else:
        grad_x, grad_weights = _choosing(fold, grad, result)
    return grad_x, None, None, None, grad_weights, *(None,) * 8


differentiate("fold", _save, _backward)
