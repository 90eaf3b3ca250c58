"""Runs pytest for CTest: exits with 77 when tests were skipped and none passed or failed."""

import sys

import pytest

SKIPPED = 77


class Outcomes:
    passed = False
    skipped = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.skipped |= report.skipped

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.skipped |= report.skipped
        self.passed |= report.passed and report.when == "call"


def main() -> int:
    outcomes = Outcomes()
    status = pytest.main(["-q", *sys.argv[1:]], plugins=[outcomes])
    quiet = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    return SKIPPED if quiet and outcomes.skipped and not outcomes.passed else int(status)


if __name__ == "__main__":
    sys.exit(main())
