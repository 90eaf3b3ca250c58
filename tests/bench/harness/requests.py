"""The request cases: separate processes, through libgpureduce, to a private daemon.

Latencies are medians, and every answer is checked. Cases stand in an order that starts the daemon
twice: with the resident kernel, and then without.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import product
from statistics import median
from typing import NamedTuple, TypeVar

from . import pytorch, pytorch_workers, workers
from .report import Record, Report, figure, record_of
from .rig import CALL, Rig, by_latency, by_rate, compared, details
from .services import ask_card, gpu_mib, private_mps
from .settings import BenchError, Settings, SkippedError
from .workers import Outcome

T = TypeVar("T")

CLIENTS = 12
TURNS = 15
SCATTER = ("scatter", 16384 * 64)
LOOKUP = ("lookup", 256 * 32 * 64)
LIGHT_PERIOD_NS = 1_000_000
UNTIL_INTERRUPTED = 300  # seconds
PROBLEMS = ("sum", "scan", "scatter", "histogram", "lookup")


class Case(NamedTuple):
    name: str
    measure: Callable[[Rig], Record]
    peer_name: str | None = None
    target: float | None = None
    limit: float | None = None


def stream_elements(rig: Rig) -> int:
    return 1 << (24 if rig.settings.quick else 30)


def own_contexts(rig: Rig, size: int) -> Outcome:
    before = gpu_mib()
    with rig.cuda_peers(*CALL, size=size) as team:
        outcome = team.warm_run(rig.seconds)
        outcome.gpu_mib = gpu_mib() - before
        return outcome


def under_mps(rig: Rig) -> Outcome:
    with private_mps() as mps, rig.cuda_peers(*CALL, size=CLIENTS, variables=mps.variables) as team:
        mps.require_server()
        return team.warm_run(rig.seconds)


def new_context(rig: Rig) -> float:
    rig.daemon()  # its context keeps the driver awake, which spares the peer that wait
    return first_us(lambda: rig.cuda_peers("context"), 3)


def pinned_copy(rig: Rig) -> Outcome:
    with rig.cuda_peers("copy", stream_elements(rig)) as team:
        return team.run(rig.seconds)


def pytorch_team(
    rig: Rig, problem: str, size: int, variables: dict[str, str]
) -> AbstractContextManager[workers.Team]:
    if not pytorch.load():
        raise SkippedError("PyTorch with CUDA is not installed")
    serve = partial(pytorch_workers.serve, getattr(pytorch_workers, problem))
    return rig.team(workers.forked(serve, variables), size)


def in_both_modes(rig: Rig, run: Callable[[str], T]) -> dict[str, T]:
    """By PyTorch's mode: "" for plain calls, and "graph" if that worked too."""
    outcomes = {"": run("")}
    try:
        outcomes["graph"] = run("graph")
    except BenchError as error:
        rig.notes.append(f"PyTorch in a graph FAILED: {error}")
    return outcomes


def lookups_by_pytorch(rig: Rig) -> dict[str, Outcome]:
    with private_mps() as mps, pytorch_team(rig, "lookup", CLIENTS, mps.variables) as team:
        mps.require_server()
        return in_both_modes(rig, partial(team.warm_run, rig.seconds))


class OwnError(Exception):
    """Ours failed beside a peer. It is no BenchError, or it would pass for the peer's failure."""


@contextmanager
def as_ours() -> Iterator[None]:
    try:
        yield
    except BenchError as error:
        raise OwnError(str(error)) from error


