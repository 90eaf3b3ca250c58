"""The tasks of `groupby`. Each block has its own keys, so combining two results merges those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._inputs import DType, HostArray
from . import _blocks, _daemons, _folds


class Groups(NamedTuple):
    """Sorted, distinct keys in one or more columns, and each aggregate's partial result."""

    keys: tuple[HostArray, ...]
    parts: list[_folds.Partial]


def of_block(
    keys: Sequence[HostArray],
    values: Sequence[HostArray | None],
    start: int,
    folds: Sequence[tuple[str, DType]],
    options: dict[str, Any],
) -> Groups:
    distinct, inverse, sizes = _daemons.run(lambda client: client.unique(tuple(keys)))
    parts = [
        {"value": sizes}
        if x is None
        else _blocks.scatter(x, inverse, None, start, op, dtype, len(sizes), options)
        for x, (op, dtype) in zip(values, folds, strict=True)
    ]
    return Groups(distinct, parts)


def merge(ops: Sequence[str], blocks: Sequence[Groups]) -> Groups:
    """The blocks must be in their order."""
    joined = tuple(map(np.concatenate, zip(*(block.keys for block in blocks), strict=True)))
    distinct, inverse, sizes = _daemons.run(lambda client: client.unique(joined))
    places = np.split(inverse, np.cumsum([len(block.keys[0]) for block in blocks[:-1]]))
    parts = []
    for k, op in enumerate(ops):
        pairs = zip(blocks, places, strict=True)
        parts.append(
            _folds.combine(op, [_folds.spread(op, b.parts[k], at, len(sizes)) for b, at in pairs])
        )
    return Groups(distinct, parts)
