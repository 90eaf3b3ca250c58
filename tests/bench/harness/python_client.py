"""The Python cases: the plain methods of the package's clients, with nothing prepared.

The data changes before each call, and every answer is checked.
"""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from statistics import median
from typing import Any

import numpy as np

from . import requests
from .report import Record, Report
from .requests import Case
from .rig import CALL, Rig, compared
from .settings import BENCH, BenchError, Settings, SkippedError

ELEMENTS = CALL[1]
IN_FLIGHT = 64
TURNS = 5


def package(settings: Settings) -> Any:
    """The package of this tree, over the libraries that are being measured."""
    os.environ.setdefault("GPUREDUCE_LIBRARY_DIR", str(settings.lib))
    if (source := str(BENCH.parents[1] / "client/python")) not in sys.path:
        sys.path.insert(0, source)
    try:
        import gpureduce
    except ImportError as error:
        raise SkippedError(str(error)) from error
    return gpureduce


@contextmanager
def connected(rig: Rig) -> Iterator[Any]:
    gpureduce = package(rig.settings)
    try:
        with gpureduce.Client(rig.daemon().variables["GPUREDUCE_SOCKET"]) as client:
            yield client
    except gpureduce.Error as error:
        raise BenchError(str(error)) from error


def check(got: object, wanted: float) -> None:
    if got != wanted:
        raise BenchError(f"the answer is {got}, but it should be {wanted}")


def small_sums(client: Any, x: Any, seconds: float) -> list[int]:
    """Each call's time in nanoseconds. `x` holds ones, apart from its first element."""
    times, clock = [], time.perf_counter_ns
    end = clock() + int(seconds * 1e9)
    for turn in count():
        x[0] = first = turn & 255
        sent = clock()
        total = client.reduce(x)
        answered = clock()
        check(total, ELEMENTS - 1 + first)
        times.append(answered - sent)
        if answered > end:
            break
    return times


def call(shared: bool, rig: Rig) -> Record:
    """The C client and ours take turns, since the host's speed drifts."""
    with connected(rig) as client, rig.clients(*CALL, "host") as peer:
        x = client.share(np.ones(ELEMENTS, "f4")) if shared else np.ones(ELEMENTS, "f4")
        turn = rig.seconds / TURNS
        rounds = [
            (median(small_sums(client, x, turn)) / 1e3, peer.run(turn).p50_us) for _ in range(TURNS)
        ]
    return compared("us", *sorted(rounds, key=lambda pair: pair[1] / pair[0])[TURNS // 2])


async def async_rate(gpureduce: Any, socket: str, seconds: float) -> float:
    async def keep_calling(x: Any, end: float) -> int:
        for turn in count(1):
            x[0] = first = turn & 255
            check(await client.reduce(x), ELEMENTS - 1 + first)
            if time.perf_counter() > end:
                break
        return turn

    async with gpureduce.AsyncClient(socket) as client:
        rows = await client.share(np.ones((IN_FLIGHT, ELEMENTS), "f4"))
        for length in seconds / 4, seconds:
            began = time.perf_counter()
            calls = await asyncio.gather(*(keep_calling(x, began + length) for x in rows))
        return sum(calls) / (time.perf_counter() - began)


def in_flight(rig: Rig) -> Record:
    """Both rates include the time to change the data and to check the answers."""
    with connected(rig) as client:
        x = client.share(np.ones(ELEMENTS, "f4"))
        small_sums(client, x, rig.seconds / 4)
        blocking = len(small_sums(client, x, rig.seconds)) / rig.seconds
        ours = asyncio.run(async_rate(package(rig.settings), client.info().socket, rig.seconds))
    return compared("/s", ours, blocking)


def pageable_copy(rig: Rig) -> float:
    with requests.pytorch_team(rig, "pageable_copy", 1, {}) as team:
        return team.run(2 * rig.seconds).p50_us / 1e3


def sum_large(client: Any, x: Any) -> Callable[[], object]:
    total = client.reduce(x)
    return lambda: total


def put_large(client: Any, x: Any) -> Callable[[], object]:
    named = client.put("bench-large", x)
    return lambda: client.reduce(named)


def large(work: Callable[[Any, Any], Callable[[], object]], rig: Rig) -> Record:
    """`work` is timed. What it returns gives the array's sum, which stays exact in f32."""
    x = np.full(1 << (23 if rig.settings.quick else 28), 0, "f4")
    marks, times = x[:: len(x) // 1024], []
    with connected(rig) as client:
        for turn in range(1, TURNS + 2):
            marks[:] = turn
            began = time.perf_counter()
            total = work(client, x)
            times.append(time.perf_counter() - began)
            check(total(), 1024 * turn)
    peer = None if rig.settings.quick else rig.peer(pageable_copy)
    return compared("ms", median(times[1:]) * 1e3, peer)


def cases() -> Iterator[Case]:
    from_c, copy = "call, from C", "PyTorch's copy to the device"
    yield Case("py-call", partial(call, True), from_c, 0.65)
    yield Case("py-call-numpy", partial(call, False), from_c, 0.55)
    yield Case("py-async", in_flight, "py-call", 0.7)
    yield Case("py-sum-1g", partial(large, sum_large), copy, 1.0)
    yield Case("py-put-1g", partial(large, put_large), copy, 1.0)


def run(settings: Settings, report: Report) -> None:
    requests.run_cases("python", cases(), settings, report)
