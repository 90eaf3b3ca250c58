"""What the daemon says of itself and of its names."""

from typing import Any, Literal, NamedTuple

from . import _native
from ._inputs import DType
from ._rows import STORED, Quantised
from ._rules import Shape

Access = Literal["none", "read", "write"]
Rows = list[list[Any]]


class Info(NamedTuple):
    socket: str
    version: str
    backend: str
    reason: str
    device: str
    device_bytes: int
    epoch: int
    rings: bool


class Stat(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


class Entry(NamedTuple):
    """A named array. A plan has no dtype, and the shape (entries, rows).

    A keyed table has the shape (keys, width).
    """

    name: str
    uid: int
    others: Access
    dtype: DType | Quantised | None
    shape: Shape
    nbytes: int


def read_info(rows: Rows) -> Info:
    info = Info._make(rows[0][: len(Info._fields)])
    return info._replace(rings=bool(info.rings))


def read_stats(rows: Rows) -> list[Stat]:
    return [
        Stat(name, dict(zip(labels[::2], labels[1::2], strict=True)), value)
        for name, value, *labels in rows
    ]


def shape_of_name(dtype: int, rows: int, cols: int, flags: int) -> Shape:
    """The daemon keeps only rows and columns. A plain array with one column is a vector."""
    is_vector = cols == 1 and dtype != _native.PLAN and not flags & _native.TABLE
    return (rows,) if is_vector else (rows, cols)


def read_entry(
    name: str, uid: int, flags: int, dtype: int, rows: int, cols: int, size: int
) -> Entry:
    others: Access = "read" if flags & _native.OTHERS_READ else "none"
    if flags & _native.OTHERS_WRITE:
        others = "write"
    shape = shape_of_name(dtype, rows, cols, flags)
    return Entry(name, uid, others, STORED.get(dtype), shape, size)
