"""Quotas, and clients that stall or do not read their replies."""

import contextlib
import os
import re
import resource
import signal
import socket
import struct
import time

import pytest
from daemons import ROOT, clean_environment
from wire import Refused, eventually, memfd, needs_root, refused, sum_job, total


def take_plan(client, index):
    return client.call("plan", index=index, groups=1)


TAKERS = {
    "buffers": ("3", lambda client, _: client.zeros(1)),
    "pinned-bytes": ("2200K", lambda client, _: client.register(1 << 20)),
    "device-bytes": ("2M", lambda client, _: client.call("allocate", bytes=1 << 20)),
    "plans": ("2", take_plan),
    "prepared-jobs": ("2", lambda client, x: client.call("prepare", jobs=[sum_job(x)])),
}


@pytest.mark.parametrize("scope", ["", "-per-user", "-per-connection"])
def test_each_limit_refuses_by_name_and_is_refunded(start, scope):
    for name, (limit, take) in TAKERS.items():
        flag = f"--max-{name}{scope}"
        daemon = start(flag, limit)
        for _ in range(2):
            client = daemon.connect()
            eventually(lambda c=client: c.live() == {"connections": 1, "descriptors": 1})
            x = client.vector([0])
            take(client, x)
            take(client, x)
            with refused("limit", f"{flag} is"):
                take(client, x)
            assert client.sum(x) == 0
            client.close()
        assert daemon.stop() == 0


def unshared_limits(daemon):
    return re.findall(
        r"one uid can take all of (\S+) .* because \1-per-user", daemon.log.read_text()
    )


def test_a_limit_that_one_uid_could_use_up_is_warned_of(start):
    lowered = {f"--max-{name}-bytes": "2M" for name in ("pinned", "device")}
    for name in "connections", "descriptors", "buffers", "plans", "prepared-jobs", "requests":
        lowered[f"--max-{name}"] = "100"
    flags = [f"{flag}={value}" for flag, value in lowered.items()]
    # An operator who gives one uid everything on purpose is not warned.
    chosen = [f"{flag}-per-user={value}" for flag, value in lowered.items()]
    for given, warned in (
        ([], []),
        (flags, lowered),
        (flags + chosen, []),
        (["--max-plans=4097"], []),
    ):
        daemon = start(*given)
        assert sorted(unshared_limits(daemon)) == sorted(warned)
        daemon.stop()


def test_the_manuals_settings_leave_room_for_a_second_uid(start):
    manual = (ROOT / "docs/service.md").read_text()
    settings = dict(re.findall(r"^(GPUREDUCE_MAX_\w+)=(\w+)$", manual, re.M))
    daemon = start(env=clean_environment(**settings))
    limits = {
        (stat["labels"]["resource"], stat["labels"]["scope"]): stat["value"]
        for stat in daemon.connect().pages("stats", "stats")
        if stat["name"] == "gpureduce_limit"
    }
    assert limits["device_bytes", "user"] < limits["device_bytes", "daemon"] == 4 << 30
    assert limits["pinned_bytes", "user"] < limits["pinned_bytes", "daemon"]
    assert unshared_limits(daemon) == []


@needs_root
def test_one_uid_at_its_limit_leaves_room_for_another(start):
    daemon = start("--socket-mode=0666", "--max-device-bytes-per-user=1K")
    creator = daemon.connect(61001)
    creator.put("t", [0] * 128)
    creator.close()
    with refused("limit", "uid 61001 holds 1024"):
        daemon.connect(61001).zeros(1)
    assert daemon.connect(61002).zeros(128)


def test_memory_can_be_taken_again_as_soon_as_it_is_released(start):
    client = start("--max-pinned-bytes=64M", "--max-device-bytes=1M").connect()
    fd = memfd(64 << 20)
    for _ in range(5):
        client.send("release", buffer=client.call("register", [fd])["buffer"])
    for _ in range(20):
        client.send("release", buffer=client.call("allocate", bytes=1 << 20)["buffer"])
    assert client.counters()["errors_total"] == 0


