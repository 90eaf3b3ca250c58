"""The functions whose groups lie between pointers: `segment_csr` and its forms.

A job's offsets must cover all its entries, but pointers may start late and end early. Each row of
pointers therefore gets a spare group at either end. The result replaces what `out` holds.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._launcher import DETERMINISTIC, RAISE_PENDING, SKIP_INVALID
from ..errors import Invalid
from ..torch._arguments import axis_of, need_rows
from ._entries import (
    SEGMENT_OPERATORS,
    Entries,
    as_computed,
    check_out,
    expand_index,
    operator_of,
    pick,
)


def _axis_of(src: Tensor, indptr: Tensor) -> int:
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


def _by_pointers(src: Tensor, indptr: Tensor) -> Entries:
    axis = _axis_of(src, indptr)
    offsets = _offsets(indptr, src.shape[:axis], src.shape[axis])
    x, flags = as_computed(src.flatten(0, axis)), DETERMINISTIC | RAISE_PENDING
    return Entries(x, offsets, "offsets", offsets.shape[0] - 1, flags, 0, src.dtype)


def _without_spares(result: Tensor, src: Tensor, indptr: Tensor) -> Tensor:
    if indptr.ndim == 1:
        return result[1:-1]
    axis = indptr.ndim - 1
    batches = result.view(*src.shape[:axis], indptr.shape[-1] + 1, *result.shape[1:])
    return batches[(*[slice(None)] * axis, slice(1, -1))].contiguous()


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else check_out(out, result).copy_(result)


def _extreme(src: Tensor, indptr: Tensor, op: str, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """The position in an empty group is the number of entries."""
    entries, length = _by_pointers(src, indptr), src.shape[indptr.ndim - 1]
    values, positions = (_without_spares(each, src, indptr) for each in entries.extreme(op))
    in_row = positions if indptr.ndim == 1 else positions % torch.sym_max(length, 1)
    return _deliver(entries.restored(values), out), in_row.where(positions >= 0, length)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Folds the slices of `src` between neighbouring pointers, along their last dimension."""
    op, entries = operator_of(reduce, SEGMENT_OPERATORS), _by_pointers(src, indptr)
    folded = entries.mean("trunc") if op == "mean" else entries.fold(op)
    return _deliver(entries.restored(_without_spares(folded, src, indptr)), out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, indptr, "min", out)


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(src, indptr, "max", out)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats each slice of `src` between its two pointers. The rest of `out` stays as it is.

    Without `out`, this waits for the GPU to read the last pointer.
    """
    axis = _axis_of(src, indptr)
    groups = src.shape[axis]
    if groups != torch.sym_max(indptr.shape[-1] - 1, 0):
        raise Invalid(
            f"indptr has {indptr.shape[-1]} pointers in a row, but the {groups} slices of src need"
            " one more than that number"
        )
    if out is not None:
        length = out.shape[axis_of(out, axis)]
    else:
        length = max(int(indptr.flatten()[-1]), 0) if indptr.numel() else 0
    places = torch.arange(length, device=src.device).repeat(*indptr.shape[:-1], 1)
    _by_pointers(places, indptr).counts()  # This job checks the pointers.
    index = torch.searchsorted(indptr.contiguous(), places, right=True) - 1
    result = pick(src, index, axis, SKIP_INVALID)
    if out is None:
        return result
    is_covered = expand_index((index >= 0) & (index < groups), result.shape, axis)
    return check_out(out, result).copy_(result.where(is_covered, out))


segment_add_csr = segment_sum_csr
