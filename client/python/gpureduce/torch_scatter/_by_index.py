"""Folds the entries that an index groups, and joins the result to what `out` holds."""

from torch import Tensor

from ._entries import Entries, check_out


def extreme(entries: Entries, op: str, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """Where no entry wins, the position is the number of entries."""
    values, positions = entries.extreme(op)
    values, positions = entries.restored(values), entries.moved_back(positions)
    wins = positions >= 0
    if out is not None:
        check_out(out, values)
        wins &= (values > out if op == "max" else values < out) | values.isnan()
        values = out.copy_(values.where(wins, out))
    return values, positions.where(wins, entries.x.shape[0])


def _fold_into(out: Tensor, entries: Entries, op: str, rounding: str) -> Tensor:
    if op in ("min", "max"):
        return extreme(entries, op, out)[0]
    is_whole = op == "mean" and not entries.dtype.is_floating_point
    folded = entries.fold("sum" if is_whole else op)
    result = entries.restored(folded)
    check_out(out, result)
    if op != "mean":
        return out.add_(result) if op == "sum" else out.mul_(result)
    counts = entries.moved_back(entries.counts().clamp(min=1))
    if is_whole:
        return out.copy_((out + entries.moved_back(folded)).div(counts, rounding_mode=rounding))
    return out.div_(counts).add_(result)  # A sum might not fit a 16-bit type.


def fold(entries: Entries, op: str, out: Tensor | None, rounding: str) -> Tensor:
    """`rounding` is that of a mean of integers."""
    if out is not None:
        return _fold_into(out, entries, op, rounding)
    return entries.restored(entries.mean(rounding) if op == "mean" else entries.fold(op))
