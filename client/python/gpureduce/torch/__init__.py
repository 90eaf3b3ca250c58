"""gpureduce's kernels on PyTorch's tensors, in this process and with gradients.

No daemon is involved. On a GPU, jobs are queued on the current stream and nothing waits but
`check()`, so every other function can be captured in a CUDA graph or compiled, and bad data is
reported only by `check()`. On the CPU, the call that meets bad data raises.
"""

from . import _gradients  # noqa: F401 (it registers them)
from ._arguments import Plan
from ._faults import check
from ._folds import bincount, dot, gather, index_add, plan, scatter, segment
from ._lines import TopK, scan, softmax, topk
from ._routing import Route, route, splits_to_offsets

__all__ = [
    "Plan",
    "Route",
    "TopK",
    "bincount",
    "check",
    "dot",
    "gather",
    "index_add",
    "plan",
    "route",
    "scan",
    "scatter",
    "segment",
    "softmax",
    "splits_to_offsets",
    "topk",
]
