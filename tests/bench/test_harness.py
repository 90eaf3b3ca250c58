"""The harness itself: its workers against a daemon on the CPU, its arithmetic and its tables.

Nothing here depends on how long anything takes.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import arena, headlines, kernels, library, requests, sweep, workers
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
    cases += ",worth-histogram*12,chains-26-alone"
    results = tmp_path / "results.jsonl"
    flags = ("--backend", "cpu", "--quick", "--case-seconds", "120", "--json-file", results)
    done = script("run.py", "requests", "-k", cases, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    records = {r["case"]: r for r in map(json.loads, results.read_text().splitlines())}
    assert records.pop("memory-12")["skipped"]
    assert len(records) == 10
    for name, record in records.items():
        assert record["ours"] > 0
        assert name in done.stdout
    assert records["call"]["ours_p50_us"] <= records["call"]["ours_p99_us"]
    assert "| histogram | own core |" in script("render.py", results).stdout


def test_python_cases_give_checked_figures_on_the_cpu():
    done = script("run.py", "python", "--backend", "cpu", "--quick", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(records) == 5 and all(record["ours"] > 0 for record in records)


def test_lookup_cases_give_checked_figures_on_the_cpu(tmp_path):
    results = tmp_path / "results.jsonl"
    flags = ("--backend", "cpu", "--quick", "--case-seconds", "120", "--json-file", results)
    done = script("run.py", "lookups", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    records = [json.loads(line) for line in results.read_text().splitlines()]
    assert len(records) == 5 and all(record["ours"] > 0 for record in records)
    assert "| lookup-26-updating |" in script("render.py", results).stdout


def test_persistence_cases_give_checked_figures_on_the_cpu():
    flags = ("--backend", "cpu", "--quick", "--json", "-k", "save-*,load-*,p99-*")
    done = script("run.py", "persistence", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(records) == 7 and all(record["ours"] > 0 for record in records)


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


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_job_struct_is_the_librarys():
    claims = {"sizeof(gpureduce_job)": ctypes.sizeof(library.Job)}
    for name, _ in library.Job._fields_:
        claims[f"offsetof(gpureduce_job, {name})"] = getattr(library.Job, name).offset
    source = "".join(f'_Static_assert({ours} == {size}, "");' for ours, size in claims.items())
    header = HERE.parents[1] / "proto/include/gpureduce/types.h"
    command = ["cc", "-fsyntax-only", "-include", header, "-xc", "-"]
    subprocess.run(command, input=source.encode(), check=True)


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


def shape(name, ratio, copy_share, seed=None, **fields):
    family = {"family": name.partition("-")[0], "target": 0.97, "least_share": 0.7, "seed": seed}
    times = {"ours": 100.0, "peer": 100 * ratio, "ratio": ratio, "copy_share": copy_share}
    return record_of(name, group="shapes", unit="us", **family, **times, **fields)


SHAPES = [
    shape("rows-a", 2.0, 0.9, fits_cache=True),
    shape("rows-b", 0.5, 0.8, peer_samples=1),
    shape("rows-c", 3.0, 0.4, seed=7),
    shape("scan-a", 1.0, 0.75, ours_samples=3),
]


def test_shapes_are_summed_up_by_family_and_every_short_one_is_shown(tmp_path):
    broken = record_of("scan-b", group="shapes", error="it hung")
    text = script("render.py", write(tmp_path / "shapes", [*SHAPES, broken])).stdout
    assert "| rows | 3 | 0.50 | 2.00 | 0.97 | 40% | 70% | 2 |" in text
    assert "| scan | 1 | 1.00 | 1.00 | 0.97 | 75% | 70% | 0 |" in text
    assert "**Fixed shapes.** Over 3 shapes, the least ratio is 0.50 (`rows-b`)" in text
    assert "**Seed 7.** Over 1 shapes" in text
    assert "- Shapes that fit the L2 cache: 1 of `rows`." in text
    assert "single timings: none.\n- The peer's that are: 1 of `rows`." in text
    assert "| 0.50 | 0.97, 70%, **not met** | 80% | peer timed once |" in text
    listed = [
        name for name in "rows-a rows-b rows-c scan-a scan-b".split() if f"| {name} |" in text
    ]
    assert listed == ["rows-b", "rows-c", "scan-b"]


def test_the_sweep_counts_the_points_that_fit_the_cache_or_are_timed_once(tmp_path):
    points = [point(10**5, 2) | {"fits_cache": True}, point(10**6, 20) | {"peer_samples": 1}]
    text = script("render.py", write(tmp_path / "sweep", points)).stdout
    assert "L2 cache: 1. Figures that are single timings: 0 of ours, and 1 of the peer's." in text


def test_a_case_is_shown_with_its_caveats(tmp_path):
    times = {"ours": 4.0, "peer": 6.0, "ratio": 1.5, "unit": "us", "ours_samples": 1}
    bags = record_of("bags", group="tables", fits_cache=True, peer_is_stated=True, **times)
    text = script("render.py", write(tmp_path / "tables", [bags])).stdout
    assert text.startswith("## tables")
    assert "| fits the L2 cache; ours timed once; peer not timed in this run |" in text


def test_a_summary_is_rewritten_only_from_all_of_its_cases(tmp_path):
    assert set(headlines.KERNELS) <= {case.name for case in kernels.CASES}
    assert set(headlines.REQUESTS) <= {case.name for case in requests.cases(Settings(HERE))}
    times = {"ours": 2.0, "peer": 6.0, "ratio": 3.0, "unit": "us", "peer_samples": 1}
    timed = [record_of(name, group="kernels", **times) for name in headlines.KERNELS]
    pages = [tmp_path / "first.md", tmp_path / "second.md"]
    for page in pages:
        page.write_text("<!-- bench:headline-kernels -->old<!-- /bench:headline-kernels -->")

    done = script("render.py", write(tmp_path / "some", timed[1:] + SHAPES), "--into", *pages)
    assert "headline-kernels is left out, as it needs scatter-small" in done.stderr
    assert "-->old<!--" in pages[0].read_text()

    script("render.py", write(tmp_path / "all", timed + SHAPES), "--into", *pages)
    for text in (page.read_text(encoding="utf-8") for page in pages):
        assert "| the median of 4 varied shapes |  | PyTorch | 1.50 |" in text
        assert "| the worst of them |  | PyTorch | 0.50 |" in text
        assert "| sum 2^28 f32 | 2.00 µs | CUB, timed once | 3.00 |" in text


def test_the_break_even_size_lies_past_the_last_loss():
    records = [
        {"problem": problem, "elements": elements, "peer": 5, "ours": 9, "device_us": device_us}
        for problem in headlines.PROBLEMS
        for elements, device_us in ((10, 4), (100, 6), (1000, 4), (10000, 3))
    ]
    assert "| scan | over 10,000 | 1,000 |" in headlines.break_even(records)


def test_the_plot_is_drawn(tmp_path):
    pytest.importorskip("matplotlib", minversion="3.7")
    results = write(tmp_path / "sweep", [point(10**6, 20), point(10**7, 230)])
    assert script("plot.py", results, "-o", tmp_path / "sweep.svg").returncode == 0
    assert "a card" in (tmp_path / "sweep.svg").read_text()
