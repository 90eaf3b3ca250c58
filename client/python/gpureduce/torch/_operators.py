"""The custom operators, torch.ops.gpureduce.*. Each allocates its outputs and runs one job.

Where an operator takes `groups`, `by` says whether that is an index, offsets or lengths. An index
may come with its plan. A job that cannot read a plan takes one all the same, for its gradient.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._launcher import ACCUMULATE
from ..errors import Invalid
from ._registry import Run, define

_PlanOperand = tuple[Tensor, int, int]


def _result_dtype(op: str, dtype: torch.dtype) -> torch.dtype:
    if op in ("argmin", "argmax", "count"):
        return torch.int64
    if dtype.is_floating_point or op in ("min", "max", "first", "last"):
        return dtype
    return torch.int64 if op in ("sum", "prod") else torch.float64


def _new_result(x: Tensor, shape: Sequence[int], op: str) -> Tensor:
    dtype = _result_dtype(op, x.dtype)
    return x.new_empty(shape) if dtype is x.dtype else x.new_empty(shape, dtype=dtype)


def _plan_dtype(index: Tensor) -> torch.dtype:
    """The back ends lay a plan out differently, and trust it, so its type tells whose it is."""
    return torch.int8 if index.is_cpu else torch.uint8


def _planned(index: Tensor, plan: Tensor, rows: int) -> _PlanOperand:
    if plan.dtype != _plan_dtype(plan):
        raise Invalid(f"the plan is on {plan.device}, but it was made on another kind of device")
    return plan, index.shape[0], rows


@define("make_plan(Tensor index, SymInt rows, int flags) -> Tensor")
def make_plan(run: Run, index: Tensor, rows: int, flags: int) -> Tensor:
    entries = index.shape[0]
    plan = index.new_empty(8 * (entries + rows + 1), dtype=_plan_dtype(index))
    run("make_plan", index=index, out=(plan, entries, rows), flags=flags)
    return plan


@define(
    "fold(Tensor x, Tensor groups, Tensor? plan, Tensor? gather, Tensor? weights, str by, str op,"
    " SymInt rows, int flags, float fill, int ddof, bool positions, Tensor? gather_plan=None)"
    " -> (Tensor, Tensor)"
)
def fold(
    run: Run,
    x: Tensor,
    groups: Tensor,
    plan: Tensor | None,
    picks: Tensor | None,
    weights: Tensor | None,
    by: str,
    op: str,
    rows: int,
    flags: int,
    fill: float,
    ddof: int,
    wants_positions: bool,
    picks_plan: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`scatter` or `segment`."""
    shape = [*x.shape]
    shape[0] = rows
    out = _new_result(x, shape, op)
    positions = x.new_empty(shape, dtype=torch.int64) if wants_positions else None
    index = groups if plan is None else _planned(groups, plan, rows)
    run(
        "scatter" if by == "index" else "segment",
        x=x,
        index=index if by == "index" else None,
        offsets=groups if by == "offsets" else None,
        lengths=groups if by == "lengths" else None,
        gather=picks,
        weights=weights,
        out=out,
        positions=positions,
        op=op,
        flags=flags,
        fill=fill,
        ddof=ddof,
    )
    return out, positions


@define("add_into(Tensor start, Tensor x, Tensor index, Tensor? plan, int flags) -> Tensor")
def add_into(
    run: Run, start: Tensor, x: Tensor, index: Tensor, plan: Tensor | None, flags: int
) -> Tensor:
    """A scattered sum that joins `start` before it is rounded."""
    if start.device != x.device:
        raise Invalid(f"source is on {x.device}, but input is on {start.device}")
    out = start.clone(memory_format=torch.contiguous_format)
    groups = index if plan is None else _planned(index, plan, start.shape[0])
    run("scatter", x=x, index=groups, out=out, flags=flags | ACCUMULATE)
    return out


@define("gather(Tensor x, Tensor index, int flags, float fill, Tensor? plan=None) -> Tensor")
def gather(
    run: Run, x: Tensor, index: Tensor, flags: int, fill: float, plan: Tensor | None = None
) -> Tensor:
    shape = [*x.shape]
    shape[0] = index.shape[0]
    out = x.new_empty(shape)
    run("gather", x=x, index=index, out=out, flags=flags, fill=fill)
    return out