def test_huge_sizes_are_refused_before_a_page_is_touched(client):
    for size in 1 << 45, 2**63 - 1:
        fd = memfd(size)
        with refused("limit", "--max-pinned-bytes"):
            client.call("register", [fd])
        assert os.fstat(fd).st_blocks == 0
    with refused("limit", "--max-device-bytes"):
        client.call("allocate", bytes=2**64 - 1)


@pytest.mark.parametrize(
    ("flags", "buffers", "scratch"),
    [
        (["--max-device-bytes=1G"], "1024 MiB", "256 MiB"),
        (["--max-device-bytes=1M"], "1 MiB", "64 MiB"),
        (["--max-device-bytes=1G", "--max-scratch-bytes=2G"], "1024 MiB", "2048 MiB"),
    ],
)
def test_the_caps_on_device_memory_are_stated(start, flags, buffers, scratch):
    log = start(*flags).log.read_text()
    assert f"up to {buffers} for buffers" in log and f"plus {scratch} for scratch" in log


def test_the_default_limits_of_the_cpu_back_end_fit_the_host(start):
    daemon = start(
        "--backend=cpu", "--max-pinned-bytes-per-user=64T", "--max-pinned-bytes-per-connection=64T"
    )
    buffers, scratch = (
        int(size) << 20 for size in re.findall(r"(\d+) MiB", daemon.log.read_text())
    )
    with refused("limit", "--max-pinned-bytes is") as refusal:
        daemon.connect().call("register", [memfd(1 << 45)])
    pinned = int(re.findall(r" is (\d+)", str(refusal.value))[0])
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert buffers > 0 and scratch > 0 and pinned + buffers + scratch < 0.9 * host


def test_a_cap_on_device_memory_bounds_scratch_too(start):
    client = start("--max-device-bytes=1M").connect()
    rows = 1 << 25
    index = [client.register(4 * rows)[0], 0, "i32", rows, 1]
    out = [client.register(8 * rows)[0], 0, "f64", rows, 1]
    with refused("limit", f"--max-scratch-bytes is {64 << 20}"):
        client.call("job", operation="scatter", op="var", x=index, index=index, out=out)
    assert client.sum(client.vector([20, 22])) == 42


def test_the_defaults_admit_256_connections(daemon):
    clients = [daemon.connect() for _ in range(256)]
    assert [c.sum(c.vector([i, 1])) for i, c in enumerate(clients)] == list(range(1, 257))


@pytest.mark.parametrize("flag", ["--max-connections", "--max-connections-per-user"])
def test_a_connection_too_many_is_told_why(start, flag):
    daemon = start(flag, "2")
    first, second = daemon.connect(), daemon.connect()
    with refused("limit", f"{flag} is 2"):
        daemon.connect()
    first.close()
    eventually(lambda: second.counters()["connections"] == 1)
    assert daemon.connect().hello


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))


def test_quotas_run_out_before_the_processs_descriptors(start):
    daemon = start(preexec_fn=few_descriptors)
    witness = daemon.connect()
    silent = [daemon.connect(hello=False) for _ in range(450)]
    assert "--max-descriptors-per-user is 150" in silent[-1].receive()[2]["message"]
    with refused("limit", "--max-descriptors"):
        witness.register(8)
    for client in silent:
        client.close()

    def admitted():
        with contextlib.suppress(Refused, EOFError, ConnectionError):
            return daemon.connect().hello

    eventually(admitted)
    assert len(daemon.log.read_text().splitlines()) < 150, "the log is rate-limited"


def test_a_connection_has_a_limit_on_descriptors_of_its_own(start):
    daemon = start("--max-descriptors-per-connection=1")
    client, other = daemon.connect(), daemon.connect()
    with refused("limit", "--max-descriptors-per-connection is 1"):
        client.register(8)
    assert other.sum(other.zeros(2)) == 0


def test_a_full_queue_pushes_back_and_loses_nothing(start):
    client = start("--max-requests-per-connection=2").connect()
    x = client.vector(range(1000))
    sent = [client.send("job", **sum_job(x)) for _ in range(100)]
    stats = client.call("stats")["stats"]
    assert next(s["value"] for s in stats if s["name"] == "gpureduce_requests") < 2
    assert {total(client.wait(number)) for number in sent} == {499500}


