"""The functions whose groups lie between pointers. The result replaces what `out` holds."""

import torch
from torch import Tensor

from .._launcher import SKIP_INVALID
from ..errors import Invalid
from ..torch._arguments import axis_of
from ._entries import SEGMENT_OPERATORS, check_out, expand_index, operator_of, pick
from ._pointers import axis_of_pointers, by_pointers, without_spares


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else check_out(out, result).copy_(result)


def _extreme(src: Tensor, indptr: Tensor, op: str, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """The position in an empty group is the number of entries."""
    entries, length = by_pointers(src, indptr), src.shape[indptr.ndim - 1]
    values, positions = (without_spares(each, src, indptr) for each in entries.extreme(op))
    in_row = positions if indptr.ndim == 1 else positions % max(length, 1)
    return _deliver(entries.restored(values), out), in_row.where(positions >= 0, length)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Folds the slices of `src` between neighbouring pointers, along their last dimension."""
    op, entries = operator_of(reduce, SEGMENT_OPERATORS), by_pointers(src, indptr)
    folded = entries.mean("trunc") if op == "mean" else entries.fold(op)
    return _deliver(entries.restored(without_spares(folded, src, indptr)), out)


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
    axis = axis_of_pointers(src, indptr)
    groups = src.shape[axis]
    if groups != max(indptr.shape[-1] - 1, 0):
        raise Invalid(
            f"indptr has {indptr.shape[-1]} pointers in a row, but the {groups} slices of src need"
            " one more than that number"
        )
    if out is not None:
        length = out.shape[axis_of(out, axis)]
    else:
        length = max(int(indptr.flatten()[-1]), 0) if indptr.numel() else 0
    places = torch.arange(length, device=src.device).repeat(*indptr.shape[:-1], 1)
    # The job that counts also checks the pointers, and a compiler keeps it since it is used.
    counts = by_pointers(places, indptr).counts().view(*indptr.shape[:-1], indptr.shape[-1] + 1)
    index = torch.searchsorted(counts.cumsum(-1), places, right=True) - 1
    result = pick(src, index, axis, SKIP_INVALID)
    if out is None:
        return result
    is_covered = expand_index((index >= 0) & (index < groups), result.shape, axis)
    return check_out(out, result).copy_(result.where(is_covered, out))


segment_add_csr = segment_sum_csr
