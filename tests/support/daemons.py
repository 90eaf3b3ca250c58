"""Private daemons for the Python tests. Each ends with the test's process, even a killed one."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("GPUREDUCE_BIN", ROOT / "build/bin")).resolve()
DAEMON = BIN / "gpureduced"
BACKEND = os.environ.get("GPUREDUCE_TEST_BACKEND") or "cpu"
PATIENCE = 120.0  # seconds; it only turns a hang into a failure


def clean_environment(**variables: str) -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GPUREDUCE_", "NOTIFY_"))}
    return kept | variables


@contextlib.contextmanager
def open_folder() -> Iterator[Path]:
    """Short enough for a socket's path, and open to every uid."""
    with tempfile.TemporaryDirectory(prefix="gpureduce-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


class Daemon:
    """Serves at `path`, which is the default socket if `folder` is $XDG_RUNTIME_DIR.

    `options` are those of subprocess.Popen. It must exit cleanly when it is closed, which is when
    the sanitizers have their say, unless the test has seen it end.
    """

    def __init__(self, folder: Path, *flags: str, **options: Any) -> None:
        self.path = folder / "gpureduce.sock"
        self.log = folder / f"log-{time.monotonic_ns()}"
        self.lifeline, theirs = socket.socketpair()
        self.lifeline.settimeout(PATIENCE)
        options.setdefault("env", clean_environment())
        with self.log.open("w") as log, theirs, theirs.dup() as ready:
            command = [DAEMON, "--socket", self.path, "--backend", BACKEND, "--threads", "2"]
            command += [f"--ready-fd={ready.fileno()}", f"--exit-with-fd={theirs.fileno()}", *flags]
            kept = [ready.fileno(), theirs.fileno()]
            self.process = subprocess.Popen(command, stderr=log, pass_fds=kept, **options)
        if not self.lifeline.recv(256):
            self.lifeline.close()
            self.process.wait(PATIENCE)
            if BACKEND == "cuda" and not Path("/dev/nvidiactl").exists():
                pytest.skip("there is no GPU")
            pytest.fail(f"the daemon did not start:\n{self.log.read_text()}")

    def stop(self, number: int = signal.SIGTERM) -> int:
        """Gives its exit status."""
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def close(self) -> None:
        seen_to_end = self.process.returncode is not None
        self.lifeline.close()
        status = self.process.wait(PATIENCE)
        assert seen_to_end or status == 0, f"exit status {status}:\n{self.log.read_text()}"


@contextlib.contextmanager
def serving(*flags: str) -> Iterator[Daemon]:
    """A daemon in a folder of its own."""
    with open_folder() as folder, contextlib.closing(Daemon(folder, *flags)) as daemon:
        yield daemon
