"""gpureduce's kernels on CUDA tensors, in this process and on the current stream.

No daemon is involved. Nothing here waits for the GPU but `check()`, so every other function can be
captured in a CUDA graph or compiled, and bad data is reported only by `check()`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._rules import Operator, exact_fill, per_output, whole
from ..errors import Invalid
from . import _launch, _operators

__all__ = [
    "Plan",
    "check",
    "gather",
    "index_add",
    "plan",
    "scatter",
    "segment",
    "splits_to_offsets",
]


class Plan(NamedTuple):
    """A sorted index, which stands for that index in `scatter` and `index_add`."""

    source: Tensor
    rows: int
    order: Tensor


def _flags(deterministic: bool | None, skip_invalid: bool) -> int:
    if deterministic is None:
        deterministic = torch.are_deterministic_algorithms_enabled()
    return (_native.DETERMINISTIC if deterministic else 0) | (
        _native.SKIP_INVALID if skip_invalid else 0
    )


def _need_rows(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor) or not tensor.ndim:
        raise Invalid(f"{name} must be a tensor with at least one dimension")


def _row_count(rows: int) -> int:
    """Leaves a symbolic size as it is."""
    return rows if isinstance(rows, (int, torch.SymInt)) and rows >= 0 else whole("rows", rows)


def _alike(x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Weights take the type of a float x. An integer x is widened to hold its weights."""
    if x.dtype in (torch.int32, torch.int64):
        real = weights.is_floating_point()
        x = x.to(torch.float64 if real else torch.promote_types(x.dtype, weights.dtype))
    return x, weights.to(x.dtype)


def _grouping(index: Tensor | Plan, rows: int | None) -> tuple[Tensor, int, Tensor | None]:
    """The index, the number of groups, and the order if there is a plan."""
    order = None
    if isinstance(index, Plan):
        if rows is not None and rows != index.rows:
            raise Invalid(f"rows is {rows}, but the plan was made for {index.rows}")
        index, rows, order = index
    if rows is None:
        raise Invalid("rows is needed, since reading it from the index would wait for the GPU")
    _need_rows("index", index)
    return index, _row_count(rows), order


def _fold(
    x: Tensor,
    groups: Tensor,
    order: Tensor | None,
    picks: Tensor | None,
    weights: Tensor | None,
    by: str,
    op: str,
    rows: int,
    flags: int,
    fill: float,
    ddof: int,
) -> Tensor:
    _need_rows("x", x)
    if picks is not None:
        _need_rows("gather", picks)
    if weights is not None:
        _need_rows("weights", weights)
        if weights.dtype != x.dtype and not weights.is_complex():
            x, weights = _alike(x, weights)
    positions = op in ("min", "max") and (
        x.requires_grad or (weights is not None and weights.requires_grad)
    )
    ddof = ddof and whole("ddof", ddof, bits=32)
    settings = by, op, rows, flags, exact_fill(fill), ddof, positions
    return _operators.fold((x, groups, order, picks, weights), settings)[0]


def scatter(
    x: Tensor,
    index: Tensor | Plan,
    op: Operator = "sum",
    *,
    rows: int | None = None,
    gather: Tensor | None = None,
    weights: Tensor | None = None,
    ddof: int = 0,
    fill: float = 0,
    deterministic: bool | None = None,
    skip_invalid: bool = False,
) -> Tensor:
    """Folds weights[e] * x[gather[e]] into row index[e] of a result with `rows` rows.

    `deterministic` defaults to torch.are_deterministic_algorithms_enabled().
    """
    index, rows, order = _grouping(index, rows)
    flags = _flags(deterministic, skip_invalid)
    return _fold(x, index, order, gather, weights, "index", op, rows, flags, fill, ddof)


