"""The private daemon, the private MPS instance, and what nvidia-smi says of the card."""

import ctypes
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .settings import BenchError, Settings, SkippedError

TOOL_SECONDS = 20


def ask_card(field: str) -> str:
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0] or "0"
    command = ["nvidia-smi", "-i", card, f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    try:
        return subprocess.check_output(command, text=True, timeout=TOOL_SECONDS).strip()
    except (OSError, subprocess.SubprocessError) as error:
        raise SkippedError(f"nvidia-smi found no GPU: {error}") from error


def gpu_mib() -> float:
    return float(ask_card("memory.used"))


class Daemon:
    """It leaves when its lifeline closes, so it ends with this process whatever happens."""

    def __init__(self, settings: Settings, resident: bool) -> None:
        self.resident = resident
        self.mib_before = gpu_mib() if settings.backend == "cuda" else 0
        self.folder = tempfile.TemporaryDirectory(prefix="gpureduce-bench-")
        self.variables = {"GPUREDUCE_SOCKET": f"{self.folder.name}/socket"}
        self.lifeline, their_lifeline = socket.socketpair()
        ready, their_ready = socket.socketpair()
        fds = (their_ready.fileno(), their_lifeline.fileno())
        command = [
            *(str(settings.bin / "gpureduced"), "--quiet", "--backend", settings.backend),
            *("--socket", self.variables["GPUREDUCE_SOCKET"]),
            *("--resident", "on" if resident else "off"),
            *("--ready-fd", str(fds[0]), "--exit-with-fd", str(fds[1])),
            *settings.daemon_flags,
        ]
        with ready:
            with their_ready, their_lifeline:
                self.process = subprocess.Popen(command, pass_fds=fds, stdin=subprocess.DEVNULL)
            ready.settimeout(settings.case_seconds)
            with suppress(OSError):
                if ready.recv(256):
                    return
        self.stop()
        raise BenchError(f"the daemon did not start; its status is {self.process.returncode}")

    def cpu_seconds(self) -> float:
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(clock)):
            raise BenchError("the daemon has gone")
        return time.clock_gettime(clock.value)

    def stop(self) -> None:
        with self.lifeline, self.folder:
            with suppress(OSError):
                self.lifeline.shutdown(socket.SHUT_RDWR)
            try:
                self.process.wait(TOOL_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()


class Mps:
    def __init__(self, control: str, folder: str) -> None:
        self.control = control
        self.log = Path(folder, "control.log")
        self.variables = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}

    def tell(self, order: str, *flags: str) -> str:
        # A file, since the daemon that -d leaves behind would hold a pipe open.
        with tempfile.TemporaryFile("w+") as output:
            try:
                subprocess.run(
                    [self.control, *flags],
                    input=f"{order}\n".encode(),
                    stdout=output,
                    stderr=output,
                    env=os.environ | self.variables,
                    timeout=TOOL_SECONDS,
                    check=True,
                )
            except subprocess.SubprocessError as error:
                output.seek(0)
                raise BenchError(f"MPS: {error} {output.read().strip()}") from error
            output.seek(0)
            return output.read()

    def require_server(self) -> None:
        """A client that cannot reach MPS runs without it, and would pass for a slow peer."""
        if not any(word.isdigit() for word in self.tell("get_server_list").split()):
            log = self.log.read_text()[-300:] if self.log.exists() else "there is no log"
            raise BenchError(f"the peers are not running under MPS: {log!r}")

    def stop(self) -> None:
        try:
            self.tell("quit")
        except BenchError:
            self.tell("quit -t 2")


@contextmanager
def private_mps() -> Iterator[Mps]:
    name = "nvidia-cuda-mps-control"
    control = shutil.which(name) or shutil.which(name, path="/usr/local/nvidia/bin")
    if not control:
        raise SkippedError(f"{name} is not installed")
    with tempfile.TemporaryDirectory(prefix="mps-", ignore_cleanup_errors=True) as folder:
        mps = Mps(control, folder)
        mps.tell("", "-d")
        try:
            yield mps
        finally:
            mps.stop()
