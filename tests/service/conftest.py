"""Fixtures that give each test a machine of its own, or skip it where there can be none."""

import contextlib
import os
import shutil
from pathlib import Path

import kit
import pytest
from daemons import BACKEND

pytest.register_assert_rewrite("machine", "writers")
from machine import Machine  # noqa: E402


@pytest.fixture(scope="session")
def systemd_kit(tmp_path_factory):
    if os.geteuid() != 0 or not all(map(shutil.which, ["unshare", "nsenter", "setpriv"])):
        pytest.skip("a private systemd needs root and util-linux")
    if BACKEND == "cuda" and not Path("/dev/nvidiactl").exists():
        pytest.skip("there is no GPU")
    if named := os.environ.get("GPUREDUCE_TEST_SYSTEMD"):
        yield Path(named)
        return
    if not kit.SYSTEMD.exists():
        pytest.skip("systemd is not installed, and GPUREDUCE_TEST_SYSTEMD names no kit")
    folder = tmp_path_factory.mktemp("kit") / "systemd"
    kit.make(folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def installed(systemd_kit):
    """A machine that is yet to boot, so that the test can change its settings and units."""
    with contextlib.closing(Machine(systemd_kit)) as machine:
        machine.install()
        yield machine


@pytest.fixture
def machine(installed):
    installed.boot()
    return installed
