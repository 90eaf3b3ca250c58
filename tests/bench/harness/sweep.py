"""Scatter sum against PyTorch over shapes and index distributions, in search of cliffs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from .arena import Arena, Case, Race, describe_card, run_cases
from .device import DISTRIBUTIONS, Dtype
from .kernels import Scatter
from .report import Record, Report, figure, is_short, share
from .settings import BenchError, Settings
from .timing import BRISK

WIDTHS = (1, 3, 16, 64, 100, 256, 1024)
ENTRY_POWERS = range(3, 9)
ROW_POWERS = range(8)
QUICK = ((1, 3, 64, 1024), (3, 5, 6, 7), (1, 3, 6))
LEAST_RATIO = 0.95
MOST_GROWTH = 11  # in time, for ten times the work
SHARED_BYTES = 194 << 10  # for a block
WORST_SHOWN = 20


def case_of(name: str, scatter: Scatter, graph: Path | None = None) -> Case:
    facts = {
        "distribution": scatter.distribution,
        "width": scatter.cols,
        "entries": scatter.entries,
        "rows": scatter.rows,
    }
    build = partial(over_graph, scatter, graph) if graph else scatter
    return Case(f"sweep-{name}", LEAST_RATIO, build, facts, needs_pytorch=True)


def grid(settings: Settings) -> Iterator[Case]:
    widths, entry_powers, row_powers = (
        QUICK if settings.quick else (WIDTHS, ENTRY_POWERS, ROW_POWERS)
    )
    for n, width, r, distribution in product(entry_powers, widths, row_powers, DISTRIBUTIONS):
        fits = 10 ** max(n, r) * width * 4 <= settings.max_bytes
        # With one output row, every distribution is the same index.
        if fits and (r > 0 or distribution == "equal"):
            scatter = Scatter(10**n, width, 10**r, distribution, every_peer=False)
            yield case_of(f"{distribution}-w{width}-n1e{n}-r1e{r}", scatter)


def read_targets(path: Path) -> NDArray[np.int32]:
    try:
        targets = np.loadtxt(path, np.int32, usecols=1, ndmin=1)
    except (OSError, ValueError) as error:
        raise BenchError(f"{path} is no list of `source target` lines: {error}") from error
    if len(targets) == 0 or targets.min() < 0:
        raise BenchError(f"{path} needs at least one edge, and no negative node")
    return targets


def over_graph(scatter: Scatter, path: Path, arena: Arena) -> Race:
    return scatter.over(arena, arena.device.upload("index", Dtype.I32, read_targets(path)))


def graphs(settings: Settings) -> Iterator[Case]:
    for path in settings.graphs:
        targets = read_targets(path)
        name = path.name.partition(".")[0]
        for width in WIDTHS:
            scatter = Scatter(len(targets), width, int(targets.max()) + 1, name, every_peer=False)
            if max(scatter.entries, scatter.rows) * width * 4 <= settings.max_bytes:
                yield case_of(f"{name}-w{width}", scatter, path)


def cliffs(records: list[Record]) -> list[tuple[Record, Record]]:
    """Pairs past the cache where ten times the entries, rows or both take too much longer."""
    points = {(r["distribution"], r["width"], r["entries"], r["rows"]): r for r in records}
    found = []
    for (distribution, width, entries, rows), small in points.items():
        for more_entries, more_rows in ((10, 1), (1, 10), (10, 10)):
            large = points.get((distribution, width, entries * more_entries, rows * more_rows))
            past_cache = small["least_bytes"] > small["cache_bytes"]
            if large and past_cache and large["ours"] > MOST_GROWTH * small["ours"]:
                found.append((small, large))
    return found


def outgrown(small: Record, large: Record) -> str:
    """The fast memory that holds the output of the first point but not that of the second."""
    before, after = (4 * r["width"] * r["rows"] for r in (small, large))
    # The L2 cache is two halves, and what all SMs use lies in both.
    levels = {"the L2 cache": small["cache_bytes"] // 2, "shared memory": SHARED_BYTES}
    return next((name for name, size in levels.items() if before <= size < after), "")


def least_ratios(records: list[Record]) -> dict[str, dict[int, float]]:
    """By distribution, then by width."""
    least: dict[str, dict[int, float]] = defaultdict(dict)
    for record in sorted(records, key=lambda r: -r["ratio"]):
        least[record["distribution"]][record["width"]] = record["ratio"]
    order = sorted(least, key=lambda d: DISTRIBUTIONS.index(d) if d in DISTRIBUTIONS else 99)
    return {distribution: least[distribution] for distribution in order}


def summary(records: list[Record]) -> Iterator[str]:
    compared = sorted((r for r in records if r["ratio"]), key=lambda r: r["ratio"])
    if compared:
        short = sum(map(is_short, compared))
        middle = median(r["ratio"] for r in compared)
        yield f"{len(compared)} points, median ratio {middle:.2f}, {short} below {LEAST_RATIO}"
        yield f"{'least ratio, width':<20}" + "".join(f"{width:>7}" for width in WIDTHS)
        for distribution, least in least_ratios(compared).items():
            yield f"{distribution:<20}" + "".join(f"{figure(least.get(w)):>7}" for w in WIDTHS)
        yield f"{'worst points':<34}{'ours':>8}{'peer':>8}{'ratio':>7}{'copy':>6}"
    for r in compared[:WORST_SHOWN]:
        times = f"{figure(r['ours']):>8}{figure(r['peer']):>8}"
        yield f"{r['case']:<34}{times}{figure(r['ratio']):>7}{share(r):>6}"
    found = cliffs(records)
    yield f"{len(found)} steps past the cache take over {MOST_GROWTH} times as long"
    for small, large in found:
        step = "-".join(large["case"].split("-")[-2:])
        times = f"{figure(small['ours'])} -> {figure(large['ours'])} us"
        yield f"{small['case']} -> {step}: {times}, {large['ours'] / small['ours']:.1f} times"
    doubted = [r for r in records if r["notes"]]
    if doubted:
        yield f"{len(doubted)} points have notes; {doubted[0]['case']}: {doubted[0]['notes'][0]}"


def run(settings: Settings, report: Report) -> None:
    cases = [case for case in (*graphs(settings), *grid(settings)) if settings.wants(case.name)]
    few = len(cases) <= 2 * WORST_SHOWN
    failures = 0
    variants = defaultdict(list)
    try:
        for records in run_cases(settings, report, BRISK, cases):
            failed = any(record.get("error") for record in records)
            failures += failed
            report.add("sweep", records, show=few or (failed and failures <= WORST_SHOWN))
            for record in (r for r in records if r["ours"]):
                variants[record["variant"]].append(record)
    finally:
        for variant, records in variants.items():
            report.say(f"-- sweep of {variant}")
            report.say("\n".join(summary(records)))
        if failures:
            report.say(f"{failures} points FAILED")
        describe_card(report, "sweep")