def test_a_client_that_never_says_hello_is_dropped(start):
    daemon = start("--hello-ms=50")
    daemon.connect(hello=False).await_end()
    assert "--hello-ms" in daemon.log.read_text()


def test_a_client_that_never_reads_is_dropped(start):
    daemon = start("--unread-ms=50")
    client = daemon.connect()
    with pytest.raises(ConnectionError):
        while True:
            client.send("stats")
    assert "--unread-ms" in daemon.log.read_text()


def test_a_client_that_reads_late_gets_every_reply(client):
    client.socket.settimeout(0.3)
    sent = []
    with contextlib.suppress(TimeoutError):
        while True:
            sent.append(client.send("stats"))
    client.socket.settimeout(60)
    assert [client.receive()[1] for _ in sent] == sent


@contextlib.contextmanager
def lingering_socket():
    """A socket whose last close() blocks for as long as this context lasts."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender = socket.create_connection(listener.getsockname())
        with listener.accept()[0]:
            sender.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    sender.send(bytes(1 << 16))
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
            yield sender


@contextlib.contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_a_client_that_submits_faster_than_it_is_answered_is_not_dropped(start):
    """As on one core, the two take turns, and the socket holds more requests than replies."""
    daemon = start("--unread-ms=50")
    client = daemon.connect()
    job = {"operation": "copy", "x": client.zeros(32), "out": [None, 0, "i64", 32, 1]}
    sent, answered = [], []
    client.socket.setblocking(False)
    for _ in range(20):
        with stopped(daemon):
            with contextlib.suppress(BlockingIOError):
                while True:
                    answered.append(client.receive()[1])
            with contextlib.suppress(BlockingIOError):
                while True:
                    sent.append(client.send("job", **job))
        time.sleep(0.02)
    time.sleep(0.2)
    client.socket.settimeout(60)
    answered += [client.receive()[1] for _ in sent[len(answered) :]]
    assert sorted(answered) == sent


@pytest.mark.parametrize("place", ["alone", "surplus", "unread", "empty packet"])
def test_a_descriptor_that_is_slow_to_close_stalls_no_one(start, place):
    daemon = start()
    client, witness = daemon.connect(), daemon.connect()
    with lingering_socket() as slow:
        with stopped(daemon), slow:  # so that the daemon's copy is the last
            if place in ("unread", "empty packet"):
                client.socket.send(b"\xc1")
            if place == "empty packet":
                socket.send_fds(client.socket, [b""], [slow.fileno()])
            else:
                client.send("register", [0] * 8 * (place == "surplus") + [slow.fileno()])
        if place == "alone":
            assert "not a memfd" in client.receive()[2]["message"]
        else:
            client.await_end()
        eventually(lambda: witness.counters()["descriptors"] == 1 + (place == "alone"))
        assert witness.sum(witness.vector([20, 22])) == 42


@needs_root
def test_refused_connections_keep_no_other_uid_out(start):
    daemon = start("--socket-mode=0666", preexec_fn=few_descriptors)
    with lingering_socket() as slow:
        with stopped(daemon), slow:
            crowd = [daemon.connect(61001, hello=False) for _ in range(450)]
            for client in crowd:
                client.send("hello", [slow.fileno()] if client is crowd[200] else [], version=1)
        other = daemon.connect(61002)
        assert other.sum(other.vector([20, 22])) == 42
    assert "cannot accept" not in daemon.log.read_text()


def test_descriptors_without_room_are_never_taken_in(start):
    daemon = start("--max-descriptors-per-user=9", preexec_fn=few_descriptors)
    clients = [daemon.connect() for _ in range(9)]
    with stopped(daemon):
        for client in clients:
            client.send("register", [0] * 250)
    for client in clients:
        client.await_end()
    assert "--max-descriptors-per-user is 9" in daemon.log.read_text()
    assert "no room for its descriptor" not in daemon.log.read_text()
