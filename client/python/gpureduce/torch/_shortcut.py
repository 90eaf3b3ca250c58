"""The commonest calls, an eager sum or mean by an index, with as little Python as they can have.

A small job takes the GPU 3 µs, so its time is that of the host. The operators' way to the launcher
would double it, and so would their general backward pass.
"""

from typing import Any

import torch
from torch import Tensor
from torch._C import _get_deterministic_algorithms
from torch.compiler import is_dynamo_compiling

from .._launcher import DETERMINISTIC, DIRECT, RECORDED, SKIP_INVALID, run, way_of
from . import _operators
from ._groups import backward_flags, over_counts
from ._registry import recorder


def _forward(ctx: Any, x: Tensor, index: Tensor, settings: tuple[str, int, int, float]) -> Any:
    """A mean's entries are counted here, since Python runs slower on autograd's thread."""
    op, rows, flags, fill = settings
    out = run("scatter", x=x, index=index, out=rows, op=op, flags=flags, fill=fill)
    counts = None
    if op == "mean":
        counts = index.new_empty(rows, *[1] * (x.ndim - 1), dtype=torch.int64)
        run("bincount", x=index, out=counts, flags=SKIP_INVALID)
    ctx.save_for_backward(index)
    ctx.known = counts, index.shape[0], flags
    return out


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (index,) = ctx.saved_tensors
    counts, entries, flags = ctx.known
    if counts is not None:
        grad = over_counts(grad, counts)
    if not is_dynamo_compiling() and way_of(grad) == DIRECT:
        return run("gather", x=grad, index=index, out=entries, flags=SKIP_INVALID), None, None
    return _operators.gather(grad, index, backward_flags(flags), 0.0, None), None, None


_record = recorder("plain_fold", _forward, _backward)


def scatter(
    x: object, index: object, op: object, rows: object, flags: int, fill: float = 0
) -> Tensor | None:
    """Returns None for any call that is not of that kind, or whose arguments have other types.

    The job is also deterministic if PyTorch is set to be.
    """
    if is_dynamo_compiling() or op not in ("sum", "mean") or type(rows) is not int or rows < 0:
        return None
    if not (isinstance(x, Tensor) and isinstance(index, Tensor)):
        return None
    if _get_deterministic_algorithms():
        flags |= DETERMINISTIC
    way = way_of(x, index)
    if way == DIRECT:
        return run("scatter", x=x, index=index, out=rows, op=op, flags=flags, fill=fill)
    return _record(x, index, (op, rows, flags, fill)) if way == RECORDED else None
