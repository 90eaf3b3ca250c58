"""The declarations in Python agree with the C that they describe, and importing needs little."""

import ast
import os
import subprocess
import sys
from pathlib import Path

from gpureduce import _native

PACKAGE = Path(__file__).resolve().parents[2] / "client/python/gpureduce"


def declared(body):
    names = (getattr(node, "name", None) or node.target.id for node in body if has_name(node))
    return {name for name in names if not name.startswith("__")}


def has_name(node):
    return isinstance(node, ast.AnnAssign | ast.FunctionDef | ast.ClassDef)


def test_the_stub_lists_what_the_extension_has():
    stub = ast.parse((PACKAGE / "_native.pyi").read_text())
    classes = [node for node in stub.body if isinstance(node, ast.ClassDef)]
    for node, thing in (stub, _native), *((node, getattr(_native, node.name)) for node in classes):
        assert declared(node.body) == {name for name in vars(thing) if not name.startswith("__")}


def python(code, **environment):
    command = [sys.executable, "-c", code]
    environment = os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_importing_loads_neither_pytorch_nor_cuda():
    done = python(
        "import sys, gpureduce;"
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
