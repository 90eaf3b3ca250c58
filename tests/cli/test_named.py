"""Tests the put, get, ls and rm commands, and @NAME as an input or output."""

import json
import os
from pathlib import Path

import harness
import numpy as np
import pytest
from daemons import serving
from harness import assert_same


def entry(cli, name):
    return next((one for one in json.loads(cli("ls", "--json")) if one["name"] == name), None)


def test_life_of_a_name(cli, random):
    x = random.normal(size=(5, 3)).astype(np.float32)
    cli("put", "table", x, "--share", "read")
    described = {"dtype": "f32", "rows": 5, "cols": 3, "bytes": 60, "uid": os.getuid()}
    assert entry(cli, "table") == {"name": "table", "share": "read", **described}
    assert ["f32", "5", "3", "60", str(os.getuid()), "read", "table"] in map(
        str.split, cli("ls").splitlines()
    )
    assert_same(cli.array("get", "table"), x)
    assert "exists" in cli.run("put", "table", b"1", "--if-absent")[1]
    assert_same(cli.array("gather", "@table", "--index", b"4 0"), x[[4, 0]])
    assert "not converted" in cli.refusal("reduce", "sum", "@table", "--dtype", "f64")
    cli("put", "table", b"1 2")
    assert cli("get", "@table") == "1\n2\n" and entry(cli, "table")["share"] == "none"
    cli("rm", "table")
    assert entry(cli, "table") is None
    for words in (("get", "table"), ("rm", "table"), ("reduce", "sum", "@table")):
        assert "table" in cli.refusal(*words)


def test_sharing_with_another_user(cli):
    other = harness.as_another_user(cli)
    with serving("--socket-mode", "0666") as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        name = f"{os.getuid()}/counts"
        add = "bincount", "-", "-o", f"@{name}", "--accumulate"
        cli("put", "counts", b"5 6")
        cli.refusal("get", name, **other)
        cli("put", "counts", b"5 6", "--share", "read")
        assert cli("get", name, **other) == "5\n6\n"
        cli.refusal(*add, stdin=b"1", **other)
        cli("put", "counts", b"5 6", "--share", "write")
        cli(*add, stdin=b"1", **other)
        assert cli("get", "counts") == "5\n7\n"


def test_root_lists_and_removes_the_names_of_all_users(cli):
    other = harness.as_another_user(cli)
    with serving("--socket-mode", "0666") as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        name = f"{other['user']}/theirs"
        cli("put", "theirs", "--zeros", 2, **other)
        assert cli("ls") == ""
        assert cli("ls", "--all-users").split()[-1] == name
        assert "only root" in cli.refusal("ls", "--all-users", **other)
        assert "only root" in cli.refusal("ls", "--all-users", "--json", **other)
        cli.refusal("get", name)
        cli.refusal("rm", name)
        cli("rm", "--all-users", name)
        assert cli("ls", **other) == ""


def test_results_under_names(cli):
    cli("reduce", "max", b"1 5\n7 2", "--axis", 1, "-o", "@most", "--positions", "@where")
    assert (cli("get", "most"), cli("get", "where")) == ("5\n7\n", "1\n0\n")
    assert cli("scatter", "sum", "@most", "--index", "@where") == "7\n5\n"
    cli("offsets", "@most", "--strides", "1,2", "-o", "@a", "-o", "@b")
    assert cli("get", "b") == "0\n10\n24\n"
    cli("put", "wild", b"nan 1 2 2")
    cli("get", "wild", "-o", "@copy")
    assert cli("histogram", "@copy", "--bins", 2) == "1\n2\n"


def test_plans(cli, random):
    x, index = random.integers(99, size=(30, 2)), random.integers(4, size=30)
    cli("put", "plan", index, "--plan", "--rows", 5)
    assert_same(
        cli.array("scatter", "sum", x, "--index", "@plan"), [x[index == g].sum(0) for g in range(5)]
    )
    by_index = cli.array("softmax", x, "--index", index)
    assert_same(cli.array("softmax", x, "--index", "@plan"), by_index, 1e-12)
    assert "5 groups" in cli.refusal("scatter", "sum", x, "--index", "@plan", "--rows", 4)
    assert "plan" in cli.refusal("get", "plan")
    assert "plan" in cli.refusal("reduce", "sum", "@plan")
    assert "index[1] is -1" in cli.refusal("put", "plan", b"1 -1", "--plan")
    cli("put", "plan", b"1 -1", "--plan", "--skip-invalid")
    assert cli("scatter", "sum", b"5 6", "--index", "@plan") == "0\n5\n"


def test_concurrent_accumulation(cli):
    cli("put", "totals", "--zeros", "3x2", "--dtype", "f32")
    words = "scatter", "sum", b"1 2\n3 4", "--index", b"1 0", "-o", "@totals", "--accumulate"
    for worker in [cli.start(*words) for _ in range(6)]:
        assert worker.communicate() == (b"", b"") and worker.returncode == 0
    assert_same(cli.array("get", "totals", "--reset"), np.float32([[18, 24], [6, 12], [0, 0]]))
    assert cli("get", "totals") == "0 0\n" * 3


def test_accumulating_other_results(cli):
    to = "-o", "@held", "--accumulate"
    assert "held" in cli.refusal("bincount", b"1", *to)
    cli("put", "held", "--zeros", 2, "--dtype", "i64")
    cli("bincount", b"0", *to)
    cli("histogram", b"0.1 0.6 0.7", "--range", "0:1", *to)
    cli("reduce", "max", b"0 9\n0 3", "--axis", 0, *to)
    assert "@held is 2 x 1 i64" in cli.refusal("bincount", b"0", "--bins", 3, *to)
    assert "x[1] is 2" in cli.refusal("bincount", b"0 2", *to)
    assert cli("get", "held") == "2\n9\n"


@pytest.mark.parametrize("stored", ["<f4", ">f4", "piped", "text"])
def test_put_and_get_stream_more_than_can_be_pinned(cli, stored):
    values = np.arange(5_000_001 if stored == "<f4" else 300_001, dtype=np.float32)
    with serving("--max-pinned-bytes-per-connection", "1M") as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        if stored == "piped":
            cli("put", "large", "-", stdin=Path(cli.word(values)).read_bytes())
        elif stored == "text":
            cli("put", "large", "\n".join(map(str, values.tolist())).encode(), "--dtype", "f32")
        else:
            cli("put", "large", values.astype(stored))
        assert_same(cli.array("get", "large"), values)
