"""Tests reading .npy files in every form that NumPy writes."""

import io
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same

WIDENED = dict.fromkeys(("?", "i1", "u1", "i2", "u2", "i4"), "i4")
WIDENED |= dict.fromkeys(("u4", "i8", "u8"), "i8") | {code: code for code in ("f2", "f4", "f8")}


def echo(cli, name, rows, *words, **options):
    return cli.array("gather", name, "--index", np.arange(rows), *words, **options)


def saved(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", WIDENED)
def test_types(cli, random, code, order):
    dtype = np.dtype(order + code)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        x = np.array([limits.min, 1, min(limits.max, 2**63 - 1)], dtype)
    else:
        x = np.array([0, random.normal(), -np.inf], dtype)
    assert_same(echo(cli, x, 3), x.astype(WIDENED[code]))


@pytest.mark.parametrize(
    "shape", [(5,), (1, 4), (4, 1), (2, 3, 4), (3, 1, 2, 5), (0, 3), (2, 0, 3)]
)
@pytest.mark.parametrize("order", "CF")
def test_shapes(cli, random, shape, order):
    x = np.array(random.normal(size=shape), order=order)
    assert_same(echo(cli, x, len(x)), x)
    assert_same(cli.array("reduce", "sum", x, "--axis", 0), x.sum(0), 1e-12)


@pytest.mark.parametrize("major", [1, 2, 3])
def test_versions_through_a_pipe(cli, major):
    x = np.arange(6.0).reshape(2, 3)
    assert_same(echo(cli, "-", 2, stdin=saved(x, (major, 0))), x)


def test_scalar(cli):
    assert cli("reduce", "sum", np.array(2.5)) == "2.5\n"


def test_larger_than_one_step_of_copying(cli, random):
    x = random.normal(size=1_200_001)
    assert_same(cli.array("scan", "max", x), np.maximum.accumulate(x))


@pytest.mark.parametrize("order", "CF")
def test_columns(cli, random, order):
    x = np.array(random.normal(size=(3, 4)), order=order)
    np.save("x.npy", x)
    assert_same(echo(cli, "x.npy:2", 3), x[:, 1])
    assert_same(echo(cli, "x.npy:4,1-2", 3), x[:, [3, 0, 1]])
    assert "no column 5" in cli.refusal("reduce", "sum", "x.npy:5")


def test_conversion(cli, random):
    x = random.normal(size=500) * 10.0 ** random.integers(-9, 4, size=500)
    assert_same(echo(cli, x, 500, "--dtype", "f16"), x.astype(np.float16))
    assert_same(echo(cli, x, 500, "--dtype", "f32"), x.astype(np.float32))
    assert_same(echo(cli, b"1.01 -257", 2, "--dtype", "bf16"), np.float32([1.0078125, -256]))
    words = "reduce", "sum", np.array([1, 1e5]), "--dtype", "f16"
    assert "row 2, column 1: 100000 does not fit f16" in cli.refusal(*words)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved(np.array([{}, 1], dtype=object)), "object array"),
        (saved(np.zeros(2, [("a", "f4")])), "structured"),
        (saved(np.zeros(2, complex)), "complex"),
        (saved(np.array(["a"])), "string"),
        (saved(np.zeros(2, "M8[s]")), "dates"),
        (saved(np.array([2**63], "u8")), "does not fit i64"),
        (saved(np.zeros(4))[:-1], "truncated"),
        (saved(np.zeros(4))[:40], "truncated"),
        (saved(np.zeros(4))[:7], "truncated"),
        (b"", "truncated"),
        (saved(np.zeros(4)).replace(b"\1", b"\4", 1), "version 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(cli, content, cause):
    Path("bad.npy").write_bytes(content)
    said = cli.refusal("reduce", "sum", "bad.npy")
    assert "bad.npy" in said and cause in said


def test_a_second_array_is_mentioned(cli):
    printed, said = cli.run("reduce", "sum", saved(np.ones(2)) * 2)
    assert printed == "2\n" and "after its first array" in said
