"""What the packaging tests share."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# What would let a test find the build or the checkout, rather than what it installed.
HIDDEN = ("PYTHONPATH", "GPUREDUCE_BIN", "GPUREDUCE_LIBRARY_DIR", "LD_LIBRARY_PATH")


def run(*command, cwd=None, text=None, **variables):
    """Returns the output of a command that must succeed."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in HIDDEN and not name.startswith("GIT_")
    } | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        command, cwd=cwd, env=environment, input=text, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
