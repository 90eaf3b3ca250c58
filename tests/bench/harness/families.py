"""The families of shapes. Each names its cases, states their targets, and builds their races.

The peer is the way that a PyTorch user would write the job. The reference is the same in f64.
"""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

from .arena import Race
from .device import Dtype
from .library import Op, Operation, Per
from .tensors import INTEGERS, Tensor, Tensors

ITEM_BYTES = {Dtype.F16: 2, Dtype.BF16: 2, Dtype.F32: 4, Dtype.I32: 4, Dtype.F64: 8, Dtype.I64: 8}
PER_WORDS = {Per.ROW: "rows", Per.COLUMN: "columns"}


class Target(NamedTuple):
    family: str
    ratio: float
    share: float | None = None  # of the copy rate


def word(member: Op | Dtype) -> str:
    return member.name.lower()


def marks(**present: bool) -> str:
    return "".join(f"-{name}" for name, is_present in present.items() if is_present)


def result_dtype(op: Op, dtype: Dtype) -> Dtype:
    wide = op in (Op.ARGMIN, Op.ARGMAX) or (op == Op.SUM and dtype in INTEGERS)
    return Dtype.I64 if wide else dtype


def torch_name(op: Op) -> str:
    """PyTorch's `min` and `max` find positions too, which would be unfair to it."""
    return f"a{word(op)}" if op in (Op.MIN, Op.MAX) else word(op)


def along(x: Tensor, per: Per) -> tuple[Tensor, int]:
    """The tensor and the dimension with which PyTorch does what `per` asks for."""
    return (x.view(-1), 0) if per == Per.WHOLE else (x, int(per == Per.ROW))


@dataclass(frozen=True)
class Shape(ABC):
    unaligned: bool = field(default=False, kw_only=True)  # x starts one element off

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def target(self) -> Target: ...

    @abstractmethod
    def race(self, t: Tensors) -> Race: ...

    def x(self, t: Tensors, dtype: Dtype, *shape: int) -> Tensor:
        return t.values(dtype, *shape, unaligned=self.unaligned)


