"""The short tables of the README and the performance page, which pick from several groups."""

from collections.abc import Callable
from statistics import median

from .markdown import amount, table
from .report import Record, figure, timed_once

KERNELS = {
    "scatter-small": ("scatter-add 16,384 rows of 64 f32 into 768", "PyTorch"),
    "scatter-large": ("scatter-add 2^22 rows of 64 f32 into 2^18", "PyTorch"),
    "scatter-large-det": ("the same, deterministic", "PyTorch's deterministic mode"),
    "scatter-skewed": ("the same, with a skewed index", "PyTorch"),
    "scatter-skewed-det": ("the same, skewed and deterministic", "PyTorch, in its worst case"),
    "sum-256m": ("sum 2^28 f32", "CUB"),
    "scan-256m": ("scan 2^28 f32", "CUB"),
    "offsets-1": ("16 split offsets, checked; launches overlap", "a plain scan, with neither"),
}
REQUESTS = {
    "call": ("one small request", "the process's own graph launch"),
    "call-socket": ("the same, on the plain socket", "the same"),
    "clients-12": ("small requests from 12 processes", "a context each, under MPS"),
    "memory-12": ("their GPU memory", "a context each"),
    "scatter-host": ("the first scatter, host to host", "PyTorch from pinned memory"),
}
PROBLEMS = {
    "sum": "sum",
    "scatter": "scatter",
    "scan": "scan",
    "lookup": "lookup in a named table",
    "histogram": "histogram",
}
HEADING = ["work", "gpureduce", "against", "ratio"]


class MissingError(Exception):
    """The records lack a ratio that a table needs. The message names the cases."""


def rows_of(records: list[Record], cases: dict[str, tuple[str, str]]) -> list[list[str]]:
    found = {record["case"]: record for record in records if record["ratio"]}
    if missing := [case for case in cases if case not in found]:
        raise MissingError(", ".join(missing))

    def row(record: Record) -> list[str]:
        work, peer = cases[record["case"]]
        once = dict.fromkeys(timed_once(record), ", timed once")
        return [
            work + (" (in the L2 cache)" if record.get("fits_cache") else ""),
            amount(record, "ours") + once.get("ours", ""),
            peer + once.get("peer", ""),
            figure(record["ratio"]),
        ]

    return [row(found[case]) for case in cases]


def kernels(records: list[Record]) -> str:
    rows = rows_of(records, KERNELS)
    ratios = [r["ratio"] for r in records if r["group"] == "shapes" and r["ratio"]]
    if not ratios:
        raise MissingError("the shapes group")
    every = f"{len(ratios)} varied shapes"
    overall = [
        [f"the median of {every}", "", "PyTorch", figure(median(ratios))],
        ["the worst of them", "", "PyTorch", figure(min(ratios))],
    ]
    return table(HEADING, overall + rows)


def break_even(records: list[Record]) -> str:
    """For each job, the smallest size from which the daemon always beats the caller's core."""

    def threshold(problem: str, key: str) -> str:
        own = [r for r in records if r.get("problem") == problem]
        if not own:
            raise MissingError(f"worth-{problem}-*")
        last_loss = max((r["elements"] for r in own if r[key] >= r["peer"]), default=0)
        wins = [r["elements"] for r in own if r["elements"] > last_loss]
        return f"{min(wins):,}" if wins else f"over {last_loss:,}"

    rows = [
        [words, threshold(problem, "ours"), threshold(problem, "device_us")]
        for problem, words in PROBLEMS.items()
    ]
    return table(["job", "data in host memory", "data on the device"], rows)


TABLES: dict[str, Callable[[list[Record]], str]] = {
    "headline-kernels": kernels,
    "headline-requests": lambda records: table(HEADING, rows_of(records, REQUESTS)),
    "break-even": break_even,
}
