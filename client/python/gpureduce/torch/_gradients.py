"""Registers the gradients of all the operators. Those of folds and scans have their own modules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._launcher import LOG, SKIP_INVALID
from . import _fold_gradients, _scan_gradients  # noqa: F401 (they register themselves)
from ._groups import Groups, backward_flags, index_or_none, per_row, send
from ._registry import differentiate

Gradients = tuple[Tensor | None, ...]


def _save_add_into(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    _, _, index, plan, flags = inputs
    ctx.flags = backward_flags(flags)
    ctx.save_for_backward(index, plan)


def _add_into_backward(ctx: Any, grad: Tensor) -> Gradients:
    index, plan = ctx.saved_tensors
    needs_x = ctx.needs_input_grad[1]
    grad_x = Groups(index, plan, grad.shape[0]).pick(grad, ctx.flags) if needs_x else None
    return grad, grad_x, *(None,) * 3


def _save_gather(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, index, flags, _, plan = inputs
    ctx.sources, ctx.flags = x.shape[0], backward_flags(flags)
    ctx.save_for_backward(index, plan)


def _gather_backward(ctx: Any, grad: Tensor) -> Gradients:
    index, plan = ctx.saved_tensors
    return Groups(index, plan, ctx.sources).fold(grad, ctx.flags), *(None,) * 4


def _save_bincount(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, _, _, flags = inputs
    ctx.flags = backward_flags(flags)
    ctx.save_for_backward(x)


def _bincount_backward(ctx: Any, grad: Tensor) -> Gradients:
    (x,) = ctx.saved_tensors
    return None, Groups(x, None, grad.shape[0]).pick(grad, ctx.flags), None, None


def _save_dot(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    *tensors, _, flags, _ = inputs
    ctx.flags = backward_flags(flags)
    ctx.save_for_backward(*tensors)


def _dot_backward(ctx: Any, grad: Tensor) -> Gradients:
    a, b, left, left_plan, right, right_plan = ctx.saved_tensors
    left = index_or_none(left, left_plan, a.shape[0])
    right = index_or_none(right, right_plan, b.shape[0])
    needs_a, needs_b = ctx.needs_input_grad[:2]
    grad_a = send(b, right, grad, left, ctx.flags).view_as(a) if needs_a else None
    grad_b = send(a, left, grad, right, ctx.flags).view_as(b) if needs_b else None
    return grad_a, grad_b, *(None,) * 7


def _save_softmax(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    _, groups, plan, ctx.by, ctx.rows, flags, _ = inputs
    ctx.is_log, ctx.flags = bool(flags & LOG), backward_flags(flags)
    ctx.may_skip = ctx.by == "index" and (plan is not None or bool(flags & SKIP_INVALID))
    ctx.save_for_backward(output, groups, plan)


def _softmax_backward(ctx: Any, grad: Tensor) -> Gradients:
    out, values, plan = ctx.saved_tensors
    groups = Groups(values, plan, ctx.rows, ctx.by)
    own, shares = (grad, out.exp()) if ctx.is_log else (grad * out, out)
    totals = groups.as_index(out.shape[0]).pick(groups.fold(own, ctx.flags), ctx.flags)
    grad_x = own.addcmul(shares, totals, value=-1)
    if ctx.may_skip:
        grad_x = grad_x.where(per_row(groups.is_valid(), grad_x), 0)
    return grad_x, *(None,) * 6


def _save_dense_softmax(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    _, per, flags = inputs
    ctx.axis, ctx.is_log = int(per == "row"), bool(flags & LOG)
    ctx.save_for_backward(output)


def _dense_softmax_backward(ctx: Any, grad: Tensor) -> Gradients:
    (out,) = ctx.saved_tensors
    fused = torch._log_softmax_backward_data if ctx.is_log else torch._softmax_backward_data
    return fused(grad, out, ctx.axis, out.dtype), None, None


def _save_topk(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    x, per, _, _ = inputs
    ctx.shape, ctx.axis = x.shape, int(per == "row")
    ctx.save_for_backward(output[1])


def _topk_backward(ctx: Any, grad: Tensor, _: object) -> Gradients:
    (positions,) = ctx.saved_tensors
    return grad.new_zeros(ctx.shape).scatter_(ctx.axis, positions, grad), *(None,) * 3


differentiate("add_into", _save_add_into, _add_into_backward)
differentiate("gather", _save_gather, _gather_backward)
differentiate("bincount", _save_bincount, _bincount_backward)
differentiate("dot", _save_dot, _dot_backward)
differentiate("softmax", _save_softmax, _softmax_backward)
differentiate("dense_softmax", _save_dense_softmax, _dense_softmax_backward)
differentiate("topk", _save_topk, _topk_backward)
