"""The public functions that lay groups out one after another."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._rules import per_output, whole
from ..errors import Invalid
from . import _operators
from ._arguments import flags_of, need_rows, size_of


class Route(NamedTuple):
    """The result of `route`."""

    counts: Tensor
    offsets: Tensor
    order: Tensor
    inverse: Tensor


def _need_integers(dtype: torch.dtype) -> None:
    if dtype not in (torch.int32, torch.int64):
        raise Invalid(f"dtype is {dtype}, but it must be int32 or int64")


def route(
    ids: Tensor,
    groups: int,
    pad_to: int = 1,
    *,
    dtype: torch.dtype = torch.int64,
    skip_invalid: bool = False,
) -> Route:
    """Orders ids of any shape by group. The sizes of the results never depend on the ids.

    `order` has each group's flat positions from its offset on, with -1 as padding up to a multiple
    of `pad_to`. `inverse` is each position's place in `order`.
    """
    need_rows("ids", ids)
    _need_integers(dtype)
    sizes = size_of("groups", groups), size_of("pad_to", pad_to, 1)
    return Route(*_operators.route(ids, *sizes, dtype, flags_of(False, skip_invalid)))


def splits_to_offsets(
    splits: Tensor,
    *,
    align: int = 1,
    pad_to: int = 1,
    strides: int | Sequence[int] = 1,
    leading_zero: bool | Sequence[bool] = True,
    dtype: torch.dtype | Sequence[torch.dtype] = torch.int64,
) -> tuple[Tensor, ...]:
    """Running sums of `splits`, each times its stride, in one launch that also checks `align`.

    Each split is first rounded up to a multiple of `pad_to`. `strides`, `leading_zero` and `dtype`
    have an entry for each output, or one for all. After a bad split, every output is all zeros.
    """
    need_rows("splits", splits)
    outputs = per_output(strides=strides, leading_zero=leading_zero, dtype=dtype)
    for _, _, kind in outputs:
        _need_integers(kind)
    return tuple(
        _operators.offsets(
            splits,
            whole("align", align, least=1),
            [whole("a stride", stride, least=1) for stride, _, _ in outputs],
            [bool(zero) for _, zero, _ in outputs],
            [kind == torch.int64 for _, _, kind in outputs],
            whole("pad_to", pad_to, least=1),
        )
    )
