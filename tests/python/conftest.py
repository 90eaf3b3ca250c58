"""Fixtures. The tests run under with-daemon, which names their private daemon."""

import functools
import importlib
import os
from pathlib import Path

import numpy as np
import pytest

import gpureduce


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where PyTorch's tensors lie: cpu or cuda")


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


@pytest.fixture
def device(request):
    """Where a test of PyTorch runs. It must leave no fault behind."""
    torch, name = importlib.import_module("torch"), request.config.getoption("--device")
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if name == "cuda" and not any(Path(os.environ["GPUREDUCE_LIBRARY_DIR"]).glob("*_cuda.so*")):
        pytest.skip("this build is CPU-only")
    torch.manual_seed(7)
    yield name
    importlib.import_module("gpureduce.torch").check(name)


@pytest.fixture
def gpu(device):
    if device != "cuda":
        pytest.skip("needs a GPU")


@pytest.fixture
def tensor(device):
    return functools.partial(importlib.import_module("torch").tensor, device=device)
