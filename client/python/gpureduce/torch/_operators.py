"""The custom operators, torch.ops.gpureduce.*, and their gradients.

Each is a function that describes its job. Gradients are made of these operators, so they are
differentiable again, and a bad index cannot trip a device assertion of PyTorch's on the way back.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._rules import operator_number
from ._launch import Outline, Output, Recipe, plan_bytes
from ._registry import Gradient, define

_only = itemgetter(0)


def _result_dtype(op: str, dtype: torch.dtype) -> torch.dtype:
    if op in ("argmin", "argmax"):
        return torch.int64
    if dtype.is_floating_point or op in ("min", "max"):
        return dtype
    return torch.int64 if op in ("sum", "prod") else torch.float64


def _per_row(vector: Tensor, like: Tensor) -> Tensor:
    return vector.reshape(vector.shape[0], *[1] * (like.dim() - 1))


# ---- fold: scatter and segment. `by` says whether `groups` is an index, offsets or lengths. ----


def _describe_fold(
    x: Outline,
    groups: Outline,
    plan: Outline | None,
    picks: Outline | None,
    weights: Outline | None,
    by: str,
    op: str,
    rows: int,
    flags: int,
    fill: float,
    ddof: int,
    positions: bool,
) -> Recipe:
    shape = (rows, *x.shape[1:])
    return Recipe(
        _native.OPERATIONS["scatter"] if by == "index" else _native.OPERATIONS["segment"],
        inputs=["x", by if plan is None else None, by, "gather", "weights"],
        outputs=[
            Output("out", _result_dtype(op, x.dtype), shape),
            Output("positions", torch.int64, shape) if positions else None,
        ],
        op=operator_number(op),
        flags=flags,
        fill=fill,
        ddof=ddof,
        plan=None if plan is None else (by, groups.shape[0], rows),
    )


def _save_fold(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    x, groups, plan, picks, weights, ctx.by, ctx.op, ctx.rows, flags, *_ = inputs
    ctx.sources = x.shape[0]
    ctx.flags = flags | _native.SKIP_INVALID
    ctx.skips = plan is not None or bool(flags & _native.SKIP_INVALID)
    ctx.set_materialize_grads(False)
    needs_x = weights is not None and weights.requires_grad
    ctx.save_for_backward(x if needs_x else None, groups, picks, weights, output[1])


def _sum_into(
    x: Tensor, index: Tensor, rows: int, flags: int, picks: Any = None, weights: Any = None
) -> Tensor:
    return fold((x, index, None, picks, weights), ("index", "sum", rows, flags, 0.0, 0, False))[0]


def _group_of_each(groups: Tensor, by: str, entries: int) -> Tensor:
    if by == "index":
        return groups
    ends = groups.flatten()[1:] if by == "offsets" else groups.flatten().cumsum(0)
    return torch.searchsorted(
        ends.contiguous(), torch.arange(entries, device=ends.device), right=True
    )


def _over_counts(ctx: Any, grad: Tensor, index: Tensor, picks: Tensor | None) -> Tensor:
    counted = torch.ones_like(index) if picks is None else (picks >= 0) & (picks < ctx.sources)
    counts = _sum_into(counted.int(), index, ctx.rows, ctx.flags).clamp(min=1)
    wide = torch.promote_types(grad.dtype, torch.float32)
    return (grad / _per_row(counts.to(wide), grad)).to(grad.dtype)


def _kept(ctx: Any, groups: Tensor, picks: Tensor | None) -> Tensor | None:
    """Which entries count, if any may be skipped."""
    kept = None
    for index, bound in (groups if ctx.by == "index" else None, ctx.rows), (picks, ctx.sources):
        if ctx.skips and index is not None:
            valid = ((index >= 0) & (index < bound)).flatten()
            kept = valid if kept is None else kept & valid
    return kept


def _only_kept(rows: Tensor, kept: Tensor | None) -> Tensor:
    """A skipped entry may hold NaN, which a gradient of zero would not cancel."""
    return rows if kept is None else rows.where(_per_row(kept, rows), 0)


def _to_winners(grad: Tensor, positions: Tensor, entries: int) -> Tensor:
    """Row 0 takes what the empty groups send, and is dropped."""
    spread = grad.new_zeros((entries + 1, *grad.shape[1:]))
    return spread.scatter(0, (positions + 1).clamp(0, entries), grad)[1:]


def _fold_backward(ctx: Any, grad: Tensor | None, _: object) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 12
    if ctx.op not in ("sum", "mean", "min", "max"):
        raise NotImplementedError(f"{ctx.op} has no gradient; sum, mean, min and max have")
    x, groups, picks, weights, positions = ctx.saved_tensors
    entries = ctx.sources if picks is None else picks.shape[0]
    grad_x = grad_weights = kept = None
    if weights is not None:
        kept = _kept(ctx, groups, picks)
        weights = _only_kept(weights, kept)

    # Entry e has the gradient grad[index[e]], or grad[e] if there is no index.
    index = None
    if ctx.op in ("min", "max"):
        if positions is None:
            raise NotImplementedError(f"the gradient of {ctx.op} needs positions=True")
        grad = _to_winners(grad, positions, entries)
    else:
        index = _group_of_each(groups, ctx.by, entries)
        if ctx.op == "mean":
            grad = _over_counts(ctx, grad, index, picks)

    if ctx.needs_input_grad[0] and picks is not None:
        grad_x = _sum_into(grad, picks, ctx.sources, ctx.flags, index, weights)
    if picks is None or ctx.needs_input_grad[4]:
        each = grad if index is None else gather((grad, index), (ctx.flags, 0.0))
        if ctx.needs_input_grad[0] and picks is None:
            grad_x = each if weights is None else each * _per_row(weights.flatten(), each)
        if ctx.needs_input_grad[4]:
            values = x if picks is None else gather((x, picks), (ctx.flags, 0.0))
            terms = _only_kept(each, kept) * _only_kept(values, kept)
            grad_weights = terms.unsqueeze(-1).flatten(1).sum(1).reshape(weights.shape)
    return grad_x, None, None, None, grad_weights, *(None,) * 7


fold = define(
    "fold(Tensor x, Tensor groups, Tensor? plan, Tensor? gather, Tensor? weights, str by, str op,"
    " SymInt rows, int flags, float fill, int ddof, bool positions) -> (Tensor, Tensor?)",
    _describe_fold,
    tuple,
    Gradient(_save_fold, _fold_backward),
)


# ---- add_into: a scattered sum that joins `start` before it is rounded ----


def _describe_add(
    start: Outline, x: Outline, index: Outline, plan: Outline | None, flags: int
) -> Recipe:
    return Recipe(
        _native.OPERATIONS["scatter"],
        inputs=[None, "x", "index" if plan is None else None, "index"],
        outputs=[Output("out", start.dtype, start.shape)],
        flags=flags | _native.ACCUMULATE,
        plan=None if plan is None else ("index", index.shape[0], start.shape[0]),
    )


def _save_add(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(inputs[2])


def _add_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    grad_x = None
    if ctx.needs_input_grad[1]:
        grad_x = gather((grad, ctx.saved_tensors[0]), (_native.SKIP_INVALID, 0.0))
    return grad, grad_x, None, None, None


add_into = define(
    "add_into(Tensor start, Tensor x, Tensor index, Tensor? plan, int flags) -> Tensor",
    _describe_add,
    _only,
    Gradient(_save_add, _add_backward),
)


# ---- gather ----


def _describe_gather(x: Outline, index: Outline, flags: int, fill: float) -> Recipe:
    out = Output("out", x.dtype, (index.shape[0], *x.shape[1:]))
    return Recipe(_native.OPERATIONS["gather"], ["x", "index"], [out], flags=flags, fill=fill)


def _save_gather(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, index, flags, _ = inputs
    ctx.sources, ctx.flags = x.shape[0], flags | _native.SKIP_INVALID
    ctx.save_for_backward(index)


def _gather_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _sum_into(grad, ctx.saved_tensors[0], ctx.sources, ctx.flags), None, None, None


gather = define(
    "gather(Tensor x, Tensor index, int flags, float fill) -> Tensor",
    _describe_gather,
    _only,
    Gradient(_save_gather, _gather_backward),
)


# ---- make_plan ----


def _describe_plan(index: Outline, rows: int, flags: int) -> Recipe:
    entries = index.shape[0]
    out = Output("out", torch.uint8, (plan_bytes(entries, rows),))
    return Recipe(
        _native.OPERATIONS["make_plan"], ["index"], [out], flags=flags, plan=("out", entries, rows)
    )


make_plan = define(
    "make_plan(Tensor index, SymInt rows, int flags) -> Tensor", _describe_plan, _only
)


# ---- offsets ----


def _describe_offsets(
    splits: Outline, align: int, strides: Sequence[int], zeros: Sequence[bool], wide: Sequence[bool]
) -> Recipe:
    outputs = [
        Output(k, torch.int64 if i64 else torch.int32, (splits.shape[0] + int(zero),))
        for k, (zero, i64) in enumerate(zip(zeros, wide, strict=True))
    ]
    scales = list(zip(strides, zeros, strict=True))
    return Recipe(_native.OPERATIONS["offsets"], ["x"], outputs, align=align, scales=scales)


offsets = define(
    "offsets(Tensor splits, int align, int[] strides, bool[] zeros, bool[] i64) -> Tensor[]",
    _describe_offsets,
    list,
)
