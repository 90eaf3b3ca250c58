"""Ways to look at, and to hold up, the daemon that a test runs under."""

import contextlib
import os
import signal
import time
from pathlib import Path

from daemons import PATIENCE


def counter(client, name):
    (value,) = (stat.value for stat in client.stats() if stat.name == f"gpureduce_{name}")
    return value


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def process_state(pid):
    """The letter that ps shows, or None if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


@contextlib.contextmanager
def daemon_stopped():
    daemon = int(os.environ["GPUREDUCE_TEST_PID"])
    os.kill(daemon, signal.SIGSTOP)
    try:
        eventually(lambda: process_state(daemon) == "T")
        yield
    finally:
        os.kill(daemon, signal.SIGCONT)
