"""Turns the `bins` and `range` of a histogram into the edges and arrays of its job."""

import math
from typing import Any

import numpy as np

from . import _native
from ._arrays import DeviceArray
from ._inputs import HostArray, as_array
from ._job_builder import Input, JobBuilder, Output
from ._native import INPUTS, WEIGHTS, X
from ._rules import Shape, as_matrix, whole
from .errors import Invalid

Bins = int | Input
Range = tuple[float, float] | None

_MAX_COLUMNS = 3


def are_edges(bins: Any) -> bool:
    return len(getattr(bins, "shape", ())) > 0 or isinstance(bins, list | tuple | range)


def range_of(job: JobBuilder, x: Output) -> tuple[float, float]:
    """The range of x's finite values."""
    if job.shared or job.flags & _native.ACCUMULATE:
        raise Invalid("range is needed, so that every run has the same bins")
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "if":
        raise Invalid("range is needed when x is on the device or bfloat16")
    finite = x[np.isfinite(x)]
    lo, hi = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    return (lo, hi) if lo < hi else (lo - 0.5, hi + 0.5)


def _read_edges(job: JobBuilder, column: int, edges: Any, bounds: Range) -> int:
    """Returns the number of bins between the edges."""
    if bounds is not None:
        raise Invalid("range is for a number of bins, since edges have a range of their own")
    if not (job.shared or isinstance(edges, DeviceArray)):
        edges = as_array("edges", edges)
        if edges.dtype.kind not in "iuf":
            raise Invalid(f"edges is {edges.dtype}, but it must hold real numbers")
        edges = edges.astype(np.float64, copy=False)
    return as_matrix(job.read(INPUTS + column, edges, name="edges").shape)[0] - 1


def bin_elements(job: JobBuilder, x: Input, edges: Any, bounds: Range, weights: Any) -> Shape:
    """Adds the inputs of a histogram with edges, and returns the result's shape."""
    shape = job.values(x).shape
    job.reshape(X, math.prod(shape), 1)
    if weights is not None:
        if (given := job.read(WEIGHTS, weights).shape) != shape:
            raise Invalid(f"weights has the shape {given}, but x has {shape}")
        job.reshape(WEIGHTS, math.prod(shape), 1)
    return (_read_edges(job, 0, edges, bounds),)


def _per_column(name: str, entries: Any, columns: int) -> list[Any]:
    listed = list(entries) if are_edges(entries) else [entries] * columns
    if len(listed) != columns:
        raise Invalid(f"{name} has {len(listed)} entries, but x has {columns} columns")
    return listed


def _equal_edges(bins: int, bounds: Any) -> HostArray:
    if np.shape(bounds) != (2,) or not -math.inf < bounds[0] < bounds[1] < math.inf:
        raise Invalid(f"a column's range is {bounds}, but it must be a finite pair that rises")
    return np.linspace(bounds[0], bounds[1], whole("bins", bins, least=1, bits=31) + 1)


def bin_rows(job: JobBuilder, x: Input, bins: Any, ranges: Any, weights: Any) -> Shape:
    """Adds the inputs of a histogramdd, and returns the result's shape."""
    # NumPy takes a list for the columns, and an array for the rows.
    values = job.values(np.atleast_2d(x).T if isinstance(x, list | tuple) else x)
    rows, columns = as_matrix(values.shape)
    if columns > _MAX_COLUMNS:
        raise Invalid(f"x has {columns} columns, but histogramdd bins 1 to {_MAX_COLUMNS}")
    job.read(WEIGHTS, weights)
    settings = _per_column("bins", bins, columns), _per_column("range", ranges, columns)
    on_host, shape = isinstance(values, np.ndarray), []
    for column, (given, bounds) in enumerate(zip(*settings, strict=True)):
        if are_edges(given):
            shape.append(_read_edges(job, column, given, bounds))
        else:
            samples = values.reshape(rows, columns)[:, column] if on_host else values
            edges = _equal_edges(given, range_of(job, samples) if bounds is None else bounds)
            shape.append(_read_edges(job, column, edges, None))
    return tuple(shape)
