"""The steps that gradients are made of.

They are gpureduce's own operators, so they are differentiable again. They skip bad indices, which
the forward pass has reported, and never show one to an operator of PyTorch's, which would assert.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .._launcher import DETERMINISTIC, ELEMENTWISE, SKIP_INVALID
from . import _operators


def backward_flags(flags: int) -> int:
    return flags & (DETERMINISTIC | ELEMENTWISE) | SKIP_INVALID


class Groups(NamedTuple):
    """Divides entries into `size` groups. An index also names the rows that entries pick."""

    values: Tensor
    plan: Tensor | None
    size: int
    by: str = "index"

    def fold(
        self,
        x: Tensor,
        flags: int,
        op: str = "sum",
        picks: "Groups | None" = None,
        weights: Tensor | None = None,
        fill: float = 0.0,
    ) -> Tensor:
        groups, plan, size, by = self
        rows, rows_plan = (None, None) if picks is None else picks[:2]
        return _operators.fold(
            x, groups, plan, rows, weights, by, op, size, flags, fill, 0, False, rows_plan
        )[0]

    def pick(self, x: Tensor, flags: int, fill: float = 0.0) -> Tensor:
        """Row e of the result is the row of x that the index names for entry e."""
        return _operators.gather(x, self.values, flags, fill, self.plan)

    def as_index(self, entries: int) -> "Groups":
        if self.by == "index":
            return self
        flat = self.values.flatten()
        ends = flat[1:] if self.by == "offsets" else flat.cumsum(0)
        numbers = torch.arange(entries, device=ends.device)
        return Groups(torch.searchsorted(ends, numbers, right=True), None, self.size)

    def is_valid(self) -> Tensor:
        """Which values of the index name a group."""
        return (self.values >= 0) & (self.values < self.size)


def index_or_none(values: Tensor | None, plan: Tensor | None, size: int) -> Groups | None:
    return None if values is None else Groups(values, plan, size)


def per_row(values: Tensor, like: Tensor) -> Tensor:
    """Shapes a value for each row, or for each element, so that it broadcasts to `like`."""
    if values.shape == like.shape:
        return values
    return values.reshape(values.shape[0], *[1] * (like.ndim - 1))


def widened(values: Tensor) -> Tensor:
    return values.float() if values.dtype.itemsize == 2 else values


def over_counts(grad: Tensor, counts: Tensor) -> Tensor:
    """An entry's share of a mean's gradient. A 16-bit type could not hold the counts.

    No entry reads the share of an empty group, so that need be finite only for a second derivative.
    """
    shares = widened(grad) / (counts.clamp(min=1) if torch.is_grad_enabled() else counts)
    return shares if shares.dtype is grad.dtype else shares.to(grad.dtype)


def heads_of(weights: Tensor) -> int:
    return math.prod(weights.shape[1:])


def by_head(x: Tensor, heads: int) -> Tensor:
    """Shapes x as rows, heads, and the columns of a head."""
    return x.reshape(x.shape[0], heads, math.prod(x.shape[1:]) // heads)


def weigh(x: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return x
    heads = heads_of(weights)
    return (by_head(x, heads) * by_head(weights, heads)).view(x.shape)


def send(
    x: Tensor, source: Groups | None, weights: Tensor | None, target: Groups | None, flags: int
) -> Tensor:
    """Adds weights[e] * x[source[e]] to row target[e] of the result. No index stands for e itself.

    This takes one job, and nothing is stored for each entry unless the result has a row for each.
    """
    if target is not None:
        return target.fold(x, flags, "sum", source, weights)
    if source is None:
        return weigh(x, weights)
    if weights is None:
        return source.pick(x, flags)
    entries = weights.shape[0]
    singles = Groups(torch.arange(entries + 1, device=x.device), None, entries, "offsets")
    return singles.fold(x, flags, "sum", source, weights)