@define(
    "dot(Tensor a, Tensor b, Tensor? left, Tensor? left_plan, Tensor? right, Tensor? right_plan,"
    " SymInt heads, int flags, float fill) -> Tensor"
)
def dot(
    run: Run,
    a: Tensor,
    b: Tensor,
    left: Tensor | None,
    left_plan: Tensor | None,
    right: Tensor | None,
    right_plan: Tensor | None,
    heads: int,
    flags: int,
    fill: float,
) -> Tensor:
    out = a.new_empty(((a if left is None else left).shape[0], heads))
    run("dot", x=a, y=b, gather=left, index=right, out=out, heads=heads, flags=flags, fill=fill)
    return out


@define(
    "softmax(Tensor x, Tensor groups, Tensor? plan, str by, SymInt rows, int flags, float fill)"
    " -> Tensor"
)
def softmax(
    run: Run,
    x: Tensor,
    groups: Tensor,
    plan: Tensor | None,
    by: str,
    rows: int,
    flags: int,
    fill: float,
) -> Tensor:
    out = _new_result(x, x.shape, "logsumexp")
    grouping = {by: groups if plan is None else _planned(groups, plan, rows)}
    count = rows if by == "index" and plan is None else None
    run("softmax", x=x, **grouping, out=out, groups=count, flags=flags, fill=fill)
    return out


@define("dense_softmax(Tensor x, str per, int flags) -> Tensor")
def dense_softmax(run: Run, x: Tensor, per: str, flags: int) -> Tensor:
    out = _new_result(x, x.shape, "logsumexp")
    run("softmax", x=x, out=out, per=per, flags=flags)
    return out


@define("scan(Tensor x, Tensor? offsets, Tensor? lengths, str per, str op, int flags) -> Tensor")
def scan(
    run: Run,
    x: Tensor,
    offsets: Tensor | None,
    lengths: Tensor | None,
    per: str,
    op: str,
    flags: int,
) -> Tensor:
    out = _new_result(x, x.shape, op)
    run("scan", x=x, offsets=offsets, lengths=lengths, out=out, per=per, op=op, flags=flags)
    return out


@define("topk(Tensor x, str per, SymInt k, int flags) -> (Tensor, Tensor)")
def topk(run: Run, x: Tensor, per: str, k: int, flags: int) -> tuple[Tensor, Tensor]:
    shape = (x.shape[0], k) if per == "row" else (k, *x.shape[1:])
    out, positions = x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
    run("topk", x=x, out=out, positions=positions, per=per, k=k, flags=flags)
    return out, positions


@define("bincount(Tensor x, Tensor? weights, SymInt bins, int flags) -> Tensor")
def bincount(run: Run, x: Tensor, weights: Tensor | None, bins: int, flags: int) -> Tensor:
    out = _new_result(x if weights is None else weights, (bins,), "sum")
    run("bincount", x=x, weights=weights, out=out, flags=flags)
    return out


@define(
    "offsets(Tensor splits, int align, int[] strides, bool[] zeros, bool[] i64, int pad_to=1)"
    " -> Tensor[]"
)
def offsets(
    run: Run,
    splits: Tensor,
    align: int,
    strides: Sequence[int],
    zeros: Sequence[bool],
    wide: Sequence[bool],
    pad_to: int = 1,
) -> list[Tensor]:
    results = [
        splits.new_empty(splits.shape[0] + int(zero), dtype=torch.int64 if i64 else torch.int32)
        for zero, i64 in zip(zeros, wide, strict=True)
    ]
    outputs = list(zip(results, strides, zeros, strict=True))
    run("offsets", x=splits, outputs=outputs, align=align, pad_to=pad_to)
    return results


@define(
    "route(Tensor ids, SymInt groups, SymInt pad_to, ScalarType dtype, int flags)"
    " -> (Tensor, Tensor, Tensor, Tensor)"
)
def route(
    run: Run, ids: Tensor, groups: int, pad_to: int, dtype: torch.dtype, flags: int
) -> tuple[Tensor, ...]:
    places = (ids.numel() + (groups + 1) * (pad_to - 1)) // pad_to * pad_to
    sizes = groups, groups + 1, places, ids.numel()
    results = tuple(ids.new_empty(size, dtype=dtype) for size in sizes)
    outputs = [(result,) for result in results]
    run("route", index=ids, outputs=outputs, groups=groups, pad_to=pad_to, flags=flags)
    return results
