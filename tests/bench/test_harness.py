"""The harness itself: its workers against a daemon on the CPU, its arithmetic and its tables.

Nothing here depends on how long anything takes.
"""

import ctypes
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import arena, library, requests, sweep, workers
from harness.report import record_of
from harness.rig import Rig
from harness.settings import BenchError, Settings, find_bin

HERE = Path(__file__).parent


def script(name, *arguments):
    command = [sys.executable, HERE / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)


def point(entries, us, peer=100.0):
    shape = {"distribution": "uniform", "width": 64, "entries": entries, "rows": 10}
    sizes = {"least_bytes": entries * 256, "cache_bytes": 50 << 20, "copy_share": 0.5}
    times = {"ours": us, "peer": peer, "ratio": peer / us, "unit": "us", "target": 0.95}
    return record_of(f"sweep-{entries}", group="sweep", card="a card", **shape, **sizes, **times)


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_request_cases_give_checked_figures_on_the_cpu(tmp_path):
    cases = "call,call-prepared,call-socket,scatter-host,call-beside-stream,memory-12,worth-s*12"
    cases += ",worth-histogram*12"
    results = tmp_path / "results.jsonl"
    flags = ("--backend", "cpu", "--quick", "--case-seconds", "120", "--json-file", results)
    done = script("run.py", "requests", "-k", cases, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    records = {r["case"]: r for r in map(json.loads, results.read_text().splitlines())}
    assert records.pop("memory-12")["skipped"]
    assert len(records) == 9
    for name, record in records.items():
        assert record["ours"] > 0
        assert name in done.stdout
    assert records["call"]["ours_p50_us"] <= records["call"]["ours_p99_us"]
    assert "| histogram | own core |" in script("render.py", results).stdout


def test_a_failing_case_is_reported_and_the_run_goes_on():
    flags = ("--backend", "cpu", "--quick", "--json", "--daemon-flags=--max-pinned-bytes 3M")
    done = script("run.py", "requests", "-k", "scatter-host,call-graphs", *flags)
    refused, served = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1
    assert "pinned" in refused["error"]
    assert served["ours"] > 0


def test_a_worker_that_refuses_its_arguments_says_why():
    start = workers.program(find_bin() / "bench-client", ("median", 4096, "core"), {})
    with pytest.raises(BenchError, match="the problem is median"), workers.team(start, 1, 120):
        pass


def test_a_child_that_dies_keeps_its_earlier_results():
    def results():
        yield 1
        os._exit(3)

    source = arena.in_child(results(), 120)
    assert next(source) == 1
    with pytest.raises(BenchError, match="status 3"):
        next(source)


def test_percentiles_weigh_each_worker_by_its_requests():
    def answer(requests, ns):
        return {
            "requests": requests,
            "finish_ns": 10**9,
            "cpu_ns": 10**9,
            "quantiles_ns": [ns] * 11,
        }

    outcome = workers.Outcome.of([answer(980, 1000), answer(10, 50_000), answer(10, 9000)], 0)
    assert (outcome.p50_us, outcome.p99_us, outcome.max_us) == (1, 9, 50)
    assert (outcome.rate, outcome.client_cores) == (1000, 3)


def test_only_steps_past_the_cache_count_as_cliffs():
    points = [point(10**5, 1), point(10**6, 20), point(10**7, 230), point(10**8, 2400)]
    assert sweep.cliffs(points) == [(points[1], points[2])]


def test_the_job_struct_is_the_librarys():
    abi = pytest.importorskip("gpureduce._abi")
    assert ctypes.sizeof(library.Job) == ctypes.sizeof(abi.Job)
    for name, _ in library.Job._fields_:
        assert getattr(library.Job, name).offset == getattr(abi.Job, name).offset


def team_that_errs_in(wrong_run):
    runs = iter(range(1000))

    def run(*_):
        if next(runs) == wrong_run:
            raise BenchError("a wrong answer")
        return workers.Outcome(1, 1, 100, 100, 100, 1)

    return SimpleNamespace(run=run)


def rig_of(monkeypatch, ours, theirs):
    monkeypatch.setattr(requests, "pytorch_team", lambda *_: nullcontext(theirs))
    monkeypatch.setattr(Rig, "clients", lambda *_, **__: nullcontext(ours))
    monkeypatch.setattr(Rig, "with_daemon_time", lambda _, run: run())
    return Rig(Settings(HERE))


@pytest.mark.parametrize("wrong_run", [3, requests.TURNS + 3])
def test_our_wrong_answer_fails_a_case_that_takes_turns(monkeypatch, wrong_run):
    rig = rig_of(monkeypatch, team_that_errs_in(wrong_run), team_that_errs_in(None))
    with pytest.raises(BenchError, match="a wrong answer"):
        requests.scatter_host("", rig)


def test_the_peers_wrong_answer_leaves_our_figure(monkeypatch):
    rig = rig_of(monkeypatch, team_that_errs_in(None), team_that_errs_in(3))
    record = requests.scatter_host("", rig)
    assert (record["ours"], record["peer"]) == (100, None)
    assert rig.notes == ["peer FAILED: a wrong answer"]


def test_tables_replace_their_markers_and_show_what_fell_short(tmp_path):
    timed = {"group": "kernels", "unit": "us", "peer": 6.0, "target": 1.5}
    old = write(tmp_path / "old", [record_of("slow", ours=2.0, ratio=3.0, **timed)])
    broken = record_of("broken", group="kernels", error="wrong in 1 of 4 elements")
    new = [record_of("slow", ours=5.0, ratio=1.2, **timed), broken, point(10**6, 200)]
    page = tmp_path / "page.md"
    kept = "<!-- bench:cpu -->\nkept\n<!-- /bench:cpu -->\n"
    page.write_text(
        f"{kept}<!-- bench:kernels -->\nstale\n<!-- /bench:kernels -->\n"
        "<!-- bench:sweep --><!-- /bench:sweep -->\n"
    )
    assert script("render.py", old, write(tmp_path / "new", new), "--into", page).returncode == 0
    text = page.read_text(encoding="utf-8")
    assert text.startswith(kept)
    assert "stale" not in text
    assert "| slow | 5.00 µs |  | 6.00 µs | 1.20 | 1.5, **not met** |" in text
    assert "**failed**: wrong in 1 of 4 elements" in text
    assert "Points below 0.95: 1." in text


def test_the_plot_is_drawn(tmp_path):
    pytest.importorskip("matplotlib", minversion="3.7")
    results = write(tmp_path / "sweep", [point(10**6, 20), point(10**7, 230)])
    assert script("plot.py", results, "-o", tmp_path / "sweep.svg").returncode == 0
    assert "a card" in (tmp_path / "sweep.svg").read_text()
