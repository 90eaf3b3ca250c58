#!/usr/bin/env python3
"""Times the CPU back end beside NumPy, on the same arrays: on one core, and then on all.

Our time runs from submitting a task to its end, with every check. Both sides write into an
output that exists already. The binding comes from ../lib beside $GPUREDUCE_BIN.
"""

import argparse
import ctypes
import json
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROUNDS = 15


@dataclass
class Case:
    """`peer(x, out)` is the same job in NumPy."""

    name: str
    operation: str
    x: NDArray[np.float32]
    out_rows: int
    peer_name: str
    peer: Callable[[NDArray[Any], NDArray[Any]], object]
    target: float
    index: NDArray[np.int32] | None = None


def cases() -> Iterator[Case]:
    random = np.random.default_rng(1)
    vector = random.standard_normal((2**24, 1), dtype=np.float32)
    edges = random.standard_normal((16384, 64), dtype=np.float32)
    index = random.integers(768, size=len(edges), dtype=np.int32)

    def total(x: NDArray[Any], out: NDArray[Any]) -> None:
        out[0] = x.ravel().sum()

    def running(x: NDArray[Any], out: NDArray[Any]) -> None:
        np.cumsum(x.ravel(), out=out.ravel())

    def scatter(x: NDArray[Any], out: NDArray[Any]) -> None:
        """NumPy has a fast loop only for vectors, which more than repays widening the index."""
        out.fill(0)
        cols = x.shape[1]
        np.add.at(out.ravel(), (index[:, None] * cols + np.arange(cols)).ravel(), x.ravel())

    yield Case("cpu-sum", "reduce", vector, 1, "sum", total, 1)
    yield Case("cpu-cumsum", "scan", vector, len(vector), "cumsum", running, 1)
    yield Case("cpu-scatter-small", "scatter", edges, 768, "flat add.at", scatter, 1.5, index)


def load_binding() -> ctypes.CDLL:
    root = Path(__file__).resolve().parents[3]
    default = root / "bin" if (root / "bin").is_dir() else root / "build" / "bin"
    programs = Path(os.environ.get("GPUREDUCE_BIN", default))
    binding = ctypes.CDLL(str(programs.parent / "lib" / "libbench_cpu.so"))
    address, size = ctypes.c_void_p, ctypes.c_uint64
    binding.gr_bench_run.argtypes = [ctypes.c_char_p, address, size, size, address, address, size]
    return binding


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def microseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def measure(binding: ctypes.CDLL, case: Case) -> dict[str, object]:
    out = np.full((case.out_rows, case.x.shape[1]), np.nan, np.float32)
    index = None if case.index is None else case.index.ctypes.data
    arguments = (case.operation.encode(), case.x.ctypes.data, *case.x.shape, index)
    arguments += (out.ctypes.data, len(out))

    expected = np.empty(out.shape, np.float64)
    case.peer(case.x.astype(np.float64), expected)
    if status := binding.gr_bench_run(*arguments):
        return {"error": f"the job failed with status {status}"}
    if not np.abs(out - expected).max() <= 1e-5 * np.abs(expected).max():
        return {"error": "the result differs from NumPy's in f64"}

    # The sides alternate, so that a change in the machine's load meets both.
    times = [
        (
            microseconds(lambda: binding.gr_bench_run(*arguments)),
            microseconds(lambda: case.peer(case.x, out)),
        )
        for _ in range(ROUNDS)
    ]
    ours, peer = (statistics.median(side) for side in zip(*times, strict=True))
    return {"ours": round(ours, 1), "peer": round(peer, 1), "ratio": round(peer / ours, 3)}


def records(binding: ctypes.CDLL) -> Iterator[dict[str, object]]:
    every_core = os.sched_getaffinity(0)
    for suffix, cores in (("", {max(every_core)}), ("-all-cores", every_core)):
        os.sched_setaffinity(0, cores)  # the back end's threads inherit it
        binding.gr_bench_open(len(cores))
        for case in cases():
            yield {
                "case": case.name + suffix,
                "card": f"{processor()}, {len(cores)} of {len(every_core)} cores",
                "peer_name": f"NumPy {np.__version__} {case.peer_name}",
                "unit": "us",
                "target": None if suffix else case.target,
                **measure(binding, case),
            }
        binding.gr_bench_close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    as_json = parser.parse_args().json
    row = "{case:28} {ours:9.0f} us   {peer_name:24} {peer:9.0f} us   ratio {ratio:.2f}"
    failed = False
    for record in records(load_binding()):
        failed |= "error" in record
        form = "{case:28} {error}" if "error" in record else row
        print(json.dumps(record) if as_json else form.format(**record), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
