"""Worker processes, which start together, run together and report. requests/worker.h has the
protocol. Every wait has a time limit, and no worker outlives its team."""

import json
import multiprocessing
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .report import Record
from .settings import BenchError, SkippedError

EXIT_SECONDS = 15
LEAD_NS = 2_000_000  # for each worker to read its order


@dataclass
class Worker:
    line: socket.socket
    wait: Callable[[float], object]
    kill: Callable[[], object]

    def read(self, deadline: float) -> Record:
        text = b""
        try:
            while not text.endswith(b"\n"):
                self.line.settimeout(max(deadline - time.monotonic(), 0.001))
                if not (more := self.line.recv(1 << 16)):
                    raise BenchError("a worker died")
                text += more
        except OSError as error:
            self.kill()
            raise BenchError(f"a worker did not answer: {error}") from error
        answer: Record = json.loads(text.splitlines()[-1])
        if "error" in answer:
            raise BenchError(answer["error"])
        return answer

    def write(self, text: str) -> None:
        with suppress(OSError):  # read() says why
            self.line.sendall(text.encode() + b"\n")


Starter = Callable[[int], Worker]  # takes a seed


def program(path: Path, arguments: tuple[object, ...], variables: Mapping[str, str]) -> Starter:
    def start(seed: int) -> Worker:
        if not path.exists():
            raise SkippedError(f"{path} was not built")
        ours, theirs = socket.socketpair()
        command = [str(word) for word in (path, seed, *arguments)]
        with theirs:
            fd = theirs.fileno()
            process = subprocess.Popen(
                command, stdin=fd, stdout=fd, env={**os.environ, **variables}
            )
        return Worker(ours, process.wait, process.kill)

    return start


def forked(serve: Callable[[int, socket.socket], None], variables: Mapping[str, str]) -> Starter:
    """A worker in Python, which has this process's imports for free."""

    def start(seed: int) -> Worker:
        ours, theirs = socket.socketpair()

        def child() -> None:
            ours.close()
            os.environ.update(variables)
            serve(seed, theirs)

        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        with theirs:
            process.start()
        return Worker(ours, process.join, process.kill)

    return start


@dataclass
class Outcome:
    seconds: float
    rate: float
    p50_us: float
    p99_us: float
    max_us: float
    client_cores: float
    daemon_cores: float = 0
    gpu_mib: float | None = None

    @classmethod
    def of(cls, answers: list[Record], start_ns: int) -> "Outcome":
        elapsed_ns = max(answer["finish_ns"] for answer in answers) - start_ns
        requests = [answer["requests"] for answer in answers]
        # Each worker's quantiles stand for equal shares of its requests. Its last is its maximum.
        quantiles = np.array([answer["quantiles_ns"] for answer in answers]) / 1e3
        latencies = quantiles[:, :-1].ravel()
        order = np.argsort(latencies)
        below = np.cumsum(np.repeat(requests, quantiles.shape[1] - 1)[order])
        p50, p99 = latencies[order][np.searchsorted(below, np.array([0.5, 0.99]) * below[-1])]
        return cls(
            seconds=elapsed_ns / 1e9,
            rate=sum(requests) / elapsed_ns * 1e9,
            p50_us=float(p50),
            p99_us=float(p99),
            max_us=float(quantiles.max()),
            client_cores=sum(answer["cpu_ns"] for answer in answers) / elapsed_ns,
        )


class Team:
    def __init__(self, workers: list[Worker], patience: float) -> None:
        self.workers = workers
        self.patience = patience
        self.first_us: list[float] = [answer["first_us"] for answer in self.answers()]
        self.start_ns = 0

    def answers(self) -> list[Record]:
        deadline = time.monotonic() + self.patience
        return [worker.read(deadline) for worker in self.workers]

    def begin(self, seconds: float, period_ns: int = 0, mode: str = "") -> None:
        self.start_ns = time.monotonic_ns() + LEAD_NS * len(self.workers)
        for worker in self.workers:
            worker.write(f"{self.start_ns} {self.start_ns + int(seconds * 1e9)} {period_ns} {mode}")

    def finish(self) -> Outcome:
        return Outcome.of(self.answers(), self.start_ns)

    def interrupt(self) -> Outcome:
        for worker in self.workers:
            worker.write("")
        return self.finish()

    def run(self, seconds: float, mode: str = "") -> Outcome:
        self.begin(seconds, mode=mode)
        return self.finish()

    def warm_run(self, seconds: float, mode: str = "") -> Outcome:
        self.run(seconds / 4, mode)
        return self.run(seconds, mode)


def dismiss(workers: list[Worker]) -> None:
    for worker in workers:
        with suppress(OSError):
            worker.line.shutdown(socket.SHUT_WR)
    deadline = time.monotonic() + EXIT_SECONDS
    for worker in workers:
        with suppress(subprocess.TimeoutExpired):
            worker.wait(max(deadline - time.monotonic(), 0))
        worker.kill()
        with suppress(subprocess.TimeoutExpired):
            worker.wait(1)
        worker.line.close()


@contextmanager
def team(start: Starter, size: int, patience: float) -> Iterator[Team]:
    workers: list[Worker] = []
    try:
        workers.extend(start(seed + 1) for seed in range(size))
        yield Team(workers, patience)
    finally:
        dismiss(workers)
