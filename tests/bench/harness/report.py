"""Results as a table and as JSON lines, written as they come so that a stopped run keeps them.

A record always has the keys of REQUIRED, with null for what was not measured. A case that gave no
figure has "error" or "skipped". "target" is the least ratio, "least_share" the least share of the
copy rate, "limit" the most for "ours", and "most_mib" the most for our peak memory, "ours_mib".
"""

import json
import sys
from pathlib import Path
from typing import Any, TextIO

Record = dict[str, Any]

REQUIRED = ("case", "card", "ours", "peer", "peer_name", "unit", "ratio")
NAME_WIDTH = 34
HEADING = (
    f"{'case':<{NAME_WIDTH}}{'ours':>9}{'peer':>9} {'unit':<5}{'ratio':>7}{'target':>10}{'copy':>5}"
    f" {'':<5} against"
)


def record_of(case: str, **fields: object) -> Record:
    return dict.fromkeys(REQUIRED) | {"case": case} | fields


def figure(value: float | None) -> str:
    """Three significant digits or more, and no exponent."""
    if value is None:
        return "-"
    if value >= 100_000:
        return f"{value / 1000:.0f}k"
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def share(record: Record) -> str:
    return f"{record['copy_share']:.0%}" if record.get("copy_share") else ""


def is_short(record: Record) -> bool:
    if record.get("limit") is not None and record["ours"] is not None:
        return bool(record["ours"] > record["limit"])
    if record.get("most_mib") and record.get("ours_mib", 0) > record["most_mib"]:
        return True
    floors = (("ratio", "target"), ("copy_share", "least_share"))
    return any(
        record[key] < record[floor]
        for key, floor in floors
        if record.get(key) and record.get(floor)
    )


def goal(record: Record) -> str:
    if record.get("limit") is not None:
        return f"<{record['limit']:g}"
    ratio = f"{record['target']:g}" if record.get("target") is not None else ""
    return f"{ratio}, {record['least_share']:.0%}" if record.get("least_share") else ratio


def timed_once(record: Record) -> list[str]:
    """The sides whose figure is a single timing, and so no median."""
    return [side for side in ("ours", "peer") if record.get(f"{side}_samples") == 1]


def caveats(record: Record) -> list[str]:
    """What a reader must know to weigh the record's figures."""
    said = ["fits the L2 cache"] if record.get("fits_cache") else []
    said += [f"{side} timed once" for side in timed_once(record)]
    if record.get("peer_is_stated"):
        said.append("peer not timed in this run")
    return [*said, *record.get("notes", [])]


def remarks(record: Record) -> list[str]:
    """What the table's columns leave out."""
    said = []
    if record.get("plan_us"):
        said.append(f"plan {figure(record['plan_us'])} us")
    for side, prefix in (("ours", ""), ("peer", "peer ")):
        if record.get(f"{side}_p50_us"):
            p50, p99 = (figure(record[f"{side}_{rank}_us"]) for rank in ("p50", "p99"))
            said.append(f"{prefix}p50 {p50} p99 {p99} us")
    if record.get("ours_mib"):
        said.append(f"peak {figure(record['ours_mib'])} and {figure(record['peer_mib'])} MiB")
    if record.get("client_cores") is not None:
        said.append(f"cores {record['daemon_cores']:.2f} + {record['client_cores']:.2f}")
    return [*said, *caveats(record)]


def line_of(record: Record) -> str:
    if record.get("error"):
        return f"{record['case']:<{NAME_WIDTH}} FAILED: {record['error']}"
    if record.get("skipped"):
        return f"{record['case']:<{NAME_WIDTH}} skipped: {record['skipped']}"
    return (
        f"{record['case']:<{NAME_WIDTH}}{figure(record['ours']):>9}{figure(record['peer']):>9}"
        f" {record['unit']:<5}{figure(record['ratio']):>7}{goal(record):>10}{share(record):>5}"
        f" {'SHORT' if is_short(record) else '':<5} "
    ) + "; ".join(filter(None, [record["peer_name"], *remarks(record)]))


class Report:
    def __init__(self, json_only: bool, file: TextIO | None) -> None:
        self.json_only = json_only
        self.files = [*([sys.stdout] if json_only else []), *([file] if file else [])]
        self.records: list[Record] = []

    def say(self, text: str) -> None:
        print(text, file=sys.stderr if self.json_only else sys.stdout, flush=True)

    def heading(self) -> None:
        if not self.json_only:
            self.say(HEADING)

    def add(self, group: str, records: list[Record], show: bool = True) -> None:
        """Takes the records of one case: one for each library under test."""
        for record in records:
            record["group"] = group
            self.records.append(record)
            for file in self.files:
                print(json.dumps(record), file=file, flush=True)
        if self.json_only:
            return
        for number, record in enumerate(records):
            if number and not record.get("error"):
                shown = record | {"case": f"  {record['variant']}", "peer_name": None}
            elif len(records) > 1 and record.get("error"):
                shown = record | {"case": f"{record['case']} ({record['variant']})"}
            else:
                shown = record
            if show:
                self.say(line_of(shown))

    def of(self, group: str) -> list[Record]:
        return [record for record in self.records if record["group"] == group]


def read_records(paths: list[Path]) -> list[Record]:
    """One record a case, from files of JSON lines. A later file replaces an earlier one's figure,
    and of several libraries in one run the first counts. Skipped cases are left out."""
    latest: dict[str, Record] = {}
    for path in paths:
        found: dict[str, Record] = {}
        try:
            for line in path.read_text().splitlines():
                record = json.loads(line)
                if record["group"] and not record.get("skipped"):
                    found.setdefault(record["case"], record)
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"{path} is not the JSON output of run.py: {error!r}")
        latest |= found
    return list(latest.values())
