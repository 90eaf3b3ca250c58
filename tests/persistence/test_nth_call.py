"""Fails the Nth call of saving, loading and recovering, or kills the daemon there, for every N."""

import contextlib
import itertools
import signal
from collections.abc import Iterator

import numpy as np
import pytest
from host import Host
from injector import ALLOCATION, BACKEND_CALL, SYSTEM_CALL, Injector
from writers import GONE

import gpureduce

# test-nth-call sweeps these, and how often they are called depends on timing.
UNRELATED = "recvmsg sendmsg read accept4 uv_poll_start timer_create timer_settime pthread_create"
NAMES = "keyed", "array", "plan"

every_kind = pytest.mark.parametrize("kind", [ALLOCATION, SYSTEM_CALL, BACKEND_CALL])


@pytest.fixture
def faulty(host: Host) -> Iterator[Host]:
    host.injector = Injector.shared()
    host.start()
    yield host


def write(client: gpureduce.Client, version: int) -> None:
    client.create_table("keyed", width=1, keyed=True)[[version, 1000]] = [[version], [0.0]]
    client.put("array", [version], persist=True)
    client.put("plan", client.plan([version]), persist=True)


def version_of(client: gpureduce.Client, name: str) -> int:
    handle = client.open(name)
    if name == "plan":
        return int(np.argmax(client.scatter([1], handle)))
    if name == "array":
        return int(client.get(handle)[0])
    version = handle.keys()[0]
    assert handle[[version, 1000]].tolist() == [[version], [0]]
    return int(version)


def versions(host: Host) -> list[int]:
    with gpureduce.Client(host.socket, spin=False) as client:
        return [version_of(client, name) for name in NAMES]


def stop_without_leaks(host: Host) -> None:
    host.stop()
    assert list(host.injector.held) == [0, 0, 0]


@every_kind
def test_a_save_or_restore_that_fails_says_so_and_works_next_time(faulty: Host, kind: int) -> None:
    client = faulty.connect()
    for nth in itertools.count(1):
        write(client, nth)
        faulty.injector.arm(kind, nth, passed=UNRELATED)
        try:
            client.save()
            for name in NAMES:
                client.restore(name)
        except gpureduce.Error:
            assert faulty.injector.failures
        failed = faulty.injector.disarm()
        assert versions(faulty) == [nth] * 3
        client.save()
        for name in NAMES:
            client.restore(name)
        assert versions(faulty) == [nth] * 3
        assert (
            not list(faulty.state.glob("*.unfinished"))
            or faulty.injector.first_failed == b"unlinkat"
        )
        if not failed:
            break
    assert nth > 10
    stop_without_leaks(faulty)


@every_kind
def test_a_start_that_fails_loses_no_snapshot(faulty: Host, kind: int) -> None:
    write(faulty.connect(), 7)
    stop_without_leaks(faulty)
    files = {path: path.read_bytes() for path in faulty.state.iterdir()}
    for nth in itertools.count(1):
        faulty.injector.arm(kind, nth, passed=UNRELATED)
        started = faulty.try_to_start()
        failed = faulty.injector.disarm()
        if started:
            with gpureduce.Client(faulty.socket, spin=False) as client:
                for name in NAMES:
                    with contextlib.suppress(gpureduce.Damaged if failed else ()):
                        assert version_of(client, name) == 7
                    client.restore(name)
            assert versions(faulty) == [7] * 3
            faulty.stop()
        else:
            assert faulty.wait() in (1, 2) and failed
        assert list(faulty.injector.held) == [0, 0, 0], faulty.injector.first_failed
        assert files == {path: path.read_bytes() for path in faulty.state.iterdir()}
        if not failed:
            break
    assert nth > 10


@pytest.mark.parametrize("kind", [SYSTEM_CALL, BACKEND_CALL])
def test_a_kill_at_each_step_of_a_save_leaves_a_whole_snapshot(faulty: Host, kind: int) -> None:
    write(faulty.connect(), 0)
    faulty.connect().save()
    saved = [0] * 3
    for nth in itertools.count(1):
        with gpureduce.Client(faulty.socket, spin=False) as client:
            write(client, nth)
            faulty.injector.arm(kind, nth, kills=True, passed=UNRELATED)
            with contextlib.suppress(*GONE):
                client.save()
            if not faulty.injector.disarm():
                break
        assert faulty.wait() == -signal.SIGKILL
        faulty.start()
        before, saved = saved, versions(faulty)
        assert all(now in (old, nth) for old, now in zip(before, saved, strict=True))
        assert not list(faulty.state.glob("*.unfinished"))
    assert nth > 10


def test_a_kill_at_each_step_of_a_removal_brings_no_old_data_back(keeping_host: Host) -> None:
    host = keeping_host
    host.injector = Injector.shared()
    host.start()
    for nth in itertools.count(1):
        with gpureduce.Client(host.socket, spin=False) as client:
            client.put("array", [1], persist=True)
            client.save()
            client.put("array", [2])
            host.injector.arm(SYSTEM_CALL, nth, kills=True, passed=UNRELATED)
            with contextlib.suppress(*GONE):
                client.remove("array")
            if not host.injector.disarm():
                break
        host.wait()
        host.start()
        assert not host.connect().names() and not list(host.state.iterdir())
    assert nth > 3
