#!/usr/bin/env python3
"""Turns the JSON output of run.py into Markdown tables.

With --into, each table replaces the text between its two markers in that page:

  <!-- bench:kernels -->
  <!-- /bench:kernels -->

The tables are kernels, sweep, requests, bounds, neighbour, worth and cpu. One that has no
records keeps its old text. A case that failed or is short of its target is shown as it is.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

from harness import sweep
from harness.report import Record, figure, goal, is_short, read_records, share

BOUNDS = ("call-beside-", "connections-", "clients-64", "idle-")
UNITS = {"us": " µs", "/s": "/s", "%": "%"}
WORST_SHOWN = 10


def table(heading: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    padded = (line + [""] * (len(heading) - len(line)) for line in lines)
    return "\n".join("| " + " | ".join(line) + " |" for line in padded)


def amount(record: Record, key: str) -> str:
    if record.get(key) is None:
        return ""
    return figure(record[key]) + UNITS.get(record["unit"], f" {record['unit']}")


def comparison(records: list[Record], extras: dict[str, Callable[[Record], str]]) -> str:
    def row(r: Record) -> list[str]:
        if r.get("error"):
            return [r["case"], "**failed**: " + r["error"].replace("|", "/")]
        target = goal(r).replace("<", "≤ ") + (", **not met**" if is_short(r) else "")
        ratio = figure(r["ratio"]) if r["ratio"] else ""
        common = [r["case"], amount(r, "ours"), r["peer_name"] or "", amount(r, "peer")]
        return [*common, ratio, target, *(extra(r) for extra in extras.values())]

    return table(["case", "ours", "against", "peer", "ratio", "target", *extras], map(row, records))


def optional(*keys: str) -> Callable[[Record], str]:
    return lambda r: " / ".join(figure(r[key]) for key in keys if r.get(key) is not None)


def kernels_table(records: list[Record]) -> str:
    return comparison(records, {"of copy rate": share, "plan built in, µs": optional("plan_us")})


def requests_table(records: list[Record]) -> str:
    extras = {
        "p50 / p99, µs": optional("ours_p50_us", "ours_p99_us"),
        "peer's": optional("peer_p50_us", "peer_p99_us"),
        "cores: daemon / clients / peer": optional("daemon_cores", "client_cores", "peer_cores"),
    }
    return comparison(records, extras)


def bounds_table(records: list[Record]) -> str:
    return comparison(records, {"notes": lambda r: "; ".join(r["notes"])})


def sweep_tables(records: list[Record]) -> str:
    compared = sorted((r for r in records if r["ratio"]), key=lambda r: r["ratio"])
    failed = [r for r in records if r.get("error")]
    if not compared:
        return comparison(failed, {})
    short = sum(map(is_short, compared))
    cliffs = sweep.cliffs([r for r in records if r["ours"]])
    least = (
        [distribution, *(figure(ratios.get(width)) for width in sweep.WIDTHS)]
        for distribution, ratios in sweep.least_ratios(compared).items()
    )
    steps = (
        [
            a["case"],
            b["case"].split("-", 3)[3],
            f"{b['ours'] / a['ours']:.1f}",
            sweep.outgrown(a, b),
        ]
        for a, b in cliffs
    )
    alone = sum(a["entries"] == b["entries"] or a["rows"] == b["rows"] for a, b in cliffs)
    parts = [
        f"Over {len(compared)} points the median ratio is"
        f" {median(r['ratio'] for r in compared):.2f}. Points below {sweep.LEAST_RATIO}: {short}."
        " The lowest ratio for each distribution of the index and each number of columns:",
        table(["index", *map(str, sweep.WIDTHS)], least),
        "The worst points:",
        comparison(failed + compared[:WORST_SHOWN], {"of copy rate": share}),
        "Among the points whose data does not fit the cache, these are the pairs in which ten times"
        f" the work takes over {sweep.MOST_GROWTH} times as long. There are {alone} in which only"
        f" the entries or only the rows grow, and {len(cliffs) - alone} in which both do.",
    ]
    return "\n\n".join(
        parts + ([table(["from", "to", "times", "the output outgrows"], steps)] if cliffs else [])
    )


def neighbour_table(records: list[Record]) -> str:
    def row(r: Record) -> list[str]:
        if r.get("error"):
            return [r["case"], "**failed**"]
        what = "steps of a busy job" if r["neighbour"] == "throughput" else "mean small launch"
        return [
            *(what, r["traffic"], "on" if r["resident"] else "off"),
            *(amount(r, "peer"), amount(r, "ours"), f"{r['ratio']:.0%}"),
            f"{figure(r['requests_per_s'])}/s",
            optional("requests_p50_us", "requests_p99_us")(r),
        ]

    heading = ["the other process", "traffic", "resident", "alone", "beside", "speed kept"]
    ordered = sorted(records, key=lambda r: r["case"], reverse=True)
    return table([*heading, "requests", "their p50 / p99, µs"], map(row, ordered))


def worth_table(records: list[Record]) -> str:
    """A row for each place that the job can run, and the daemon's wins in bold."""
    good = {(r["problem"], r["elements"]): r for r in records if not r.get("error")}
    sizes = sorted({elements for _, elements in good})

    def cell(record: Record | None, key: str) -> str:
        if not record:
            return "-"
        return f"**{figure(record[key])}**" if record[key] < record["peer"] else figure(record[key])

    places = {"own core": "peer", "daemon, host data": "ours", "daemon, device data": "device_us"}
    rows = (
        [problem, place, *(cell(good.get((problem, size)), key) for size in sizes)]
        for problem in dict.fromkeys(problem for problem, _ in good)
        for place, key in places.items()
    )
    return table(["job", "µs for f32 elements", *(f"{size:,}" for size in sizes)], rows)


