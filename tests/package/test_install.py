"""Each way to get gpureduce, tried outside the checkout and ending in a scatter-add.

All are built from a copy of the tree, without CUDA so that they are quick, and with no network.
"""

import os
import re
import shutil
import sys

import pytest
from commands import HERE, ROOT, SUMS, copy_tree, needs, needs_deb, needs_pip, run

# Optimising would take most of the time, and changes nothing that is tested here.
CMAKE = ["cmake", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG=-O0"]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
QUICK = {"GPUREDUCE_CUDA": "OFF", "SKBUILD_CMAKE_BUILD_TYPE": "Debug"}
PYTHON_PROGRAM = """
import gpureduce
print(*gpureduce.private().scatter([1, 2, 4], [1, 0, 1]))
print(next(line.split()[-1] for line in open("/proc/self/maps") if "libgpureduce" in line))
"""


pytestmark = needs()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    copy_tree(folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *identity, "commit", "--no-gpg-sign", "--message=Copy the tree", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def build(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    options = ["-DGPUREDUCE_CUDA=OFF", "-DGPUREDUCE_TESTS=OFF", "-DCMAKE_INSTALL_PREFIX=/usr"]
    run(*CMAKE, "-S", repository, "-B", folder, *options)
    run("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, DESTDIR=folder)
    return folder / "usr"


@pytest.fixture(scope="module")
def deb(build):
    run("cpack", cwd=build)
    (package,) = build.glob("gpureduce_*.deb")
    return package


def check_consumer(folder, option):
    shutil.copytree(HERE / "consumer", folder / "source")
    run(*CMAKE, "-S", folder / "source", "-B", folder, option)
    run("cmake", "--build", folder)
    for program in "shared", "static":
        assert run(folder / program) == SUMS
        assert ("libgpureduce" in run("readelf", "-d", folder / program)) == (program == "shared")


def test_find_package(prefix, tmp_path):
    check_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_fetch_content(repository, tmp_path):
    check_consumer(tmp_path, f"-DURL={repository.as_uri()}")


@needs("pkg-config")
@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, tmp_path, static):
    (folder,) = prefix.rglob("pkgconfig")
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "gpureduce"]
    flags = run(*query, PKG_CONFIG_LIBDIR=folder).split() + ["-static"] * static
    run("cc", HERE / "consumer/scatter_add.c", *flags, "-o", tmp_path / "program")
    assert run(tmp_path / "program", LD_LIBRARY_PATH=folder.parent) == SUMS


@pytest.mark.parametrize("variable", ["GPUREDUCE_LIBRARY_DIR", "LD_LIBRARY_PATH"])
def test_the_python_sources_use_an_installed_library(repository, build, prefix, variable):
    if not (build / "lib/_native.abi3.so").exists():
        pytest.skip("needs Python's headers")
    (library,) = prefix.rglob("libgpureduce.so.0")
    found = {
        variable: library.parent,
        "PYTHONPATH": repository / "client/python",
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
    }
    printed = run(sys.executable, "-B", "-c", PYTHON_PROGRAM, **found)
    assert printed == f"{SUMS}{library.resolve()}\n"


@needs_deb
def test_the_deb_holds_a_working_service(deb, tmp_path):
    run("dpkg-deb", "--raw-extract", deb, tmp_path)
    usr = tmp_path / "usr"
    for pattern in (
        "include/gpureduce/client.h",
        "lib/systemd/system/gpureduce.socket",
        "lib/systemd/system/gpureduce@.service",
        "lib/sysusers.d/gpureduce.conf",
        "share/man/man1/gpureduce.1*",
        "../DEBIAN/postinst",
    ):
        assert list(usr.glob(pattern)), pattern
    unit = (usr / "lib/systemd/system/gpureduce.service").read_text()
    assert re.search(r"^ExecStart=/usr/bin/gpureduced\b", unit, re.MULTILINE)
    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert "libuv1" in depends and "libjansson4" in depends and "zlib1g" in depends

    # The packaged command, library and daemon together.
    (library,) = usr.rglob("libgpureduce.so.0")
    (tmp_path / "index").write_text("1\n0\n1\n")
    command = [usr / "bin/gpureduce", "scatter", "sum", "-", "--index", tmp_path / "index"]
    launcher = [os.environ["GPUREDUCE_BIN"] + "/with-daemon", "--"]
    packaged = {"GPUREDUCE_BIN": usr / "bin", "LD_LIBRARY_PATH": library.parent}
    sums = run(*launcher, *command, text="1\n2\n4\n", GPUREDUCE_TEST_BACKEND="cpu", **packaged)
    assert sums.split() == SUMS.split()


def check_pip_install(source, folder):
    run(*PIP, "install", *OFFLINE, "--target", folder, source, **QUICK)
    lines = run(sys.executable, "-c", PYTHON_PROGRAM, cwd=folder).splitlines(keepends=True)
    assert lines == [SUMS, f"{folder.resolve()}/gpureduce/lib/libgpureduce.so.0\n"]
    assert (folder / "gpureduce/py.typed").exists()
    assert (folder / "gpureduce/torch/__init__.py").exists()
    command = [folder / "bin/gpureduce", "reduce", "sum", "-"]
    assert run(*command, text="1\n2\n", PYTHONPATH=folder) == "3\n"
    assert "--max-plans" in run(folder / "bin/gpureduced", "--help", PYTHONPATH=folder)


@needs_pip
def test_pip_installs_a_wheel(repository, tmp_path):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, repository, **QUICK)
    version = re.search(r"gpureduce VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    (wheel,) = tmp_path.glob(f"gpureduce-{version}-cp310-abi3-linux_*.whl")
    check_pip_install(wheel, tmp_path / "site")


@needs_pip
def test_pip_installs_an_sdist(repository, tmp_path):
    code = f"from scikit_build_core.build import build_sdist; build_sdist({str(tmp_path)!r})"
    run(sys.executable, "-c", code, cwd=repository)
    (sdist,) = tmp_path.glob("gpureduce-*.tar.gz")
    check_pip_install(sdist, tmp_path / "site")


@needs_pip
def test_pip_installs_from_git(repository, tmp_path):
    check_pip_install(f"git+{repository.as_uri()}", tmp_path)