def segment(
    x: Tensor,
    op: Operator = "sum",
    *,
    offsets: Tensor | None = None,
    lengths: Tensor | None = None,
    gather: Tensor | None = None,
    weights: Tensor | None = None,
    ddof: int = 0,
    fill: float = 0,
    deterministic: bool | None = None,
    skip_invalid: bool = False,
) -> Tensor:
    """Folds contiguous groups of weights[e] * x[gather[e]], given by offsets or lengths."""
    if offsets is not None and lengths is None:
        _need_rows("offsets", offsets)
        by, groups, rows = "offsets", offsets, torch.sym_max(offsets.shape[0] - 1, 0)
    elif lengths is not None and offsets is None:
        _need_rows("lengths", lengths)
        by, groups, rows = "lengths", lengths, lengths.shape[0]
    else:
        raise Invalid("segment needs offsets or lengths, and not both")
    flags = _flags(deterministic, skip_invalid)
    return _fold(x, groups, None, gather, weights, by, op, rows, flags, fill, ddof)


def index_add(
    input: Tensor, dim: int, index: Tensor | Plan, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """As torch.index_add(). Where `input` would be zeros, `scatter` saves a pass."""
    _need_rows("input", input)
    _need_rows("source", source)
    if dim:
        moved = index_add(input.movedim(dim, 0), 0, index, source.movedim(dim, 0), alpha=alpha)
        return moved.movedim(0, dim)
    if source.dtype != input.dtype or source.shape[1:] != input.shape[1:]:
        raise Invalid(
            f"source has {source.dtype} slices of {tuple(source.shape[1:])}, but input has"
            f" {input.dtype} slices of {tuple(input.shape[1:])}"
        )
    if input.dtype in (torch.float16, torch.bfloat16):  # The sums must not be rounded on their own.
        if input.device != source.device:
            raise Invalid(f"source is on {source.device}, but input is on {input.device}")
        if alpha != 1:
            return index_add(input.float(), 0, index, source.float(), alpha=alpha).to(input.dtype)
        index, _, order = _grouping(index, input.shape[0])
        return _operators.add_into((input, source, index, order), (_flags(None, False),))
    sums = scatter(source, index, rows=input.shape[0])
    return torch.add(
        input, sums if sums.dtype == input.dtype else sums.to(input.dtype), alpha=alpha
    )


def gather(x: Tensor, index: Tensor, *, fill: float = 0, skip_invalid: bool = False) -> Tensor:
    """Picks rows, as x.index_select(0, index.flatten()). A negative index is a bad one."""
    _need_rows("x", x)
    _need_rows("index", index)
    return _operators.gather((x, index), (_flags(None, skip_invalid), exact_fill(fill)))


def plan(index: Tensor, rows: int, *, skip_invalid: bool = False) -> Plan:
    """Sorts an index once, for any number of scatters. The plan keeps its own copy."""
    _need_rows("index", index)
    rows = _row_count(rows)
    order = _operators.make_plan((index,), (rows, _flags(False, skip_invalid)))
    return Plan(index.clone(), rows, order)


def splits_to_offsets(
    splits: Tensor,
    *,
    align: int = 1,
    strides: int | Sequence[int] = 1,
    leading_zero: bool | Sequence[bool] = True,
    dtype: torch.dtype | Sequence[torch.dtype] = torch.int64,
) -> tuple[Tensor, ...]:
    """Running sums of `splits`, each times its stride, in one launch that also checks `align`.

    `strides`, `leading_zero` and `dtype` have an entry for each output, or one for all. After a
    bad split, every output is all zeros.
    """
    _need_rows("splits", splits)
    outputs = per_output(strides=strides, leading_zero=leading_zero, dtype=dtype)
    for _, _, kind in outputs:
        if kind not in (torch.int32, torch.int64):
            raise Invalid(f"dtype is {kind}, but it must be int32 or int64")
    settings = (
        whole("align", align, least=1),
        tuple(whole("a stride", stride, least=1) for stride, _, _ in outputs),
        tuple(bool(zero) for _, zero, _ in outputs),
        tuple(kind == torch.int64 for _, _, kind in outputs),
    )
    return tuple(_operators.offsets((splits,), settings))


def check(device: torch.device | str | int | None = None) -> None:
    """Waits for the device, and raises `BadData` for the first bad value since the last check."""
    known = torch.device("cuda" if device is None else device)
    if known.type == "cuda" and known.index is None:
        known = torch.device("cuda", torch.cuda.current_device())
    _launch.gpu_of(known).check_fault()
