"""What the packaging tests share."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# What would let a test find the build or the checkout, rather than what it installed.
HIDDEN = ("PYTHONPATH", "GPUREDUCE_BIN", "GPUREDUCE_LIBRARY_DIR", "LD_LIBRARY_PATH")
SOURCES = "client cmake docs kernels proto server systemd CMakeLists.txt pyproject.toml".split()
SUMS = "2 5\n"  # what consumer/scatter_add.c prints


def needs(*programs):
    missing = [each for each in ("git", "ninja", *programs) if not shutil.which(each)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


needs_deb = needs("dpkg-shlibdeps", "file")
needs_pip = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["pip", "scikit_build_core"])),
    reason="needs pip and scikit-build-core",
)


def copy_tree(folder, *more):
    """What a build of the product needs, and `more`."""
    folder.mkdir(exist_ok=True)
    for name in (*SOURCES, *more):
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder)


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
