"""The gradients of scans, which are made of other scans along the same segments."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._launcher import DETERMINISTIC, ELEMENTWISE, EXCLUSIVE, REVERSE, SKIP_INVALID
from . import _operators
from ._groups import Groups, per_row
from ._registry import differentiate

Scan = Callable[[Tensor, str, int], Tensor]  # It takes the values, the operator and the flags.


def _of_product(scan: Scan, flags: int, x: Tensor, out: Tensor, grad: Tensor) -> Tensor:
    """A factor divides out of the products that hold it, unless it is zero.

    Of the zeros in a segment only the first has a slope, which is found with a one in its place.
    """
    is_zero = x == 0
    is_first = is_zero & (scan(is_zero.int(), "sum", flags | EXCLUSIVE) == 0)
    without_first = scan(x.masked_fill(is_first, 1), "prod", flags)
    of_first = scan(grad * without_first, "sum", flags ^ REVERSE)
    of_others = scan(grad * out, "sum", flags ^ REVERSE) / x.masked_fill(is_zero, 1)
    return of_first.where(is_first, of_others)


def _of_extreme(scan: Scan, flags: int, x: Tensor, op: str, axis: int, grad: Tensor) -> Tensor:
    """Each result comes from the latest record, which is a value that beat all before it."""
    before = scan(x, op, flags | EXCLUSIVE)
    is_better, worst = (x > before, -math.inf) if op == "max" else (x < before, math.inf)
    is_record = is_better | (before == worst) | (x.isnan() & ~before.isnan())
    length = x.shape[axis]
    places = torch.arange(length, device=x.device)
    places = per_row(places, x) if axis == 0 else places
    latest, none = ("min", length) if flags & REVERSE else ("max", -1)
    winners = scan(places.where(is_record, none), latest, flags).movedim(axis, 0)
    sum_flags = flags & DETERMINISTIC | ELEMENTWISE | SKIP_INVALID
    return Groups(winners, None, length).fold(grad.movedim(axis, 0), sum_flags).movedim(0, axis)


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, offsets, lengths, ctx.per, ctx.op, ctx.flags = inputs
    needed = None if ctx.op == "sum" else x, output if ctx.op == "prod" else None
    ctx.save_for_backward(offsets, lengths, *needed)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    offsets, lengths, x, out = ctx.saved_tensors

    def scan(values: Tensor, op: str, flags: int) -> Tensor:
        return _operators.scan(values, offsets, lengths, ctx.per, op, flags)

    if ctx.op == "sum":
        grad_x = scan(grad, "sum", ctx.flags ^ REVERSE)
    elif ctx.op == "prod":
        grad_x = _of_product(scan, ctx.flags, x, out, grad)
    else:
        grad_x = _of_extreme(scan, ctx.flags, x, ctx.op, int(ctx.per == "row"), grad)
    return grad_x, *(None,) * 5


differentiate("scan", _save, _backward)
