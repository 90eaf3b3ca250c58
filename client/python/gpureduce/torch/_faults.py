"""The two times when the host waits for a GPU to learn of bad data: on request, and at exit."""

import atexit
import functools
import sys

import torch

from .. import _launcher
from ..errors import BadData


def check(device: torch.device | str | int | None = None) -> None:
    """Waits for a GPU, and raises `BadData` for the first bad value since the last check.

    It does nothing for the CPU, where the call that meets a bad value raises at once.
    """
    if device is None and not torch.cuda.is_available():
        return
    known = torch.device("cuda" if device is None else device)
    if known.type == "cuda":
        torch.cuda.synchronize(known)
        _launcher.raise_pending(torch.cuda.current_device() if known.index is None else known.index)


def _report_pending() -> None:
    if not torch.cuda.is_initialized():  # The child of a fork cannot use its parent's GPUs.
        return
    for gpu in _launcher.used_gpus():
        try:
            check(gpu)
        except BadData as error:
            print(f"gpureduce: a result on cuda:{gpu} was wrong: {error}", file=sys.stderr)


@functools.cache
def report_at_exit() -> None:
    """Is for the modules whose users never call check()."""
    atexit.register(_report_pending)
