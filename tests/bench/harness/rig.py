"""What the request cases share: the daemon, ways to start workers, and figures measured once."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from . import workers
from .report import Record
from .services import Daemon, gpu_mib
from .settings import BenchError, Settings, SkippedError
from .workers import Outcome, Team

T = TypeVar("T")

CALL = ("sum", 4096)


class Rig:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.seconds = 0.1 if settings.quick else 0.5
        self.on_gpu = settings.backend == "cuda"
        self.running: Daemon | None = None
        self.known: dict[object, Any] = {}
        self.notes: list[str] = []

    def daemon(self, resident: bool = True) -> Daemon:
        running = self.running
        if not running or running.resident != resident or running.process.poll() is not None:
            self.stop_daemon()
            running = self.running = Daemon(self.settings, resident)
        return running

    def stop_daemon(self) -> None:
        if self.running:
            self.running.stop()
        self.running = None

    def team(self, start: workers.Starter, size: int = 1) -> AbstractContextManager[Team]:
        return workers.team(start, size, self.settings.case_seconds * (2 if size > 1 else 1))

    def clients(
        self,
        *arguments: object,
        size: int = 1,
        resident: bool = True,
        program: str = "bench-client",
    ) -> AbstractContextManager[Team]:
        variables = self.daemon(resident).variables
        return self.team(workers.program(self.settings.bin / program, arguments, variables), size)

    def cuda_peers(
        self, *arguments: object, size: int = 1, variables: dict[str, str] | None = None
    ) -> AbstractContextManager[Team]:
        self.require_gpu()
        path = self.settings.bin / "bench-cuda-peer"
        return self.team(workers.program(path, arguments, variables or {}), size)

    def require_gpu(self) -> None:
        if not self.on_gpu:
            raise SkippedError("it needs a GPU")

    def with_daemon_time(self, run: Callable[[], Outcome]) -> Outcome:
        assert self.running
        before = self.running.cpu_seconds()
        outcome = run()
        outcome.daemon_cores = (self.running.cpu_seconds() - before) / outcome.seconds
        return outcome

    def ours(self, *arguments: object, size: int = 1, resident: bool = True) -> Outcome:
        with self.clients(*arguments, size=size, resident=resident) as team:
            team.run(self.seconds / 4)
            outcome = self.with_daemon_time(lambda: team.run(self.seconds))
            if self.on_gpu and size > 1:
                outcome.gpu_mib = gpu_mib() - self.daemon(resident).mib_before
            return outcome

    def once(self, measure: Callable[..., T], *arguments: object) -> T:
        """`measure(self, *arguments)`, or what it gave or raised before."""
        key = (measure, arguments)
        if key not in self.known:
            try:
                self.known[key] = measure(self, *arguments)
            except BenchError as error:
                self.known[key] = error
        if isinstance(self.known[key], BenchError):
            raise self.known[key]
        result: T = self.known[key]
        return result

    def peer(self, measure: Callable[..., T], *arguments: object) -> T | None:
        """The same, but a peer that fails leaves a note and does not take our figure with it."""
        if not (self.settings.peers and self.on_gpu):
            return None
        try:
            return self.once(measure, *arguments)
        except SkippedError as error:
            self.notes.append(f"no peer: {error}")
        except BenchError as error:
            self.notes.append(f"peer FAILED: {error}")
        return None


def compared(unit: str, ours: float, peer: float | None) -> Record:
    """For a rate more is better, and for anything else less."""
    ratio = None
    if peer and ours:
        ratio = ours / peer if unit.endswith("/s") else peer / ours
    return {"unit": unit, "ours": ours, "peer": peer, "ratio": ratio}


def details(ours: Outcome, peer: Outcome | None) -> Record:
    record = {"daemon_cores": ours.daemon_cores, "client_cores": ours.client_cores}
    for side, outcome in (("ours", ours), ("peer", peer)):
        if outcome:
            for rank in ("p50", "p99", "max"):
                record[f"{side}_{rank}_us"] = getattr(outcome, f"{rank}_us")
    return record | ({"peer_cores": peer.client_cores} if peer else {})


def by_latency(ours: Outcome, peer: Outcome | None) -> Record:
    return compared("us", ours.p50_us, peer.p50_us if peer else None) | details(ours, peer)


def by_rate(ours: Outcome, peer: Outcome | None, unit: str = "/s", scale: float = 1) -> Record:
    rates = compared(unit, ours.rate * scale, peer.rate * scale if peer else None)
    return rates | details(ours, peer)
