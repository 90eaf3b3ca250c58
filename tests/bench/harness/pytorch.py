"""PyTorch as a peer, on the benchmark's own stream and arrays."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

from .device import Array, Device, Dtype

Calls = dict[str, Callable[[], object]]


@cache
def load() -> Any:
    """The module, or None. Importing it opens no GPU, so the process may still fork."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    return torch if torch.version.cuda else None


class PyTorch:
    def __init__(self, device: Device) -> None:
        self.torch = load()
        self.torch.cuda.init()
        self.torch.cuda.set_stream(self.torch.cuda.ExternalStream(device.stream))
        # Deterministic mode would otherwise spend time on filling its temporaries.
        importlib.import_module("torch.utils.deterministic").fill_uninitialized_memory = False  # type: ignore[attr-defined]
        self.scatters_by_i32 = self.probe_i32()
        device.versions["PyTorch"] = str(self.torch.__version__)

    def probe_i32(self) -> bool:
        values = self.torch.zeros(64, 64, device="cuda")
        try:
            values.clone().scatter_add_(0, values[:, :1].int().expand_as(values), values)
        except RuntimeError:
            return False
        return True

    def tensor(self, array: Array) -> Any:
        tensor = self.torch.as_tensor(array, device="cuda")
        return tensor.view(self.torch.bfloat16) if array.dtype == Dtype.BF16 else tensor

    def scatters(
        self, arrays: tuple[Array, Array, Array], maximum: bool, deterministic: bool, every: bool
    ) -> Calls:
        """Its ways to do a scatter, clearing included. Widening the index is not timed."""
        x, index, out = map(self.tensor, arrays)
        self.torch.set_deterministic_debug_mode("error" if deterministic else "default")
        indices = {"": index} if self.scatters_by_i32 else {}
        if every or not indices:
            indices[" (i64)"] = index.long()
        calls: Calls = (
            {} if maximum else {"index_add_": lambda: out.zero_().index_add_(0, index, x)}
        )
        for suffix, vector in indices.items():
            spread = vector if x.dim() == 1 else vector[:, None].expand_as(x)

            def scatter(spread: object = spread) -> object:
                if maximum:
                    return out.fill_(float("-inf")).scatter_reduce_(0, spread, x, "amax")
                return out.zero_().scatter_add_(0, spread, x)

            calls[("scatter_reduce_" if maximum else "scatter_add_") + suffix] = scatter
        return {f"PyTorch {name}": call for name, call in calls.items()}
