"""Threads, fork, multiprocessing, signals, and a daemon that stalls or restarts."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemons import PATIENCE, Daemon, open_folder
from probes import daemon_stopped

import gpureduce

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def sums_are_right(client, seed, count=30):
    random = np.random.default_rng(seed)
    arrays = (random.integers(1000, size=random.integers(1, 5000)) for _ in range(count))
    return all(client.reduce(x) == x.sum() for x in arrays)


def in_children(count, work):
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(number,)) for number in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * count


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda seed: sums_are_right(client, seed), range(8)))


def test_children_forked_while_a_thread_is_busy_get_their_own_answers(client):
    def work(number):
        assert sums_are_right(client, number, 5)

    work(0)  # NumPy imports its generators lazily, and a fork during an import hangs the child.
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(sums_are_right, client, 99, 1000)
        in_children(32, work)
        assert busy.result()


# Hooks run in the reverse of their order, so this one runs after the package's own.
CONNECTS_DURING_A_FORK = """
import os, signal, threading, time

def connect_meanwhile():
    if os.getpid() == parent:
        threading.Thread(target=gpureduce.Client, daemon=True).start()
        time.sleep(0.2)

parent = os.getpid()
os.register_at_fork(before=connect_meanwhile)
import gpureduce

if not os.fork():
    signal.alarm(10)
    os.fork()
    os._exit(0)
os._exit(os.wait()[1])
"""


def test_a_child_can_fork_although_a_thread_of_its_parent_was_connecting(socket):
    with daemon_stopped():
        subprocess.run([sys.executable, "-c", CONNECTS_DURING_A_FORK], check=True, timeout=PATIENCE)


def test_a_child_is_refused_its_parents_memory_but_not_names(client):
    shared, device, named = client.share([1, 2]), client.to_device([3]), client.put("kept", [4])

    def work(_):
        assert shared.tolist() == [1, 2] and client.reduce(named) == 4
        for array in shared, device:
            with pytest.raises(gpureduce.Stale, match="fork"):
                client.reduce(array)
        device.free()
        client.close()

    in_children(1, work)
    assert [client.reduce(array) for array in (shared, device, named)] == [3, 3, 4]
    client.remove("kept")


def count(client, counts, number):
    client.bincount([number], out=counts, accumulate=True)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_takes_clients_and_names_and_gives_back_errors(client, method):
    counts = client.put("counts", np.zeros(3, np.int64))
    with multiprocessing.get_context(method).Pool(2) as pool:
        pool.starmap(count, [(client, counts, number % 3) for number in range(14)])
        with pytest.raises(gpureduce.BadData) as caught:
            pool.apply(count, (client, counts, 3))
    assert caught.value.fault == ("bin", 0, 3, 3)
    assert client.get(counts).tolist() == [5, 5, 4]
    client.remove("counts")
    with pytest.raises(TypeError, match="only a named array"):
        pickle.dumps(client.to_device([1]))


worker = {}


def total(array):
    return worker["client"].reduce(array)


def adopt(client):
    worker["client"] = client


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_workers_own_client_takes_a_named_argument(client, method):
    named = client.put("argument", [1, 2])
    with multiprocessing.get_context(method).Pool(1, adopt, (client,)) as pool:
        assert pool.map(total, [named] * 2) == [3, 3]
    client.remove("argument")


def test_a_job_goes_on_after_its_timeout(socket):
    with gpureduce.Client(socket, timeout=2) as client:
        client.reduce([0])
        with daemon_stopped(), pytest.raises(gpureduce.Timeout) as caught:
            client.scan([1, 2, 3])
        assert client.scan([7, 7, 7]).tolist() == [7, 14, 21]
        assert caught.value.pending.wait().tolist() == [1, 3, 6]


def test_a_wait_lets_threads_run_and_can_be_interrupted(client):
    pending_job = client.jobs.reduce(client.share([1, 2]))
    with daemon_stopped():
        pending = pending_job.submit()
        assert not pending.done()
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            pending.wait()
        pending.cancel()
    with contextlib.suppress(gpureduce.Cancelled):
        assert pending.wait() == 3
    assert client.reduce([4]) == 4


def test_a_restart_keeps_shared_arrays_and_reports_lost_ones():
    with open_folder() as folder:
        with pytest.raises(gpureduce.Unreachable, match=str(folder)):
            gpureduce.Client(folder / "none")
        with contextlib.closing(Daemon(folder)) as first:
            client = gpureduce.Client(first.path)
            shared, device = client.share([1, 2]), client.to_device([3])
            assert client.reduce([5]) == 5
            first.stop(signal.SIGKILL)
        with pytest.raises(ConnectionError):
            client.reduce(shared)
        with contextlib.closing(Daemon(folder)):
            assert client.reduce(shared) == 3 and client.reduce([6]) == 6
            with pytest.raises(gpureduce.Restarted):
                client.get(device)
