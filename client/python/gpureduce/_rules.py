"""Checks on plain arguments, shared by the NumPy and PyTorch front ends.

The C libraries check everything else. These are what C would wrap or cut short in silence.
"""

import math
import numbers
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from . import _native
from .errors import Invalid

Operator = Literal[
    "sum",
    "mean",
    "prod",
    "min",
    "max",
    "argmin",
    "argmax",
    "var",
    "std",
    "logsumexp",
    "count",
    "first",
    "last",
]
_FOLDS = {op: _native.OPERATORS.index(op) for op in get_args(Operator)}
Shape = tuple[int, ...]


def whole(name: str, value: int, least: int = 0, bits: int = 63) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Invalid(f"{name} is {value!r}, but it must be a whole number") from None
    if not least <= number < 1 << bits:
        raise Invalid(f"{name} is {number}, but it must be from {least} to 2^{bits} - 1")
    return number


def exact_fill(fill: float) -> float:
    number = float(fill)
    if abs(number) >= 2**53 and isinstance(fill, numbers.Integral) and number != int(fill):
        raise Invalid(f"fill is {fill}, which a float64 cannot hold; inf gives a type's extreme")
    return number


def c_string(name: str, value: str | os.PathLike[str]) -> bytes:
    text = os.fsencode(value)
    if b"\0" in text:
        raise Invalid(f"{name} is {value!r}, but it must not hold a NUL")
    return text


def chosen(name: str, word: str, numbers: Mapping[str, int]) -> int:
    if not isinstance(word, str) or word not in numbers:
        *others, last = map(repr, numbers)
        raise Invalid(f"{name} is {word!r}, but it must be {', '.join(others)} or {last}")
    return numbers[word]


def operator_number(op: str) -> int:
    if not isinstance(op, str) or op not in _FOLDS:
        raise Invalid(f"op is {op!r}, but it must be one of {', '.join(_FOLDS)}")
    return _FOLDS[op]


def as_matrix(shape: Sequence[int]) -> tuple[int, int]:
    """The first axis is the rows, and all the others are the columns."""
    return shape[0] if shape else 1, math.prod(shape[1:])


def per_output(**settings: Any) -> list[tuple[Any, ...]]:
    """The settings of each output of `offsets`, from lists with one entry each or one for all."""
    # Not a union of the types, which torch.compile cannot trace in PyTorch 2.4.
    lists = {
        name: list(value) if isinstance(value, (list, tuple, range)) else [value]
        for name, value in settings.items()
    }
    count = max(map(len, lists.values()))
    if count > _native.MAX_OUTPUTS:
        raise Invalid(f"there are {count} outputs, but a job has at most {_native.MAX_OUTPUTS}")
    for name, values in lists.items():
        if len(values) not in (1, count):
            raise Invalid(f"{name} has {len(values)} entries, but it needs 1 or one per output")
    return [tuple(values[k % len(values)] for values in lists.values()) for k in range(count)]
