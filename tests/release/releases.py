"""The releases that today's code must keep working with, and the tests of theirs it may fail."""

from typing import NamedTuple


class Release(NamedTuple):
    version: str
    commit: str


RELEASES = [
    Release("0.1", "f3d9d6f5b82917c7e2e1185dc3dbf37aab8db6dd"),
]

# A released test that pins the wording of a message, or a wrong result, may be excused here.
# Each entry is (version, test): reason. A test is named as in "cli/test_usage.py::test_help",
# with or without its [parameters]. A C program is named as in test_suites.py.
EXCUSED: dict[tuple[str, str], str] = {
    ("0.1", "cli/test_daemon.py::test_stats_for_prometheus_with_an_odd_label"): (
        "it allows only the types of metric that 0.1 used, and there is now a histogram too"
    ),
}

# A release's random conformance jobs include some that it answered wrongly, which are now refused.
# Each entry is (version, a part of today's message): reason. Any other failed job fails the test.
NOW_REFUSED: dict[tuple[str, str], str] = {
    ("0.1", "some of their edges are equal"): "samples landed in the last of several equal bins",
}