TABLES: dict[str, Callable[[list[Record]], str]] = {
    "kernels": kernels_table,
    "sweep": sweep_tables,
    "requests": requests_table,
    "bounds": bounds_table,
    "neighbour": neighbour_table,
    "worth": worth_table,
    "cpu": lambda records: comparison(records, {}),
}


def table_name(record: Record) -> str:
    if record["case"].startswith(BOUNDS):
        return "bounds"
    family = record["case"].partition("-")[0]
    return str(family if family in {"neighbour", "worth"} else record["group"])


def provenance(records: list[Record]) -> str:
    cards = dict.fromkeys(r["card"] for r in records if r["card"])
    versions = {name: number for r in records for name, number in r.get("versions", {}).items()}
    rates = [r["copy_gb_s"] for r in records if r.get("copy_gb_s")]
    facts = [
        *cards,
        *([f"copy rate {median(rates):.0f} GB/s"] if rates else []),
        *(f"{name} {number}" for name, number in versions.items()),
        *(["short runs (`--quick`)"] if any(r.get("quick") for r in records) else []),
    ]
    return f"\n\nMeasured on {'; '.join(facts)}." if cards else ""


def render(records: list[Record]) -> dict[str, str]:
    chosen = {name: [r for r in records if table_name(r) == name] for name in TABLES}
    return {name: TABLES[name](own) + provenance(own) for name, own in chosen.items() if own}


def splice(page: str, name: str, text: str) -> str:
    begin, end = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
    page, found = re.subn(
        f"{begin}.*?{end}", lambda _: f"{begin}\n\n{text}\n\n{end}", page, flags=re.S
    )
    if not found:
        print(
            f"render.py: the page has no {begin} ... {end}; that table is left out", file=sys.stderr
        )
    return page


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", nargs="+", type=Path, help="later files replace earlier figures")
    parser.add_argument(
        "--into", type=Path, metavar="PAGE", help="such as docs/internals/benchmarks.md"
    )
    arguments = parser.parse_args()
    tables = render(read_records(arguments.results))
    if not arguments.into:
        print("\n\n".join(f"## {name}\n\n{text}" for name, text in tables.items()))
        return
    if not arguments.into.is_file():
        parser.error(f"the page {arguments.into} does not exist")
    page = arguments.into.read_text(encoding="utf-8")
    for name, text in tables.items():
        page = splice(page, name, text)
    arguments.into.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
