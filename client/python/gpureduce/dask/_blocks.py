"""The tasks that run on workers. Each gives the partial result of one block."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._client import Client
from .._inputs import DType, HostArray
from ..errors import BadData
from . import _daemons
from ._folds import Partial, partial_of


def _run(work: Callable[[Client], Partial], start: int) -> Partial:
    """Names a bad value by its position in the whole array, rather than in its block."""
    try:
        return _daemons.run(work)
    except BadData as error:
        here, position = error.fault.position, error.fault.position + start
        error.args = (str(error).replace(f"[{here}]", f"[{position}]", 1),)
        error.fault = error.fault._replace(position=position)
        raise


def reduce(x: HostArray, start: int, op: str, axis: int | None, dtype: DType) -> Partial:
    values = np.asarray(x, dtype)
    count = values.size if axis is None else values.shape[axis]

    def work(client: Client) -> Partial:
        return partial_of(op, partial(client.reduce, values, axis=axis), lambda: count, start)

    return _run(work, start)


def scatter(
    x: HostArray,
    index: HostArray,
    weights: HostArray | None,
    start: int,
    op: str,
    dtype: DType,
    rows: int,
    options: dict[str, Any],
) -> Partial:
    values = np.asarray(x, dtype)

    def work(client: Client) -> Partial:
        def count() -> Any:
            if options.get("skip_nan"):
                return fold(op="count")
            counts = client.bincount(index, rows, skip_invalid=True)
            return counts.reshape(rows, *[1] * (values.ndim - 1))

        fold = partial(client.scatter, values, index, rows=rows, weights=weights, **options)
        return partial_of(op, fold, count, start)

    return _run(work, start)


def count(
    x: HostArray, weights: HostArray | None, start: int, method: str, options: dict[str, Any]
) -> Partial:
    def work(client: Client) -> Partial:
        fold = partial(getattr(client, method), x, weights=weights, **options)
        return partial_of("sum", lambda _: fold(), int, start)

    return _run(work, start)


def finite_extremes(x: HostArray) -> tuple[float, float]:
    finite = x[np.isfinite(x)]
    return (float(finite.min()), float(finite.max())) if finite.size else (np.inf, -np.inf)
