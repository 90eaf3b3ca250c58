"""Turns rows of pointers into the offsets of one job.

Offsets must cover all the entries, but pointers may start late and end early. Each row of pointers
therefore gets a spare group at either end.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._launcher import DETERMINISTIC, RAISE_PENDING
from ..torch._arguments import axis_of, need_rows
from ..torch._groups import Groups
from ._entries import Entries, as_computed, expand_index


def axis_of_pointers(src: Tensor, indptr: Tensor) -> int:
    need_rows("src", src)
    need_rows("indptr", indptr)
    return axis_of(src, indptr.ndim - 1)


def _offsets(indptr: Tensor, batch: Sequence[int], length: int) -> Tensor:
    """Joins the rows of pointers, each into `length` entries, to make the offsets of one job."""
    rows = math.prod([*batch])
    end = indptr.new_full((1,), rows * length)
    if not batch:
        return torch.cat([indptr.new_zeros(1), indptr, end])
    spread = expand_index(indptr, [*batch, indptr.shape[-1]], len(batch))
    starts = (torch.arange(rows, device=indptr.device) * length).view(*batch, 1)
    return torch.cat([torch.cat([starts, spread + starts], -1).flatten(), end])


def by_pointers(src: Tensor, indptr: Tensor) -> Entries:
    axis = axis_of_pointers(src, indptr)
    offsets = _offsets(indptr, src.shape[:axis], src.shape[axis])
    x, flags = as_computed(src.flatten(0, axis)), DETERMINISTIC | RAISE_PENDING
    return Entries(x, Groups(offsets, None, offsets.shape[0] - 1, "offsets"), flags, 0, src.dtype)


def without_spares(result: Tensor, src: Tensor, indptr: Tensor) -> Tensor:
    if indptr.ndim == 1:
        return result[1:-1]
    axis = indptr.ndim - 1
    batches = result.view(*src.shape[:axis], indptr.shape[-1] + 1, *result.shape[1:])
    return batches[(*[slice(None)] * axis, slice(1, -1))].contiguous()