@dataclass(frozen=True)
class Reduce(Shape):
    op: Op
    dtype: Dtype
    per: Per = Per.WHOLE
    cols: int = 1
    elements: int = 1 << 27

    def name(self) -> str:
        width = "" if self.per == Per.WHOLE else f"-w{self.cols}"
        return f"{self.target().family}-{word(self.op)}-{word(self.dtype)}{width}"

    def target(self) -> Target:
        if self.per == Per.WHOLE:
            return Target("reduce", 0.97, 0.85)
        return Target(PER_WORDS[self.per], 0.97, 0.7)

    def race(self, t: Tensors) -> Race:
        x = self.x(t, self.dtype, self.elements // self.cols, self.cols)
        shape = {Per.WHOLE: (1, 1), Per.ROW: (len(x), 1), Per.COLUMN: (1, self.cols)}[self.per]
        out = t.empty(result_dtype(self.op, self.dtype), *shape)
        view, dim = along(x, self.per)
        fold = getattr(t.torch, torch_name(self.op))
        options = {"correction": 0} if self.op in (Op.VAR, Op.STD) else {}
        job = t.job(Operation.REDUCE, op=self.op, per=self.per, x=x, out=out)
        ours = t.ours(job, out, fold(view.double(), dim, **options))
        name = f"PyTorch {torch_name(self.op)}"
        return t.race(ours, name, lambda: fold(view, dim, **options), x, out)


@dataclass(frozen=True)
class Scan(Shape):
    op: Op
    dtype: Dtype
    per: Per = Per.WHOLE
    cols: int = 1
    elements: int = 1 << 26

    def name(self) -> str:
        if self.per == Per.WHOLE:
            return f"scan-{word(self.op)}-{word(self.dtype)}"
        dtype = "" if self.dtype == Dtype.F32 else f"-{word(self.dtype)}"
        return f"scan-{PER_WORDS[self.per]}-{word(self.op)}{dtype}-w{self.cols}"

    def target(self) -> Target:
        return Target("scan", 0.97, 0.7)

    def race(self, t: Tensors) -> Race:
        x = self.x(t, self.dtype, self.elements // self.cols, self.cols)
        out = t.empty(result_dtype(self.op, self.dtype), *x.shape)
        view, dim = along(x, self.per)
        name = f"cum{word(self.op)}"

        def scan(values: Tensor = view) -> Tensor:
            result = getattr(t.torch, name)(values, dim)
            return result if self.op == Op.SUM else result.values

        job = t.job(Operation.SCAN, op=self.op, per=self.per, x=x, out=out)
        return t.race(t.ours(job, out, scan(view.double())), f"PyTorch {name}", scan, x, out)


@dataclass(frozen=True)
class Softmax(Shape):
    """Segments of one length, which PyTorch takes as the rows of a matrix."""

    dtype: Dtype
    length: int

    def name(self) -> str:
        return f"softmax-{word(self.dtype)}-len{self.length}"

    def target(self) -> Target:
        return Target("softmax", 0.7)

    def race(self, t: Tensors) -> Race:
        x = self.x(t, self.dtype, (1 << 26) // self.length, self.length)
        out = t.empty(self.dtype, x.numel())
        offsets = t.torch.arange(len(x) + 1) * self.length
        job = t.job(Operation.SOFTMAX, x=x.view(-1), offsets=offsets, out=out)
        ours = t.ours(job, out, x.double().softmax(1))
        return t.race(ours, "PyTorch softmax", lambda: x.softmax(1), x, out)


@dataclass(frozen=True)
class SoftmaxByIndex(Shape):
    """The peer makes the calls of PyTorch Geometric's `softmax`, since importing that package takes
    longer than all the shapes together."""

    cols: int
    groups: int = 1 << 18
    skewed: bool = False

    def name(self) -> str:
        return f"softmax-index-w{self.cols}{marks(skewed=self.skewed)}"

    def target(self) -> Target:
        return Target("softmax-index", 1.5)

    def race(self, t: Tensors) -> Race:
        x = self.x(t, Dtype.F32, 1 << 23, self.cols)
        index = t.index(len(x), self.groups, self.skewed)
        out = t.empty(Dtype.F32, *x.shape)

        def softmax(values: Tensor = x) -> Tensor:
            spread, shape = index[:, None].expand_as(values), (self.groups, self.cols)
            peaks = values.new_zeros(shape)
            peaks.scatter_reduce_(0, spread, values, "amax", include_self=False)
            powers = (values - peaks.index_select(0, index)).exp()
            sums = values.new_zeros(shape).scatter_add_(0, spread, powers) + 1e-16
            return powers / sums.index_select(0, index)

        job = t.job(Operation.SOFTMAX, x=x, index=index, groups=self.groups, out=out)
        ours = t.ours(job, out, softmax(x.double()))
        return t.race(ours, "PyTorch Geometric's steps", softmax, x, index, out)


@dataclass(frozen=True)
class Scatter(Shape):
    """With one column, this is a database's GROUP BY over a dense key."""

    op: Op
    dtype: Dtype
    entries: int
    cols: int
    groups: int
    skewed: bool = False

    def name(self) -> str:
        kind = f"{word(self.op)}-{word(self.dtype)}"
        name = (
            f"groupby-{kind}-g{self.groups}" if self.cols == 1 else f"scatter-{kind}-w{self.cols}"
        )
        return name + marks(skewed=self.skewed)

    def target(self) -> Target:
        if self.cols > 1:
            return Target("scatter", 1.3)
        return Target("groupby, few", 10, 0.7) if self.groups <= 100 else Target("groupby", 1.3)

    def by_pytorch(self, x: Tensor, index: Tensor) -> Tensor:
        spread = index[:, None].expand_as(x)
        out = x.new_zeros(self.groups, self.cols)
        if self.op in (Op.MIN, Op.MAX):
            return out.scatter_reduce_(0, spread, x, torch_name(self.op), include_self=False)
        out.scatter_add_(0, spread, x)
        if self.op == Op.SUM:
            return out
        counts = x.new_zeros(self.groups).index_add_(0, index, x.new_ones(len(x)))
        counts = counts.clamp_(min=1)[:, None]
        means = out.div_(counts)
        if self.op == Op.MEAN:
            return means
        squares = (x - means[index]).square_()
        return x.new_zeros(out.shape).scatter_add_(0, spread, squares).div_(counts)

    def race(self, t: Tensors) -> Race:
        x = self.x(t, self.dtype, self.entries, self.cols)
        index = t.index(self.entries, self.groups, self.skewed)
        out = t.empty(result_dtype(self.op, self.dtype), self.groups, self.cols)
        job = t.job(Operation.SCATTER, op=self.op, x=x, index=index, out=out)
        ours = t.ours(job, out, self.by_pytorch(x.double(), index))
        name = "PyTorch " + ("scatter_reduce_" if self.op in (Op.MIN, Op.MAX) else "scatter_add_")
        return t.race(ours, name, lambda: self.by_pytorch(x, index), x, index, out)


@dataclass(frozen=True)
class Gather(Shape):
    dtype: Dtype
    cols: int

    def name(self) -> str:
        return f"gather-{word(self.dtype)}-w{self.cols}"

    def target(self) -> Target:
        return Target("gather", 0.97)

    def race(self, t: Tensors) -> Race:
        rows = min(1 << 25, (1 << 27) // self.cols)
        x, index = self.x(t, self.dtype, rows, self.cols), t.index(rows, rows)
        out = t.empty(self.dtype, rows, self.cols)
        ours = t.ours(t.job(Operation.GATHER, x=x, index=index, out=out), out, x[index])
        return t.race(ours, "PyTorch index_select", lambda: x.index_select(0, index), x, index, out)


@dataclass(frozen=True)
class Bag(Shape):
    """Embedding bags of one length, in a table of 2^30 elements."""

    op: Op
    dtype: Dtype
    cols: int
    length: int
    weighted: bool = False

    def name(self) -> str:
        kind = f"{word(self.op)}-{word(self.dtype)}"
        return f"bag-{kind}-w{self.cols}-len{self.length}{marks(weighted=self.weighted)}"

    def target(self) -> Target:
        """A narrower row is shorter than the line that the GPU fetches for it."""
        return Target("bag", 1.5, 0.6 if self.cols * ITEM_BYTES[self.dtype] >= 128 else None)

    def race(self, t: Tensors) -> Race:
        bags = (1 << 28) // self.cols // self.length
        x = self.x(t, self.dtype, (1 << 30) // self.cols, self.cols)
        ids, offsets = t.index(bags * self.length, len(x)), t.torch.arange(bags + 1) * self.length
        weights = t.values(self.dtype, len(ids)) if self.weighted else None
        out = t.empty(self.dtype, bags, self.cols)

        def look_up(x: Tensor = x, weights: Tensor = weights) -> Tensor:
            return t.torch.nn.functional.embedding_bag(
                ids,
                x,
                offsets,
                mode=word(self.op),
                per_sample_weights=weights,
                include_last_offset=True,
            )

        job = t.job(
            Operation.SEGMENT,
            op=self.op,
            x=x,
            gather=ids,
            offsets=offsets,
            weights=weights,
            out=out,
        )
        wanted = look_up(x.double(), None if weights is None else weights.double())
        ours = t.ours(job, out, wanted)
        return t.race(ours, "PyTorch embedding_bag", look_up, len(ids) * x[0].nbytes, ids, out)


@dataclass(frozen=True)
class Segment(Shape):
    """Lengths are uniform, from 0 to twice `length`."""

    op: Op
    cols: int
    length: int
    dtype: Dtype = Dtype.F32

    def name(self) -> str:
        dtype = "" if self.dtype == Dtype.F32 else f"-{word(self.dtype)}"
        return f"segment-{word(self.op)}{dtype}-w{self.cols}-len{self.length}"

    def target(self) -> Target:
        return Target("segment", 0.97, 0.6)

    def race(self, t: Tensors) -> Race:
        segments = (1 << 27) // self.cols // self.length
        offsets = t.offsets(t.index(segments, 2 * self.length + 1))
        x = self.x(t, self.dtype, int(offsets[-1]), self.cols).squeeze(1)
        out = t.empty(self.dtype, segments, self.cols)

        def reduce(values: Tensor = x) -> Tensor:
            return t.torch.segment_reduce(values, word(self.op), offsets=offsets, unsafe=True)

        job = t.job(Operation.SEGMENT, op=self.op, x=x, offsets=offsets, out=out)
        # PyTorch gives an empty segment NaN or an infinity, where the job's `fill` is 0.
        ours = t.ours(job, out, reduce(x.double()).nan_to_num(0, 0, 0))
        return t.race(ours, "PyTorch segment_reduce", reduce, x, offsets, out)


@dataclass(frozen=True)
class Spmm(Shape):
    """A sparse matrix times a dense one. The lengths of the sparse rows are skewed."""

    cols: int
    nodes: int
    edges: int
    weighted: bool = True

    def name(self) -> str:
        return f"spmm-w{self.cols}{marks(weighted=self.weighted)}"

    def target(self) -> Target:
        return Target("spmm", 1.0)

    def race(self, t: Tensors) -> Race:
        x = self.x(t, Dtype.F32, self.nodes, self.cols)
        sources = t.index(self.edges, self.nodes).int()
        degrees = t.index(self.edges, self.nodes, skewed=True).bincount(minlength=self.nodes)
        offsets = t.offsets(degrees).int()
        values = t.values(Dtype.F32, self.edges) if self.weighted else t.torch.ones(self.edges)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")  # that they are in beta, and not checked
            matrix, wide_matrix = (
                t.torch.sparse_csr_tensor(offsets, sources, each, (self.nodes, self.nodes))
                for each in (values, values.double())
            )
        out = t.empty(Dtype.F32, *x.shape)
        weights = values if self.weighted else None
        job = t.job(
            Operation.SEGMENT, x=x, gather=sources, offsets=offsets, weights=weights, out=out
        )
        ours = t.ours(job, out, wide_matrix @ x.double())
        return t.race(ours, "cuSPARSE, through PyTorch", lambda: matrix @ x, x, sources, out)


@dataclass(frozen=True)
class Bincount(Shape):
    bins: int
    weighted: bool = False
    skewed: bool = False

    def name(self) -> str:
        return f"bincount-b{self.bins}{marks(weighted=self.weighted, skewed=self.skewed)}"

    def target(self) -> Target:
        return Target("bincount", 1.3)

    def race(self, t: Tensors) -> Race:
        x = t.empty(Dtype.I64, 1 << 26, unaligned=self.unaligned)
        x.copy_(t.index(len(x), self.bins, self.skewed))
        weights = t.torch.rand(len(x)) if self.weighted else None
        out = t.empty(Dtype.F32 if self.weighted else Dtype.I64, self.bins)
        wanted = x.bincount(None if weights is None else weights.double(), self.bins)
        ours = t.ours(t.job(Operation.BINCOUNT, x=x, weights=weights, out=out), out, wanted)
        moved = [x] if weights is None else [x, weights]
        return t.race(ours, "PyTorch bincount", lambda: x.bincount(weights, self.bins), *moved)


@dataclass(frozen=True)
class Histogram(Shape):
    dtype: Dtype
    bins: int

    def name(self) -> str:
        return f"histogram-{word(self.dtype)}-b{self.bins}"

    def target(self) -> Target:
        return Target("histogram", 1.3)

    def race(self, t: Tensors) -> Race:
        x, out = self.x(t, self.dtype, 1 << 27), t.empty(Dtype.I64, self.bins)
        job = t.job(Operation.HISTOGRAM, x=x, out=out, lo=-4, hi=4)
        # The two round the bins' edges differently, which moves a few samples to the next bin.
        ours = t.ours(job, out, x.double().histc(self.bins, -4, 4), tolerance=1e-2)
        return t.race(ours, "PyTorch histc", lambda: x.histc(self.bins, -4, 4), x)
