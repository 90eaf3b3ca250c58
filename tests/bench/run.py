#!/usr/bin/env python3
"""Times gpureduce beside its peers, after checking every result against a reference.

examples:
  run.py                                  every group
  run.py kernels -k 'scatter-*,sum-4k'    some cases
  run.py kernels --library a.so --library b.so    two builds side by side
  run.py shapes --seed 7 -k 'rows-*'      drawn shapes in place of the fixed ones
  run.py sweep --graph edges.txt --json-file sweep.jsonl
  ncu --profile-from-start off run.py kernels -k scan-256m --once

A ratio is the peer's time over ours; for a rate, ours over the peer's. Programs come from
$GPUREDUCE_BIN and libraries from ../lib beside it; the default is the build or bundle folder.
The exit status is 1 if a case failed or was wrong, and 77 if none could run.
"""

import argparse
import signal
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from harness import (
    cpu,
    kernels,
    keys,
    lookups,
    persistence,
    python_client,
    pytorch_steps,
    requests,
    shapes,
    sweep,
    tables,
)
from harness.report import Report, record_of
from harness.settings import BenchError, Settings, SkippedError, find_bin

GROUPS = {
    "kernels": kernels.run,
    "shapes": shapes.run,
    "tables": tables.run,
    "keys": keys.run,
    "pytorch": pytorch_steps.run,
    "sweep": sweep.run,
    "requests": requests.run,
    "lookups": lookups.run,
    "python": python_client.run,
    "persistence": persistence.run,
    "cpu": cpu.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)")
    add("-k", "--case", action="append", default=[], help="names or globs, with commas between")
    add("--json", action="store_true", help="print one JSON object a line, and no table")
    add("--json-file", type=Path, metavar="FILE", help="write those lines to FILE as well")
    add("--quick", action="store_true", help="a subset of the sweep, and shorter request runs")
    add("--no-peers", action="store_true", help="time only gpureduce")
    add("--case-seconds", type=float, default=30, metavar="S", help="time limit (default: 30)")
    add = parser.add_argument_group("kernels, shapes, tables, keys and sweep").add_argument
    add("--library", action="append", default=[], metavar="[NAME=]PATH", help="a build to time")
    add("--once", action="store_true", help="for a profiler: two calls, no graph and no peers")
    add("--seed", action="append", default=[], type=int, metavar="N", help="draw the shapes")
    add("--graph", action="append", default=[], type=Path, metavar="FILE", help="an edge list")
    add("--max-gib", type=float, default=4, metavar="N", help="largest swept array (default: 4)")
    add = parser.add_argument_group("requests, lookups, python and persistence").add_argument
    add("--backend", choices=("cuda", "cpu"), default="cuda", help="cpu runs without GPU peers")
    add("--daemon-flags", default="", metavar="WORDS", help="as in --daemon-flags='--spin-us 20'")
    arguments = parser.parse_args()
    for group in arguments.groups:
        if group not in GROUPS:
            parser.error(f"the group is {group!r}, but it must be one of {', '.join(GROUPS)}")
    return arguments


def settings_of(arguments: argparse.Namespace) -> Settings:
    libraries = (text.rpartition("=") for text in arguments.library)
    return Settings(
        bin=find_bin(),
        patterns=[pattern for text in arguments.case for pattern in text.split(",")],
        libraries={name or path: Path(path).resolve() for name, _, path in libraries},
        graphs=arguments.graph,
        seeds=arguments.seed,
        backend=arguments.backend,
        daemon_flags=arguments.daemon_flags.split(),
        quick=arguments.quick,
        peers=not (arguments.no_peers or arguments.once),
        once=arguments.once,
        max_bytes=int(arguments.max_gib * 2**30),
        case_seconds=arguments.case_seconds,
    )


def run_group(group: str, settings: Settings, report: Report) -> None:
    start = time.monotonic()
    try:
        GROUPS[group](settings, report)
    except SkippedError as error:
        report.add(group, [record_of(group, skipped=str(error))])
    except BenchError as error:
        report.add(group, [record_of(group, error=str(error))])
    if report.of(group):
        report.say(f"{group} took {time.monotonic() - start:.0f} s\n")


def main() -> int:
    arguments = parse_arguments()
    settings = settings_of(arguments)
    signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(128 + number)
    )  # so that MPS is stopped
    with arguments.json_file.open("w") if arguments.json_file else nullcontext() as file:
        report = Report(arguments.json, file)
        for group in arguments.groups or GROUPS:
            run_group(group, settings, report)
    if not report.records:
        print(f"run.py: no case matches {','.join(settings.patterns)}", file=sys.stderr)
        return 2
    if any(record.get("error") for record in report.records):
        return 1
    return 77 if all(record.get("skipped") for record in report.records) else 0


if __name__ == "__main__":
    sys.exit(main())
