"""Where the kernel cases run: one process with the GPU, our libraries and the peers.

A bad access ends a CUDA context for good, and a kernel may hang. So the cases run in a child, and
when one is lost or overdue, the parent reports that case and starts a new child for the rest.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection

from . import pytorch
from .device import Array, Device, Expected
from .library import Library
from .report import Record, Report, record_of
from .settings import BenchError, Settings, SkippedError
from .timing import Clock, Contender, Effort, Timer

MOST_LOST_CHILDREN = 8

Calls = list[Callable[[], object]]


@dataclass
class Race:
    contenders: list[Contender]
    least_bytes: int  # each input read once, and each output written once
    clock: Clock = Clock.GRAPH
    notes: list[str] = field(default_factory=list)
    stated: dict[str, float] = field(default_factory=dict)  # times of peers that are not run, in us
    facts: Record = field(default_factory=dict)  # for the record


@dataclass(frozen=True)
class Case:
    name: str
    target: float | None
    build: Callable[["Arena"], Race]
    facts: Record = field(default_factory=dict)
    needs_pytorch: bool = False  # as its peer
    made_by_pytorch: bool = False  # its inputs and its reference are tensors


class Arena:
    def __init__(self, settings: Settings, effort: Effort, with_pytorch: bool) -> None:
        self.settings = settings
        self.device = Device(settings.lib / "libgpureduce_bench.so")
        self.timer = Timer(self.device, effort)
        paths = settings.libraries or {"ours": settings.lib / "libgpureduce_cuda.so"}
        self.libraries = [Library(name, path, self.device) for name, path in paths.items()]
        self.pytorch = pytorch.PyTorch(self.device) if with_pytorch else None
        self.copy_rate = None if settings.once else self.timer.copy_rate()

    def peer(self, name: str, calls: Calls, out: Array, expected: Expected) -> Contender:
        poison = partial(self.device.poison, out)
        return Contender(name, calls, poison, partial(self.device.check, out, expected))

    def ours(
        self, bind: Callable[[Library, Contender], Calls], judged: Contender
    ) -> list[Contender]:
        """A contender for each library, poisoned and checked as `judged` is."""

        def check(library: Library) -> None:
            library.check_fault()
            judged.check()

        contenders = []
        for library in self.libraries:
            contender = Contender(library.name, [], judged.poison, partial(check, library), True)
            with self.timer.blame(contender):
                contender.calls = bind(library, contender)
            contenders.append(contender)
        return contenders

    def run(self, case: Case) -> list[Record]:
        race = case.build(self)
        ours = [contender for contender in race.contenders if contender.ours]
        peers = [c for c in race.contenders if not c.ours and self.settings.peers]
        if self.settings.once:
            self.timer.profile(ours)
        else:
            self.timer.race(ours + peers, race.clock)
        times = race.stated | {peer.name: peer.us for peer in peers if peer.us}
        best = min(times, key=times.__getitem__, default=None)
        inputs = max(len(contender.calls) for contender in ours)
        shared = {
            **case.facts,
            **race.facts,
            "card": self.device.card,
            "unit": "us",
            "target": case.target,
            "peer": times[best] if best else None,
            "peer_name": best,
            "peers": times,
            "peer_samples": next((len(c.samples) for c in peers if c.name == best), None),
            "clock": race.clock.value,
            "least_bytes": race.least_bytes,
            "peer_is_stated": best in race.stated,
            "inputs": inputs,
            "fits_cache": 0 < race.least_bytes * inputs <= self.device.cache_bytes,
            "cache_bytes": self.device.cache_bytes,
            "copy_gb_s": self.copy_rate and self.copy_rate / 1e3,
            "versions": dict(self.device.versions),
            "notes": race.notes + [f"{c.name} FAILED: {c.error}" for c in peers if c.error],
        }
        return [self.finish(record_of(case.name, **shared), contender) for contender in ours]

    def finish(self, record: Record, contender: Contender) -> Record:
        record["variant"] = contender.name
        if contender.us is None:
            return record | {"error": contender.error}
        record |= {"ours": contender.us, "ours_samples": len(contender.samples)}
        if record["peer"]:
            record["ratio"] = record["peer"] / contender.us
        if self.copy_rate:
            record["copy_share"] = record["least_bytes"] / contender.us / self.copy_rate
        if contender.plan_us:
            record["plan_us"] = contender.plan_us
        return record


def outcomes(open_arena: Callable[[], Arena], cases: list[Case]) -> Iterator[object]:
    """First None or the error in opening. Then each case's records, until the context is lost."""
    try:
        arena = open_arena()
    except BenchError as error:
        yield error
        return
    yield None
    for case in cases:
        try:
            yield arena.run(case)
        except ImportError as error:
            yield [record_of(case.name, skipped=str(error))]
        except (BenchError, RuntimeError) as error:
            yield [record_of(case.name, error=str(error).partition("\n")[0])]
            try:
                arena.device.call("wait")
            except BenchError:
                return


def in_child(source: Iterator[object], seconds: float) -> Iterator[object]:
    """Runs a generator in a child. Raises BenchError if the child dies or takes too long."""

    def relay(pipe: Connection) -> None:
        for item in source:
            pipe.send(item)

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=relay, args=(sender,), daemon=True)
    child.start()
    sender.close()
    try:
        while receiver.poll(seconds):
            yield receiver.recv()
        raise BenchError(f"it gave no result in {seconds:g} s")
    except EOFError:
        child.join(seconds)
        if child.exitcode:
            raise BenchError(f"its process ended with status {child.exitcode}") from None
    finally:
        child.kill()
        child.join(seconds)


def run_cases(
    settings: Settings, report: Report, effort: Effort, cases: list[Case]
) -> Iterator[list[Record]]:
    with_pytorch = settings.peers and any(case.needs_pytorch for case in cases)
    if any(case.made_by_pytorch for case in cases):
        if not pytorch.load():
            raise SkippedError("PyTorch with CUDA is not installed")
        with_pytorch = True
    elif with_pytorch and not pytorch.load():
        report.say("PyTorch with CUDA is not installed, so its cases run without a peer")
        with_pytorch = False
    waiting = list(cases)
    for _ in range(MOST_LOST_CHILDREN):
        if not waiting:
            return
        source = outcomes(partial(Arena, settings, effort, with_pytorch), list(waiting))
        if not settings.once:
            source = in_child(source, settings.case_seconds)
        if isinstance(failure := next(source), BenchError):
            raise failure
        try:
            for records in source:
                assert isinstance(records, list)
                waiting.pop(0)
                yield records
        except BenchError as error:
            if waiting:
                yield [record_of(waiting.pop(0).name, error=str(error))]
    if waiting:
        raise BenchError(f"{len(waiting)} cases were left after {MOST_LOST_CHILDREN} lost contexts")


def describe_card(report: Report, group: str) -> None:
    measured = [record for record in report.of(group) if record.get("copy_gb_s")]
    if measured:
        last = measured[-1]
        versions = ", ".join(f"{name} {number}" for name, number in last["versions"].items())
        report.say(f"{last['card']}, copy rate {last['copy_gb_s']:.0f} GB/s; {versions}")


def report_cases(
    group: str, settings: Settings, report: Report, effort: Effort, cases: list[Case]
) -> None:
    """Runs the cases that the settings want, and reports each as it ends."""
    wanted = [case for case in cases if settings.wants(case.name)]
    for number, records in enumerate(run_cases(settings, report, effort, wanted)):
        if number == 0:
            report.heading()
        report.add(group, records)
    describe_card(report, group)
