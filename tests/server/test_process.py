"""The daemon as a process: settings, its socket, stopping, and systemd's protocols."""

import contextlib
import re
import shutil
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest
from daemons import DAEMON, PATIENCE, ROOT, clean_environment
from wire import Client, eventually, refused, sum_job, total


def run(folder, *flags, **variables):
    command = [DAEMON, "--socket", str(folder / "gpureduce.sock"), "--backend", "cpu", *flags]
    environment = clean_environment(**variables)
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=PATIENCE, check=False
    )


@pytest.mark.parametrize(
    ("flags", "variables", "words"),
    [
        (["--sokcet", "x"], {}, "no flag --sokcet"),
        (["--threads"], {}, "--threads needs a value"),
        (["--threads=-1"], {}, '--threads is "-1"'),
        (["--backend", "tpu"], {}, "auto, cuda or cpu"),
        (["--socket-mode", "0999"], {}, "--socket-mode"),
        (["--max-device-bytes", "101%"], {}, "--max-device-bytes"),
        (["--max-device-bytes", "99999999999T"], {}, "--max-device-bytes"),
        (["--ready-fd", "77"], {}, "not open"),
        ([], {"GPUREDUCE_RESIDENT": "maybe"}, 'GPUREDUCE_RESIDENT is "maybe"'),
        (["--max-captures=513"], {}, "--max-captures"),
        (["--strict-environment"], {"GPUREDUCE_MAX_PLAN": "1"}, "no setting GPUREDUCE_MAX_PLAN;"),
    ],
)
def test_a_bad_setting_is_refused_by_name(folder, flags, variables, words):
    result = run(folder, *flags, **variables)
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    assert not (folder / "gpureduce.sock").exists()


def test_a_flag_wins_over_its_variable(start):
    variables = clean_environment(GPUREDUCE_MAX_PLANS="7", GPUREDUCE_MAX_DEVICE_BYTES="1M")
    limits = start("--max-device-bytes=2MiB", env=variables).connect().hello["limits"]
    assert (limits["plans"], limits["device_bytes"]) == (7, 2 << 20)


@pytest.mark.parametrize("page", ["systemd/gpureduced.8", "docs/service.md"])
def test_the_manuals_name_every_setting(folder, page):
    flags = set(re.findall(r"^  (--[a-z-]+) ", run(folder, "--help").stdout, re.MULTILINE))
    text = (ROOT / page).read_text().replace("\\-", "-")
    assert len(flags) > 30
    assert [flag for flag in flags if "-per-" not in flag and flag not in text] == []


def test_without_a_gpu_auto_says_why_and_cuda_fails(start, folder):
    result = run(folder, "--backend", "cuda", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, bool(result.stderr)) == (1, True)
    assert not (folder / "gpureduce.sock").exists()
    daemon = start("--backend", "auto", env=clean_environment(CUDA_VISIBLE_DEVICES=""))
    hello = daemon.connect().hello
    assert hello["backend"] == "cpu"
    assert hello["reason"].startswith("no GPU is usable: ")


def test_the_socket_is_private_whatever_the_umask(start):
    assert stat.S_IMODE(start(umask=0).path.stat().st_mode) == 0o600


def test_a_live_socket_is_kept_and_a_stale_one_replaced(start, folder):
    first = start()
    result = run(folder)
    assert (result.returncode, "already listening" in result.stderr) == (1, True)
    epoch = first.connect().hello["epoch"]
    first.stop(signal.SIGKILL)
    assert first.path.exists()
    assert start().connect().hello["epoch"] != epoch


def test_a_file_at_the_sockets_path_is_left_alone(folder):
    (folder / "gpureduce.sock").write_text("precious")
    assert "not a socket" in run(folder).stderr
    assert (folder / "gpureduce.sock").read_text() == "precious"


def test_a_daemon_removes_only_its_own_socket(start):
    first = start()
    first.path.unlink()
    second = start()
    assert first.stop() == 0
    assert second.connect().hello
    second.lifeline.close()
    assert second.process.wait(PATIENCE) == 0
    assert not second.path.exists()


def test_sigterm_answers_what_was_sent(start):
    daemon = start("--drain-ms=600000")
    idle, client = daemon.connect(), daemon.connect()
    x = client.vector(range(1 << 19))
    sent = [client.send("job", **sum_job(x)) for _ in range(100)]
    assert daemon.stop() == 0
    assert {total(client.wait(number)) for number in sent} == {sum(range(1 << 19))}
    idle.await_end()
    assert not daemon.path.exists()


def test_a_client_cannot_hold_up_the_exit(start):
    daemon = start("--drain-ms=100", "--unread-ms=600000")
    client = daemon.connect()
    client.socket.settimeout(0.3)
    with contextlib.suppress(TimeoutError):
        while True:
            client.send("stats")
    assert daemon.stop() == 0


def test_an_idle_daemon_sleeps(start):
    daemon = start()
    client = daemon.connect()
    assert client.sum(client.vector([1])) == 1

    def loop_thread():
        lines = Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines()
        return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

    def stays_asleep():
        before = loop_thread()
        time.sleep(0.3)
        return "sleeping" in before[0] and loop_thread() == before

    eventually(stays_asleep)


def test_a_client_can_neither_flood_the_log_nor_forge_its_lines(start):
    daemon = start("--max-device-bytes=1M")
    client = daemon.connect(hello=False)
    client.call("hello", version=1, label="a\n<3>b\x1b[2J")
    began = time.monotonic()
    for _ in range(200):
        with refused("limit"):
            client.call("allocate", bytes=2 << 20)
    windows = 1 + (time.monotonic() - began) // 10
    lines = daemon.log.read_text().splitlines()
    assert all(line.startswith("gpureduced: ") for line in lines)
    assert 20 <= sum('"a?<3>b?[2J"' in line for line in lines) <= 20 * windows


@pytest.mark.parametrize("ours", [True, False])
def test_lines_carry_a_priority_only_for_the_journal(folder, ours):
    with (folder / "log").open("w+") as log:
        status = (folder / "log" if ours else folder).stat()
        environment = clean_environment(JOURNAL_STREAM=f"{status.st_dev}:{status.st_ino}")
        subprocess.run([DAEMON, "--sokcet"], env=environment, stderr=log, check=False)
    assert (folder / "log").read_text().startswith("<3>" if ours else "gpureduced: ")


def test_systemd_hears_of_readiness_the_watchdog_and_stopping(start, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        manager.settimeout(PATIENCE)
        variables = {"NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "300000"}
        daemon = start(env=clean_environment(**variables))
        assert manager.recv(512).startswith(b"READY=1\nSTATUS=")
        assert [manager.recv(512) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        daemon.process.terminate()
        eventually(lambda: manager.recv(512) == b"STOPPING=1")


@pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="systemd is not installed")
def test_socket_activation(folder):
    path = folder / "activated"
    command = ["systemd-socket-activate", "--seqpacket", "-l", str(path), DAEMON, "--backend=cpu"]
    command += ["--socket", str(folder / "unused")]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert b"Listening" in process.stderr.readline()
            client = Client(path)
            assert client.sum(client.vector([20, 22])) == 42
        finally:
            process.terminate()
    assert process.returncode == 0
    assert path.exists(), "the socket is systemd's to remove"
    assert not (folder / "unused").exists()
