"""Fixtures whose daemon is yet to be started."""

import contextlib
from collections.abc import Iterator

import pytest
from daemons import open_folder

pytest.register_assert_rewrite("host", "kinds", "writers")
from host import Host  # noqa: E402


@pytest.fixture
def host() -> Iterator[Host]:
    """Its names outlive a daemon only as snapshots."""
    with open_folder() as folder, contextlib.closing(Host(folder, keeps=False)) as made:
        yield made


@pytest.fixture
def keeping_host() -> Iterator[Host]:
    with open_folder() as folder, contextlib.closing(Host(folder, keeps=True)) as made:
        yield made
