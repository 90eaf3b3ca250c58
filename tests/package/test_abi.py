"""The libraries of this build export the listed symbols and no others, and the headers stand alone.

A line of a .symbols file is a promise: add to the lists, and never change or remove one.
"""

import os
import re
from pathlib import Path

import pytest
from commands import HERE, ROOT, run

BUILT = Path(os.environ["GPUREDUCE_LIBRARY_DIR"])
INCLUDES = [f"-I{ROOT / part}/include" for part in ("proto", "client", "kernels")]
HEADERS = {"libgpureduce": "client.h", "libgpureduce_cuda": "cuda.h"}


@pytest.fixture(params=HEADERS)
def library(request):
    if request.param == "libgpureduce_cuda" and not os.environ["GPUREDUCE_TEST_CUDA_LIBRARY_DIR"]:
        pytest.skip("this build is CPU-only")
    return request.param


def listed(library):
    return set((HERE / f"{library}.symbols").read_text().split())


def functions(library):
    return {symbol.partition("@")[0] for symbol in listed(library)}


def defined(*arguments):
    rows = (line.split() for line in run("nm", "--defined-only", *arguments).splitlines())
    return {row[2] for row in rows if len(row) == 3 and row[1] != "A"}


def test_the_shared_library_exports_the_list(library):
    assert defined("--dynamic", BUILT / f"{library}.so.0") == listed(library)


def test_the_static_library_exports_the_list(library):
    assert defined("--extern-only", BUILT / f"{library}.a") == functions(library)


def test_the_header_declares_the_list(library):
    (header,) = ROOT.glob(f"*/include/gpureduce/{HEADERS[library]}")
    declared = re.findall(r"GPUREDUCE_API[^(]*\b(\w+)\(", header.read_text())
    assert set(declared) == functions(library)


def test_the_client_needs_only_the_c_library():
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", run("readelf", "-d", BUILT / "libgpureduce.so.0"))
    assert "libc" in needed and set(needed) <= {"libc", "libm", "libpthread", "ld"}


@pytest.mark.parametrize("header", ["types.h", "client.h", "cuda.h"])
@pytest.mark.parametrize("language", ["c99", "c17", "c++11", "c++20"])
def test_a_header_compiles_alone(header, language):
    options = ["-xc++" if "+" in language else "-xc", f"-std={language}", "-fsyntax-only"]
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]
    run("cc", *options, *warnings, *INCLUDES, "-", text=f"#include <gpureduce/{header}>\n")


@pytest.mark.parametrize("library", ["libgpureduce_cuda"], indirect=True)
def test_a_cpp_program_links_the_static_kernels(library, tmp_path):
    source = """
        #include <gpureduce/cuda.h>
        #include <cstdio>
        int main() {
            gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
            uint64_t bytes = 0;
            if (gpureduce_cuda_scratch_size(&job, &bytes))
                std::puts(gpureduce_cuda_last_error());
        }"""
    runtime = [f"-L{os.environ['GPUREDUCE_TEST_CUDA_LIBRARY_DIR']}", "-lcudart_static", "-ldl"]
    program, archive = tmp_path / "program", BUILT / f"{library}.a"
    run("c++", *INCLUDES, "-xc++", "-", "-xnone", archive, *runtime, "-o", program, text=source)
    assert run(program) == "scatter needs x\n"
