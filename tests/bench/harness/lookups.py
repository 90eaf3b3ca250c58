"""The lookups group: requests that read the daemon's named tables, from C and from Python."""

import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import python_client, pytorch, requests, workers
from .pytorch_workers import ID_SETS, WIDTH, Floats, Service, obey, table_values
from .report import Record, Report, figure
from .requests import CLIENTS, UNTIL_INTERRUPTED, Case
from .rig import Rig, by_latency, by_rate, compared
from .services import ask_card
from .settings import Settings, SkippedError
from .workers import Outcome, Team

# These are as in requests/tables_client.c.
TABLES, BAGS, BAG = 26, 64, 8

TURNS = 5
UPDATE_PERIOD_NS = 1_000_000
CUCO_CARD, CUCO_US = "H100", 913

Ids = NDArray[np.int32]


def table_rows(rig: Rig) -> int:
    return 1 << (12 if rig.settings.quick else 19)


def team_of(rig: Rig, way: str, size: int = 1) -> AbstractContextManager[Team]:
    return rig.clients(table_rows(rig), way, size=size, program="bench-tables")


def name_tables(rig: Rig) -> None:
    with team_of(rig, "joined"):
        pass


def in_turns(rig: Rig, ours: Callable[[float], Outcome], peer: Team) -> Record:
    """Both wait for the bus, whose speed drifts, so this is the median of several short rounds."""
    turn = rig.seconds / 4
    rounds = [(rig.with_daemon_time(partial(ours, turn)), peer.run(turn)) for _ in range(TURNS)]
    return by_rate(*sorted(rounds, key=lambda pair: pair[0].rate / pair[1].rate)[TURNS // 2])


def from_c(rig: Rig) -> Record:
    name_tables(rig)
    with team_of(rig, "lookup", CLIENTS) as ours, team_of(rig, "joined", CLIENTS) as joined:
        return in_turns(rig, ours.run, joined)


def updating(rig: Rig) -> Record:
    def beside_updates(seconds: float) -> Outcome:
        updater.begin(UNTIL_INTERRUPTED, UPDATE_PERIOD_NS)
        outcome = readers.run(seconds)
        updates.append(updater.interrupt())
        return outcome

    updates: list[Outcome] = []
    name_tables(rig)
    with team_of(rig, "lookup", CLIENTS) as readers, team_of(rig, "update") as updater:
        record = in_turns(rig, beside_updates, readers)
    slowest = min(updates, key=lambda each: each.rate)
    rig.notes.append(f"updates {figure(slowest.rate)}/s, p50 {figure(slowest.p50_us)} us")
    return record


def serve_lookups(
    rows: int, open_tables: Callable[[], Callable[[Ids], Floats]], seed: int, line: socket.socket
) -> None:
    """A worker in Python. Its answers have a row for each bag, with the tables side by side."""

    def start() -> Service:
        id_sets = np.random.default_rng(seed).integers(rows, size=(ID_SETS, TABLES, BAGS, BAG))
        named = (id_sets + np.arange(TABLES)[:, None, None]).astype("i4")
        sums = (
            table_values(each[..., None], np.arange(WIDTH, dtype="i4")).sum(2) for each in named
        )
        answers = [
            np.ascontiguousarray(each.swapaxes(0, 1), "f4").reshape(BAGS, -1) for each in sums
        ]
        turns = cycle(zip(id_sets.reshape(ID_SETS, -1).astype("i4"), answers, strict=True))
        ids = np.zeros(TABLES * BAGS * BAG, np.int32)
        request = partial(open_tables(), ids)

        def vary() -> Floats:
            ids[:], answer = next(turns)
            return answer

        return Service(vary, lambda _: request)

    obey(start, line)


def open_ours(gpureduce: Any, path: str) -> Callable[[Ids], Floats]:
    client = gpureduce.Client(path)
    tables = [client.open(f"bench-table-{number}") for number in range(TABLES)]
    return partial(client.lookup, tables, lengths=np.full((TABLES, BAGS), BAG, np.int32))


def open_pytorch(values: Floats) -> Callable[[Ids], Floats]:
    torch = pytorch.load()
    torch.set_num_threads(1)
    tables = torch.from_numpy(values).unbind()
    offsets = torch.arange(0, BAGS * BAG, BAG, dtype=torch.int32)

    def request(ids: Ids) -> Floats:
        each = zip(tables, torch.from_numpy(ids).view(TABLES, -1).unbind(), strict=True)
        pooled: Floats = torch.cat(
            [torch.embedding_bag(*pair, offsets)[0] for pair in each], 1
        ).numpy()
        return pooled

    return request


def python_workers(rig: Rig, open_tables: Callable[[], Callable[[Ids], Floats]]) -> Outcome:
    serve = partial(serve_lookups, table_rows(rig), open_tables)
    with rig.team(workers.forked(serve, {}), CLIENTS) as team:
        return rig.with_daemon_time(partial(team.warm_run, rig.seconds))


def on_own_cores(rig: Rig) -> Outcome:
    """The workers share one copy of the tables."""
    if not pytorch.load():
        raise SkippedError("PyTorch with CUDA is not installed")
    rows = table_rows(rig)
    source = table_values(
        np.arange(rows + TABLES, dtype="i4")[:, None], np.arange(WIDTH, dtype="i4")
    )
    values = np.stack(
        [source[first : first + rows] for first in range(TABLES)], dtype="f4", casting="unsafe"
    )
    return python_workers(rig, partial(open_pytorch, values))


def from_python(rig: Rig) -> Record:
    name_tables(rig)
    path = rig.daemon().variables["GPUREDUCE_SOCKET"]
    ours = python_workers(rig, partial(open_ours, python_client.package(rig.settings), path))
    return by_rate(ours, rig.peer(on_own_cores))


def large_table(rig: Rig, way: str) -> Outcome:
    with rig.clients(1 << (16 if rig.settings.quick else 26), way, program="bench-keyed") as team:
        return team.warm_run(rig.seconds / 4)


def find_keys(rig: Rig) -> Record:
    is_known = rig.on_gpu and not rig.settings.quick and CUCO_CARD in ask_card("name")
    if not is_known:
        rig.notes.append(f"cuCollections' time is known only for an {CUCO_CARD}")
    ours = large_table(rig, "find").p50_us
    return compared("us", ours, CUCO_US if is_known else None) | {"peer_is_stated": is_known}


def keyed(rig: Rig) -> Record:
    return by_latency(large_table(rig, "keyed"), large_table(rig, "numbered"))


def cases() -> Iterator[Case]:
    yield Case("lookup-26", from_c, "one segment in a joined table", 0.9)
    yield Case("lookup-26-updating", updating, "lookup-26", 0.8)
    yield Case("lookup-26-python", from_python, "PyTorch embedding_bag on own cores", 4)
    yield Case("find-keys", find_keys, "cuCollections' static_map", 1.0)
    yield Case("lookup-keyed", keyed, "the same by row number", 0.6)


def run(settings: Settings, report: Report) -> None:
    requests.run_cases("lookups", cases(), settings, report)
