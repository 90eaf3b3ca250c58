"""A client with a daemon of its own.

The daemon holds the read end of a pipe from this process, and exits when that closes. So it cannot
outlive the process, however the process ends.
"""

import os
import secrets
import subprocess
import tempfile
import weakref
from collections.abc import Sequence

from . import _library
from ._client import Client
from .errors import Unreachable

_MAX_SOCKET_BYTES = 107
# These are meant for the caller's own service, whose end a daemon that took them up would report.
# A private daemon has no state folder either.
_NOT_INHERITED = ("NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_", "GPUREDUCE_STATE_DIR")


def _socket_path() -> str:
    """A name that nobody can guess, with no folder of its own that a killed process would leave."""
    name = f"gpureduce-{secrets.token_hex(12)}.sock"
    for folder in os.environ.get("XDG_RUNTIME_DIR", ""), tempfile.gettempdir():
        path = os.path.abspath(os.path.join(folder, name))
        if os.access(folder, os.W_OK) and len(os.fsencode(path)) <= _MAX_SOCKET_BYTES:
            return path
    return f"/tmp/{name}"


class _Daemon:
    def __init__(self, socket: str, flags: Sequence[str]) -> None:
        # Its standard input is the pipe that it exits with, and its output says that it is ready.
        command = [_library.program("gpureduced"), "--quiet", *flags, "--socket", socket]
        command += ["--socket-mode=0600", "--exit-with-fd=0", "--ready-fd=1", "--drain-ms=0"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        try:
            # In a session of its own, it does not get the Ctrl-C that is meant for Python.
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise Unreachable(f"a private daemon cannot be started: {error}") from None
        _daemons.add(self)

    def wait_until_ready(self) -> None:
        assert self._process.stdout
        with self._process.stdout as ready:
            if not ready.readline():
                raise Unreachable(
                    f"the private daemon exited with status {self._process.wait()} instead of"
                    " starting; it has said why on the standard error"
                )

    def let_go(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def stop(self) -> None:
        self.let_go()
        self._process.wait()  # In the child of a fork, this returns at once.


_daemons: weakref.WeakSet[_Daemon] = weakref.WeakSet()


def _let_go_in_child() -> None:
    for daemon in _daemons:
        daemon.let_go()


os.register_at_fork(after_in_child=_let_go_in_child)


class _PrivateClient(Client):
    def __init__(self, flags: Sequence[str], label: str | None, timeout: float | None) -> None:
        socket = _socket_path()
        daemon = _Daemon(socket, flags)
        while_starting = weakref.finalize(self, daemon.stop)
        daemon.wait_until_ready()
        super().__init__(socket, label=label, timeout=timeout)
        # Jobs and chains keep the connection, and so the daemon, after the client itself has gone.
        self._stop = weakref.finalize(self._connection, daemon.stop)
        while_starting.detach()

    def close(self) -> None:
        super().close()
        self._stop()


def private(*flags: str, label: str | None = None, timeout: float | None = None) -> Client:
    """A client with a daemon of its own, which ends when the client is closed or the process ends.

    `flags` are those of gpureduced, as in `private("--backend=cpu")`. Child processes can use the
    client while it lasts, and other clients can connect to `client.info().socket`.
    """
    return _PrivateClient(flags, label, timeout)
