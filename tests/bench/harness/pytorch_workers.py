"""Workers that answer the same requests with PyTorch, from pinned memory to pinned memory.

They follow requests/worker.h. An order whose fourth word is "graph" replays the whole request,
copies included, as one CUDA graph.
"""

import ctypes
import json
import socket
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import pytorch
from .report import Record
from .settings import BenchError

WIDTH, TABLE_ROWS, BAGS, BAG, ID_SETS = 64, 1 << 20, 256, 32, 16
QUANTILES = 1000

Floats = NDArray[np.float32]


class Workload(NamedTuple):
    vary: Callable[[], Floats]  # returns the next answer
    queue: Callable[[], object]
    out: Floats


def scatter(torch: Any, random: np.random.Generator) -> Workload:
    entries, rows = 16384, 768
    x = torch.from_numpy(random.integers(-127, 128, (entries, WIDTH)).astype("f4")).pin_memory()
    index = torch.from_numpy(random.integers(rows, size=entries, dtype="i4")).pin_memory()
    out = torch.zeros(rows, WIDTH).pin_memory()
    device_x, device_index, device_out = x.cuda(), index.cuda(), out.cuda()
    values, targets = x.numpy(), index.numpy()
    wanted = np.zeros((rows, WIDTH), np.float32)
    np.add.at(wanted, targets, values)
    turns = count()

    def vary() -> Floats:
        turn = next(turns)
        values[turn % entries, turn % WIDTH] += 1
        wanted[targets[turn % entries], turn % WIDTH] += 1
        return wanted

    def queue() -> None:
        device_x.copy_(x, non_blocking=True)
        device_index.copy_(index, non_blocking=True)
        out.copy_(device_out.zero_().index_add_(0, device_index, device_x), non_blocking=True)

    return Workload(vary, queue, out.numpy())


def pageable_copy(torch: Any, _: np.random.Generator) -> Workload:
    """Copies 1 GiB of an ordinary NumPy array to the device. Its last value comes back."""
    values = np.full(1 << 28, 0, np.float32)
    x, out = torch.from_numpy(values), torch.zeros(1).pin_memory()

    def vary() -> Floats:
        values[-1] += 1
        return values[-1:]

    return Workload(vary, lambda: out.copy_(x.cuda()[-1:], non_blocking=True), out.numpy())


def table_values(row: Any, col: Any) -> Any:
    """As in requests/problem.c."""
    return ((row * (2 * col + 1) + (row >> 8) + (row >> 16) * col) & 255) - 128


def lookup(torch: Any, random: np.random.Generator) -> Workload:
    rows, cols = (torch.arange(n, dtype=torch.int32, device="cuda") for n in (TABLE_ROWS, WIDTH))
    table = table_values(rows[:, None], cols).float()
    id_sets = random.integers(TABLE_ROWS, size=(ID_SETS, BAGS * BAG), dtype=np.int32)
    looked_up = table_values(id_sets.reshape(ID_SETS, BAGS, BAG, 1), np.arange(WIDTH, dtype="i4"))
    answers = list(looked_up.sum(2).astype(np.float32))
    ids = torch.zeros(BAGS * BAG, dtype=torch.int32).pin_memory()
    out = torch.zeros(BAGS, WIDTH).pin_memory()
    device_ids, host_ids = ids.cuda(), ids.numpy()
    offsets = torch.arange(0, BAGS * BAG, BAG, dtype=torch.int32, device="cuda")
    turns = count()

    def vary() -> Floats:
        turn = next(turns) % ID_SETS
        host_ids[:] = id_sets[turn]
        answer: Floats = answers[turn]
        return answer

    def queue() -> None:
        device_ids.copy_(ids, non_blocking=True)
        out.copy_(torch.embedding_bag(table, device_ids, offsets)[0], non_blocking=True)

    return Workload(vary, queue, out.numpy())


class Service(NamedTuple):
    vary: Callable[[], Floats]  # returns the next answer
    request_in: Callable[[str], Callable[[], Floats]]  # takes an order's mode


def run(vary: Callable[[], Floats], request: Callable[[], Floats], start: int, end: int) -> Record:
    """Checks by memcmp(), as the C workers do, so that checking costs both sides the same."""

    def address(array: Floats) -> object:
        return ctypes.byref(ctypes.c_char.from_buffer(array.data))

    memcmp = ctypes.CDLL(None).memcmp
    time.sleep(max(start - time.monotonic_ns(), 0) / 1e9)
    cpu_before = time.process_time_ns()
    latencies: list[int] = []
    while True:
        wanted = vary()
        sent = time.monotonic_ns()
        out = request()
        answered = time.monotonic_ns()
        size = ctypes.c_size_t(wanted.nbytes)
        differs = out.nbytes != wanted.nbytes or memcmp(address(out), address(wanted), size)
        if differs and not np.array_equal(out, wanted):
            raise BenchError(f"the answer to request {len(latencies) + 1} of this run is wrong")
        latencies.append(answered - sent)
        if answered >= end:
            break
    finish, cpu_ns = time.monotonic_ns(), time.process_time_ns() - cpu_before
    latencies.sort()
    ranked = [latencies[i * len(latencies) // QUANTILES] for i in range(QUANTILES)]
    return {
        "requests": len(latencies),
        "finish_ns": finish,
        "cpu_ns": cpu_ns,
        "quantiles_ns": [*ranked, latencies[-1]],
    }


def obey(open_service: Callable[[], Service], line: socket.socket) -> None:
    """The life of any worker that is written in Python."""

    def send(answer: Record) -> None:
        line.sendall(json.dumps(answer).encode() + b"\n")

    began = time.monotonic()
    try:
        vary, request_in = open_service()
        run(vary, request_in(""), 0, 0)
        send({"first_us": (time.monotonic() - began) * 1e6})
        for start, end, _, *mode in filter(None, map(str.split, line.makefile())):
            send(run(vary, request_in("".join(mode)), int(start), int(end)))
    except Exception as error:  # The parent reports it as the case's failure.
        send({"error": str(error).partition("\n")[0]})


def open_on_gpu(make: Callable[[Any, np.random.Generator], Workload], seed: int) -> Service:
    def request(queue: Callable[[], object]) -> Floats:
        queue()
        stream.synchronize()
        return workload.out

    @cache
    def request_in(mode: str) -> Callable[[], Floats]:
        if not mode:
            return partial(request, workload.queue)
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        workload.queue()
        graph.capture_end()
        return partial(request, graph.replay)

    torch = pytorch.load()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    stream = torch.cuda.Stream()
    torch.cuda.set_stream(stream)
    workload = make(torch, np.random.default_rng(seed))
    return Service(workload.vary, request_in)


def serve(
    make: Callable[[Any, np.random.Generator], Workload], seed: int, line: socket.socket
) -> None:
    obey(partial(open_on_gpu, make, seed), line)
