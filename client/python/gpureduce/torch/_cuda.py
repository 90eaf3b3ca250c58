"""What the launcher needs for CUDA tensors. It calls load() when it meets the first one."""

from collections.abc import Callable

import torch

from .. import _library


def load() -> tuple[int, Callable[[int], int], Callable[[int], int], Callable[[int], int]]:
    """The handle of the kernels' library, and PyTorch's functions for streams and devices.

    They are those that torch.cuda.current_stream() and torch.cuda.device call, without the objects
    that these build each time.
    """
    advice = "Install gpureduce with pip on a host that has nvcc"
    return (
        _library.load("libgpureduce_cuda", advice)._handle,
        torch._C._cuda_getCurrentRawStream,
        torch._C._cuda_exchangeDevice,
        torch._C._cuda_maybeExchangeDevice,
    )
