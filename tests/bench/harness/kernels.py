"""The kernel cases: each builds its inputs, its reference and its contenders."""

import ctypes
from dataclasses import dataclass
from functools import partial

import numpy as np

from .arena import Arena, Calls, Case, Race, report_cases
from .cusparse import ALGORITHMS, Cusparse
from .device import ANY_ORDER, BLOCKED, EXACT, Array, Dtype, Expected, Tolerance
from .library import DETERMINISTIC, Job, JobArray, JobOutput, Library, Op, Operation, job_of
from .report import Report, figure
from .settings import BenchError, Settings, SkippedError
from .timing import THOROUGH, Clock, Contender

ROUNDED_TO_BF16 = ANY_ORDER._replace(relative=2**-8)
# PyTorch adds in bf16 itself, rounding at every step.
SUMMED_IN_BF16 = Tolerance(per_entry=4 * 2**-7)


def ours(arena: Arena, jobs: list[Job], out: Array, expected: Expected) -> list[Contender]:
    return arena.ours(
        lambda library, _: [library.bind(job) for job in jobs], arena.peer("", [], out, expected)
    )


def ours_with_plan(
    arena: Arena, job: Job, index: Array, out: Array, expected: Expected
) -> list[Contender]:
    def bind(library: Library, contender: Contender) -> Calls:
        plan, build = library.plan(index, out.rows)
        builder = Contender("plan", [build], check=library.check_fault, ours=True)
        (arena.timer.profile if arena.settings.once else arena.timer.race)([builder])
        if builder.error:
            raise BenchError(f"building the plan: {builder.error}")
        contender.plan_us = builder.us
        planned = Job.from_buffer_copy(job)
        planned.index = JobArray.of(plan)
        return [library.bind(planned)]

    return arena.ours(bind, arena.peer("", [], out, expected))


@dataclass(frozen=True)
class Scatter:
    entries: int
    cols: int
    rows: int
    distribution: str = "uniform"
    dtype: Dtype = Dtype.F32
    plan: bool = False
    deterministic: bool = False
    maximum: bool = False
    every_peer: bool = True  # with an i64 index too

    def __call__(self, arena: Arena) -> Race:
        return self.over(arena, arena.device.index(self.entries, self.rows, self.distribution))

    def over(self, arena: Arena, index: Array) -> Race:
        device = arena.device
        x = device.values(self.entries, self.cols, self.dtype)
        out = device.array("out", self.dtype, self.rows, self.cols)
        reference = device.fold(x, index, self.rows, maximum=self.maximum)
        expected = peer_expected = Expected(*reference, EXACT if self.maximum else ANY_ORDER)
        if self.dtype == Dtype.BF16:
            expected = Expected(*reference, ROUNDED_TO_BF16)
            peer_expected = Expected(*reference, SUMMED_IN_BF16)
        job = job_of(Operation.SCATTER, x=x, index=index, out=out)
        job.flags = DETERMINISTIC if self.deterministic else 0
        if self.maximum:
            job.op, job.fill = Op.MAX, -np.inf
        if self.plan:
            contenders = ours_with_plan(arena, job, index, out, expected)
        else:
            contenders = ours(arena, [job], out, expected)
        if arena.pytorch:
            ways = arena.pytorch.scatters(
                (x, index, out), self.maximum, self.deterministic, self.every_peer
            )
            contenders += [arena.peer(name, [ways[name]], out, peer_expected) for name in ways]
        clock = Clock.WALL if self.deterministic else Clock.GRAPH
        return Race(contenders, x.bytes + index.bytes + out.bytes, clock)