def scatters_in_turn(rig: Rig) -> dict[str, tuple[Outcome, Outcome]]:
    """Ours and PyTorch's, from the round with the median ratio. Both wait for the bus, whose speed
    drifts on a shared host, so they take short turns."""

    turn = rig.seconds / 8

    def our_turn() -> Outcome:
        with as_ours():
            return rig.with_daemon_time(partial(ours.run, turn))

    def race(mode: str) -> tuple[Outcome, Outcome]:
        theirs.run(turn, mode)
        rounds = [(our_turn(), theirs.run(turn, mode)) for _ in range(TURNS)]
        return sorted(rounds, key=lambda pair: pair[1].p50_us / pair[0].p50_us)[TURNS // 2]

    with pytorch_team(rig, "scatter", 1, {}) as theirs, ExitStack() as stack:
        with as_ours():
            ours = stack.enter_context(rig.clients(*SCATTER, "host"))
        return in_both_modes(rig, race)


def first_us(open_team: Callable[[], AbstractContextManager[workers.Team]], tries: int) -> float:
    times = []
    for _ in range(tries):
        with open_team() as team:
            times += team.first_us
    return median(times)


def twelve(rig: Rig, work: tuple[object, ...], way: str, resident: bool) -> Outcome:
    return rig.ours(*work, way, size=CLIENTS, resident=resident)


def call(way: str, resident: bool, rig: Rig) -> Record:
    return by_latency(rig.ours(*CALL, way, resident=resident), rig.peer(own_contexts, 1))


def clients_12(rig: Rig) -> Record:
    return by_rate(rig.once(twelve, CALL, "host", True), rig.peer(under_mps))


def clients_12_no_mps(way: str, resident: bool, rig: Rig) -> Record:
    return by_rate(twelve(rig, CALL, way, resident), rig.peer(own_contexts, CLIENTS))


def memory_12(rig: Rig) -> Record:
    rig.require_gpu()
    ours = rig.once(twelve, CALL, "host", True)
    peer = rig.peer(own_contexts, CLIENTS)
    return compared("MiB", ours.gpu_mib or 0, peer.gpu_mib if peer else None)


def first_result(rig: Rig) -> Record:
    ours = first_us(lambda: rig.clients(*CALL, "host"), 9)
    peer = rig.peer(new_context)
    return compared("ms", ours / 1e3, peer and peer / 1e3)


def scatter_host(mode: str, rig: Rig) -> Record:
    try:
        pair = (rig.peer(scatters_in_turn) or {}).get(mode)
    except OwnError as error:
        raise BenchError(str(error)) from error
    return by_latency(*pair) if pair else by_latency(rig.once(Rig.ours, *SCATTER, "host"), None)


def table_12(mode: str, rig: Rig) -> Record:
    with rig.clients(*LOOKUP, "host"):  # names the table
        ours = rig.once(twelve, LOOKUP, "host", True)
    return by_rate(ours, (rig.peer(lookups_by_pytorch) or {}).get(mode))


def chains_26(size: int, resident: bool, order: str, rig: Rig) -> Record:
    """Two chains of 13 lookups, against the same lookups as 26 prepared jobs."""
    rows = 1 << (12 if rig.settings.quick else 19)
    team_of = partial(rig.clients, rows, order, resident=resident, program="bench-tables")
    # The first team names the tables.
    with team_of(1), team_of(13, size=size) as chains, team_of(1, size=size) as jobs:
        chains.run(rig.seconds / 4)
        ours = rig.with_daemon_time(partial(chains.run, rig.seconds))
        return by_rate(ours, jobs.warm_run(rig.seconds))


def streaming(rig: Rig) -> dict[str, Outcome]:
    """The stream alone, and small calls beside its start and beside its jobs."""
    outcomes = {}
    with rig.clients(*CALL, "host") as small:
        small.begin(UNTIL_INTERRUPTED)
        with rig.clients("sum", stream_elements(rig), "host") as large:
            outcomes["register"] = small.interrupt()
            outcomes["alone"] = rig.with_daemon_time(lambda: large.run(rig.seconds))
            small.begin(UNTIL_INTERRUPTED)
            outcomes["shared"] = large.run(rig.seconds)
            outcomes["stream"] = small.interrupt()
    return outcomes


def stream(rig: Rig) -> Record:
    gigabytes = stream_elements(rig) * 4 / 1e9
    return by_rate(rig.once(streaming)["alone"], rig.peer(pinned_copy), "GB/s", gigabytes)


def call_beside(phase: str, rig: Rig) -> Record:
    outcomes = rig.once(streaming)
    small = outcomes[phase]
    rig.notes.append(f"p99; p50 {figure(small.p50_us)}, longest {figure(small.max_us)} us")
    if phase == "stream":
        rate = outcomes["shared"].rate * stream_elements(rig) * 4 / 1e9
        rig.notes.append(f"the stream gets {figure(rate)} GB/s")
    return compared("us", small.p99_us, None) | {"ours_max_us": small.max_us}


def crowd(processes: int, connections: int, idle: int, rig: Rig) -> Record:
    usual = rig.once(twelve, CALL, "host", True)
    with ExitStack() as stack:
        if idle:
            stack.enter_context(rig.clients(*CALL, "host", idle))
        outcome = rig.ours(*CALL, "host", connections, size=processes)
    return compared("/s", outcome.rate * connections, usual.rate) | details(outcome, None)


def resting(rig: Rig) -> tuple[float, float | None]:
    """The daemon's share of a core, and the GPU's load, once its clients have fallen silent."""
    rig.stop_daemon()  # It may still be freeing the gibibytes of an earlier case.
    with rig.clients(*CALL, "host", size=CLIENTS) as team:
        team.run(rig.seconds / 4)
        time.sleep(rig.seconds)
        before, start = rig.daemon().cpu_seconds(), time.monotonic()
        time.sleep(4 * rig.seconds)
        cpu = (rig.daemon().cpu_seconds() - before) / (time.monotonic() - start)
        return 100 * cpu, float(ask_card("utilization.gpu")) if rig.on_gpu else None


def idle_cpu(rig: Rig) -> Record:
    return {"unit": "%", "ours": rig.once(resting)[0]}


def idle_gpu(rig: Rig) -> Record:
    rig.require_gpu()
    return {"unit": "%", "ours": rig.once(resting)[1]}


def neighbourhood(rig: Rig, work: str, resident: bool) -> dict[str, tuple[Outcome, Outcome | None]]:
    """By traffic: what a process with its own context gets, and what the requests get."""
    rig.daemon(resident)
    with rig.cuda_peers(*(CALL if work == "latency" else ["busy"])) as neighbour:
        found: dict[str, tuple[Outcome, Outcome | None]] = {}
        found["none"] = (neighbour.warm_run(rig.seconds), None)
        for traffic, size, period_ns in (("light", 1, LIGHT_PERIOD_NS), ("heavy", CLIENTS, 0)):
            with rig.clients(*CALL, "host", size=size, resident=resident) as clients:
                clients.run(rig.seconds / 10)
                clients.begin(rig.seconds, period_ns)
                time.sleep(max(clients.start_ns - time.monotonic_ns(), 0) / 1e9)
                found[traffic] = (neighbour.run(rig.seconds), clients.finish())
        return found


def neighbour(work: str, traffic: str, resident: bool, rig: Rig) -> Record:
    """Its figure beside the requests stands as ours, and its figure alone as the peer's."""
    rig.require_gpu()
    found = rig.once(neighbourhood, work, resident)
    (beside, served), (alone, _) = found[traffic], found["none"]
    assert served
    waits = f"p50 {figure(served.p50_us)} p99 {figure(served.p99_us)} us"
    rig.notes.append(f"requests {figure(served.rate)}/s, {waits}")
    # The mean, since the few launches that wait for a time slice are what it loses.
    if work == "latency":
        record = compared("us", 1e6 / beside.rate, 1e6 / alone.rate)
    else:
        record = compared("/s", beside.rate, alone.rate)
    return record | {
        "neighbour": work,
        "traffic": traffic,
        "resident": resident,
        "ours_p50_us": beside.p50_us,
        "ours_p99_us": beside.p99_us,
        "requests_per_s": served.rate,
        "requests_p50_us": served.p50_us,
        "requests_p99_us": served.p99_us,
    }


def worth(problem: str, elements: int, rig: Rig) -> Record:
    """With the data in host memory as ours, on the device apart, and on the caller's core."""
    times = {}
    for way in ("host", "device", "core"):
        with rig.clients(problem, elements, way) as team:
            times[way] = team.warm_run(rig.seconds / 16).p50_us
    device_ratio = times["core"] / times["device"]
    rig.notes.append(f"on the device {figure(times['device'])} us, {figure(device_ratio)}")
    facts = {"problem": problem, "elements": elements, "device_us": times["device"]}
    return compared("us", times["host"], times["core"]) | facts


def neighbour_cases(resident: bool) -> Iterator[Case]:
    for work, traffic in product(("throughput", "latency"), ("light", "heavy")):
        name = f"neighbour-{work}-{traffic}-{'resident' if resident else 'graphs'}"
        yield Case(name, partial(neighbour, work, traffic, resident), "alone")


def cases(settings: Settings) -> Iterator[Case]:
    own_graph, no_mps = "own graph launch and sync", "a context each, no MPS"
    pinned, bags = "PyTorch from pinned memory", "PyTorch embedding_bag under MPS"
    one_by_one = "26 prepared jobs"
    yield Case("call", partial(call, "host", True), own_graph, 1.2)
    yield Case("call-prepared", partial(call, "prepared", True), own_graph)
    yield Case("call-socket", partial(call, "socket", True), own_graph, 0.45)
    yield Case("clients-12", clients_12, "a context each, under MPS", 1.3)
    yield Case("clients-12-socket", partial(clients_12_no_mps, "socket", True), no_mps, 20)
    yield Case("memory-12", memory_12, "a context each", 8)
    yield Case("first-result", first_result, "creating a context", 50)
    yield Case("scatter-host", partial(scatter_host, ""), pinned, 1.2)
    yield Case("scatter-host-vs-graph", partial(scatter_host, "graph"), f"{pinned}, in a graph")
    yield Case("table-12", partial(table_12, ""), bags, 1.5)
    yield Case("table-12-vs-graph", partial(table_12, "graph"), f"{bags}, in a graph")
    yield Case("chains-26", partial(chains_26, CLIENTS, True, "any"), one_by_one, 1.0)
    yield Case("chains-26-alone", partial(chains_26, 1, True, "any"), one_by_one, 1.0)
    for name, size in (("chains-26-det", CLIENTS), ("chains-26-det-alone", 1)):
        yield Case(name, partial(chains_26, size, True, "deterministic"), one_by_one, 1.0)
    yield Case("stream", stream, "a pinned copy to the device", 0.9)
    yield Case("call-beside-register", partial(call_beside, "register"), limit=2000)
    yield Case("call-beside-stream", partial(call_beside, "stream"), limit=2000)
    yield Case("connections-256", partial(crowd, CLIENTS, 1, 256 - CLIENTS), "clients-12", 0.5)
    yield Case("connections-256-busy", partial(crowd, 8, 32, 0), "clients-12", 0.5)
    yield Case("clients-64", partial(crowd, 64, 1, 0), "clients-12", 0.5)
    yield Case("idle-cpu", idle_cpu, limit=0.1)
    yield Case("idle-gpu", idle_gpu, limit=0)
    for problem, power in product(PROBLEMS, (12, 18) if settings.quick else range(12, 25, 2)):
        yield Case(f"worth-{problem}-2^{power}", partial(worth, problem, 1 << power), "own core")
    yield from neighbour_cases(True)
    yield Case("call-graphs", partial(call, "host", False), own_graph)
    yield Case("clients-12-graphs", partial(clients_12_no_mps, "host", False), no_mps, 80)
    yield Case("chains-26-graphs", partial(chains_26, CLIENTS, False, "any"), one_by_one, 1.0)
    yield from neighbour_cases(False)


def measured(case: Case, rig: Rig) -> Record:
    rig.notes = []
    try:
        found = case.measure(rig)
    except SkippedError as error:
        return {"skipped": str(error)}
    except (BenchError, OSError) as error:
        rig.stop_daemon()  # it may be the cause, so the next case gets a new one
        return {"error": str(error)}
    peer_name = case.peer_name if found.get("peer") else None
    return found | {"peer_name": peer_name, "notes": rig.notes}


def run_cases(group: str, known: Iterator[Case], settings: Settings, report: Report) -> None:
    wanted = [case for case in known if settings.wants(case.name)]
    if not wanted:
        return
    try:
        card = ask_card("name") if settings.backend == "cuda" else "the CPU back end"
    except SkippedError as error:
        raise SkippedError("there is no GPU; --backend cpu runs these without peers") from error
    rig = Rig(settings)
    report.heading()
    try:
        for case in wanted:
            start = time.monotonic()
            record = record_of(case.name, card=card, target=case.target, limit=case.limit)
            record |= measured(case, rig)
            record |= {"quick": settings.quick, "took_s": round(time.monotonic() - start, 2)}
            report.add(group, [record])
    finally:
        rig.stop_daemon()


def run(settings: Settings, report: Report) -> None:
    run_cases("requests", cases(settings), settings, report)
