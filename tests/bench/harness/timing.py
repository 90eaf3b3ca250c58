"""Checks and times the contenders of one case.

Each first runs on a poisoned output and is checked. Those that pass take turns, so that a change
in the card's clocks falls on all alike. Ours are checked again after the replays.
"""

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from statistics import median

from .device import Device
from .settings import BenchError

MOST_REPLAYS = 64
MOST_STREAM_CALLS = 4
BATCH_CALLS = 20


class Clock(Enum):
    """How calls are timed. A call that waits for the GPU cannot be captured in a graph."""

    GRAPH = "graph"  # by the GPU, around replays of a graph of many calls
    STREAM = "stream"  # by the GPU, around a few calls that the host queues in a row
    WALL = "wall"  # by the host, around one call and the wait for it
    BATCH = "batch"  # by the host, around BATCH_CALLS calls and the wait for them


@dataclass
class Contender:
    name: str
    calls: list[Callable[[], object]]  # one for each input in rotation; the first is checked
    poison: Callable[[], object] = lambda: None
    check: Callable[[], object] = lambda: None
    ours: bool = False
    error: str | None = None
    plan_us: float | None = None
    estimate_us: float = 0
    estimate_is_sure: bool = False  # the GPU, not the host, took that time
    samples: list[float] = field(default_factory=list)

    @property
    def us(self) -> float | None:
        return median(self.samples) if self.samples and not self.error else None


@dataclass(frozen=True)
class Effort:
    rounds: int
    round_us: float  # for one contender
    graph_us: float
    most_calls: int  # in a graph
    least_replays: int
    single_us: float  # a call as long as this is timed once


THOROUGH = Effort(3, 15_000, 4000, 256, 2, 50_000)
STEADY = Effort(3, 8000, 2000, 128, 2, 30_000)
BRISK = Effort(1, 2000, 600, 20, 3, 4000)


def clamp(value: float, least: int, most: int) -> int:
    return max(least, min(int(value), most))


class Timer:
    def __init__(self, device: Device, effort: Effort) -> None:
        self.device = device
        self.effort = effort

    @contextmanager
    def blame(self, contender: Contender) -> Iterator[None]:
        """Charges a failure to the contender. One that ends the context ends the case too."""
        try:
            yield
        except (BenchError, RuntimeError) as error:
            contender.error = str(error).partition("\n")[0]
            try:
                self.device.call("wait")
            except BenchError as lasting:
                raise BenchError(f"{contender.name}: {contender.error}") from lasting

    def direct(self, call: Callable[[], object]) -> tuple[float, float]:
        """One call's time on the device, and the part of it that the host took to queue it."""
        ms = ctypes.c_float()
        self.device.call("start_clock")
        start = time.perf_counter()
        call()
        queued = time.perf_counter() - start
        self.device.call("stop_clock", ctypes.byref(ms))
        return ms.value * 1e3, queued * 1e6

    def wall(self, call: Callable[[], object]) -> float:
        wait = self.device.bind("wait")
        wait()
        start = time.perf_counter()
        call()
        wait()
        return (time.perf_counter() - start) * 1e6

    def admit(self, contender: Contender) -> None:
        contender.poison()
        contender.estimate_us, queue_us = self.direct(contender.calls[0])
        contender.check()
        # A first call may have loaded a module, and then it says nothing about speed.
        if queue_us > 0.02 * contender.estimate_us:
            contender.estimate_us, queue_us = self.direct(contender.calls[0])
        contender.estimate_is_sure = queue_us < 0.1 * contender.estimate_us

    def capture(self, contender: Contender) -> tuple[ctypes.c_void_p, int]:
        period = len(contender.calls)
        count = clamp(self.effort.graph_us / contender.estimate_us, 1, self.effort.most_calls)
        count = max(count // period, 1) * period
        graph = ctypes.c_void_p()
        self.device.call("begin_graph")
        try:
            for turn in reversed(range(count)):
                contender.calls[turn % period]()
        finally:
            self.device.call("end_graph", ctypes.byref(graph))
        return graph, count

    def replay_round(self, contender: Contender) -> None:
        graph, count = self.capture(contender)
        wanted = self.effort.round_us / (contender.estimate_us * count)
        replays = clamp(wanted, self.effort.least_replays, MOST_REPLAYS)
        ms = (ctypes.c_float * replays)()
        if contender.ours:
            contender.poison()
        self.device.call("replay", graph, replays, ms)
        self.device.call("free_graph", graph)
        contender.samples += [value * 1e3 / count for value in ms]
        contender.estimate_us = median(contender.samples)

    def stream_round(self, contender: Contender) -> None:
        count = clamp(self.effort.round_us / contender.estimate_us, 1, MOST_STREAM_CALLS)
        us, _ = self.direct(lambda: [contender.calls[0]() for _ in range(count)])
        contender.samples.append(us / count)
        contender.estimate_us = median(contender.samples)

    def wall_round(self, contender: Contender) -> None:
        count = clamp(self.effort.round_us / contender.estimate_us, 1, 200)
        contender.samples += [self.wall(contender.calls[0]) for _ in range(count)]

    def batch_round(self, contender: Contender) -> None:
        def batch() -> None:
            for _ in range(BATCH_CALLS):
                call()

        call = contender.calls[0]
        count = clamp(self.effort.round_us / (BATCH_CALLS * contender.estimate_us), 1, 200)
        contender.samples += [self.wall(batch) / BATCH_CALLS for _ in range(count)]
        contender.estimate_us = median(contender.samples)

    def race(self, contenders: list[Contender], clock: Clock = Clock.GRAPH) -> None:
        time_round = {
            Clock.GRAPH: self.replay_round,
            Clock.STREAM: self.stream_round,
            Clock.WALL: self.wall_round,
            Clock.BATCH: self.batch_round,
        }[clock]
        for contender in contenders:
            if not contender.error:
                with self.blame(contender):
                    self.admit(contender)
        running = [contender for contender in contenders if not contender.error]
        best_peer = min((c.estimate_us for c in running if not c.ours), default=0)
        for contender in [c for c in running if c.estimate_is_sure]:
            outrun = not contender.ours and contender.estimate_us > max(1.5 * best_peer, 500)
            if outrun or contender.estimate_us > self.effort.single_us:
                contender.samples.append(contender.estimate_us)
                running.remove(contender)
        for _ in range(self.effort.rounds):
            for contender in (c for c in running if not c.error):
                with self.blame(contender):
                    time_round(contender)
                    if contender.ours:
                        contender.check()

    def profile(self, contenders: list[Contender]) -> None:
        """Checks one call, then runs one more with the profiler switched on."""
        for contender in (c for c in contenders if not c.error):
            with self.blame(contender):
                contender.poison()
                contender.calls[0]()
                contender.check()
                self.device.call("profile", True)
                contender.samples.append(self.direct(contender.calls[0])[0])
                self.device.call("profile", False)

    def copy_rate(self) -> float:
        """Bytes read plus bytes written in a microsecond, by a 1 GiB copy."""
        source = self.device.values(1 << 28)
        copy = self.device.bind(
            "copy", self.device.memory("out", source.bytes), source, source.bytes
        )
        times = [self.direct(copy)[0] for _ in range(60)]  # the early ones raise the clocks
        return 2 * source.bytes / median(times[-20:])
