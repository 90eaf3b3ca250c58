"""The custom operators, torch.ops.gpureduce.*, and their gradients.

Each is a function that allocates its outputs, which serves for fake tensors too, and one that
launches. Gradients are made of these operators, so they are differentiable again, and a bad index
cannot trip one of PyTorch's device assertions on the way back.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _abi
from .._rules import operator_number
from ._launch import Settings, launch, plan_bytes

_library = torch.library.Library("gpureduce", "DEF")
_PLAIN = (Tensor, torch.nn.Parameter)


def _define(
    schema: str, run: Callable[..., Any], allocate: Callable[..., Any], *gradient: Any
) -> Callable[..., Any]:
    """Registers an operator, and returns a function that calls it the cheapest way.

    The dispatcher costs more than a small kernel does, so eager calls go around it.
    """
    name = schema.partition("(")[0]
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gpureduce::{name}", allocate, lib=_library)
    registered = getattr(torch.ops.gpureduce, name).default
    recorded = run
    if gradient:
        save, backward = gradient
        torch.library.register_autograd(registered, backward, setup_context=save, lib=_library)

        def forward(ctx: Any, *inputs: Any) -> Any:
            output = run(*inputs)
            save(ctx, inputs, output)
            return output

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(f"Gpureduce{name.title()}", (torch.autograd.Function,), methods)
        recorded = function.apply

    def call(*inputs: Any) -> Any:
        if torch.compiler.is_compiling() or torch.overrides.has_torch_function(inputs):
            return registered(*inputs)
        needs_grad = False
        for each in inputs:
            if isinstance(each, Tensor):
                if type(each) not in _PLAIN or each.is_meta:
                    return registered(*inputs)
                needs_grad = needs_grad or each.requires_grad
        if torch.jit.is_tracing():
            return registered(*inputs)
        return recorded(*inputs) if needs_grad and torch.is_grad_enabled() else run(*inputs)

    return call


def _result_dtype(op: str, dtype: torch.dtype) -> torch.dtype:
    if op in ("argmin", "argmax"):
        return torch.int64
    if dtype.is_floating_point or op in ("min", "max"):
        return dtype
    return torch.int64 if op in ("sum", "prod") else torch.float64


def _per_row(vector: Tensor, like: Tensor) -> Tensor:
    return vector.reshape(vector.shape[0], *[1] * (like.dim() - 1))


# ---- fold: scatter and segment. `by` says whether `groups` is an index, offsets or lengths. ----


def _fold_outputs(*inputs: Any) -> tuple[Tensor, Tensor | None]:
    x, _, _, _, _, _, op, rows, _, _, _, with_positions = inputs
    shape = (rows, *x.shape[1:])
    out = x.new_empty(shape, dtype=_result_dtype(op, x.dtype))
    return out, x.new_empty(shape, dtype=torch.int64) if with_positions else None


def _run_fold(*inputs: Any) -> tuple[Tensor, Tensor | None]:
    x, groups, plan, picks, weights, by, op, rows, flags, fill, ddof, _ = inputs
    out, positions = _fold_outputs(*inputs)
    arrays: dict[str | int, Tensor] = {"x": x, by: groups if plan is None else plan, "out": out}
    for role, tensor in ("gather", picks), ("weights", weights), ("positions", positions):
        if tensor is not None:
            arrays[role] = tensor
    operation = _abi.SCATTER if by == "index" else _abi.SEGMENT
    planned = None if plan is None else (by, groups.shape[0], rows)
    launch(Settings(operation, operator_number(op), flags, fill, ddof, plan=planned), arrays)
    return out, positions


def _save_fold(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    x, groups, _, picks, weights, ctx.by, ctx.op, ctx.rows, flags, *_ = inputs
    ctx.sources = x.shape[0]
    ctx.flags = flags | _abi.SKIP_INVALID
    ctx.set_materialize_grads(False)
    needs_x = weights is not None and weights.requires_grad
    ctx.save_for_backward(x if needs_x else None, groups, picks, weights, output[1])


def _sum_into(
    x: Tensor, index: Tensor, rows: int, flags: int, picks: Any = None, weights: Any = None
) -> Tensor:
    return fold(x, index, None, picks, weights, "index", "sum", rows, flags, 0.0, 0, False)[0]


def _group_of_each(groups: Tensor, by: str, entries: int) -> Tensor:
    if by == "index":
        return groups
    ends = groups[1:] if by == "offsets" else groups.cumsum(0)
    return torch.searchsorted(
        ends.contiguous(), torch.arange(entries, device=ends.device), right=True
    )


def _over_counts(ctx: Any, grad: Tensor, index: Tensor, picks: Tensor | None) -> Tensor:
    counted = torch.ones_like(index) if picks is None else (picks >= 0) & (picks < ctx.sources)
    counts = _sum_into(counted.int(), index, ctx.rows, ctx.flags).clamp(min=1)
    wide = torch.promote_types(grad.dtype, torch.float32)
    return (grad / _per_row(counts.to(wide), grad)).to(grad.dtype)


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
    grad_x = grad_weights = None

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
        each = grad if index is None else gather(grad, index, ctx.flags, 0.0)
        if ctx.needs_input_grad[0] and picks is None:
            grad_x = each if weights is None else each * _per_row(weights.flatten(), each)
        if ctx.needs_input_grad[4]:
            terms = each * (x if picks is None else gather(x, picks, ctx.flags, 0.0))
            grad_weights = terms.unsqueeze(-1).flatten(1).sum(1).reshape(weights.shape)
    return grad_x, None, None, None, grad_weights, *(None,) * 7


fold = _define(
    "fold(Tensor x, Tensor groups, Tensor? plan, Tensor? gather, Tensor? weights, str by, str op,"
    " SymInt rows, int flags, float fill, int ddof, bool positions) -> (Tensor, Tensor?)",
    _run_fold,
    _fold_outputs,
    _save_fold,
    _fold_backward,
)


# ---- gather ----


def _gather_output(x: Tensor, index: Tensor, flags: int, fill: float) -> Tensor:
    return x.new_empty((index.shape[0], *x.shape[1:]))


def _run_gather(x: Tensor, index: Tensor, flags: int, fill: float) -> Tensor:
    out = _gather_output(x, index, flags, fill)
    launch(Settings(_abi.GATHER, 0, flags, fill), {"x": x, "index": index, "out": out})
    return out


def _save_gather(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    x, index, flags, _ = inputs
    ctx.sources, ctx.flags = x.shape[0], flags | _abi.SKIP_INVALID
    ctx.save_for_backward(index)


def _gather_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _sum_into(grad, ctx.saved_tensors[0], ctx.sources, ctx.flags), None, None, None


gather = _define(
    "gather(Tensor x, Tensor index, int flags, float fill) -> Tensor",
    _run_gather,
    _gather_output,
    _save_gather,
    _gather_backward,
)


# ---- make_plan ----


def _plan_output(index: Tensor, rows: int, flags: int) -> Tensor:
    return index.new_empty(plan_bytes(index.shape[0], rows), dtype=torch.uint8)


def _run_make_plan(index: Tensor, rows: int, flags: int) -> Tensor:
    out = _plan_output(index, rows, flags)
    settings = Settings(_abi.MAKE_PLAN, 0, flags, plan=("out", index.shape[0], rows))
    launch(settings, {"index": index, "out": out})
    return out


make_plan = _define(
    "make_plan(Tensor index, SymInt rows, int flags) -> Tensor", _run_make_plan, _plan_output
)


# ---- offsets ----


def _offsets_outputs(
    splits: Tensor, align: int, strides: list[int], zeros: list[bool], wide: list[bool]
) -> list[Tensor]:
    return [
        splits.new_empty(splits.shape[0] + int(zero), dtype=torch.int64 if i64 else torch.int32)
        for zero, i64 in zip(zeros, wide, strict=True)
    ]


def _run_offsets(
    splits: Tensor, align: int, strides: list[int], zeros: list[bool], wide: list[bool]
) -> list[Tensor]:
    outputs = _offsets_outputs(splits, align, strides, zeros, wide)
    settings = Settings(_abi.OFFSETS, align=align, outputs=tuple(zip(strides, zeros, strict=True)))
    arrays: dict[str | int, Tensor] = {"x": splits}
    arrays.update(enumerate(outputs))
    launch(settings, arrays)
    return outputs


offsets = _define(
    "offsets(Tensor splits, int align, int[] strides, bool[] zeros, bool[] i64) -> Tensor[]",
    _run_offsets,
    _offsets_outputs,
)
