"""Builds a release from git history, and puts parts of two builds together as one installation."""

import contextlib
import filecmp
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CACHE = ROOT / "build-release"
PATIENCE = 1200  # seconds; it only turns a hang into a failure

EXAMPLES = "gpureduce-demo example-scatter-add example-shared-table example-shared-histogram"
CLIENT_TESTS = "test-client-calls test-client-memory test-client-recovery"
# The programs that always come from the release. Each loads libgpureduce.so.
PROGRAMS = f"{EXAMPLES} {CLIENT_TESTS} conformance-cases conformance-daemon".split()


def attempt(*command, **options):
    """Gives the command's exit status, and what it printed."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, timeout=PATIENCE, check=False, **streams, **options)
    return done.returncode, done.stdout


def run(*command, **options):
    """Gives what the command printed. If it fails, so does the test."""
    status, printed = attempt(*command, **options)
    if status:
        line = " ".join(map(str, command))
        pytest.fail(f"{line} exited with {status}:\n{printed}", pytrace=False)
    return printed


class Build(NamedTuple):
    source: Path
    binary: Path  # holds bin/ and lib/
    package: Path  # holds the Python package, as pip installs it


def install_package(source, folder):
    """Goes through pip, so that it does not matter what the package is made of."""
    shutil.rmtree(folder / "package", ignore_errors=True)
    run(
        *(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps"),
        *("--no-build-isolation", f"--config-settings=build-dir={folder / 'wheel'}"),
        *("--target", folder / "package", source),
        env=os.environ | {"GPUREDUCE_CUDA": "OFF"},
    )


def build_today():
    """`./dev release` has compiled the programs and the library."""
    install_package(ROOT, CACHE / "today")
    programs = Path(os.environ.get("GPUREDUCE_BIN", ROOT / "build/bin")).resolve()
    return Build(ROOT, programs.parent, CACHE / "today/package")


def build_release(release):
    """Does only the steps that an earlier run has not finished."""
    lookup = ["git", "-C", ROOT, "cat-file", "-e", release.commit]
    if subprocess.run(lookup, capture_output=True, check=False).returncode:
        pytest.skip(f"this checkout's history lacks release {release.version} ({release.commit})")
    folder = CACHE / release.commit
    build = Build(folder / "source", folder / "build", folder / "package")
    if not (build.binary / "build.ninja").exists():
        build.source.mkdir(parents=True, exist_ok=True)
        run("git", "-C", ROOT, "archive", "--output", folder / "source.tar", release.commit)
        run("tar", "-xf", folder / "source.tar", "-C", build.source)
        run("cmake", "-S", build.source, "-B", build.binary, "-GNinja", "-DGPUREDUCE_CUDA=OFF")
    targets = "gpureduced", "gpureduce-cli", "with-daemon", *PROGRAMS
    run("cmake", "--build", build.binary, "--target", *targets)
    if not build.package.exists():
        install_package(build.source, folder)
    return build


class Mix:
    """The release's test programs, one build's daemon, and one build's library, CLI and package.

    The files are copied into `folder`, because a program looks for the library in ../lib, and the
    CLI looks beside itself for a daemon to start.
    """

    def __init__(self, folder, release, client, daemon):
        self.name = folder.name
        self.release, self.client, self.daemon = release, client, daemon
        self.bin, self.lib = folder / "bin", folder / "lib"
        self.bin.mkdir()
        self.lib.mkdir()
        origins = dict.fromkeys([*PROGRAMS, "with-daemon"], release)
        for name, build in (origins | {"gpureduce": client, "gpureduced": daemon}).items():
            shutil.copy(build.binary / "bin" / name, self.bin)
        for library in client.binary.glob("lib/libgpureduce.so.*"):
            shutil.copy(library, self.lib)

        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GPUREDUCE_")}
        self.env |= {
            "GPUREDUCE_BIN": str(self.bin),
            "GPUREDUCE_SOCKET": str(folder / "absent.sock"),
            "PYTHONPATH": f"{client.package}:{release.source}/tests/support:{HERE}",
        }
        for name in *PROGRAMS, "gpureduce":
            self.check_library(name)

    def check_library(self, program):
        """An absolute RPATH, or LD_LIBRARY_PATH, could lead the loader to another build."""
        listing = run("ldd", self.bin / program, env=self.env)
        ((soname, path),) = re.findall(r"(libgpureduce\.so\S*) => (\S+)", listing)
        assert Path(path).resolve() == self.lib / soname, listing
        assert filecmp.cmp(path, self.client.binary / "lib" / soname, shallow=False)

    @contextlib.contextmanager
    def serving(self, **settings):
        """Starts the daemon, and gives the environment in which a client reaches it."""
        script = 'echo "$GPUREDUCE_SOCKET" "$GPUREDUCE_TEST_PID" && exec cat'
        command = [self.bin / "with-daemon", "--", "sh", "-c", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.env | settings, **pipes) as wrapper:
            socket, pid = wrapper.stdout.readline().split()
            running = Path(f"/proc/{pid}/exe")
            assert running.resolve() == self.bin / "gpureduced"
            assert filecmp.cmp(running, self.daemon.binary / "bin/gpureduced", shallow=False)
            yield self.env | {"GPUREDUCE_SOCKET": socket, "GPUREDUCE_TEST_PID": pid}
        assert wrapper.returncode == 0, "the daemon did not stop cleanly"
