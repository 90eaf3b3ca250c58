"""Starts one daemon after another on the same state folder.

With `keeps`, it also stands in for systemd's descriptor store, which is quicker than a real systemd
and works in a sanitised build. tests/service has the real one.
"""

import contextlib
import fcntl
import os
import signal
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest
from daemons import BACKEND, BIN, PATIENCE, clean_environment
from injector import Injector

import gpureduce


class FdStore:
    """Holds the descriptors that a daemon sends to $NOTIFY_SOCKET."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fds: dict[str, int] = {}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        self.caught_up = threading.Semaphore(0)
        self.thread = threading.Thread(target=self._listen)
        self.thread.start()

    def _listen(self) -> None:
        while True:
            text, fds, *_ = socket.recv_fds(self.socket, 4096, 1)
            notice = dict(line.split("=", 1) for line in text.decode().splitlines())
            if "FDSTORE" in notice:
                assert notice["FDPOLL"] == "0" and notice["FDNAME"] not in self.fds
                os.set_inheritable(fds[0], False)
                self.fds[notice["FDNAME"]] = fds[0]
            elif "FDSTOREREMOVE" in notice:
                os.close(self.fds.pop(notice["FDNAME"]))
            elif "TEST" in notice:
                self.caught_up.release()
                if notice["TEST"] == "end":
                    return

    def catch_up(self, word: str = "sync") -> dict[str, int]:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(f"TEST={word}".encode(), str(self.path))
        assert self.caught_up.acquire(timeout=PATIENCE)
        return self.fds

    def forget(self) -> None:
        """Empties the store, as a stop or a reboot does."""
        fds = self.catch_up()
        while fds:
            os.close(fds.popitem()[1])

    def close(self) -> None:
        self.forget()
        self.catch_up("end")
        self.thread.join()
        self.socket.close()


class Host:
    def __init__(self, folder: Path, keeps: bool) -> None:
        self.socket, self.state, self.log = folder / "socket", folder / "state", folder / "log"
        self.fd_store = FdStore(folder / "notify") if keeps else None
        self.injector: Injector | None = None
        self.pid = 0
        self.clients = contextlib.ExitStack()

    def _spawn(self, flags: tuple[str, ...], lifeline: int) -> int:
        """The kept descriptors come first, as systemd passes them."""
        kept = self.fd_store.catch_up() if self.fd_store else {}
        fds = [*kept.values(), lifeline, lifeline, *([self.injector.fd] if self.injector else [])]
        first = 3 + len(kept)
        environment = clean_environment()
        if self.fd_store:
            environment["NOTIFY_SOCKET"] = str(self.fd_store.path)
        if kept:
            environment |= {"LISTEN_FDS": str(len(kept)), "LISTEN_FDNAMES": ":".join(kept)}
        if self.injector:
            environment["GPUREDUCE_TEST_INJECTOR"] = str(first + 2)
        words = ["sh", "-c", 'LISTEN_PID=$$ exec "$@"', "sh"]
        words += [str(BIN / ("gpureduced-faulty" if self.injector else "gpureduced"))]
        words += [f"--socket={self.socket}", f"--state-dir={self.state}", f"--backend={BACKEND}"]
        words += [
            "--threads=2",
            "--spin-us=0",
            f"--ready-fd={first}",
            f"--exit-with-fd={first + 1}",
        ]
        out_of_the_way = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(fds)) for fd in fds]
        log = os.POSIX_SPAWN_OPEN, 2, str(self.log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644
        actions = [(os.POSIX_SPAWN_DUP2, fd, 3 + i) for i, fd in enumerate(out_of_the_way)]
        try:
            return os.posix_spawnp(
                "sh", [*words, *flags], environment, file_actions=[log, *actions]
            )
        finally:
            for fd in out_of_the_way:
                os.close(fd)

    def try_to_start(self, *flags: str) -> bool:
        if BACKEND == "cuda" and not Path("/dev/nvidiactl").exists():
            pytest.skip("there is no GPU")
        self.lifeline, theirs = socket.socketpair()
        self.lifeline.settimeout(PATIENCE)
        with theirs:
            self.pid = self._spawn(flags, theirs.fileno())
        return bool(self.lifeline.recv(256))

    def start(self, *flags: str) -> None:
        assert self.try_to_start(*flags), self.log.read_text()

    def wait(self) -> int:
        """Gives the daemon's exit status, or minus the signal that ended it."""
        _, status = os.waitpid(self.pid, 0)
        self.pid = 0
        self.lifeline.close()
        return os.waitstatus_to_exitcode(status)

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        self.wait()

    def stop(self, status: int = 0) -> None:
        os.kill(self.pid, signal.SIGTERM)
        assert self.wait() == status, self.log.read_text()

    def restart(self, *flags: str) -> None:
        self.stop()
        self.start(*flags)

    def crash(self, *flags: str) -> None:
        self.kill()
        self.start(*flags)

    @contextlib.contextmanager
    def _as_user(self, uid: int) -> Iterator[None]:
        os.seteuid(uid)
        try:
            yield
        finally:
            os.seteuid(0)

    def connect(self, uid: int | None = None) -> gpureduce.Client:
        """A client of another `uid` has that only until it reconnects, and needs root."""
        if uid is not None and os.geteuid() != 0:
            pytest.skip("only root can act as several uids")
        with contextlib.nullcontext() if uid is None else self._as_user(uid):
            return self.clients.enter_context(gpureduce.Client(self.socket, spin=False))

    def file(self, name: str, suffix: str = "") -> Path:
        """The snapshot of a name that is short, and needs no escaping."""
        (path,) = self.state.glob(f"*-{name}-*.safetensors{suffix}")
        return path

    def close(self) -> None:
        self.clients.close()
        try:
            if self.pid:
                self.stop()
        finally:
            if self.fd_store:
                self.fd_store.close()
            if self.injector:
                os.close(self.injector.fd)


def stats(client: gpureduce.Client) -> dict[str, float]:
    return {s.name.removeprefix("gpureduce_"): s.value for s in client.stats() if not s.labels}
