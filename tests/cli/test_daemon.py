"""Tests the private daemon, a missing or lost daemon, and the info, stats and bench commands."""

import contextlib
import json
import os
import re
import resource
import select
import shutil
import signal
import time
from pathlib import Path
from socket import AF_UNIX, SOCK_DGRAM, SocketType

import harness
import numpy as np
import pytest
from daemons import BACKEND, BIN, PATIENCE, serving
from harness import PROGRAM

DOWN = "# TYPE gpureduce_up gauge\ngpureduce_up 0\n"


@pytest.fixture
def alone(cli):
    """A command for which no socket is named and none exists."""
    if os.path.lexists("/run/gpureduce.sock"):
        pytest.skip("this machine has a service")
    del cli.env["GPUREDUCE_SOCKET"]
    return cli


def test_private_daemon(alone):
    printed, said = alone.run("reduce", "sum", b"1 2")
    assert printed == "3\n" and "private" in said and said.count("\n") == 1
    assert "index[0]" in alone.refusal("gather", b"1", "--index", b"1")
    assert os.listdir(alone.env["XDG_RUNTIME_DIR"]) == []


def test_private_daemon_ends_with_a_killed_command(alone):
    with alone.start("scan", "sum", np.ones(200_000)) as process:
        process.stdout.readline()
        assert b"private" in process.stderr.readline()
        process.kill()
        # The daemon shares this standard error, so it closes only once the daemon has exited.
        assert select.select([process.stderr], [], [], PATIENCE)[0]
        assert process.stderr.read() == b""
    assert os.listdir(alone.env["XDG_RUNTIME_DIR"]) == []


def test_private_daemon_does_not_speak_for_the_callers_service(alone):
    with contextlib.closing(SocketType(AF_UNIX, SOCK_DGRAM)) as manager:
        manager.bind("notify")
        alone.env["NOTIFY_SOCKET"] = f"/proc/{os.getpid()}/cwd/notify"
        alone.env |= {"WATCHDOG_USEC": "1000", "LISTEN_FDS": "1", "LISTENER": "kept"}
        with alone.start("scan", "sum", np.ones(200_000)) as process:
            process.stdout.readline()
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            if children.exists():
                inherited = Path(f"/proc/{int(children.read_text())}/environ").read_bytes()
                assert b"LISTENER=kept" in inherited
                assert not re.search(b"NOTIFY_SOCKET|WATCHDOG_|LISTEN_", inherited)
            process.communicate(timeout=PATIENCE)
        assert process.returncode == 0 and not select.select([manager], [], [], 0)[0]


def test_private_daemon_is_found_on_the_path(alone):
    moved = Path(shutil.copy(PROGRAM, ".")).resolve()
    alone.env["LD_LIBRARY_PATH"] = f"{BIN.parent}/lib:{alone.env.get('LD_LIBRARY_PATH', '')}"
    words = "reduce", "sum", b"1 2"
    assert alone.run(*words, program=moved)[0] == "3\n"
    alone.env["PATH"] = os.getcwd()
    assert "gpureduced cannot be started" in alone.refusal(*words, program=moved, status=3)


def test_private_daemon_that_fails(alone):
    alone.env["GPUREDUCE_BACKEND"] = "abacus"
    said = alone.run("reduce", "sum", b"1", status=3)[1]
    assert "abacus" in said and "failed to start" in said
    assert os.listdir(alone.env["XDG_RUNTIME_DIR"]) == []


@pytest.mark.parametrize(
    "line", ["reduce sum @a", "reduce sum - -o @a", "put a -", "ls", "stats", "bench",
             "--socket none.sock reduce sum -"]
)  # fmt: skip
def test_no_private_daemon_where_it_would_mislead(alone, line):
    said = alone.refusal(*line.split(), status=3)
    assert "info" in said and "private" not in said


def test_default_socket_alive_then_stale(alone):
    with serving() as daemon:
        alone.env["XDG_RUNTIME_DIR"] = str(daemon.path.parent)
        assert alone("reduce", "sum", b"1 2") == "3\n"
        daemon.stop(signal.SIGKILL)
        assert "private" not in alone.refusal("reduce", "sum", b"1 2", status=3)
        assert "has exited" in alone.refusal("info", status=3)


def test_lost_daemon(cli):
    words = "stats", "--watch", "--interval", 0.05
    with serving() as daemon, cli.start("--socket", daemon.path, *words) as watch:
        watch.stdout.readline()
        daemon.stop(signal.SIGKILL)
        watch.communicate(timeout=PATIENCE)
        assert watch.returncode == 3


def wait_for_text(path, text):
    deadline = time.monotonic() + PATIENCE
    while text not in (found := path.read_text() if path.exists() else ""):
        assert time.monotonic() < deadline, found
        time.sleep(0.01)
    return found


def test_a_watch_for_a_collector_outlives_the_daemon(cli):
    path, file = Path(cli.env["XDG_RUNTIME_DIR"], "watched.sock"), Path("metrics.prom")
    words = "--socket", path, "stats", "--watch", "--interval", 0.02, "--prometheus", "-o", file
    with cli.start(*words) as watch:
        try:
            for number in signal.SIGKILL, signal.SIGTERM:
                assert wait_for_text(file, "_up 0") == DOWN
                with serving("--socket", path) as daemon:
                    assert "gpureduce_names 0" in wait_for_text(file, "_up 1")
                    daemon.stop(number)
            assert wait_for_text(file, "_up 0") == DOWN
        finally:
            watch.kill()
        assert 1 <= watch.stderr.read().count(b"trying again") <= 3