def gather_scatter(edges: int, nodes: int, cols: int, arena: Arena) -> Race:
    device = arena.device
    x = device.values(nodes, cols)
    index = device.index(edges, nodes, "uniform")
    gather = device.index(edges, nodes, "uniform", "gather")
    out = device.array("out", Dtype.F32, nodes, cols)
    expected = Expected(*device.fold(x, index, nodes, gather), ANY_ORDER)
    job = job_of(Operation.SCATTER, x=x, gather=gather, out=out)
    least_bytes = x.bytes + index.bytes + gather.bytes + out.bytes
    race = Race(ours_with_plan(arena, job, index, out, expected), least_bytes)
    if not arena.settings.peers:
        return race
    try:
        cusparse = Cusparse(device)
    except SkippedError as error:
        race.notes.append(str(error))
        return race
    csr = cusparse.adjacency(index, gather, nodes)
    for name, algorithm in ALGORITHMS.items():
        peer = arena.peer(f"cuSPARSE SpMM {name}", [], out, expected)
        with arena.timer.blame(peer):
            peer.calls = [cusparse.bind(algorithm, csr, x, out)]
        race.contenders.append(peer)
    return race


def skewed_segments(entries: int, segments: int, arena: Arena) -> Race:
    device = arena.device
    x = device.values(entries)
    index = device.sorted(device.index(entries, segments, "skewed", "unsorted"), "index")
    wanted, lengths = device.fold(x, index, segments)
    ends = np.cumsum(device.download(lengths))
    offsets = device.upload("offsets", Dtype.I32, np.concatenate([[0], ends]))
    out = device.array("out", Dtype.F32, segments)
    expected = Expected(wanted, lengths, BLOCKED)
    job = job_of(Operation.SEGMENT, x=x, offsets=offsets, out=out)
    peer = arena.peer("CUB", [device.cub("segments", x, out, segments, offsets)], out, expected)
    return Race([*ours(arena, [job], out, expected), peer], x.bytes + offsets.bytes + out.bytes)


def whole_sum(count: int, inputs: int, arena: Arena) -> Race:
    device = arena.device
    pool = device.values(count * inputs)
    xs = [pool.part(turn * count, count) for turn in range(inputs)]
    out = device.array("out", Dtype.F32, 1)
    expected = Expected(*device.fold(xs[0], None, 1), BLOCKED)
    jobs = [job_of(Operation.REDUCE, x=x, out=out) for x in xs]
    peer = arena.peer("CUB", [device.cub("sum", x, out, count) for x in xs], out, expected)
    return Race([*ours(arena, jobs, out, expected), peer], xs[0].bytes)


