"""Tests reading .safetensors files: those that Python's safetensors writes, and damaged ones."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same, safetensors_bytes
from test_npy import WIDENED

ENTRY = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}


@pytest.fixture
def save():
    return pytest.importorskip("safetensors.numpy").save_file


def stored(cli, spec, *words, **options):
    cli("put", "tensor", spec, *words, **options)
    return cli.array("get", "tensor")


def test_every_type(cli, random, save):
    tensors = {code: (random.random((3, 2)) * 100).astype(code) for code in WIDENED}
    save(tensors, "all.safetensors", {"format": "np"})
    for code, tensor in tensors.items():
        assert_same(stored(cli, f"all.safetensors:{code}"), tensor.astype(WIDENED[code]))


@pytest.mark.parametrize("padding", [b"", b" "])
def test_bf16_at_any_alignment(cli, padding):
    header = b'{"w": {"dtype": "BF16", "shape": [3], "data_offsets": [0, 6]}}' + padding
    values = np.float32([1.5, -256, np.inf])
    file = safetensors_bytes(header, values.view("u2")[1::2].tobytes())
    assert_same(stored(cli, "-", stdin=file), values)
    assert cli("ls").split()[-7] == "bf16"


def test_picking_a_tensor(cli, save):
    save({"only": np.ones(2)}, "one.bin", {"format": "np"})
    assert cli("reduce", "sum", "one.bin") == "2\n"
    save({"a:b.weight": np.ones((2, 3, 4)), "ids": np.array([1, 1])}, "two.safetensors")
    words = "scatter", "sum", "two.safetensors:a:b.weight", "--index", "two.safetensors:ids"
    assert_same(cli.array(*words), np.stack([np.zeros((3, 4)), np.full((3, 4), 2)]))
    for spec in "two.safetensors", "two.safetensors:IDS":
        said = cli.refusal("put", "tensor", spec)
        assert '"a:b.weight"' in said and '"ids"' in said


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not .safetensors"),
        (b"1 2 3 4 5 6\n", "not .safetensors"),
        (safetensors_bytes({"w": ENTRY})[:20], "within its header"),
        (safetensors_bytes({"w": ENTRY}, bytes(7)), "truncated"),
        (safetensors_bytes(b'{"w": '), "damaged header"),
        (safetensors_bytes(b'{"w": 1, "w": 2}'), "duplicate"),
        (safetensors_bytes(b'{"w":' + b"[" * 100_000), "depth"),
        (safetensors_bytes(b"{}" + b" " * (16 << 20)), "the most is"),
        (safetensors_bytes({"__metadata__": {}}), "no tensor"),
        (safetensors_bytes({"w": 1}), "needs a dtype"),
        (safetensors_bytes({"w": ENTRY | {"shape": [-2]}}), "needs a dtype"),
        (safetensors_bytes({"w": ENTRY | {"shape": [2.0]}}), "needs a dtype"),
        (safetensors_bytes({"w": ENTRY | {"shape": [1] * 65}}), "needs a dtype"),
        (safetensors_bytes({"w": ENTRY | {"shape": [2**32, 2**32]}}), "2^40"),
        (safetensors_bytes({"w": ENTRY | {"dtype": "F8_E4M3"}}), "F8_E4M3"),
        (safetensors_bytes({"w": ENTRY | {"data_offsets": [8, 0]}}), "need 8 bytes"),
        (safetensors_bytes({"w": ENTRY | {"data_offsets": [2**63 - 9, 2**63 - 1]}}), "truncated"),
        (safetensors_bytes({"w": ENTRY | {"data_offsets": [0, 2**64 + 8]}}), "too big"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(cli, content, cause):
    Path("bad.safetensors").write_bytes(content)
    said = cli.refusal("put", "tensor", "bad.safetensors")
    assert "bad.safetensors" in said and cause in said


def peak_bytes(cli, *words):
    """Watches the command, since getrusage() would start from the size of this process."""
    peak = 0
    with cli.start(*words) as process:
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak = int(line.split()[1]) << 10
        assert process.communicate() == (b"", b"") and process.returncode == 0
    return peak


@pytest.mark.skipif(
    "thread" in os.environ.get("GPUREDUCE_SANITIZE", ""),
    reason="ThreadSanitizer keeps its own memory for every byte that was read",
)
@pytest.mark.parametrize(
    "line",
    [
        "put big zeros.safetensors",
        "put big zeros.safetensors --dtype f32",
        "put big zeros.safetensors --dtype int4",
        "set big zeros.safetensors --index ids.npy",
    ],
)
def test_a_tensor_is_read_in_bounded_memory(cli, line):
    rows, cols = 1 << 14, 1 << 10
    size = rows * cols * 8
    header = {"w": {"dtype": "F64", "shape": [rows, cols], "data_offsets": [0, size]}}
    written = Path("zeros.safetensors").write_bytes(safetensors_bytes(header))
    os.truncate("zeros.safetensors", written + size)
    np.save("ids.npy", np.arange(rows))
    cli("table", "big", "--width", cols, "--keyed", "--dtype", "int8")
    baseline = peak_bytes(cli, "put", "small", np.zeros(1 << 20))
    assert peak_bytes(cli, *line.split()) < baseline + size / 4
    cli("rm", "big")
