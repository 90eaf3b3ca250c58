"""Fixtures. The tests run under with-daemon, which names their private daemon."""

import os

import numpy as np
import pytest

import gpureduce


def pytest_addoption(parser):
    parser.addoption("--double", action="store_true", help="run gpureduce.torch on CPU tensors")


@pytest.fixture(scope="session")
def socket():
    if "GPUREDUCE_TEST_PID" not in os.environ:
        pytest.fail("run this under with-daemon, as CTest does")
    return os.environ["GPUREDUCE_SOCKET"]


@pytest.fixture
def client(socket):
    with gpureduce.Client(socket) as connected:
        yield connected


@pytest.fixture
def random():
    return np.random.default_rng(7)
