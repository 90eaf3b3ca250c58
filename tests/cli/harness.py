"""Runs the command as a user would, against daemons in folders of the test's own."""

import contextlib
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from daemons import BACKEND, BIN, PATIENCE, clean_environment

PROGRAM = BIN / "gpureduce"


class Command:
    """Arguments that are arrays or bytes become files."""

    def __init__(self, socket, runtime):
        self.files = 0
        self.env = clean_environment(
            GPUREDUCE_SOCKET=socket, GPUREDUCE_BACKEND=BACKEND, XDG_RUNTIME_DIR=runtime
        )
        self.env["PATH"] = f"{BIN}:{self.env['PATH']}"

    def word(self, value):
        if not isinstance(value, np.ndarray | bytes):
            return str(value)
        self.files += 1
        if isinstance(value, bytes):
            Path(f"{self.files}.txt").write_bytes(value)
            return f"{self.files}.txt"
        np.save(f"{self.files}.npy", value)
        return f"{self.files}.npy"

    def start(self, *words, program=PROGRAM, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        line = [program, *map(self.word, words)]
        return subprocess.Popen(line, env=self.env, **streams | options)

    def run(self, *words, stdin=b"", status=0, **options):
        """Gives what it printed and what it said."""
        with self.start(*words, **options) as process:
            try:
                printed, said = process.communicate(stdin, PATIENCE)
            finally:
                process.kill()
        assert process.returncode == status, said
        assert b"Sanitizer" not in said and b"runtime error" not in said, said
        return (printed or b"").decode(), said.decode()

    def __call__(self, *words, **options):
        """The output of a run that has nothing to say."""
        printed, said = self.run(*words, **options)
        assert said == ""
        return printed

    def array(self, *words, **options):
        assert self(*words, "-o", "result.npy", **options) == ""
        return np.load("result.npy")

    def refusal(self, *words, status=1, **options):
        printed, said = self.run(*words, status=status, **options)
        assert printed == "" and said.startswith("gpureduce: ")
        return said

    @contextlib.contextmanager
    def on_terminal(self, *words):
        """Gives the process, and a function that reads the screen to its end."""
        master, slave = pty.openpty()

        def read():
            shown = b""
            with contextlib.suppress(OSError):
                while more := os.read(master, 4096):
                    shown += more
            return shown.decode().replace("\r\n", "\n")

        with self.start(*words, stdout=slave, stderr=slave) as process:
            os.close(slave)
            try:
                yield process, read
            finally:
                process.kill()
                os.close(master)

    def commands(self):
        return re.findall(r"^  (\w+) ", self("help").split("Commands:")[1].split("\n\n")[0], re.M)


def as_another_user(cli):
    """Options that run the command as another user, which takes root."""
    options = {"user": 65534, "group": 65534, "extra_groups": []}
    try:
        cli("--version", **options)
    except (OSError, AssertionError):
        pytest.skip("the command cannot be run as another user here")
    return options


def assert_same(actual, expected, rtol=0.0):
    """Type, shape and values."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if rtol:
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol)
    else:
        np.testing.assert_array_equal(actual, expected)
