"""A pytest plugin for a run of a release's own tests, which keeps those of public behaviour.

A test is not public if it touches a private name, or reads the manual or another file of the
release's source tree. The same goes for a whole file that imports a private module or the manual.
"""

import inspect
import re
import sys
from pathlib import Path

import pytest
from releases import EXCUSED

PRIVATE_FILE = re.compile(r"^(from|import) (gpureduce\b.*\b_[a-z]|(pages|manual)\b)", re.M)
PRIVATE_TEST = re.compile(r"\._[a-z]|\bROOT\b")


def pytest_addoption(parser):
    parser.addoption("--release", help="the version whose tests these are")
    parser.addoption("--mix", help="the mix of builds that they run in")
    parser.addoption("--package", type=Path, help="where the Python package must come from")


def pytest_ignore_collect(collection_path):
    if collection_path.match("test_*.py") and PRIVATE_FILE.search(collection_path.read_text()):
        return True
    return None


def pytest_collection_modifyitems(config, items):
    (suite,) = {item.path.parent.name for item in items}
    here = config.option.release, config.option.mix
    for (version, mix, test), reason in EXCUSED.items():
        if (version, mix) == here and test.startswith(f"{suite}/"):
            named = [i for i in items if f"tests/{test}" in (i.nodeid, i.nodeid.partition("[")[0])]
            if not named:
                raise pytest.UsageError(f"{test} is excused, but {version} has no such test")
            for item in named:
                item.add_marker(pytest.mark.skip(f"excused: {reason}"))

    private = [item for item in items if PRIVATE_TEST.search(inspect.getsource(item.function))]
    config.hook.pytest_deselected(items=private)
    items[:] = [item for item in items if item not in private]


@pytest.fixture(scope="session", autouse=True)
def package_under_test(request):
    """After the tests, checks that the package and its libraries came from the intended build."""
    yield
    if package := sys.modules.get("gpureduce"):
        libraries = re.findall(r"/.*/libgpureduce.*", Path("/proc/self/maps").read_text())
        for path in package.__file__, *libraries:
            assert Path(path).resolve().is_relative_to(request.config.option.package.resolve())
