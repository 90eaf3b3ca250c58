#!/usr/bin/env python3
"""Turns the JSON output of run.py into Markdown tables.

With --into, each table replaces the text between its two markers in those pages:

  <!-- bench:kernels -->
  <!-- /bench:kernels -->

The tables are kernels, shapes, tables, keys, lookups, sweep, requests, bounds, neighbour, worth,
python, pytorch, persistence and cpu. One without records keeps its old text, and so does a summary
that lacks any of its cases: those are headline-kernels, headline-requests and break-even. A case
that failed or is short of its target is shown as it is.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median

from harness import headlines, shapes, sweep
from harness.markdown import amount, comparison, notes, optional, table
from harness.report import Record, figure, is_short, read_records, share, timed_once

BOUNDS = ("call-beside-", "connections-", "clients-64", "idle-")
WORST_SHOWN = 10


def kernels_table(records: list[Record]) -> str:
    extras = {"of copy rate": share, "plan built in, µs": optional("plan_us"), "notes": notes}
    return comparison(records, extras)


def device_table(records: list[Record]) -> str:
    return comparison(records, {"of copy rate": share, "notes": notes})


def pytorch_table(records: list[Record]) -> str:
    memory = {"peak MiB": optional("ours_mib"), "peer's": optional("peer_mib")}
    return comparison(records, memory | {"notes": notes})


def caveat_counts(records: list[Record]) -> str:
    once = [side for record in records for side in timed_once(record)]
    return (
        f"Cases that fit the L2 cache: {sum(bool(r.get('fits_cache')) for r in records)}."
        f" Figures that are single timings: {once.count('ours')} of ours,"
        f" and {once.count('peer')} of the peer's."
    )


def caveats_by_family(records: list[Record]) -> str:
    def where(applies: Callable[[Record], object]) -> str:
        counts = Counter(record["family"] for record in records if applies(record))
        return ", ".join(f"{count} of `{family}`" for family, count in counts.items()) or "none"

    return (
        f"- Shapes that fit the L2 cache: {where(lambda r: r.get('fits_cache'))}.\n"
        f"- Our figures that are single timings: {where(lambda r: 'ours' in timed_once(r))}.\n"
        f"- The peer's that are: {where(lambda r: 'peer' in timed_once(r))}."
    )


def family_row(records: list[Record]) -> list[str]:
    ratios = [r["ratio"] for r in records]
    floors = [r["least_share"] for r in records if r["least_share"]]
    return [
        *(records[0]["family"], str(len(records))),
        *(figure(min(ratios)), figure(median(ratios)), f"{records[0]['target']:g}"),
        share(min(records, key=lambda r: r["copy_share"])),
        f"{max(floors):.0%}" if floors else "",
        str(sum(map(is_short, records))),
    ]


def shapes_tables(records: list[Record]) -> str:
    compared = [r for r in records if r["ratio"]]
    failed = [r for r in records if r.get("error")]
    parts = []
    for seed in dict.fromkeys(r["seed"] for r in compared):
        summary = shapes.summary([r for r in compared if r["seed"] == seed])
        parts.append(f"**{'Fixed shapes' if seed is None else f'Seed {seed}'}.** {summary}")
    if compared:
        families = dict.fromkeys(r["family"] for r in compared)
        heading = ["family", "shapes", "least ratio", "median ratio", "target"]
        heading += ["least share of copy rate", "target", "short"]
        rows = (family_row([r for r in compared if r["family"] == name]) for name in families)
        parts += [table(heading, rows), caveats_by_family(compared)]
    short = sorted(filter(is_short, compared), key=lambda r: r["ratio"] / r["target"])
    if failed or short:
        parts += ["Every shape that failed or is short of a target:", device_table(failed + short)]
    return "\n\n".join(parts)


def requests_table(records: list[Record]) -> str:
    extras = {
        "p50 / p99, µs": optional("ours_p50_us", "ours_p99_us"),
        "peer's": optional("peer_p50_us", "peer_p99_us"),
        "cores: daemon / clients / peer": optional("daemon_cores", "client_cores", "peer_cores"),
    }
    return comparison(records, extras)


def bounds_table(records: list[Record]) -> str:
    return comparison(records, {"notes": notes})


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
        f" {caveat_counts(compared)}",
        "The lowest ratio for each distribution of the index and each number of columns:",
        table(["index", *map(str, sweep.WIDTHS)], least),
        "The worst points:",
        device_table(failed + compared[:WORST_SHOWN]),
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
    "shapes": shapes_tables,
    "tables": device_table,
    "keys": device_table,
    "lookups": bounds_table,
    "persistence": bounds_table,
    "sweep": sweep_tables,
    "requests": requests_table,
    "bounds": bounds_table,
    "neighbour": neighbour_table,
    "worth": worth_table,
    "python": lambda records: comparison(records, {}),
    "pytorch": pytorch_table,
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
    tables = {name: TABLES[name](own) + provenance(own) for name, own in chosen.items() if own}
    for name, summarise in headlines.TABLES.items():
        try:
            tables[name] = summarise(records)
        except headlines.MissingError as error:
            print(f"render.py: {name} is left out, as it needs {error}", file=sys.stderr)
    return tables


def splice(tables: dict[str, str], pages: list[Path]) -> None:
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    for name, text in tables.items():
        begin, end = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
        marked = re.compile(f"{begin}.*?{end}", re.S)
        if not any(map(marked.search, texts.values())):
            print(f"render.py: no page has {begin} ... {end}, so it is left out", file=sys.stderr)
        new = f"{begin}\n\n{text}\n\n{end}"
        texts = {page: new.join(marked.split(old)) for page, old in texts.items()}
    for page, text in texts.items():
        page.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", nargs="+", type=Path, help="later files replace earlier figures")
    parser.add_argument(
        "--into", nargs="+", default=[], type=Path, metavar="PAGE", help="such as README.md"
    )
    arguments = parser.parse_args()
    for page in arguments.into:
        if not page.is_file():
            parser.error(f"the page {page} does not exist")
    tables = render(read_records(arguments.results))
    if arguments.into:
        splice(tables, arguments.into)
    else:
        print("\n\n".join(f"## {name}\n\n{text}" for name, text in tables.items()))


if __name__ == "__main__":
    main()
