"""Tests topk, route and dot against plain Python and NumPy."""

import numpy as np
import pytest
from harness import assert_same


@pytest.mark.parametrize("smallest", [False, True])
@pytest.mark.parametrize(("axis", "k"), [(None, 4), (0, 2), (1, 1)])
def test_topk(cli, random, axis, k, smallest):
    x = random.integers(4, size=(5, 6))
    order = np.argsort(x if smallest else -x, axis, kind="stable").take(range(k), axis)
    words = ["--smallest"] * smallest + ([] if axis is None else ["--axis", axis])
    values = cli.array("topk", x, "-k", k, "--positions", "at.npy", *words)
    assert_same(values, np.take_along_axis(x, order, axis))
    assert_same(np.load("at.npy"), order)


def test_topk_of_too_few_values(cli):
    assert "k is 3, but x has 2 values" in cli.refusal("topk", b"1 2", "-k", 3)


def test_route(cli, random):
    ids = random.integers(4, size=(7, 2))
    members = [np.flatnonzero(ids == group).tolist() for group in range(5)]
    padded = [places + [-1] * (-len(places) % 4) for places in members]
    order = [place for places in padded for place in places]
    order += [-1] * (32 - len(order))
    expected = [
        [len(places) for places in members],
        np.cumsum([0, *map(len, padded)]).tolist(),
        order,
        [order.index(place) for place in range(ids.size)],
    ]
    words = "route", ids, "--groups", 5, "--pad-to", 4
    assert [list(map(int, line.split())) for line in cli(*words).splitlines()] == expected
    cli(*words, "--out-dtype", "i32", *(f"-o={number}.out.npy" for number in range(4)))
    for number, values in enumerate(expected):
        assert_same(np.load(f"{number}.out.npy"), np.int32(values))


def test_route_with_a_bad_id(cli):
    words = "route", b"1 7 0", "--groups", 2
    assert "index[1] is 7" in cli.refusal(*words)
    assert cli(*words, "--skip-invalid") == "1 1\n0 1 2\n2 0 -1\n1 -1 0\n"


def test_dot(cli, random):
    a, b = random.normal(size=(2, 5, 6))
    left, right = random.integers(5, size=(2, 9))
    assert_same(cli.array("dot", a, b), (a * b).sum(1), 1e-12)
    actual = cli.array("dot", a, b, "--left", left, "--right", right, "--heads", 2)
    assert_same(actual, (a[left] * b[right]).reshape(9, 2, 3).sum(2), 1e-12)
    assert "index is --right" in cli.refusal("dot", a, b, "--right", b"0 1 2 3 5")
    assert "does not divide" in cli.refusal("dot", a, b, "--heads", 4)


def test_dot_of_two_vectors_and_its_types(cli):
    assert_same(cli.array("dot", b"1 2 3", b"4 5 6"), 32.0)
    assert_same(cli.array("dot", b"1 2", np.float32([3, 4])), np.float32(11))
    assert_same(cli.array("dot", np.float32([1, 2]), np.int32([3, 4])), 11.0)
