"""Tests the table, set and lookup commands, and what put, get, ls and rm do with tables."""

import json
import os

import harness
import numpy as np
import pytest
from daemons import serving
from harness import assert_same

KEYS = [0, -1, 2**53 + 1, 2**53, -(2**63), 2**63 - 1, 2**64 - 2]
KEY_BITS = np.array([key % 2**64 for key in KEYS], np.uint64)


def text(values):
    return "\n".join(map(str, values)).encode()


def entry(cli, name, *words, **options):
    entries = json.loads(cli("ls", "--json", *words, **options))
    return next(one for one in entries if one["name"] == name)


def contents(cli, name):
    keys = cli.array("get", name, "--keys")
    return dict(zip(keys.tolist(), cli.array("lookup", name, "--ids", keys).tolist(), strict=True))


def packed(random, dtype, rows, width):
    """Returns rows in PyTorch's layout, and their values. Quantising those gives the rows again."""
    top, float_type = (255, "f4") if dtype == "int8" else (15, "f2")
    codes = random.integers(top + 1, size=(rows, width), dtype="u1")
    codes[:, :2] = 0, top
    scales = 2.0 ** random.integers(-2, 3, size=(rows, 1))
    biases = random.integers(-9, 9, size=(rows, 1))
    stored = codes if dtype == "int8" else codes[:, ::2] | codes[:, 1::2] << 4
    trailer = np.hstack([scales, biases]).astype(float_type).view("u1")
    return np.hstack([stored, trailer]), np.float32(codes * scales + biases)


def test_life_of_a_keyed_table(cli):
    cli("table", "users", "--width", 2, "--keyed", "--max-rows", 3)
    assert contents(cli, "users") == {}
    cli("set", "users", b"1 2\n3 4\n5 6", "--index", b"70 -8 70")
    cli("set", "users", b"0.5 1", "--index", b"9", "--add")
    cli("set", "@users", b"1 1\n1 1", "--index", b"9 9", "--add")
    assert contents(cli, "users") == {70: [5, 6], -8: [3, 4], 9: [2.5, 3]}
    assert "3" in cli.refusal("set", "users", b"0 0\n0 0", "--index", b"9 10")
    said = cli.refusal("rm", "users", "--index", b"9 10")
    assert "index[1] is 10, but users has no such id" in said and "--skip-invalid" in said
    assert "exists" in cli.run("table", "users", "--width", 5, "--keyed", "--if-absent")[1]
    cli("rm", "users", "--index", b"70 10", "--skip-invalid")
    cli("set", "users", b"", "--index", b"")
    assert contents(cli, "users") == {-8: [3, 4], 9: [2.5, 3]}
    for words in ("get", "users"), ("reduce", "sum", "@users"), ("put", "copy", "@users"):
        assert "get users --keys" in cli.refusal(*words)
    cli("rm", "users")
    assert "users" in cli.refusal("lookup", "users", "--ids", b"9")


FORMS = {
    "text": text(KEYS),
    "unsigned": KEY_BITS,
    "signed": KEY_BITS.view("i8"),
    "big-endian": KEY_BITS.astype(">u8"),
}