def scan(count: int, flags: int, arena: Arena) -> Race:
    device = arena.device
    x = device.values(count)
    out = device.array("out", Dtype.F32, count)
    wanted = device.array("wanted", Dtype.F64, count)
    device.call("scan", x, count, device.array("counts", Dtype.F64, count // 16384 + 1), wanted)
    expected = Expected(wanted, None, BLOCKED)
    job = job_of(Operation.SCAN, x=x, out=out, flags=flags)
    peer = arena.peer("CUB", [device.cub("scan", x, out, count)], out, expected)
    return Race([*ours(arena, [job], out, expected), peer], x.bytes + out.bytes)


def histogram(count: int, bins: int, arena: Arena) -> Race:
    device = arena.device
    x = device.values(count)
    out = device.array("out", Dtype.I64, bins)
    narrow = Array(out.address, Dtype.I32, bins)
    wanted = device.array("wanted", Dtype.F64, bins)
    device.call("histogram", x, count, bins, wanted)
    expected = Expected(wanted, None, EXACT)
    job = job_of(Operation.HISTOGRAM, x=x, out=out, lo=-1, hi=1)
    peer = arena.peer("CUB", [device.cub("histogram", x, narrow, count, bins)], narrow, expected)
    return Race([*ours(arena, [job], out, expected), peer], x.bytes)


def offsets(strides: list[int], arena: Arena) -> Race:
    device = arena.device
    sizes = np.full(16, 256)
    ends = np.concatenate([[0], np.cumsum(sizes)])
    splits = device.upload("splits", Dtype.I32, sizes)
    job = job_of(Operation.OFFSETS, x=splits, align=128)
    outs, judges = [], []
    for k, stride in enumerate(strides):
        outs.append(device.array(f"offsets {k}", Dtype.I64 if k else Dtype.I32, len(ends)))
        job.outputs[k] = JobOutput(JobArray.of(outs[k]), stride, 1)
        wanted = device.upload(f"wanted {k}", Dtype.F64, ends * stride)
        judges.append(arena.peer("", [], outs[k], Expected(wanted, None, EXACT)))
    addresses = (ctypes.c_uint64 * len(outs))(*(out.address for out in outs))
    steps = (ctypes.c_int64 * len(outs))(*strides)
    peer = Contender(
        "plain scan, no checks",
        [device.bind("plain_offsets", splits, splits.rows, len(outs), addresses, steps)],
        poison=lambda: [judge.poison() for judge in judges],
        check=lambda: [judge.check() for judge in judges],
    )
    contenders = [*arena.ours(lambda library, _: [library.bind(job)], peer), peer]
    race = Race(contenders, splits.bytes + sum(out.bytes for out in outs))
    if arena.settings.peers:
        race.notes.append("our launches overlap from sm_90 on, and the peer's do not")
        empty = Contender("empty kernel", [device.bind("empty_kernel")])
        arena.timer.race([empty])
        race.notes.append(f"an empty kernel takes {figure(empty.us)} us")
    return race


def scatter_case(name: str, target: float, scatter: Scatter) -> Case:
    return Case(f"scatter-{name}", target, scatter, needs_pytorch=True)


SMALL = (16384, 64, 768)
LARGE = (1 << 22, 64, 1 << 18)
CASES = [
    scatter_case("small", 1.5, Scatter(*SMALL)),
    scatter_case("small-plan", 2.0, Scatter(*SMALL, plan=True)),
    scatter_case("small-det", 10, Scatter(*SMALL, deterministic=True)),
    scatter_case("large", 1.8, Scatter(*LARGE)),
    scatter_case("large-plan", 2.5, Scatter(*LARGE, plan=True)),
    scatter_case("large-det", 1.8, Scatter(*LARGE, deterministic=True)),
    scatter_case("skewed", 3.0, Scatter(*LARGE, "skewed")),
    scatter_case("skewed-plan", 4.5, Scatter(*LARGE, "skewed", plan=True)),
    scatter_case("skewed-det", 200, Scatter(*LARGE, "skewed", deterministic=True)),
    scatter_case("few", 6.0, Scatter(1 << 22, 64, 16)),
    scatter_case("max", 3.0, Scatter(*LARGE, maximum=True)),
    scatter_case("bf16", 2.5, Scatter(*LARGE, dtype=Dtype.BF16)),
    scatter_case("narrow", 1.0, Scatter(1 << 26, 1, 1 << 18)),
    Case("gather-scatter-plan", 1.3, partial(gather_scatter, 1 << 22, 1 << 18, 64)),
    Case("segment-skewed", 1.5, partial(skewed_segments, 1 << 26, 1 << 18)),
    Case("sum-4k", 1.0, partial(whole_sum, 4096, 1)),
    Case("sum-1m", 1.2, partial(whole_sum, 1 << 20, 64)),
    Case("sum-256m", 0.99, partial(whole_sum, 1 << 28, 1)),
    Case("scan-4k", 1.5, partial(scan, 4096, 0)),
    Case("scan-256m", 1.08, partial(scan, 1 << 28, 0)),
    Case("scan-256m-det", 1.0, partial(scan, 1 << 28, DETERMINISTIC)),
    Case("histogram", 1.0, partial(histogram, 1 << 28, 256)),
    Case("offsets-1", 1.15, partial(offsets, [1])),
    Case("offsets-4", 1.15, partial(offsets, [1, 1, 7168, 4096])),
]


def run(settings: Settings, report: Report) -> None:
    report_cases("kernels", settings, report, THOROUGH, CASES)
