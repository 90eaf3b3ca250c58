"""A client with a daemon of its own."""

import multiprocessing
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from daemons import BACKEND
from probes import eventually, process_state

import gpureduce

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
FLAGS = f"--backend={BACKEND}", "--threads=1"


def pid_at(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.connect(path)
        return struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def test_each_client_has_its_own_daemon_until_it_is_closed_or_dropped():
    first, second = gpureduce.private(*FLAGS), gpureduce.private(*FLAGS)
    first.put("mine", [1])
    assert second.names() == []
    paths = [client.info().socket for client in (first, second)]
    assert Path(paths[0]).stat().st_mode & 0o077 == 0
    pids = [pid_at(path) for path in paths]
    first.close()
    assert process_state(pids[0]) is None and second.reduce([1, 2]) == 3
    del second
    assert process_state(pids[1]) is None and not any(map(os.path.exists, paths))


def test_the_daemon_lasts_as_long_as_a_chain_that_needs_it():
    client = gpureduce.private(*FLAGS)
    pid = pid_at(client.info().socket)
    chain = client.prepare(client.jobs.reduce(client.share([1, 2])))
    del client
    assert chain.run() == 3
    del chain
    assert process_state(pid) is None


def add_one(client):
    client.bincount([0], out=client.open("count"), accumulate=True)
    client.close()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_uses_the_daemon_and_leaves_it_running(method):
    with gpureduce.private(*FLAGS) as client:
        client.put("count", [0])
        child = multiprocessing.get_context(method).Process(target=add_one, args=(client,))
        child.start()
        child.join()
        assert child.exitcode == 0 and client.get("count").tolist() == [1]


OWNER = f"""
import os, signal, sys, gpureduce
client = gpureduce.private(*{FLAGS})
signal.signal(signal.SIGINT, signal.SIG_IGN)
os.killpg(0, signal.SIGINT)
assert client.reduce([1, 2]) == 3
if os.fork():
    print(client.info().socket, flush=True)
sys.stdin.read()
"""


def test_the_daemon_survives_ctrl_c_but_not_its_killed_owner():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], start_new_session=True, **pipes) as owner:
        path = owner.stdout.readline().strip()
        daemon = pid_at(path)
        owner.send_signal(signal.SIGKILL)  # Its child lives on until the pipe is closed.
        eventually(lambda: process_state(daemon) in (None, "Z"))
        assert not os.path.exists(path)


def test_a_daemon_that_cannot_start_is_explained(capfd):
    with pytest.raises(gpureduce.Unreachable, match="exited with status 2"):
        gpureduce.private("--no-such-flag")
    assert "--no-such-flag" in capfd.readouterr().err