@pytest.mark.parametrize("form", FORMS)
def test_keys_are_exact(cli, form):
    numbers = range(len(KEYS))
    cli("table", "exact", "--width", 1, "--keyed")
    cli("set", "exact", text(numbers), "--index", FORMS[form])
    assert contents(cli, "exact") == {int(KEY_BITS.view("i8")[i]): [i] for i in numbers}
    assert cli("lookup", "exact", "--ids", FORMS[form]).split() == list(map(str, numbers))
    assert cli("lookup", "exact", "--ids", text(KEYS[-1:]), "--padding", KEYS[-1]) == "0\n"
    cli("rm", "exact", "--index", FORMS[form])
    assert f"({2**64 - 2} unsigned)" in cli.refusal("lookup", "exact", "--ids", text(KEYS[-1:]))


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (text([1, 2**64]), "is not an id"),
        (b"id\n3\n100'200", "is not an id"),
        (b"1\n2.0", "is not an id"),
        (b"1\nn/a", "is not a number"),
        (np.float64([1, 2]), "holds floats"),
        (np.array([True, False]), "holds booleans"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_else_becomes_a_key(cli, ids, cause):
    cli("table", "strict", "--width", 1, "--keyed")
    assert cause in cli.refusal("set", "strict", b"1 2", "--index", ids, "--skip-invalid")
    assert contents(cli, "strict") == {}


def test_a_table_of_numbered_rows(cli):
    cli("table", "items", "--width", 2, "--rows", 3, "--dtype", "f16")
    rows = b"1 2\n3 4"
    assert "index[1] is 3" in cli.refusal("set", "items", rows, "--index", b"0 3")
    assert "does not fit f16" in cli.refusal("set", "items", b"1 1e9", "--index", b"0")
    assert "width 3" in cli.refusal("set", "items", b"1 2 3", "--index", b"0")
    assert "3 entries" in cli.refusal("set", "items", rows, "--index", b"0 1 2")
    assert "keyed" in cli.refusal("get", "items", "--keys")
    assert "keyed" in cli.refusal("rm", "items", "--index", b"0")
    assert cli("get", "items") == "0 0\n" * 3
    cli("set", "items", rows, "--index", b"2 3", "--skip-invalid")
    cli("put", "rows", rows, "--dtype", "f64")
    cli("put", "ids", b"2 0")
    cli("set", "items", "@rows", "--index", "@ids", "--add", "--batch", 1)
    assert_same(cli.array("get", "items"), np.float16([[3, 4], [0, 0], [2, 4]]))
    assert cli("reduce", "sum", "@items") == "13\n"


@pytest.mark.parametrize("op", ["sum", "mean", "max", "weighted_mean"])
def test_lookup_in_several_tables(cli, random, op):
    stored, quantised = packed(random, "int4", 9, 4)
    tables = [np.float32(random.normal(size=(9, 3))), quantised]
    cli("table", "first", "--width", 3, "--keyed")
    cli("set", "first", tables[0], "--index", np.arange(9))
    cli("put", "second", stored, "--dtype", "int4", "--packed")
    lengths = random.integers(1, 4, size=(2, 5))
    ids = random.integers(9, size=lengths.sum())
    weights = random.random(len(ids)) + 0.5 if op == "weighted_mean" else np.ones(len(ids))
    bags = iter(np.split(np.arange(len(ids)), lengths.cumsum()))

    def pool(table, bag):
        if op == "weighted_mean":
            return np.average(table[ids[bag]], 0, weights[bag])
        return getattr(np, op)(table[ids[bag]], 0)

    expected = np.hstack([[pool(table, next(bags)) for _ in range(5)] for table in tables])
    words = ["lookup", "first", "second", "--ids", ids, "--op", op]
    words += ["--weights", weights] if op == "weighted_mean" else []
    for shaped in lengths, text(lengths.ravel()):
        assert_same(cli.array(*words, "--lengths", shaped), np.float32(expected), 1e-5)
    assert "2 tables" in cli.refusal(*words, "--lengths", b"1 2 3")
    assert "add up" in cli.refusal(*words, "--lengths", b"1 2")


def test_absent_ids_and_padding(cli):
    cli("put", "plain", b"2\n4", "--dtype", "f32")
    words = "lookup", "plain", "--ids", b"0 1\n1 7", "--op", "mean"
    said = cli.refusal(*words)
    assert "ids[3] is 7, but plain has no such id" in said and "--absent" in said
    assert cli(*words, "--absent", "skip") == "3\n4\n"
    assert cli(*words, "--absent", "zero") == "3\n2\n"
    assert cli(*words, "--padding", 1, "--absent", "zero") == "2\n0\n"
    cli(*words, "--padding", 7, "--dtype", "f16", "-o", "@pooled")
    assert_same(cli.array("get", "pooled"), np.float16([3, 4]))


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_quantised_rows_in_several_pieces(cli, random, dtype):
    stored, values = packed(random, dtype, 5000, 1002)
    cli("put", "floats", values)
    for source in [values], [np.asfortranarray(values)], ["@floats"], [stored, "--packed"]:
        cli("put", "quantised", *source, "--dtype", dtype)
        assert_same(cli.array("get", "quantised"), values)
    assert entry(cli, "quantised")["bytes"] == stored.size
    cli("table", "quantised", "--width", 1002, "--rows", 5000, "--dtype", dtype)
    order = random.permutation(5000)
    assert "--packed" in cli.refusal("set", "quantised", stored, "--index", order)
    cli("set", "quantised", stored[order], "--index", order, "--packed")
    assert_same(cli.array("get", "quantised"), values)


def test_what_quantised_rows_refuse(cli, random):
    stored, values = packed(random, "int8", 2, 4)
    cli("put", "small", values, "--dtype", "int8")
    assert "floats" in cli.refusal("set", "small", values, "--index", b"0 1", "--add")
    assert "reset" in cli.refusal("get", "small", "--reset")
    assert "int8" in cli.refusal("reduce", "sum", "@small")
    assert "even" in cli.refusal("put", "small", values[:, :3], "--dtype", "int4")
    as_packed = "--dtype", "int8", "--packed"
    assert "uint8" in cli.refusal("put", "small", values, *as_packed)
    assert "scale and bias" in cli.refusal("put", "small", stored[:, :8].copy(), *as_packed)
    assert "--packed" in cli.run("put", "other", stored, "--dtype", "int8")[1]
    stored[1, 4:] = 255
    assert "row 2 cannot be stored" in cli.refusal("put", "small", stored, *as_packed)
    assert_same(cli.array("get", "small"), values)


def test_a_set_of_many_pieces_is_all_or_nothing(cli):
    rows = np.ones((3000, 1000), np.float32)
    rows[2900, 5] = np.nan
    words = "set", "whole", rows, "--index", np.arange(3000)
    cli("table", "whole", "--width", 1000, "--keyed", "--dtype", "int8")
    assert "row 2901 cannot be stored as int8" in cli.refusal(*words)
    assert entry(cli, "whole")["rows"] == 0
    said = cli.refusal(*words, "--batch", 1200)
    assert "row 2901" in said and "The first 2400 rows have been written" in said
    assert entry(cli, "whole")["rows"] == 2400


def test_batches_fill_a_table_that_takes_most_of_the_quota(cli, random):
    rows = np.float32(random.integers(99, size=(6000, 1000)))
    with serving("--max-device-bytes-per-user", "32M") as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        cli("put", "large", np.zeros_like(rows))
        words = "set", "large", cli.word(rows), "--index"
        assert "--batch" in cli.refusal(*words, np.arange(6000))
        assert "index[5999] is 6000" in cli.refusal(*words, np.arange(6000) + 1, "--batch", 500)
        cli(*words, np.arange(6000), "--batch", 500)
        assert_same(cli.array("get", "large"), rows)


def test_listing_and_sharing(cli):
    other = harness.as_another_user(cli)
    with serving("--socket-mode", "0666") as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        cli("table", "theirs", "--width", 1, "--keyed", **other)
        assert entry(cli, f"{other['user']}/theirs", "--all-users")["rows"] is None

        name = f"{os.getuid()}/shared"
        write = "set", name, "-:2", "--index", "-:1"
        cli("table", "shared", "--width", 1, "--keyed", "--share", "read")
        cli.refusal(*write, stdin=b"5 6", **other)
        cli("table", "shared", "--width", 1, "--keyed", "--share", "write", "--max-rows", 8)
        cli(*write, stdin=b"5 6", **other)
        assert entry(cli, name, **other)["rows"] == 1

        cli("table", "numbered", "--width", 2, "--rows", 4)
        cli("put", "plain", b"1")
        header, *lines = map(str.split, cli("ls", "--long").splitlines())
        assert header[6:] == ["KIND", "MAX-ROWS", "STATE", "SAVED", "NAME"]
        assert {line[-1]: [line[1], *line[6:8]] for line in lines} == {
            "shared": ["1", "keyed", "8"],
            "numbered": ["4", "table", "-"],
            "plain": ["1", "array", "-"],
        }
        assert {len(line.split()) for line in cli("ls").splitlines()} == {7}
        assert entry(cli, "shared", "--long").items() >= {"kind": "keyed", "max_rows": 8}.items()
