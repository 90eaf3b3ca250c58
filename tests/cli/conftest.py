"""Fixtures. Each test works in a folder of its own, which also holds the default socket's path."""

import tempfile

import numpy as np
import pytest
from daemons import serving

pytest.register_assert_rewrite("harness")
import harness  # noqa: E402


@pytest.fixture(scope="module")
def socket():
    with serving() as daemon:
        yield str(daemon.path)


@pytest.fixture
def cli(socket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The folder is not under tmp_path, which may be too long for a socket's address.
    with tempfile.TemporaryDirectory() as runtime:
        yield harness.Command(socket, runtime)


@pytest.fixture
def random():
    return np.random.default_rng(7)
