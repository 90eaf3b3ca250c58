"""Tests --missing skip and --skip-nan against folds of the cells that are there."""

import json
import math
import statistics

import numpy as np
import pytest
from harness import assert_same

LARGE = 1700000000000000001
SKIP = "--missing", "skip"
FOLDS = {
    "sum": sum,
    "min": min,
    "max": max,
    "count": len,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}
ROWS = [[None, LARGE + 1], [LARGE, None], [-3, LARGE], [None, 2], [LARGE - 1, None]]


def text_of(rows, gap=""):
    lines = ([gap if cell is None else str(cell) for cell in row] for row in rows)
    return ("a,b\n" + "".join(",".join(line) + "\n" for line in lines)).encode()


def result(cli, *words):
    return json.loads(cli(*words, "--json"))


def fold(op, cells, fill=0):
    values = [cell for cell in cells if cell is not None]
    return FOLDS[op](values) if values or op in ("sum", "count") else fill


@pytest.mark.parametrize("op", FOLDS)
def test_whole_numbers_stay_exact(cli, op):
    found = result(cli, "reduce", op, text_of(ROWS, "NaN"), "--axis", 0, *SKIP)
    assert found["dtype"] == "i64"
    assert found["data"] == [fold(op, column) for column in zip(*ROWS, strict=True)]

    groups = [ROWS[:3], ROWS[3:4], ROWS[4:]]
    expected = [[fold(op, column, -7) for column in zip(*rows, strict=True)] for rows in groups]
    for command, *grouping in (
        ("scatter", "--index", b"0 0 0 1 2"),
        ("segment", "--lengths", b"3 1 1"),
    ):
        words = command, op, text_of(ROWS), *grouping, "--fill", -7, *SKIP
        assert result(cli, *words)["data"] == expected


def test_positions_count_the_gaps(cli):
    text = text_of(ROWS)
    assert cli("reduce", "argmax", text, "--axis", 0, *SKIP) == "1\n0\n"
    assert cli("reduce", "min", text, "--positions", "-", *SKIP) == "-3\n4\n"


def test_the_other_folds(cli):
    text = b"k,v\na,2\nb,n/a\nc,5\n"
    for op, expected in (("mean", 3.5), ("prod", 10), ("std", statistics.pstdev([2, 5]))):
        assert float(cli("reduce", op, "-:v", *SKIP, stdin=text)) == expected
    assert cli("scan", "sum", "-:v", *SKIP, stdin=text) == "2\n2\n7\n"
    assert cli("scan", "min", "-:v", *SKIP, "--reverse", stdin=text) == "2\n5\n5\n"
    assert cli("histogram", "-:v", "--bins", 2, *SKIP, stdin=text) == "1\n1\n"
    assert cli("reduce", "mean", b"1.5\nn/a\n2\n", *SKIP) == "1.75\n"


def test_a_missing_weight_leaves_its_entry_out(cli):
    words = "-:x", "--index", b"0 0 0", "--weights", "-:w", *SKIP
    text = b"x,w\n2,3\n100,\n4,5\n"
    for op, expected in (("sum", "26\n"), ("mean", "13\n"), ("min", "6\n"), ("prod", "120\n")):
        assert cli("scatter", op, *words, stdin=text) == expected
    assert cli("bincount", b"0 0 0", "--weights", "-:w", *SKIP, stdin=text) == "8\n"


def test_names_and_narrow_types(cli):
    words = "scatter", "max", "-:v", "--index", "-:k", *SKIP, "-o", "@most"
    cli(*words, "--dtype", "i32", "--fill", "-inf", stdin=b"k,v\n0,-5\n1,\n")
    assert_same(cli.array("get", "most"), np.int32([-5, -(2**31)]))
    cli(*words, "--accumulate", stdin=b"k,v\n0,\n1,-9\n")
    assert cli("get", "most") == "-5\n-9\n"


def test_the_extremes_of_i64(cli):
    most = 2**63 - 1
    assert cli("reduce", "max", f"{most}\nNA\n-1\n".encode(), *SKIP) == f"{most}\n"
    assert cli("reduce", "min", f"{-most - 1}\nNA\n1\n".encode(), *SKIP) == f"{-most - 1}\n"
    assert cli("reduce", "count", f"{most}\nNA\n{-most}\n".encode(), *SKIP) == "2\n"
    assert "apart" in cli.refusal("reduce", "max", f"{most}\nNA\n{-most}\n".encode(), *SKIP)


def test_skip_is_offered_first_where_it_applies(cli):
    said = cli.refusal("reduce", "mean", "-:v", stdin=b"k,v\na,1\nb,\n")
    assert said.index("--missing skip") == said.index("--missing")
    assert "skip" not in cli.refusal("topk", "-:v", "-k", 1, stdin=b"k,v\na,1\nb,\n")


def test_skip_nan(cli):
    x = np.array([[1, math.nan], [4, 2], [math.nan, 6]])
    assert_same(cli.array("reduce", "mean", x, "--axis", 0, "--skip-nan"), np.nanmean(x, 0))
    assert_same(cli.array("scan", "sum", x, "--axis", 0, "--skip-nan"), np.nancumsum(x, 0))
    assert cli("reduce", "count", x, "--skip-nan") == "4\n"