@pytest.mark.parametrize("watch", [[], ["--watch", "--count", 2, "--interval", 0.01]])
def test_a_collectors_file_shows_a_missing_daemon(cli, watch):
    words = "stats", "--prometheus", "-o", "metrics.prom", *watch
    cli(*words)
    assert "gpureduce_up 1" in Path("metrics.prom").read_text()
    cli.refusal("--socket", "none.sock", *words, status=3)
    assert Path("metrics.prom").read_text() == DOWN


@pytest.mark.parametrize(
    ("words", "largest"),
    [
        (["scatter", "sum", b"1 2", "--index", f"0 {2**28}".encode()], 2**28),
        (["scatter", "sum", b"1 2", "--index", f"0 {2**33}".encode()], 2**33),
        (["bincount", f"{2**28}".encode()], 2**28),
        (["histogram", b"1 2", "--bins", 2**28], None),
    ],
)
def test_a_result_past_the_limit_is_refused_before_its_memory_is_filled(cli, words, largest):
    def forbid_large_files():
        # Shared memory counts as a file, so the attempt to make it would fail in another way.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, 1 << 24))

    with serving("--max-pinned-bytes", "64M") as daemon:
        said = cli.refusal("--socket", daemon.path, *words, preexec_fn=forbid_large_files)
    assert "--max-pinned-bytes" in said or "this host has" in said
    assert not largest or f"largest index, {largest}" in said


def test_info(cli, socket):
    info = json.loads(cli("info", "--json"))
    assert (info["backend"], info["socket"]) == (BACKEND, socket)
    assert re.search(rf"^backend +{BACKEND}$", cli("info"), re.M)


def test_info_diagnoses(alone):
    assert "gpureduced &" in alone.refusal("info", status=3)
    assert "gpureduced --socket a.sock" in alone.refusal("--socket", "a.sock", "info", status=3)
    assert "not a socket" in alone.refusal("--socket", b"", "info", status=3)
    said = alone.refusal("--socket", "s" * 200, "info", status=3)
    assert "200 bytes" in said and "Start a daemon" not in said


def test_info_diagnoses_permission(cli):
    user = harness.as_another_user(cli) if os.getuid() == 0 else {}
    with serving() as daemon:
        words = "--socket", daemon.path, "info"
        daemon.path.chmod(0o060)
        if user:
            daemon.path.parent.chmod(0o700)
            assert "namei -l" in cli.refusal(*words, status=3, **user)
            daemon.path.parent.chmod(0o755)
        assert "usermod -aG" in cli.refusal(*words, status=3, **user)


def test_stats_formats(cli):
    def reductions():
        wanted = "gpureduce_jobs_total", {"operation": "reduce"}
        series = json.loads(cli("stats", "--json"))
        return sum(one["value"] for one in series if (one["name"], one["labels"]) == wanted)

    before = reductions()
    cli("reduce", "sum", b"1")
    assert reductions() == before + 1
    assert re.search(rf'^jobs_total{{operation="reduce"}} +{before + 1}$', cli("stats"), re.M)
    rounds = cli("stats", "--watch", "--count", 2, "--interval", 0.01).split("\n\n")
    assert ["/s\n" in text for text in rounds] == [False, True]
    assert (
        len(cli("stats", "--watch", "--count", 3, "--interval", 0.01, "--json").splitlines()) == 3
    )


def test_stats_for_prometheus_with_an_odd_label(cli):
    # A client's label is its program's name.
    odd = Path('a"\\\n\x1b[2J}').resolve()
    odd.symlink_to(PROGRAM)
    cli("reduce", "sum", b"1")
    for options in ([], ["--json"], ["--prometheus"]):
        text = cli("stats", *options, program=odd)
        assert 'a\\"\\\\' in text and "\x1b" not in text

    families = []
    label = r'\w+="([^"\\]|\\["\\n])*"'
    for line in text.splitlines():
        if match := re.fullmatch(r"# TYPE (\w+) (counter|gauge|summary|histogram)", line):
            families.append(match[1])
        else:
            name = families[-1] + "(_bucket|_sum|_count)?"
            assert re.fullmatch(rf"{name}({{{label}(,{label})*}})? [-+.\de]+", line)
    assert len(families) == len(set(families)) and "# TYPE gpureduce_job_seconds summary" in text


@pytest.mark.parametrize("path", ["rings", "socket"])
def test_bench(cli, path):
    words = ["bench", "--clients", 3, "--depth", 4, "--size", 1000, "--seconds", 0.05]
    result = json.loads(cli(*words, "--json", *["--no-rings"] * (path == "socket")))
    assert (result["path"], result["clients"], result["depth"]) == (path, 3, 4)
    assert result["requests"] >= 12 and 0 < result["p50_us"] <= result["p99_us"]
    assert result["rate"] == pytest.approx(result["requests"] / result["seconds"], rel=0.01)


def test_bench_reports_a_refused_client(cli):
    with serving("--max-pinned-bytes-per-connection", "8M") as daemon:
        said = cli.refusal("--socket", daemon.path, "bench", "--clients", 2, "--size", 10**7)
        assert "client 1" in said and "pinned" in said


def test_operations_stream_npy_inputs_that_cannot_be_pinned(cli, random):
    x, index = random.integers(-9, 9, 2_200_001), random.integers(5, size=2_200_001)
    with serving("--max-pinned-bytes-per-connection", "2M") as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        sums = cli.array("scatter", "sum", x, "--index", index)
        counts = cli.array("histogram", x.astype(float), "--bins", 4)
    assert sums.tolist() == [x[index == group].sum() for group in range(5)]
    assert counts.tolist() == np.histogram(x, 4)[0].tolist()
