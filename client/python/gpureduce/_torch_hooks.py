"""The parts of PyTorch that the launcher calls. It looks them up here by name.

Most are private functions, since the public ones that wrap them cost as much as a small job.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _library

__all__ = ["cuda", "forward_ad", "new_on_cpu", "new_on_cuda", "new_on_meta", "observers"]

# While any of these is true, a mode, a transform such as vmap or a tracer must see every call.
observers = (
    torch._C._is_torch_function_mode_enabled,
    torch._C._len_torch_dispatch_stack,
    torch._C._are_functorch_transforms_active,
    torch._C._is_tracing,
)


def _allocator(kind: str) -> Callable[[Sequence[int], Sequence[int], torch.dtype], Tensor]:
    """Makes tensors on the current device of a kind. Compiled models allocate in the same way."""

    def public(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=kind)

    return getattr(torch._C._dynamo.guards, f"_empty_strided_{kind}", public)


new_on_cpu, new_on_cuda, new_on_meta = map(_allocator, ("cpu", "cuda", "meta"))


def cuda() -> tuple[int, Callable[[int], int], Callable[[int], int], Callable[[int], int]]:
    """Is called for the first CUDA tensor.

    It gives the handle of the kernels' library, and the functions that find a GPU's current stream,
    make a GPU the current one, and go back to the one before.
    """
    advice = "Install gpureduce with pip on a host that has nvcc"
    return (
        _library.load("libgpureduce_cuda", advice)._handle,
        torch._C._cuda_getCurrentRawStream,
        torch._C._cuda_exchangeDevice,
        torch._C._cuda_maybeExchangeDevice,
    )
