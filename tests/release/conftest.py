"""Fixtures: each release, its build, today's build, and the three ways to mix them."""

import tempfile
from pathlib import Path

import pytest
from releases import RELEASES

pytest.register_assert_rewrite("builds")
import builds  # noqa: E402


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def old(release):
    return builds.build_release(release)


@pytest.fixture(scope="session")
def today():
    return builds.build_today()


@pytest.fixture(scope="session")
def mixes(old, today):
    pairs = {"old-client": (old, today), "old-daemon": (today, old), "upgraded": (today, today)}
    # Some released tests run the CLI as another user, who could not enter pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="gpureduce-") as name:
        top = Path(name).resolve()
        top.chmod(0o755)
        for mix in pairs:
            (top / mix).mkdir()
        yield {mix: builds.Mix(top / mix, old, *pair) for mix, pair in pairs.items()}
