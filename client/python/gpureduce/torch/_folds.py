"""The public functions that move rows between entries and groups."""

import torch
from torch import Tensor

from .._launcher import ELEMENTWISE
from .._rules import Operator, exact_fill, operator_number, whole
from ..errors import Invalid
from . import _operators, _shortcut
from ._arguments import (
    Plan,
    axis_of,
    contiguous_groups,
    flags_of,
    indexed,
    may_be_recorded,
    need_rows,
    picking,
    size_of,
)


def _alike(x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Weights take the type of a float x. An integer x is widened to hold its weights."""
    if x.dtype in (torch.int32, torch.int64):
        real = weights.is_floating_point()
        x = x.to(torch.float64 if real else torch.promote_types(x.dtype, weights.dtype))
    return x, weights.to(x.dtype)


def _for_each_element(index: Tensor | Plan, x: Tensor, dim: int) -> Tensor:
    """Checks an elementwise index, and moves `dim` to its front."""
    need_rows("x", x)
    need_rows("an elementwise index", index)
    assert isinstance(index, Tensor)
    axis = axis_of(x, dim)
    if index.ndim != x.ndim or any(
        index.shape[d] != x.shape[d] for d in range(x.ndim) if d != axis
    ):
        raise Invalid(
            f"index has the shape {tuple(index.shape)}, but with elementwise it may differ from"
            f" that of x, {tuple(x.shape)}, only in dimension {axis}"
        )
    return index.movedim(axis, 0)


def _fold(
    x: Tensor,
    dim: int,
    groups: Tensor,
    plan: Tensor | None,
    rows: int,
    by: str,
    op: str,
    flags: int,
    gather: Tensor | Plan | None = None,
    weights: Tensor | None = None,
    fill: float = 0,
    ddof: int = 0,
) -> Tensor:
    """What `scatter` and `segment` have in common."""
    need_rows("x", x)
    if dim and axis_of(x, dim):
        settings = groups, plan, rows, by, op, flags, gather, weights, fill, ddof
        return _fold(x.movedim(dim, 0), 0, *settings).movedim(0, dim).contiguous()
    picks = picks_plan = None
    if gather is not None:
        picks, picks_plan = picking("gather", gather, x)
    if weights is not None:
        need_rows("weights", weights)
        if weights.dtype != x.dtype and not weights.is_complex():
            x, weights = _alike(x, weights)
    positions = False
    if op != "sum":
        operator_number(op)
        positions = op in ("min", "max") and (may_be_recorded(x) or may_be_recorded(weights))
    fill = fill and exact_fill(fill)
    ddof = ddof and whole("ddof", ddof, bits=32)
    return _operators.fold(
        x, groups, plan, picks, weights, by, op, rows, flags, fill, ddof, positions, picks_plan
    )[0]


def scatter(
    x: Tensor,
    index: Tensor | Plan,
    op: Operator = "sum",
    *,
    rows: int | None = None,
    dim: int = 0,
    gather: Tensor | Plan | None = None,
    weights: Tensor | None = None,
    elementwise: bool = False,
    ddof: int = 0,
    fill: float = 0,
    deterministic: bool | None = None,
    skip_invalid: bool = False,
) -> Tensor:
    """Folds weights[e] * x[gather[e]] into row index[e] of a result with `rows` rows.

    The rows lie along `dim`. `weights` may have a column for each head, which is an equal part of a
    row. With `elementwise`, `index` has the shape of x and names a row for each element.
    `deterministic` defaults to torch.are_deterministic_algorithms_enabled().
    """
    has_options = dim or elementwise or ddof or fill or skip_invalid
    if gather is None and weights is None and deterministic is None and not has_options:
        out = _shortcut.scatter(x, index, op, rows, 0, fill)
        if out is not None:
            return out
    flags = flags_of(deterministic, skip_invalid)
    if elementwise:
        index, flags = _for_each_element(index, x, dim), flags | ELEMENTWISE
    index, plan, rows = indexed(index, rows)
    return _fold(x, dim, index, plan, rows, "index", op, flags, gather, weights, fill, ddof)


def segment(
    x: Tensor,
    op: Operator = "sum",
    *,
    offsets: Tensor | None = None,
    lengths: Tensor | None = None,
    dim: int = 0,
    gather: Tensor | Plan | None = None,
    weights: Tensor | None = None,
    ddof: int = 0,
    fill: float = 0,
    deterministic: bool | None = None,
    skip_invalid: bool = False,
) -> Tensor:
    """Folds contiguous groups of weights[e] * x[gather[e]], given by offsets or lengths."""
    groups, by, rows = contiguous_groups("segment", offsets, lengths)
    flags = flags_of(deterministic, skip_invalid)
    return _fold(x, dim, groups, None, rows, by, op, flags, gather, weights, fill, ddof)


def index_add(
    input: Tensor, dim: int, index: Tensor | Plan, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """As torch.index_add(). Where `input` would be zeros, `scatter` saves a pass."""
    need_rows("input", input)
    need_rows("source", source)
    if axis_of(input, dim):
        moved = index_add(input.movedim(dim, 0), 0, index, source.movedim(dim, 0), alpha=alpha)
        return moved.movedim(0, dim)
    if source.dtype != input.dtype or source.shape[1:] != input.shape[1:]:
        raise Invalid(
            f"source has {source.dtype} slices of {tuple(source.shape[1:])}, but input has"
            f" {input.dtype} slices of {tuple(input.shape[1:])}"
        )
    if input.dtype in (torch.float16, torch.bfloat16):  # The sums must not be rounded on their own.
        if alpha != 1:
            return index_add(input.float(), 0, index, source.float(), alpha=alpha).to(input.dtype)
        index, plan, _ = indexed(index, input.shape[0])
        return _operators.add_into(input, source, index, plan, flags_of())
    sums = scatter(source, index, rows=input.shape[0])
    return torch.add(
        input, sums if sums.dtype == input.dtype else sums.to(input.dtype), alpha=alpha
    )


def gather(
    x: Tensor,
    index: Tensor | Plan,
    *,
    dim: int = 0,
    elementwise: bool = False,
    fill: float = 0,
    skip_invalid: bool = False,
) -> Tensor:
    """Picks rows as x.index_select() does, or with `elementwise` as x.gather() does.

    A negative index is a bad one.
    """
    need_rows("x", x)
    flags = flags_of(None, skip_invalid)
    if elementwise:
        index, flags = _for_each_element(index, x, dim), flags | ELEMENTWISE
    axis = axis_of(x, dim)
    rows = x.movedim(axis, 0) if axis else x
    picks, plan = picking("index", index, rows)
    need_rows("index", picks)
    out = _operators.gather(rows, picks, flags, exact_fill(fill), plan)
    return out.movedim(0, axis).contiguous() if axis else out


def dot(
    a: Tensor,
    b: Tensor,
    left: Tensor | Plan | None = None,
    right: Tensor | Plan | None = None,
    heads: int = 1,
    *,
    fill: float = 0,
    deterministic: bool | None = None,
    skip_invalid: bool = False,
) -> Tensor:
    """out[e, h] is the dot product of head h of a[left[e]] and of b[right[e]].

    The result is always deterministic, so `deterministic` concerns only the gradients.
    """
    need_rows("a", a)
    need_rows("b", b)
    if a.dtype != b.dtype:
        dtype = torch.promote_types(a.dtype, b.dtype)
        a, b = a.to(dtype), b.to(dtype)
    picks = *picking("left", left, a), *picking("right", right, b)
    flags = flags_of(deterministic, skip_invalid)
    return _operators.dot(a, b, *picks, size_of("heads", heads, 1), flags, exact_fill(fill))


def bincount(
    x: Tensor,
    bins: int | None = None,
    *,
    weights: Tensor | None = None,
    deterministic: bool | None = None,
    skip_invalid: bool = False,
) -> Tensor:
    """How often each whole number below `bins` occurs in x, or the sum of its weights."""
    need_rows("x", x)
    if weights is not None:
        need_rows("weights", weights)
        if weights.shape != x.shape:
            raise Invalid(
                f"weights has the shape {tuple(weights.shape)}, but x has {tuple(x.shape)}"
            )
        weights = weights.flatten()
    flags = flags_of(deterministic, skip_invalid)
    return _operators.bincount(x.flatten(), weights, size_of("bins", bins), flags)


def plan(index: Tensor, rows: int, *, skip_invalid: bool = False) -> Plan:
    """Sorts an index once, for any number of calls and their gradients. It keeps its own copy."""
    need_rows("index", index)
    rows = size_of("rows", rows)
    order = _operators.make_plan(index, rows, flags_of(False, skip_invalid))
    return Plan(index.clone(), rows, order)
