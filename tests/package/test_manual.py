"""The shell and CMake blocks of the README and the manual, run as written in a copy of the tree.

Each test takes all the blocks of its page, so a new block fails until it is run here. Nothing
reaches the network or the system: `sudo` only points an install at a folder of the test's own.
"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest
from commands import HERE, SUMS, copy_tree, needs, needs_deb, needs_pip, run
from pages import blocks

pytestmark = needs("pkg-config")

STAND_INS = {
    "sudo": 'DESTDIR="$HOME/root" exec "$@"',
    "ldconfig": "",
    "apt-get": 'case $2 in *.deb) dpkg-deb --extract "$2" "$HOME/deb" ;; esac',
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    copy_tree(folder / "gpureduce", "dev", "tests")
    (folder / "bin").mkdir()
    for name, script in STAND_INS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def shell(home):
    """Runs lines in the copy, or in `cwd`. Builds there are CPU-only and not optimised."""
    settings = {"HOME": home, "PATH": f"{home}/bin:{os.environ['PATH']}"}
    settings |= {"GPUREDUCE_CUDA": "OFF", "CMAKE_BUILD_TYPE": "Debug", "BUILD": "build"}

    def run_lines(lines, cwd=home / "gpureduce", **variables):
        # Under -e alone, a failure before && would not end the script.
        script = "".join(f"{{ {line}\n}} || exit\n" for line in lines.splitlines())
        return run("bash", "-c", script, cwd=cwd, **settings | variables)

    return run_lines


@pytest.fixture(scope="module")
def install_lines():
    _bundle_for_a_gpu_host, install = blocks("docs/building.md", "sh")
    with_cmake, with_apt = install.splitlines()
    return with_cmake, with_apt


@pytest.fixture(scope="module")
def prefix(shell, home, install_lines):
    shell("./dev build -DGPUREDUCE_TESTS=OFF")
    shell(install_lines[0])
    return home / "root/usr/local"


def test_readme(shell):
    (block,) = blocks("README.md", "sh")
    demo, this_test = block.splitlines()
    assert this_test.startswith("./dev test")
    shell(demo, BUILD="build-demo")
    assert shell("seq 3 | build-demo/bin/gpureduce reduce sum -") == "6\n"


def test_installing(shell, prefix):
    (library,) = prefix.rglob("libgpureduce.so.0")
    line = f"seq 3 | {prefix}/bin/gpureduce reduce sum -"
    assert shell(line, LD_LIBRARY_PATH=library.parent) == "6\n"


@needs_deb
def test_installing_the_package(shell, home, install_lines):
    shell(install_lines[1])
    assert (home / "deb/usr/bin/gpureduced").exists()


def test_linking_with_cmake(shell, prefix, tmp_path):
    (block,) = blocks("docs/building.md", "cmake")
    opening = "cmake_minimum_required(VERSION 3.22)\nproject(app C)\nadd_executable(app app.c)\n"
    (tmp_path / "CMakeLists.txt").write_text(opening + block)
    shutil.copy(HERE / "consumer/scatter_add.c", tmp_path / "app.c")
    shell("cmake -G Ninja -B build && cmake --build build", tmp_path, CMAKE_PREFIX_PATH=prefix)
    assert run(tmp_path / "build/app") == SUMS


def test_the_first_c_program(shell, prefix, tmp_path):
    (block,) = blocks("docs/c-api.md", "sh")
    (tmp_path / "first.c").write_text(blocks("docs/c-api.md", "c")[0])
    (folder,) = prefix.rglob("pkgconfig")
    printed = shell(block, tmp_path, PKG_CONFIG_LIBDIR=folder, LD_LIBRARY_PATH=folder.parent)
    assert printed == blocks("docs/c-api.md", "text")[0]


@needs_pip
@pytest.mark.skipif(not importlib.util.find_spec("ensurepip"), reason="needs python3-venv")
def test_installing_with_pip(shell, home):
    """The new environment borrows NumPy and the build back end from this one."""
    (block,) = blocks("docs/python.md", "sh")
    borrowed = os.pathsep.join(each for each in sys.path if Path(each).name.endswith("-packages"))
    # pip takes the value of this variable as that of build isolation itself.
    offline = {"PIP_NO_INDEX": 1, "PIP_NO_BUILD_ISOLATION": "no", "PYTHONPATH": borrowed}
    program = "import gpureduce as g; print(g.__file__, g.Client().reduce([1, 2]))"
    file, total = shell(f'{block}python -c "{program}"', **offline).split()[-2:]
    assert file.startswith(f"{home}/venv/") and total == "3"
