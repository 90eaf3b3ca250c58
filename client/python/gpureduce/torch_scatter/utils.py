"""The rule by which an index is broadcast."""

from torch import Tensor

from ._entries import expand_index

__all__ = ["broadcast"]


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expands `src` to the shape of `other`. A vector lies along `dim`."""
    return expand_index(src, other.shape, dim + other.ndim if dim < 0 else dim)
