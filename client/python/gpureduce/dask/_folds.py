"""The partial result of each operator on one block, and how two of those combine.

A partial result is a dictionary of arrays of the result's shape. Its floats are float64, so that
combining adds no error to speak of.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from .._inputs import DType, HostArray

Partial = dict[str, Any]
# Runs an operator on the block: fold(op, **keywords), with the keywords of `Client.reduce`.
Fold = Callable[..., Any]

_EXTREMES = ("min", "max", "argmin", "argmax")
_ENDS = ("first", "last")
_SIMPLE: dict[str, np.ufunc] = {
    "sum": np.add,
    "count": np.add,
    "prod": np.multiply,
    "logsumexp": np.logaddexp,
}


def working_dtype(op: str, dtype: DType) -> DType:
    """A block's result is rounded to its type, so that must be wide enough to combine."""
    if dtype.kind != "f" or op in (*_EXTREMES, *_ENDS, "count"):
        return dtype
    return np.dtype(np.float64) if op in ("var", "std") else np.promote_types(dtype, np.float32)


def _wide(values: HostArray) -> HostArray:
    return np.asarray(values, np.float64 if values.dtype.kind == "f" else values.dtype)


def partial_of(op: str, fold: Fold, count: Callable[[], Any], start: int) -> Partial:
    """`count` gives the number of entries in each group, and `start` the block's first position."""
    if op in _SIMPLE:
        return {"value": _wide(fold(op))}
    if op in _EXTREMES:
        value, position = fold(op.removeprefix("arg"), positions=True)
        return {"value": value, "position": np.where(position < 0, -1, position + start)}
    if op in _ENDS:
        return {"value": fold(op), "count": count()}
    part = {"count": count(), "mean": _wide(fold("mean"))}
    return part if op == "mean" else part | {"variance": _wide(fold("var"))}


def _better(op: str, a: Partial, b: Partial) -> Partial:
    """`a` is from earlier positions, so it wins a tie. The first NaN beats any number."""
    beats = b["value"] < a["value"] if op.endswith("min") else b["value"] > a["value"]
    beats |= np.isnan(b["value"]) & ~np.isnan(a["value"])
    taken = (b["position"] >= 0) & (beats | (a["position"] < 0))
    return {key: np.where(taken, b[key], a[key]) for key in a}


def _end(op: str, a: Partial, b: Partial) -> Partial:
    taken = a["count"] == 0 if op == "first" else b["count"] > 0
    return {"value": np.where(taken, b["value"], a["value"]), "count": a["count"] + b["count"]}


def _pooled(a: Partial, b: Partial) -> Partial:
    count = a["count"] + b["count"]
    share_a, share_b = (part["count"] / np.maximum(count, 1) for part in (a, b))
    step = b["mean"] - a["mean"]
    # The first form is exact for equal means, and the second keeps an infinite one.
    mean = np.where(
        np.isfinite(step), a["mean"] + share_b * step, share_a * a["mean"] + share_b * b["mean"]
    )
    pooled = {"count": count, "mean": mean}
    if "variance" in a:
        between = (share_a * step) * (share_b * step)
        pooled["variance"] = share_a * a["variance"] + share_b * b["variance"] + between
    return pooled


def combine(op: str, parts: Sequence[Partial]) -> Partial:
    """The parts must be in the order of their blocks."""
    with np.errstate(all="ignore"):
        if op in _SIMPLE:
            return {"value": reduce(_SIMPLE[op], (part["value"] for part in parts))}
        if op in (*_EXTREMES, *_ENDS):
            return reduce(partial(_end if op in _ENDS else _better, op), parts)
        return reduce(_pooled, parts)


def spread(op: str, part: Partial, places: HostArray, groups: int) -> Partial:
    """Moves a partial result's groups to `places` among more groups. The others are empty."""
    empty = {"value": {"prod": 1, "logsumexp": -np.inf}.get(op, 0), "position": -1}
    wider = {}
    for key, values in part.items():
        wider[key] = np.full((groups, *values.shape[1:]), empty.get(key, 0), values.dtype)
        wider[key][places] = values
    return wider


def _filler(fill: float, dtype: DType) -> Any:
    if dtype.kind == "i" and np.isinf(fill):
        return np.iinfo(dtype).max if fill > 0 else np.iinfo(dtype).min
    return dtype.type(fill)


def finish(op: str, part: Partial, dtype: DType, fill: float, ddof: int) -> HostArray:
    with np.errstate(all="ignore"):
        if op in _SIMPLE:
            return np.asarray(part["value"]).astype(dtype)
        if op.startswith("arg"):
            return np.asarray(part["position"], dtype)
        if op in _EXTREMES:
            value, empty = part["value"], part["position"] < 0
        elif op == "mean" or op in _ENDS:
            value, empty = part["value" if op in _ENDS else "mean"], part["count"] == 0
        else:
            count = part["count"]
            value = np.where(
                count > ddof, part["variance"] * np.divide(count, count - ddof), np.nan
            )
            value, empty = np.sqrt(value) if op == "std" else value, count == 0
        return np.asarray(np.where(empty, _filler(fill, dtype), value), dtype)
