"""The persistence group: saving, loading and growing a table while another client makes small
calls, and coming back from a kill.

The state folder is made in $TMPDIR, so that names the disk. Every read starts with the file out of
the page cache.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import requests
from .python_client import check, connected, package
from .report import Record, Report
from .requests import Case
from .rig import CALL, Rig, compared
from .settings import BENCH, Settings, SkippedError
from .workers import Outcome

WIDTH = 128
BLOCK = 4 << 20
MAX_P99_US = 2000


class Timing(NamedTuple):
    seconds: float
    small_calls: Outcome


class Transfer(NamedTuple):
    ours: Timing
    plain_seconds: float
    size: int


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def beside_small_calls(rig: Rig, work: Callable[[], object]) -> Timing:
    with rig.clients(*CALL, "host") as team:
        team.begin(rig.settings.case_seconds)
        return Timing(seconds_of(work), team.interrupt())


def fill(client: Any, table: Any, count: int, batch: int) -> None:
    """Gives ids 0 to `count` - 1 rows of noise, which no disk can compress. Column 0 is 1."""
    batch = min(batch, count)
    values = np.random.default_rng(1).random((batch, table.shape[1]), np.float32)
    values[:, 0] = 1
    rows, ids = client.to_device(values), client.share(np.arange(batch))
    for _ in range(count // batch):
        table[ids] = rows
        ids += batch


def write_plainly(path: Path, size: int) -> None:
    block = os.urandom(BLOCK)
    with path.open("wb", buffering=0) as file:
        for _ in range(0, size, BLOCK):
            file.write(block)
        os.fsync(file.fileno())


def read_plainly(path: Path) -> None:
    block = bytearray(BLOCK)
    with path.open("rb", buffering=0) as file:
        while file.readinto(block):
            pass


def uncached(path: Path) -> Path:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def transfers(rig: Rig, keyed: bool) -> dict[str, Transfer]:
    """Saves and loads a table of 1 GiB."""
    count = 1 << (14 if rig.settings.quick else 21)
    folder = Path(rig.settings.daemon_flags[-1])
    with connected(rig) as client:
        table = client.create_table("bench", width=WIDTH, rows=count, keyed=keyed)
        fill(client, table, count, 1 << 16)
        saving = beside_small_calls(rig, client.save)
        (file,) = folder.glob("*.safetensors")
        size, plain = file.stat().st_size, folder / "plain"
        writing = seconds_of(partial(write_plainly, plain, size))
        table[[count - 1]] = np.zeros((1, WIDTH), np.float32)
        reading = seconds_of(partial(read_plainly, uncached(plain)))
        uncached(file)
        loading = beside_small_calls(rig, partial(client.restore, "bench"))
        check(table[[count - 1]][0, 0], 1)
        plain.unlink()
        client.remove("bench")
    return {"save": Transfer(saving, writing, size), "load": Transfer(loading, reading, size)}


def rate(way: str, keyed: bool, rig: Rig) -> Record:
    ours, plain_seconds, size = rig.once(transfers, keyed)[way]
    return compared("GB/s", size / ours.seconds / 1e9, size / plain_seconds / 1e9)


def p99_of(timing: Timing) -> Record:
    calls = timing.small_calls
    return compared("us", calls.p99_us, None) | {"ours_max_us": calls.max_us}


def p99_meanwhile(way: str, rig: Rig) -> Record:
    timings = [rig.once(transfers, keyed)[way].ours for keyed in (False, True)]
    return p99_of(max(timings, key=lambda timing: timing.small_calls.p99_us))


def p99_while_growing(rig: Rig) -> Record:
    count = 1 << (16 if rig.settings.quick else 26)
    with connected(rig) as client:
        table = client.create_table("bench", width=8, keyed=True)
        timing = beside_small_calls(rig, partial(fill, client, table, count, count >> 8))
        check(len(table), count)
        client.remove("bench")
    return p99_of(timing)


@contextmanager
def under_systemd(settings: Settings) -> Iterator[Any]:
    """A machine of tests/service, which runs the shipped units."""
    kit = os.environ.get("GPUREDUCE_TEST_SYSTEMD")
    if not kit or os.geteuid() != 0:
        raise SkippedError("it needs root, and a systemd kit in GPUREDUCE_TEST_SYSTEMD")
    os.environ.update(GPUREDUCE_BIN=str(settings.bin), GPUREDUCE_TEST_BACKEND=settings.backend)
    sys.path += [str(BENCH.with_name(folder)) for folder in ("service", "support")]
    from machine import Machine  # type: ignore[import-not-found]

    with closing(Machine(Path(kit))) as machine:
        machine.install()
        machine.boot()
        yield machine


def after_a_kill(rig: Rig) -> Record:
    """Four tables of 2 GiB, of which two are keyed. The slowest of three kills counts."""
    count = 1 << (14 if rig.settings.quick else 22)
    gpureduce = package(rig.settings)
    rig.stop_daemon()
    with under_systemd(rig.settings) as machine, gpureduce.Client(machine.socket()) as client:
        make = partial(client.create_table, width=WIDTH, rows=count)
        tables = [make(f"bench{number}", keyed=number < 2) for number in range(4)]
        for table in tables:
            fill(client, table, count, 1 << 16)

        def kill_and_look_up() -> None:
            machine.wait_for_exit(machine.kill_daemon())
            pooled = client.lookup(tables, [count - 1] * 4, np.ones((4, 1), np.int32))
            check(pooled[0, ::WIDTH].sum(), 4)

        return compared("s", max(seconds_of(kill_and_look_up) for _ in range(3)), None)


def cases() -> Iterator[Case]:
    for way, plain in ("save", "write() and fsync()"), ("load", "read()"):
        yield Case(f"{way}-rows", partial(rate, way, False), plain, 0.7)
        yield Case(f"{way}-keyed", partial(rate, way, True), plain, 0.7)
        yield Case(f"p99-during-{way}", partial(p99_meanwhile, way), limit=MAX_P99_US)
    yield Case("p99-during-growth", p99_while_growing, limit=MAX_P99_US)
    yield Case("answer-after-kill", after_a_kill, limit=2)


def run(settings: Settings, report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="gpureduce-bench-") as folder:
        flags = [*settings.daemon_flags, "--state-dir", folder]
        requests.run_cases("persistence", cases(), replace(settings, daemon_flags=flags), report)
