"""The ctypes declarations agree with the C headers, and the package needs little to import."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpureduce import _abi

ROOT = Path(__file__).resolve().parents[2]
STRUCTS = {
    "array": _abi.Array,
    "offsets_output": _abi.OffsetsOutput,
    "job": _abi.Job,
    "fault": _abi.Fault,
    "options": _abi.Options,
    "info": _abi.Info,
    "entry": _abi.Entry,
}


def claims():
    for name, struct in STRUCTS.items():
        yield f"sizeof(gpureduce_{name})", ctypes.sizeof(struct)
        for field in (field for field, _ in struct._fields_ if not field.startswith("_")):
            yield f"offsetof(gpureduce_{name}, {field})", getattr(struct, field).offset
            yield f"sizeof(((gpureduce_{name} *)0)->{field})", getattr(struct, field).size
    for name, value in vars(_abi).items():
        if name.isupper() and isinstance(value, int) and name != "SO_VERSION":
            yield f"GPUREDUCE_{name}", value
    for status in _abi.Status:
        yield f"GPUREDUCE_{status.name}", status.value
    for prefix, words in ("", _abi.OPERATORS), ("FAULT_", _abi.FAULT_CODES):
        for number, word in enumerate(words):
            yield f"GPUREDUCE_{prefix}{word.upper()}", number


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_layouts_and_numbers_match_the_headers():
    source = "#include <gpureduce/client.h>\n" + "".join(
        f'_Static_assert({thing} == {value}, "");\n' for thing, value in claims()
    )
    includes = [f"-I{ROOT / part}/include" for part in ("proto", "client")]
    subprocess.run(
        ["cc", "-fsyntax-only", "-xc", "-", *includes], input=source.encode(), check=True
    )


def python(code, **environment):
    command = [sys.executable, "-c", code]
    environment = os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_importing_loads_neither_pytorch_nor_cuda():
    done = python(
        "import sys, gpureduce; gpureduce._abi.client_library();"
        "print('torch' in sys.modules, 'libcuda' in open('/proc/self/maps').read())"
    )
    assert done.stdout == "False False\n", done.stderr


def test_a_missing_library_is_explained(tmp_path):
    done = python(
        f"import gpureduce; gpureduce.Client('{tmp_path}/none')",
        GPUREDUCE_LIBRARY_DIR=str(tmp_path),
    )
    assert f"ImportError: {tmp_path}/libgpureduce.so.0" in done.stderr
    assert "GPUREDUCE_LIBRARY_DIR" in done.stderr
