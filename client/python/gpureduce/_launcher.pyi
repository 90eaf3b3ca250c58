"""The extension that runs jobs on PyTorch's tensors. client/python/launcher has its source."""

from typing import Any

DETERMINISTIC: int
ACCUMULATE: int
SKIP_INVALID: int
EXCLUSIVE: int
REVERSE: int
RESET: int
ZERO_INVALID: int
SKIP_PADDING: int
SKIP_NAN: int
ELEMENTWISE: int
LOG: int
ZERO_MASKED: int
SMALLEST: int
RAISE_PENDING: int

DIRECT: int
RECORDED: int
DISPATCHED: int

def run(operation: str, /, **fields: object) -> Any:
    """Runs a job on the CPU, or queues it on a GPU. The keywords are fields of gpureduce_job.

    A field that is None stays unset. An enumeration is given by its word, a plan as its tensor,
    entries and groups, and each of `outputs` as a tuple of a tensor, a stride and a leading zero.
    If `out` is a number, a tensor with that many rows like those of x is made for it, and returned.
    """

def way_of(*arguments: object) -> int:
    """Whether an eager call may run directly, must be recorded by autograd, or be dispatched."""

def raise_pending(gpu: int, /) -> None:
    """Raises and clears the fault that the GPU has recorded so far, without waiting for it."""

def used_gpus() -> list[int]: ...
