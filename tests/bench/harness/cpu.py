"""The CPU back end's cases, which cpu/run.py measures."""

import json
import os
import subprocess
import sys

from .report import Report, record_of
from .settings import BENCH, BenchError, Settings

SECONDS = 300


def run(settings: Settings, report: Report) -> None:
    if settings.patterns and not any(p.startswith(("cpu", "*")) for p in settings.patterns):
        return
    command = [sys.executable, str(BENCH / "cpu" / "run.py"), "--json"]
    environment = os.environ | {"GPUREDUCE_BIN": str(settings.bin)}
    try:
        done = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, timeout=SECONDS, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise BenchError(f"cpu/run.py did not end in {SECONDS} s") from error
    records = [record_of("") | json.loads(line) for line in done.stdout.splitlines()]
    report.heading()
    for record in records:
        if settings.wants(record["case"]):
            report.add("cpu", [record])
    if done.returncode and not any(record.get("error") for record in records):
        raise BenchError(f"cpu/run.py ended with status {done.returncode}")
