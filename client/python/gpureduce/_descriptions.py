"""What the daemon says of itself and of its names."""

from typing import Any, Literal, NamedTuple

from . import _native
from ._inputs import DTYPES, DType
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
    """A named array. A plan has no dtype, and the shape (entries, rows)."""

    name: str
    uid: int
    others: Access
    dtype: DType | None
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


def _entry(name: str, uid: int, flags: int, dtype: int, rows: int, cols: int, size: int) -> Entry:
    others: Access = "read" if flags & _native.OTHERS_READ else "none"
    if flags & _native.OTHERS_WRITE:
        others = "write"
    shape = (rows,) if cols == 1 and dtype != _native.PLAN else (rows, cols)
    return Entry(name, uid, others, DTYPES.get(dtype), shape, size)


def read_names(rows: Rows) -> list[Entry]:
    return [_entry(*row) for row in rows]
