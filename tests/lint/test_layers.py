"""The layer check accepts a tree that follows the layers, and reports each way of breaking them."""

import subprocess
import sys
from graphlib import TopologicalSorter

import layers
import pytest


@pytest.fixture
def check(tmp_path):
    """Writes files that hold the given includes, and returns the lines that the check prints."""

    def run(files):
        for name, includes in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("".join(f"#include {each}\n" for each in includes))
        command = [sys.executable, layers.__file__, tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == (1 if done.stderr else 0)
        return done.stderr.splitlines()

    return run


def test_the_table_names_only_layers_and_has_no_circle():
    assert set(TopologicalSorter(layers.LAYERS).static_order()) == set(layers.LAYERS)


def test_includes_may_point_down_or_stay_within_a_layer(check):
    files = {
        "server/main.c": ['"proto/base/error.h"', "<stdio.h>"],
        "proto/base/error.c": ['"proto/base/error.h"', '"proto/base/list.h"'],
        "proto/base/error.h": ["<gpureduce/types.h>"],
        "proto/base/list.h": [],
        "proto/include/gpureduce/types.h": [],
    }
    assert check(files) == []


@pytest.mark.parametrize(
    ("file", "include", "target"),
    [
        ("proto/base/a.c", '"proto/wire/b.h"', "proto/wire/b.h"),
        ("proto/base/a.c", '"../wire/b.h"', "proto/wire/b.h"),
        ("proto/wire/a.c", "<gpureduce/client.h>", "client/include/gpureduce/client.h"),
        ("server/backend/cpu/a.c", '"server/backend/cuda/b.h"', "server/backend/cuda/b.h"),
        ("kernels/cuda/a.cu", '"server/b.h"', "server/b.h"),
        ("server/a.c", '"tests/support/b.h"', "tests/support/b.h"),
    ],
)
def test_an_include_that_does_not_point_down_is_reported(check, file, include, target):
    (error,) = check({file: [include], target: []})
    assert error.startswith(f"{file}: includes {target}, but ")


def test_every_circle_is_reported_even_through_source_files(check):
    uses = {"a": "b", "b": "c", "c": "a", "x": "y", "y": "x"}
    files = {f"server/{name}.c": [f'"server/{other}.h"'] for name, other in uses.items()}
    first, second = sorted(check(files | {f"server/{name}.h": [] for name in uses}))
    assert first.endswith(": server/a -> server/b -> server/c -> server/a")
    assert second.endswith(": server/x -> server/y -> server/x")


def test_a_file_in_no_layer_is_reported(check):
    (error,) = check({"server/misc/a.c": []})
    assert error.startswith("server/misc/a.c: server/misc is not a layer")
