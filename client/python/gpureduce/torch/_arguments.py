"""Checks and converts the arguments that the public functions have in common."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch._C._functorch import is_batchedtensor
from torch.compiler import is_compiling

from .._launcher import DETERMINISTIC, SKIP_INVALID
from .._rules import whole
from ..errors import Invalid


class Plan(NamedTuple):
    """A sorted index, which stands for that index wherever one is taken."""

    source: Tensor
    rows: int
    order: Tensor


def flags_of(deterministic: bool | None = None, skip_invalid: bool = False) -> int:
    if deterministic is None:
        deterministic = torch.are_deterministic_algorithms_enabled()
    return (DETERMINISTIC if deterministic else 0) | (SKIP_INVALID if skip_invalid else 0)


def need_rows(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor) or not tensor.ndim:
        raise Invalid(f"{name} must be a tensor with at least one dimension")


def may_be_recorded(tensor: Tensor | None) -> bool:
    """Whether a gradient may be asked for. Under vmap, a tensor does not tell."""
    if tensor is None or not torch.is_grad_enabled():
        return False
    return bool(tensor.requires_grad or (not is_compiling() and is_batchedtensor(tensor)))


def size_of(name: str, size: int | None, least: int = 0) -> int:
    """Leaves a symbolic size as it is."""
    if isinstance(size, (int, torch.SymInt)) and size >= least:
        return size
    if size is None:
        raise Invalid(f"{name} is needed, since reading it from the data would wait for the GPU")
    return whole(name, size, least)


def axis_of(x: Tensor, dim: int) -> int:
    """The dimension's number, counted from the first."""
    if not -x.ndim <= dim < x.ndim:
        raise Invalid(f"dim is {dim}, but it must be from {-x.ndim} to {x.ndim - 1}")
    return dim % x.ndim  # type: ignore[no-any-return]


def indexed(
    index: Tensor | Plan, rows: int | None, name: str = "rows"
) -> tuple[Tensor, Tensor | None, int]:
    """An index, its plan if it has one, and its number of groups, which the caller calls `name`."""
    if not isinstance(index, Plan):
        need_rows("index", index)
        return index, None, size_of(name, rows)
    if rows is not None and rows != index.rows:
        raise Invalid(f"{name} is {rows}, but the plan was made for {index.rows}")
    return index.source, index.order, index.rows


def picking(
    name: str, picks: Tensor | Plan | None, x: Tensor
) -> tuple[Tensor | None, Tensor | None]:
    """An index that picks rows of x, and its plan if it has one."""
    if isinstance(picks, Plan):
        return indexed(picks, x.shape[0], f"the number of rows that {name} picks from")[:2]
    if picks is not None:
        need_rows(name, picks)
    return picks, None


def contiguous_groups(
    name: str, offsets: Tensor | None, lengths: Tensor | None
) -> tuple[Tensor, str, int]:
    """Whichever of the two is given, its name, and its number of groups."""
    if offsets is not None and lengths is None:
        need_rows("offsets", offsets)
        return offsets, "offsets", max(offsets.shape[0] - 1, 0)
    if lengths is not None and offsets is None:
        need_rows("lengths", lengths)
        return lengths, "lengths", lengths.shape[0]
    raise Invalid(f"{name} needs offsets or lengths, and not both")


def along(
    x: Tensor, dim: int, function: Callable[[Tensor, str], tuple[Tensor, ...]]
) -> tuple[Tensor, ...]:
    """Runs a job along any dimension, though a job knows only columns and rows.

    `function` takes a tensor, and "column" for its first dimension or "row" for the second of two.
    """
    axis = axis_of(x, dim)
    if x.ndim == 2 or (x.ndim > 2 and axis == 0):
        return function(x, "row" if axis else "column")
    moved = x.movedim(axis, -1)
    others = moved.shape[:-1]
    results = function(moved.reshape(math.prod([*others]), x.shape[axis]), "row")
    return tuple(
        each.view(*others, each.shape[1]).movedim(-1, axis).contiguous() for each in results
    )
