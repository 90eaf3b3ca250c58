"""The commands that pip puts on PATH. Each replaces itself with the program in the wheel.

This module is outside the package, so that a command does not wait for NumPy to be imported.
"""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores these, and a program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "gpureduce", "bin", name)
    os.execv(program, [name, *sys.argv[1:]])


def command() -> None:
    _become("gpureduce")


def daemon() -> None:
    _become("gpureduced")
