"""The examples, limits and remedies that docs/results.md gives. Run it under with-daemon."""

import os
import re

import numpy as np
import pytest
from daemons import ROOT

import gpureduce

WEIGHTS = np.tile(np.float32([0, 0.7]), 1024)


@pytest.fixture(scope="module")
def client():
    with gpureduce.Client(os.environ["GPUREDUCE_SOCKET"], timeout=60) as connected:
        yield connected


def test_the_example_of_skipping_nan(client):
    x = np.array([np.nan, 3, np.nan, 1])
    operators = "sum", "mean", "count", "first", "argmin"
    assert [client.reduce(x, op, skip_nan=True) for op in operators] == [4, 2, 2, 3, 3]
    plain = [client.reduce(x, op) for op in operators]
    np.testing.assert_array_equal(plain, [np.nan, np.nan, 4, np.nan, 0])
    assert client.scan(x, "sum", skip_nan=True).tolist() == [0, 3, 3, 4]
    assert client.scan(x, "min", skip_nan=True).tolist() == [np.inf, 3, 3, 1]


def test_the_example_of_top_k(client):
    values, positions = client.topk(np.array([2, np.nan, 5, 2]), 3)
    np.testing.assert_array_equal(values, [np.nan, 5, 2])
    assert positions.tolist() == [1, 2, 0]


def test_the_example_of_routing(client):
    counts, offsets, order, inverse = (a.tolist() for a in client.route([2, 0, 2, 2], 3, pad_to=2))
    assert (counts, offsets) == ([1, 0, 3], [0, 2, 2, 6])
    assert (order, inverse) == ([1, -1, 0, 2, 3, -1, -1, -1], [2, 0, 3, 4])


def test_a_mean_whose_sum_overflows_needs_f64(client):
    x = np.full(4, 2e38, np.float32)
    assert client.reduce(x, "mean") == np.inf
    assert client.reduce(x.astype(np.float64), "mean") == x[0]


@pytest.mark.parametrize(
    ("size", "unscaled", "exponent"), [(2e200, np.inf, -600), (2e-200, 0, 600)]
)
def test_a_std_whose_squares_do_not_fit_needs_scaling(client, size, unscaled, exponent):
    x = np.array([size, -size])
    assert client.reduce(x, "std") == unscaled
    scaled = client.reduce(np.ldexp(x, exponent), "std")
    assert np.ldexp(scaled, -exponent) == pytest.approx(size, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("dtype", "size"), [("f8", 1e150), ("f8", 1e-150), ("f4", 3e38), ("f4", 1e-37), ("f2", 6e4)]
)
def test_a_std_is_right_near_the_ends_of_its_range(client, dtype, size):
    x = np.array([size, -size] * 50, dtype)
    assert client.reduce(x, "std") == pytest.approx(x[0], rel=1e-12, abs=0)


def test_a_std_of_large_whole_numbers_needs_an_offset(client):
    x = 1_700_000_000_000_000_000 + np.arange(0, 50, 10)
    assert client.reduce(x, "std") == 0
    assert client.reduce(x - x[0], "std") == pytest.approx(200**0.5, rel=1e-14)


def test_a_running_maximum_keeps_running_sums_from_falling(client):
    sums = client.scan(WEIGHTS)
    rising = client.scan(sums, "max")
    print("the plain sums fall at", np.count_nonzero(np.diff(sums) < 0), "places")
    assert (np.diff(rising) >= 0).all()
    exact = np.cumsum(WEIGHTS, dtype=np.float64)
    assert (abs(rising - exact) <= 514 * 2.0**-24 * exact).all()


def test_the_example_of_sampling_never_picks_a_weight_of_zero(client):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/results.md").read_text(), re.S)
    names = {"client": client, "np": np, "weights": WEIGHTS, "random": np.random.default_rng(1)}
    exec(example, names)
    assert (np.diff(names["cumulative"], prepend=0) == (WEIGHTS > 0) * 2**32).all()
    assert WEIGHTS[names["picks"]].all() and len(set(names["picks"])) > 500


def test_numpy_differs_as_the_table_says(client):
    x = np.array([5, 6, 7])
    with pytest.raises(gpureduce.BadData):
        client.gather(x, [-1])
    assert np.take(x, [-1]) == 7
    with pytest.raises(ValueError):
        np.bincount([-1])

    assert client.segment(x, "max", offsets=[0, 0, 3, 3]).tolist() == [0, 7, 0]
    assert np.maximum.reduceat(x, [0, 0]).tolist() == [5, 7]
    with pytest.raises(IndexError):
        np.maximum.reduceat(x, [0, 3])
