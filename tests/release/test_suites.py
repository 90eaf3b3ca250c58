"""Runs a release's examples and tests, unchanged, where some or all of the product is today's.

| mix        | library, CLI and Python package | daemon        |
| old-client | the release's                   | today's       |
| old-daemon | today's                         | the release's |
| upgraded   | today's                         | today's       |
"""

import re
import sys

import pytest
from builds import CLIENT_TESTS, EXAMPLES, attempt, run
from releases import EXCUSED, NOW_REFUSED

every_mix = pytest.mark.parametrize("mix", ["old-client", "old-daemon", "upgraded"], indirect=True)

# Seeds, sizes and transports of the random conformance jobs.
TRIALS = {
    "rings": "--seed 1 --count 300 --max-elements 300000",
    "socket": "--seed 100000 --count 2000 --max-elements 5000 -- --no-rings --threads 1",
    "pipelined": "--seed 200000 --count 2000 --max-elements 5000 --depth 12 -- --threads 3",
}


@pytest.fixture
def mix(request, mixes):
    return mixes[request.param]


def skip_if_excused(release, mix, program):
    if reason := EXCUSED.get((release.version, mix.name, program)):
        pytest.skip(f"excused: {reason}")


@every_mix
@pytest.mark.parametrize("example", EXAMPLES.split())
def test_example(mix, example):
    with mix.serving() as env:
        printed = run(mix.bin / example, env=env)
    if example == "example-scatter-add":  # The others check their own results.
        assert printed == "node 0, feature 3: 66\n"


@pytest.mark.parametrize("program", CLIENT_TESTS.split())
def test_client_library(release, mixes, program):
    """These also test the library's insides, so they run only with the release's own library."""
    mix = mixes["old-client"]
    status, printed = attempt(mix.bin / program, env=mix.env)
    failed = set(re.findall(r"^\[  FAILED  \] (\w+)$", printed, re.M))
    assert all((release.version, mix.name, f"{program}::{t}") in EXCUSED for t in failed), printed
    # cmocka exits with the number of failures, and a crash gives a negative status.
    assert status > 0 if failed else status == 0, printed


@every_mix
def test_conformance_cases(release, mix):
    skip_if_excused(release, mix, "conformance-cases")
    run(mix.bin / "conformance-cases", env=mix.env)


@every_mix
@pytest.mark.parametrize("trials", TRIALS)
def test_conformance_trials(release, mix, trials):
    program = mix.bin / "conformance-daemon"
    status, printed = attempt(program, *TRIALS[trials].split(), env=mix.env)
    is_excused = NOW_REFUSED.get(release.version, lambda _: False)
    failures = re.findall(r"^FAIL .*", printed, re.M)
    assert not [line for line in failures if not is_excused(line)]
    assert status == (1 if failures else 0), printed
    count = int(re.search(r"--count (\d+)", TRIALS[trials])[1])
    assert re.search(
        rf"^all +{count - len(failures)} passed, {len(failures)} failed", printed, re.M
    )


@every_mix
@pytest.mark.parametrize("suite", ["cli", "python"])
def test_public_behaviour(release, mix, suite):
    with mix.serving() as env:
        printed = run(
            *(sys.executable, "-m", "pytest", "-q", "--tb=short", f"tests/{suite}"),
            *("-p", "public_tests", f"--release={release.version}", f"--mix={mix.name}"),
            f"--package={mix.client.package}",
            cwd=mix.release.source,
            env=env,
        )
    print(printed)
    assert re.search(r"\d+ passed", printed)
