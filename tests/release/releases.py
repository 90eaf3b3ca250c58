"""The releases that today's code must keep working with, and the tests of theirs it may fail."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Release(NamedTuple):
    version: str
    commit: str


RELEASES = [
    Release("0.1", "f3d9d6f5b82917c7e2e1185dc3dbf37aab8db6dd"),
]

# A released test that pins the wording of a message, or a wrong result, may be excused here.
# Each entry is (version, mix, test): reason, with the mixes of test_suites.py. A test is named as
# in "cli/test_usage.py::test_help", with or without its [parameters]. A C program is named as in
# test_suites.py, and one test of the client library as in "test-client-calls::its_name".
EXCUSED: dict[tuple[str, str, str], str] = {
    ("0.1", "upgraded", "cli/test_daemon.py::test_stats_for_prometheus_with_an_odd_label"): (
        "it allows only the types of metric that 0.1 used, and there is now a histogram too"
    ),
    ("0.1", "old-client", "test-client-calls::info_describes_the_connection"): (
        "it expects the daemon to have the library's version"
    ),
    **{
        ("0.1", mix, "cli/test_usage.py::test_help"): "it counts 16 commands, and there are more"
        for mix in ("old-daemon", "upgraded")
    },
    **{
        (
            "0.1",
            mix,
            r"cli/test_text.py::test_refused[b'\\x1f\\x8b\\x08\\x00\\x00\\x00\\x00-''-'zcat']",
        ): ("it expects gzip to be refused, and that is now read")
        for mix in ("old-daemon", "upgraded")
    },
}


def has_equal_edges(failure: str) -> bool:
    """Whether this is the refusal of a histogram in which NumPy finds equal f32 edges too."""
    job = re.fullmatch(
        r"FAIL seed \d+ histogram x=(?:f32|f16|bf16):.* out=\w+:(\d+)x1\b.* range=(\S+):(\S+) "
        r".* was refused as invalid: .* some of their edges are equal in f32",
        failure,
    )
    if not job:
        return False
    edges = np.linspace(float(job[2]), float(job[3]), int(job[1]) + 1).astype(np.float32)
    return bool((edges[:-1] == edges[1:]).any())


# A release's random conformance jobs include some that it answered wrongly, which are now refused.
# Each release has a function that knows them by their line in the report. Any other failed job
# fails the test.
NOW_REFUSED: dict[str, Callable[[str], bool]] = {
    "0.1": has_equal_edges,  # Its samples landed in the last of several equal bins.
}
