"""An aggregation for PyTorch Geometric's layers, as in SAGEConv(16, 32, aggr=Aggregation())."""

import math

import torch_geometric.nn.aggr
from torch import Tensor

from .._launcher import RAISE_PENDING
from .._rules import Operator
from ..errors import Invalid
from . import _shortcut
from ._arguments import axis_of, contiguous_groups, flags_of, indexed
from ._faults import report_at_exit
from ._folds import fold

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

report_at_exit()


class Aggregation(torch_geometric.nn.aggr.Aggregation):  # type: ignore[misc]
    """Gives the results of PyTorch Geometric's aggregation of the same name.

    On a GPU, a bad index raises `BadData` from a later call.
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
        op, flags = _OPERATORS[self.name], flags_of() | RAISE_PENDING
        if ptr is None and not axis_of(x, dim):
            out = _shortcut.scatter(x, index, op, dim_size, flags)
            if out is not None:
                return out
        if ptr is None:
            by, (groups, plan, rows) = "index", indexed(index, dim_size, "dim_size")
        else:
            plan, (groups, by, rows) = None, contiguous_groups("an aggregation", ptr, None)
        out = fold(x, dim, groups, plan, rows, by, op, flags)
        return out.masked_fill(out <= _LEAST_STD, 0) if op == "std" else out

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
