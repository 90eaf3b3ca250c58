"""The commonest calls, an eager sum or mean by an index, with as little Python as they can have.

A small job takes the GPU 3 µs, so its time is that of the host. The operators' way to the launcher
would double it, and so would their general backward pass.
"""

from typing import Any

from torch import Tensor
from torch.compiler import is_compiling

from .._launcher import DIRECT, RECORDED, run, way_of
from . import _operators
from ._groups import backward_flags, over_counts, per_row
from ._registry import recorder


def _forward(
    ctx: Any, x: Tensor, index: Tensor, op: str, rows: int, flags: int, fill: float
) -> Any:
    ctx.save_for_backward(index)
    ctx.settings = op, backward_flags(flags)
    return run("scatter", x=x, index=index, out=rows, op=op, flags=flags, fill=fill)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (index,) = ctx.saved_tensors
    op, flags = ctx.settings
    if op == "mean":
        counts = _operators.bincount(index, None, grad.shape[0], flags)
        grad = over_counts(grad, per_row(counts, grad))
    if not is_compiling() and way_of(grad) == DIRECT:
        grad_x = run("gather", x=grad, index=index, out=index.shape[0], flags=flags)
    else:
        grad_x = _operators.gather(grad, index, flags, 0.0, None)
    return grad_x, None, None, None, None, None


_record = recorder("plain_fold", _forward, _backward)


def scatter(
    x: object, index: object, op: object, rows: object, flags: int, fill: float = 0
) -> Tensor | None:
    """Returns None for any call that is not of that kind, or whose arguments have other types."""
    if is_compiling() or op not in ("sum", "mean") or type(rows) is not int or rows < 0:
        return None
    if not (isinstance(x, Tensor) and isinstance(index, Tensor)):
        return None
    way = way_of(x, index)
    if way == DIRECT:
        return run("scatter", x=x, index=index, out=rows, op=op, flags=flags, fill=fill)
    return _record(x, index, op, rows, flags, fill) if way == RECORDED else None
