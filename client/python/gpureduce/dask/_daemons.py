"""Chooses the daemon that a worker's task runs on, and another if that one is lost."""

import glob
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable
from typing import TypeVar

from .._client import Client
from .._private import private
from ..errors import DeviceFault, Disconnected, Unreachable

Result = TypeVar("Result")

# A private daemon's socket has a longer name than any of these.
_SOCKET_NAME = re.compile(r"gpureduce(-[0-9]{1,4})?\.sock")
_LOST = (Unreachable, Disconnected, DeviceFault)


class _Clients(threading.local):
    """A client runs one call at a time, so each of a worker's threads has its own."""

    def __init__(self) -> None:
        self.by_socket: dict[str, Client] = {}


_clients = _Clients()
_reached: set[str] = set()
_own_daemons: dict[int, Client] = {}  # By process, since a child may outlive its parent's daemon.
_own_daemon_lock = threading.Lock()


def _worker_number() -> int:
    """Dask numbers the workers that it starts together, which spreads them evenly."""
    try:
        name = str(sys.modules["distributed"].get_worker().name)
    except (KeyError, ValueError):
        return threading.get_native_id()
    number = name.rpartition("-")[2]
    return int(number) if number.isdecimal() else os.getpid()


def _host_sockets() -> list[str]:
    """The user's daemons and then the system's, each list starting at this worker's own GPU."""
    sockets: list[str] = []
    for folder in filter(None, (os.environ.get("XDG_RUNTIME_DIR"), "/run")):
        paths = glob.glob(os.path.join(glob.escape(folder), "gpureduce*.sock"))
        found = sorted(path for path in paths if _SOCKET_NAME.fullmatch(os.path.basename(path)))
        first = _worker_number() % len(found) if found else 0
        sockets += found[first:] + found[:first]
    return sockets


def _run_at(socket: str, work: Callable[[Client], Result]) -> Result:
    if socket not in _clients.by_socket:
        _clients.by_socket[socket] = Client(socket, label="dask")
        _reached.add(socket)
    return work(_clients.by_socket[socket])


def _own_socket(loss: Exception | None) -> str:
    """After a loss this is a daemon on the CPU, because the GPU may be what failed."""
    with _own_daemon_lock:
        if os.getpid() not in _own_daemons:
            if loss:
                warnings.warn(f"{loss}; this worker goes on with its CPU", RuntimeWarning, 1)
            _own_daemons[os.getpid()] = private(*(["--backend=cpu"] if loss else []))
        return _own_daemons[os.getpid()].info().socket


def run(work: Callable[[Client], Result]) -> Result:
    """`work` must be safe to repeat. Each task tries the host's daemons afresh."""
    named, loss = os.environ.get("GPUREDUCE_SOCKET"), None
    for socket in [named] if named else _host_sockets():
        try:
            return _run_at(socket, work)
        except _LOST as error:
            # A name that has never led anywhere is more likely a mistake than a loss.
            if named and socket not in _reached and not os.path.exists(socket):
                raise
            loss = error
    return _run_at(_own_socket(loss), work)
