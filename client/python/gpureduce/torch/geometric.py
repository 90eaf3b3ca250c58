"""An aggregation for PyTorch Geometric's layers, as in SAGEConv(16, 32, aggr=Aggregation())."""

import math

import torch
import torch_geometric.nn.aggr
from torch import Tensor

from .._rules import Operator
from ..errors import Invalid
from ..torch_scatter._entries import by_index
from ..torch_scatter._pointers import by_pointers, without_spares
from ._arguments import axis_of

__all__ = ["Aggregation"]

# PyTorch Geometric's name for each of its aggregations that is a fold.
_OPERATORS: dict[str, Operator] = {
    "sum": "sum",
    "add": "sum",
    "mean": "mean",
    "min": "min",
    "max": "max",
    "mul": "prod",
    "var": "var",
    "std": "std",
}
_LEAST_STD = math.sqrt(1e-5)  # PyTorch Geometric gives zero for a deviation up to this.


class Aggregation(torch_geometric.nn.aggr.Aggregation):  # type: ignore[misc]
    """Gives the results of PyTorch Geometric's aggregation of the same name.

    On a GPU, a bad index raises `BadData` from a later call, or is reported at exit.
    """

    def __init__(self, name: str = "sum") -> None:
        super().__init__()
        if name not in _OPERATORS:
            raise Invalid(f"name is {name!r}, but it must be one of {', '.join(_OPERATORS)}")
        self.name = name

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        op = _OPERATORS[self.name]
        if op in ("mean", "var", "std") and not x.is_floating_point():
            x = x.to(torch.get_default_dtype())
        if ptr is None:
            entries = by_index(x, index, dim, None, dim_size)
            out = entries.restored(entries.fold(op))
        else:
            rows = x.movedim(axis_of(x, dim), 0)
            entries = by_pointers(rows, ptr)
            out = entries.restored(without_spares(entries.fold(op), rows, ptr)).movedim(0, dim)
        return out.masked_fill(out <= _LEAST_STD, 0) if op == "std" else out

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
