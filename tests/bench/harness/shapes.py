"""The shapes group: every family of kernels against PyTorch, over ordinary shapes.

The fixed shapes make runs comparable. Shapes drawn from a seed show whether a family is fast
everywhere, or only where it was tuned.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import product
from statistics import median

from .arena import Case, report_cases
from .device import Dtype
from .families import (
    Bag,
    Bincount,
    Gather,
    Histogram,
    Reduce,
    Scan,
    Scatter,
    Segment,
    Shape,
    Softmax,
    SoftmaxByIndex,
    Spmm,
    marks,
)
from .library import Op, Per
from .report import Record, Report, is_short
from .settings import Settings
from .tensors import INTEGERS, tensor_case
from .timing import STEADY

F16, BF16, F32, F64, I32, I64 = Dtype.F16, Dtype.BF16, Dtype.F32, Dtype.F64, Dtype.I32, Dtype.I64
SUM, MEAN, MIN, MAX, ARGMAX, VAR = Op.SUM, Op.MEAN, Op.MIN, Op.MAX, Op.ARGMAX, Op.VAR
# A seed's shapes follow from this list, so it stays as it is when operators are added.
FOLDS = (SUM, MEAN, MIN, MAX, Op.ARGMIN, ARGMAX, VAR, Op.STD, Op.LOGSUMEXP)
AXES = (Per.ROW, Per.COLUMN)
FLOATS = (F32, F32, F16, BF16, F64)  # f32 is drawn twice as often as each of the others.
DRAWS = 8  # of each family, for one seed


def fixed() -> Iterator[Shape]:
    yield from (Reduce(op, F32) for op in (MAX, ARGMAX, VAR, Op.LOGSUMEXP))
    yield from (Reduce(SUM, dtype) for dtype in (BF16, F64, I32))
    for per, cols in product(AXES, (3, 32, 128, 1000, 4096, 50257, 1 << 20)):
        for op, dtype in ((SUM, F32), (ARGMAX, F32), (VAR, F32), (SUM, BF16)):
            yield Reduce(op, dtype, per, cols)
    yield from (Scan(SUM, dtype) for dtype in (I32, I64, F64, BF16))
    for per, cols, op in product(AXES, (64, 1000, 50257), (SUM, MAX)):
        yield Scan(op, F32, per, cols)
    for length, dtype in product((8, 128, 4096, 50257), (F32, BF16)):
        yield Softmax(dtype, length)
    yield from (SoftmaxByIndex(1), SoftmaxByIndex(8))
    for op, dtype, cols in (
        *((MEAN, F32, 128), (VAR, F32, 64), (MAX, BF16, 128), (SUM, F16, 256), (SUM, F64, 32)),
        *((SUM, F32, 602), (SUM, F32, 8), (MAX, F32, 8), (MEAN, F32, 3)),
    ):
        entries = (1 << 27) // cols
        yield Scatter(op, dtype, entries, cols, entries // 14)
    for groups in (100, 100_000, 10_000_000):
        for op, dtype in ((SUM, F64), (SUM, I64), (MEAN, F32), (MAX, F32), (VAR, F32)):
            yield Scatter(op, dtype, 1 << 26, 1, groups)
    yield from (Gather(F32, cols) for cols in (1, 3, 16, 100, 602))
    yield from (Gather(BF16, cols) for cols in (128, 4096))
    yield from (
        Bag(SUM, F32, 16, 20),
        Bag(SUM, F32, 128, 1),
        Bag(SUM, F32, 128, 20),
        Bag(SUM, F32, 128, 20, weighted=True),
        Bag(MEAN, F32, 384, 100),
        Bag(MAX, F32, 128, 20),
        Bag(SUM, F16, 32, 20),
        Bag(SUM, F16, 128, 20),
        Bag(SUM, F16, 128, 20, weighted=True),
        Bag(SUM, BF16, 4096, 8, weighted=True),
    )
    yield from (Segment(SUM, 1, length) for length in (4, 64, 4096))
    yield from (Segment(MAX, 1, 64), Segment(SUM, 8, 16), Segment(MEAN, 256, 30))
    yield from (
        Spmm(1, 1 << 21, 1 << 26),
        Spmm(16, 1 << 20, 1 << 24),
        Spmm(128, 169_343, 2_300_000),
        Spmm(256, 232_965, 1 << 24, weighted=False),
    )
    for bins in (8, 1000, 50257, 4_000_000):
        yield from (Bincount(bins), Bincount(bins, skewed=True), Bincount(bins, weighted=True))
    yield from (Histogram(F32, bins) for bins in (10, 4096, 65536))
    yield Histogram(F64, 100)


class Draw(random.Random):
    def chance(self, share: float) -> bool:
        return self.random() < share

    def size(self, least: int, most: int) -> int:
        """Every order of magnitude is as likely. Half of the sizes are round, and half are any."""
        size = round(math.exp(self.uniform(math.log(least), math.log(most))))
        step = 1 if self.chance(0.5) else 1 << max(size.bit_length() - 2, 0)
        return max(least, size // step * step)

    def kind(self, ops: tuple[Op, ...]) -> tuple[Op, Dtype]:
        """An operator, and a type for which PyTorch has it."""
        op = self.choice(ops)
        takes_integers = op in (SUM, MIN, MAX, Op.ARGMIN, ARGMAX)
        return op, self.choice(FLOATS + INTEGERS if takes_integers else FLOATS)


def one_of_each_family(draw: Draw) -> Iterator[Shape]:
    yield Reduce(*draw.kind(FOLDS), elements=draw.size(1 << 27, 1 << 28))
    yield from (Reduce(*draw.kind(FOLDS), per, draw.size(2, 1 << 20)) for per in AXES)
    # PyTorch takes seconds over a running maximum of one row, or any scan of a few columns.
    yield Scan(*draw.kind((SUM,)), elements=draw.size(1 << 26, 1 << 27))
    per = draw.choice(AXES)
    yield Scan(*draw.kind((SUM, MIN, MAX)), per, draw.size(2 if per == Per.ROW else 256, 1 << 17))
    yield Softmax(draw.choice(FLOATS), draw.size(2, 1 << 17))
    yield SoftmaxByIndex(draw.size(1, 16), draw.size(1 << 12, 1 << 22), draw.chance(0.3))
    cols, scatters = draw.size(2, 1024), (SUM, SUM, MEAN, MIN, MAX, VAR)
    entries = (1 << 27) // cols
    groups = entries // draw.size(2, 1000)
    yield Scatter(*draw.kind(scatters), entries, cols, groups, draw.chance(0.3))
    # PyTorch's 16-bit atomics take seconds when millions of entries meet in one element.
    op = draw.choice(scatters)
    dtype = draw.choice((F32, F64) if op in (MEAN, VAR) else (F32, F64, I32, I64))
    yield Scatter(op, dtype, 1 << 26, 1, draw.size(16, 1 << 24), draw.chance(0.3))
    yield Gather(draw.choice(FLOATS), draw.size(1, 4096))
    op, dtype = draw.choice((SUM, SUM, MEAN, MAX)), draw.choice((F32, F16, BF16))
    yield Bag(op, dtype, draw.size(8, 4096), draw.size(1, 200), op == SUM and draw.chance(0.5))
    cols = 1 if draw.chance(0.4) else draw.size(2, 512)
    length = draw.size(2, 8192 // cols)
    yield Segment(draw.choice((SUM, MEAN, MIN, MAX)), cols, length, draw.choice(FLOATS))
    cols, edges = draw.size(1, 512), draw.size(1 << 18, 1 << 25)
    yield Spmm(cols, min(edges // draw.size(4, 128), (1 << 27) // cols), edges, draw.chance(0.7))
    yield Bincount(draw.size(4, 1 << 23), draw.chance(0.4), draw.chance(0.4))
    yield Histogram(draw.choice((F32, F64)), draw.size(4, 1 << 16))


def drawn(seed: int) -> Iterator[Shape]:
    draw = Draw(seed)
    for _ in range(DRAWS):
        yield from (replace(s, unaligned=draw.chance(0.2)) for s in one_of_each_family(draw))


def case_of(shape: Shape, suffix: str = "", seed: int | None = None) -> Case:
    family, ratio, share = shape.target()
    name = shape.name() + marks(unaligned=shape.unaligned) + suffix
    facts = {"family": family, "least_share": share, "shape": asdict(shape), "seed": seed}
    return tensor_case(name, ratio, shape.race, **facts)


def cases(seeds: list[int]) -> list[Case]:
    """A drawn case's name ends in its seed and its place, since the rest may repeat."""
    if not seeds:
        return list(map(case_of, fixed()))
    return [
        case_of(shape, f"-s{seed}.{place}", seed)
        for seed in seeds
        for place, shape in enumerate(drawn(seed))
    ]


def summary(records: list[Record]) -> str:
    """The records must be one library's, and have ratios."""
    least = min(records, key=lambda record: record["ratio"])
    return (
        f"Over {len(records)} shapes, the least ratio is {least['ratio']:.2f} (`{least['case']}`)"
        f" and the median is {median(record['ratio'] for record in records):.2f}."
        f" Shapes that are short of a target: {sum(map(is_short, records))}."
    )


def run(settings: Settings, report: Report) -> None:
    report_cases("shapes", settings, report, STEADY, cases(settings.seeds))
    compared = [record for record in report.of("shapes") if record["ratio"]]
    for variant in dict.fromkeys(record["variant"] for record in compared):
        report.say(f"{variant}: {summary([r for r in compared if r['variant'] == variant])}")
