"""Runs the command as a user would, against daemons in folders of the test's own."""

import contextlib
import json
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
    """Runs gpureduce. An array or bytes argument is saved to a file and replaced by its name."""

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
        """Checks the exit status, and returns standard output and standard error."""
        with self.start(*words, **options) as process:
            try:
                printed, said = process.communicate(stdin, PATIENCE)
            finally:
                process.kill()
        assert process.returncode == status, said
        assert b"Sanitizer" not in said and b"runtime error" not in said, said
        return (printed or b"").decode(), said.decode()

    def __call__(self, *words, **options):
        """Returns the standard output of a run that must print nothing on standard error."""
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
        """Runs on a pseudo-terminal. Yields the process and a function that reads the screen."""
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
    """Returns the options that run the command as another user. Without root, skips the test."""
    options = {"user": 65534, "group": 65534, "extra_groups": []}
    try:
        cli("--version", **options)
    except (OSError, AssertionError):
        pytest.skip("the command cannot be run as another user here")
    return options


def safetensors_bytes(header, data=b""):
    """Returns a .safetensors file with any header, which is JSON unless it is bytes already."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def assert_same(actual, expected, rtol=0.0):
    """Asserts that two arrays have the same type, shape and values."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if rtol:
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol)
    else:
        np.testing.assert_array_equal(actual, expected)
