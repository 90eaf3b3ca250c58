"""Signal handlers that raise, close the client or use it, at random moments of its calls."""

import contextlib
import gc
import os
import signal
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from probes import counter, daemon_stopped, eventually

import gpureduce

# An interrupt that lands in a finaliser written in Python is only reported, and never raised.
# Python 3.10 can also interrupt between a coroutine's call and its `await`. That coroutine has done
# nothing yet, so the warning is all that is left of it.
NEVER_AWAITED = "error" if sys.version_info >= (3, 11) else "ignore"
pytestmark = pytest.mark.filterwarnings(
    "error::pytest.PytestUnraisableExceptionWarning",
    f"{NEVER_AWAITED}:coroutine .* was never awaited",
)


@contextlib.contextmanager
def handling(handler):
    gc.collect()  # The finalisers of what earlier tests left must not get a signal.
    before = signal.signal(signal.SIGALRM, handler)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def repeat_until_alarm(call, after):
    signal.setitimer(signal.ITIMER_REAL, max(after, 1e-6))
    while signal.getitimer(signal.ITIMER_REAL)[0]:
        call()
    time.sleep(2)


def interrupt(call, after):
    """Repeats the call until a handler raises KeyboardInterrupt, and gives that exception."""
    try:
        # In Python 3.13, an interrupt at the end of a loop can escape a `try` of the same function.
        repeat_until_alarm(call, after)
    except KeyboardInterrupt as error:
        return error.with_traceback(None)
    pytest.fail("the interrupt was swallowed")


def duration(call):
    call()
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def calls_of(client):
    small, shared, table = np.arange(5000), client.share([1, 2]), client.put("table", [1, 2])
    job = client.jobs.reduce(shared)
    chain = client.prepare(job)
    keyed = client.create_table("keyed", width=2, keyed=True)
    keyed[[1, 2]] = 1
    return {
        "run": job.run,
        "chain": chain.run,
        "submit": lambda: job.submit().wait(),
        "staged": lambda: client.scan(small[::2], out=small.copy()[::2]),
        "refused": lambda: refuse(client),
        "empty": lambda: client.empty(10),
        "plan": lambda: client.plan([1, 0]),
        "prepare": lambda: client.prepare(job),
        "put": lambda: client.put("table", [3, 4]),
        "get": lambda: client.get(table),
        "quantise": lambda: client.put("quantised", [[3, 4]], dtype="int8"),
        "create": lambda: client.create_table("keyed", width=2, keyed=True, if_absent=True),
        "set": lambda: keyed.set([1, 2], 3),
        "lookup": lambda: client.lookup([keyed, keyed], [1, 2, 1], [1, 2]),
        "keys": keyed.keys,
        "stats": client.stats,
        "connect": lambda: gpureduce.Client(client.info().socket),
    }


def refuse(client):
    try:  # noqa: SIM105 (a context manager's own steps could be interrupted)
        client.gather([1], [1])
    except gpureduce.BadData:
        pass


def usage(client):
    names = "connections", "buffers", "pinned_bytes", "device_bytes", "plans", "prepared_jobs"
    return [len(os.listdir("/proc/self/fd")), *(counter(client, name) for name in names)]


def test_every_interrupt_is_raised_and_nothing_leaks(client, random):
    calls = calls_of(client)
    durations = {name: min(duration(call), 0.002) for name, call in calls.items()}
    time.sleep(0.1)  # The daemon frees memory in the background.
    before = usage(client)
    with handling(signal.default_int_handler):
        for name, call in calls.items():
            for _ in range(400):
                interrupt(call, random.uniform(0, 3 * durations[name]))
                assert client.reduce([4, 5]) == 9, name
    eventually(lambda: all(np.less_equal(usage(client), before)))
    for name in "table", "keyed", "quantised":
        client.remove(name)


def test_an_interrupted_large_array_leaves_nothing_behind(client, random):
    x = np.ones(25_000_000, np.int32)
    took = duration(lambda: client.reduce(x))
    with handling(signal.default_int_handler):
        for _ in range(15):
            interrupt(lambda: client.reduce(x), random.uniform(0, took))
    assert client.reduce(x) == len(x)
    eventually(lambda: counter(client, "device_bytes") == 0)
    assert counter(client, "pinned_bytes") <= 64 << 20


def test_an_interrupted_listing_is_raised(client, random):
    names = [f"name-{number}" for number in range(2000)]
    for name in names:
        client.put(name, [1])

    def listing():
        assert len(client.names()) == len(names)

    took = duration(listing)
    with handling(signal.default_int_handler):
        for _ in range(50):
            interrupt(listing, random.uniform(0, took))
    for name in names:
        client.remove(name)


@pytest.mark.parametrize(("size", "count"), [(4, 1000), (100_000, 200), (3_000_000, 12)])
def test_an_interrupted_reset_keeps_its_values_reachable(client, random, size, count):
    ones, total = client.to_device(np.ones(size, np.int64)), client.device_zeros(size, np.int64)
    took = duration(lambda: client.get(total, reset=True))

    def raise_inside_the_package(_, frame):
        """Once `get` has returned, keeping its result is up to the caller."""
        while frame and frame.f_code is not gpureduce.Client.get.__code__:
            frame = frame.f_back
        # A signal can arrive after its timer was stopped, in the `get` that checks the values.
        if frame and frame.f_locals["reset"]:
            raise KeyboardInterrupt

    rescued = 0
    with handling(raise_inside_the_package):
        for _ in range(count):
            client.copy(ones, out=total)
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 1.2 * took))
                taken = client.get(total, reset=True)
            except KeyboardInterrupt as error:
                pending = getattr(error, "pending", None)
                taken = pending.wait() if pending else 0
                rescued += bool(pending)
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert_array_equal(taken + client.get(total), 1)
    assert rescued


def test_a_handler_can_close_the_client(socket, random):
    x = np.arange(100_000)
    with handling(lambda *_: client.close()):
        for _ in range(200):
            client = gpureduce.Client(socket)
            with pytest.raises(gpureduce.Invalid, match="closed"):
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 0.002))
                while True:
                    assert client.reduce(x) == x.sum()


def test_a_handler_can_use_the_client_during_a_wait(client):
    job = client.jobs.reduce(client.share([1, 2]))
    later = []

    def submit_and_leave(*_):
        later.append(job.submit())
        sys.exit()

    with handling(submit_and_leave), daemon_stopped(), pytest.raises(SystemExit):
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        job.run()
    assert later[0].wait() == 3


STUCK = {
    "connect": lambda client, _: gpureduce.Client(client.info().socket),
    "put": lambda client, _: client.put("stuck", [1], if_absent=True),
    "get": lambda client, array: client.get(array),
    "open": lambda client, _: client.get("stuck"),
    "plan": lambda client, _: client.plan([0]),
    "empty": lambda client, _: client.empty(3),
    "names": lambda client, _: client.names(),
    "large": lambda client, _: client.reduce(np.zeros(3_000_000)),
}


@pytest.mark.parametrize("name", STUCK)
def test_a_call_to_a_stopped_daemon_can_be_interrupted(client, name):
    array = client.to_device([1])
    with handling(signal.default_int_handler), daemon_stopped():
        interrupt(lambda: STUCK[name](client, array), 0.05)
    assert client.reduce(array) == 1


def test_a_handler_in_a_long_call_can_close_but_not_use_the_client(client):
    def handler(*_):
        with pytest.raises(gpureduce.Invalid, match="can only be closed"):
            client.info()
        client.close()

    with handling(handler), daemon_stopped(), pytest.raises(gpureduce.Invalid, match="is closed"):
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        client.names()
