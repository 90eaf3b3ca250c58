"""The functions that torch_scatter composes of several scatters. Most take one job here.

Their `eps` guards the logarithm of an empty sum, which no job takes, and so it has no effect.
"""

import math

import torch
from torch import Tensor

from .._launcher import ELEMENTWISE, LOG, ZERO_MASKED
from ..errors import Invalid
from ..torch import _operators
from ..torch._groups import widened
from ._entries import Entries, by_index, check_out

__all__ = ["scatter_log_softmax", "scatter_logsumexp", "scatter_softmax", "scatter_std"]

_STD_EPS = 1e-6  # torch_scatter adds this to the divisor of a variance.


def _need_floats(name: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise Invalid(f"src is {src.dtype}, but {name} needs floats")


def _softmax_by_element(entries: Entries, log: bool) -> Tensor:
    """The softmax job takes no index for each element, so this is made of folds."""
    x = widened(entries.x)
    greatest = entries._replace(x=x.detach()).fold("max")
    shifted = x - entries.spread(greatest.masked_fill(greatest == -math.inf, 0))
    powers = shifted.exp()
    totals = entries.spread(entries.fold("sum", powers))
    return shifted - totals.masked_fill(totals == 0, 1).log() if log else powers / totals


def _softmax(entries: Entries, log: bool) -> Tensor:
    if entries.flags & ELEMENTWISE:
        return entries.restored(_softmax_by_element(entries, log))
    flags = entries.flags | (LOG | ZERO_MASKED if log else 0)
    index, plan, rows, by = entries.groups
    out = _operators.softmax(entries.x, index, plan, by, rows, flags, 0.0)
    # The gradient needs `out`, and callers go on to change their result in place.
    return entries.restored(out.clone() if out.requires_grad else out)


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax within each group."""
    _need_floats("scatter_softmax", src)
    return _softmax(by_index(src, index, dim, None, dim_size), log=False)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of the softmax within each group."""
    _need_floats("scatter_log_softmax", src)
    return _softmax(by_index(src, index, dim, None, dim_size), log=True)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """log(sum(exp(src))) for each group, or 0 for an empty one. `out` adds a term to each sum."""
    _need_floats("scatter_logsumexp", src)
    entries = by_index(src, index, dim, out, dim_size)
    result = entries.restored(entries.fold("logsumexp"))
    if out is None:
        return result.masked_fill(result == -math.inf, 0)
    return check_out(out, result).copy_(torch.logaddexp(out.clone(), result))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group, or 0 if it has under two entries.

    `out` joins the sum of the squared deviations.
    """
    floats = src if src.is_floating_point() else src.to(torch.get_default_dtype())
    entries = by_index(floats, index, dim, out, dim_size)
    counts = entries.counts().to(torch.promote_types(entries.dtype, torch.float32))
    divisors = (counts - int(unbiased)).clamp(min=1) + _STD_EPS
    result = entries.restored(entries.fold("std") * (counts / divisors).sqrt())
    if out is None:
        return result
    variances = result.square() + check_out(out, result) / entries.moved_back(divisors)
    is_zero = variances == 0  # The root has no slope there.
    return out.copy_(variances.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0))
