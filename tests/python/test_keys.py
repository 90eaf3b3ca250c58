"""Grouping, selection, routing and the folds that skip NaN, against NumPy and pandas."""

import asyncio

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureduce

PANDAS_OPS = "sum mean prod min max var std count first last".split()


def with_gaps(random, shape):
    x = random.normal(size=shape)
    x[random.random(shape) < 0.3] = np.nan
    return x


def assert_same(result, expected):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert_array_equal(result, expected)


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_groupby_agrees_with_pandas_for_more_aggregates_than_one_job_takes(client, random, columns):
    pd = pytest.importorskip("pandas")
    kinds = np.uint64, np.int8, np.int64, bool
    keys = tuple(random.integers(-2, 2, 900).astype(kind) for kind in kinds[:columns])
    price = with_gaps(random, 900)
    grouped = pd.Series(price).groupby(list(keys))
    aggregates = [(price, op) for op in PANDAS_OPS]
    distinct, results = client.groupby(keys, *aggregates, (None, "count"), skip_nan=True, ddof=1)
    for level, column in enumerate(distinct):
        assert column.dtype == keys[level].dtype
        assert_array_equal(column, grouped.size().index.get_level_values(level))
    for op, result in zip([*PANDAS_OPS, "size"], results, strict=True):
        assert_allclose(result, getattr(grouped, op)(), err_msg=op)


def test_groupby_keeps_the_axes_and_types_of_its_values(client, random):
    keys, x = (
        random.integers(5, size=40) * 2**60,
        random.integers(99, size=(40, 2, 3), dtype=np.int32),
    )
    on_device = client.to_device(keys), client.to_device(x)
    distinct, (sums, highs) = client.groupby(on_device[0], (x, "sum"), (on_device[1], "max"))
    assert_same(distinct, np.unique(keys))
    assert_same(sums, np.stack([x[keys == key].sum(0) for key in distinct]))
    assert_same(highs, np.stack([x[keys == key].max(0) for key in distinct]))


@pytest.mark.parametrize("kind", [np.uint64, np.int64, np.uint32, np.int16, ">u8"])
@pytest.mark.parametrize("shape", [(0,), (1,), (30, 7)])
def test_unique_is_numpys(client, random, kind, shape):
    keys = random.choice(random.integers(-(2**63), 2**63, 20), shape).astype(kind)
    values, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    for result, expected in zip(
        client.unique(keys), (values, inverse.reshape(shape), counts), strict=True
    ):
        assert_same(result, expected)


def test_a_list_of_keys_may_be_empty_or_hold_hashes(client):
    assert_same(client.unique([2**64 - 1, 1, 2**63])[0], np.array([1, 2**63, 2**64 - 1], np.uint64))
    assert_same(client.groupby([], ([], "sum"))[0], np.zeros(0, np.int64))


def test_a_result_that_outgrows_its_capacity_is_tried_again(client, socket, random):
    keys = random.permutation(70_000)
    assert_array_equal(client.unique(keys)[0], np.arange(70_000))

    async def group():
        async with gpureduce.AsyncClient(socket) as awaited:
            return await awaited.groupby([7, 3, 7], ([1, 2, 4], "sum"), capacity=1)

    distinct, (sums,) = asyncio.run(group())
    assert (distinct.tolist(), sums.tolist()) == ([3, 7], [2, 5])


def test_a_prepared_groupby_says_how_much_room_it_needs(client):
    keys, x = client.share([5, 9, 5]), client.share([1.0, 2.0, 4.0])
    chain = client.prepare(client.jobs.groupby(keys, (x, "sum"), capacity=2))
    distinct, (sums,), count = chain.run()
    assert (distinct.tolist(), sums.tolist(), int(count)) == ([5, 9], [5, 2], 2)
    keys[:] = 4
    assert (chain.run()[0].tolist(), sums.tolist(), int(count)) == ([4, 0], [7, 0], 1)
    assert client.jobs.unique(keys, capacity=1).run()[2].tolist() == [3]
    keys[:] = 1, 2, 3
    with pytest.raises(gpureduce.BadData, match="needs 3 rows") as caught:
        chain.run()
    assert caught.value.fault.code == "capacity"


@pytest.mark.parametrize("op", "sum mean prod min max argmin argmax var std".split())
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_skip_nan_is_numpys(client, random, op, axis):
    x = with_gaps(random, (30, 20))
    assert_allclose(
        client.reduce(x, op, axis=axis, skip_nan=True), getattr(np, "nan" + op)(x, axis)
    )


def test_count_first_and_last(client):
    x, index = [np.nan, 2, 3, np.nan], [0, 0, 0, 2]
    assert_same(client.scatter(x, index, "count"), np.array([3, 0, 1]))
    assert client.scatter(x, index, "count", skip_nan=True).tolist() == [2, 0, 0]
    assert_array_equal(client.scatter(x, index, "first", fill=-1), [np.nan, -1, np.nan])
    assert client.segment(x, "first", lengths=[3, 1], skip_nan=True, fill=-1).tolist() == [2, -1]
    assert client.reduce(x, "last", skip_nan=True) == 3
    assert_array_equal(client.scan(x, skip_nan=True), np.nancumsum(x))


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_is_the_start_of_a_stable_sort(client, random, axis, largest):
    x = random.integers(9, size=(6, 4, 50)).astype(np.float32)
    order = np.argsort(-x if largest else x, axis, kind="stable").take(range(5), axis)
    values, positions = client.topk(x, 5, axis, largest)
    assert_same(positions, order)
    assert_same(values, np.take_along_axis(x.ravel() if axis is None else x, order, axis or 0))


def test_topk_takes_nan_for_the_largest(client):
    assert client.topk([1, np.nan, np.inf], 2)[1].tolist() == [1, 2]
    assert client.topk([1, np.nan, np.inf], 2, largest=False, positions=False).tolist() == [
        1,
        np.inf,
    ]


@pytest.mark.parametrize("pad_to", [1, 4])
def test_route_orders_and_pads(client, random, pad_to):
    ids = random.integers(-1, 6, size=(20, 2))
    counts, offsets, order, inverse = client.route(
        ids, 7, pad_to, skip_invalid=True, dtype=np.int32
    )
    assert_same(counts, np.bincount(ids[ids >= 0], minlength=7).astype(np.int32))
    assert_array_equal(offsets, client.offsets(counts, pad_to=pad_to)[0])
    assert_array_equal(np.diff(offsets), -(-counts // pad_to) * pad_to)
    expected = np.full(-(-(40 + 7 * (pad_to - 1)) // pad_to) * pad_to, -1)
    for group in range(7):
        expected[offsets[group] :][: counts[group]] = np.flatnonzero(ids == group)
    assert_array_equal(order, expected)
    assert_array_equal(inverse < 0, ids.ravel() < 0)
    assert_array_equal(order[inverse[inverse >= 0]], np.flatnonzero(ids >= 0))


def test_dot_and_weights_for_each_head(client, random):
    a, b = random.normal(size=(9, 2, 4)), random.normal(size=(5, 2, 4)).astype(np.float32)
    left, right = random.integers(9, size=30), random.integers(5, size=30)
    scores = client.dot(a, b, left, right, heads=2)
    assert_allclose(scores, (a[left] * b[right]).sum(-1))
    assert client.dot([[1, 2]], [[3, 4]]).tolist() == [[11]]
    expected = np.zeros((5, 2, 4))
    np.add.at(expected, right, scores[:, :, None] * a[left])
    assert_allclose(client.scatter(a, right, rows=5, gather=left, weights=scores), expected)


@pytest.mark.parametrize("axis", [0, -1])
def test_dense_softmax(client, random, axis):
    x = random.normal(size=(5, 3, 7))
    expected = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    assert_allclose(client.softmax(x, axis=axis), expected)
    assert_allclose(client.softmax(x, axis=axis, log=True), np.log(expected))
    masked = np.full((2, 2), -np.inf)
    assert np.isnan(client.softmax(masked, axis=axis)).all()
    assert_same(client.softmax(masked, axis=axis, zero_masked=True), np.zeros((2, 2)))


def test_an_index_for_each_element(client, random):
    x, index = random.normal(size=(8, 2, 3)), random.integers(8, size=(8, 2, 3))
    expected = np.zeros((8, 2, 3))
    np.add.at(expected, (index, *np.indices(x.shape)[1:]), x)
    assert_allclose(client.scatter(x, index, rows=8, elementwise=True), expected)
    assert_same(client.gather(x, index[:5], elementwise=True), np.take_along_axis(x, index[:5], 0))


def test_histograms_with_edges_are_numpys(client, random):
    x, weights = np.round(random.normal(size=(400, 3)), 1), random.normal(size=(400, 3))
    edges = [-np.inf, -1, 0, 0.1, 2]
    assert_same(client.histogram(x, edges), np.histogram(x, edges)[0])
    assert_allclose(
        client.histogram(x, edges, weights=weights), np.histogram(x, edges, weights=weights)[0]
    )
    for columns, bins, bounds in (3, 4, None), (2, [edges, 3], [None, (0, 1)]):
        sample = x[:, :columns]
        expected = np.histogramdd(sample, bins, bounds)[0]
        assert_same(client.histogramdd(sample, bins, range=bounds), expected.astype(np.int64))
    assert_array_equal(client.histogramdd(list(x.T[:2]), 2), np.histogramdd(list(x.T[:2]), 2)[0])
    grid = client.device_zeros((4, 4))
    for _ in range(2):
        client.histogramdd(
            x[:, :2], [edges] * 2, weights=np.ones(400, np.float32), accumulate=True, out=grid
        )
    assert_array_equal(grid, 2 * np.histogramdd(x[:, :2], [edges] * 2)[0])


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda c: c.groupby([0.5], ([1], "sum")), "keys is float64"),
        (lambda c: c.groupby(([1],) * 5), "tuple of 5 columns"),
        (lambda c: c.groupby(([1], [1, 2])), r"keys\[1\] has the shape \(2,\)"),
        (lambda c: c.groupby([[1, 2]]), "must be a vector"),
        (lambda c: c.groupby([1], [1]), "aggregate 0 must be a pair"),
        (lambda c: c.groupby([1], (None, "sum")), "only count needs none"),
        (lambda c: c.groupby([1], ([1], "median")), "op is 'median'"),
        (lambda c: c.groupby([1], ([1, 2], "sum")), r"aggregate 0 has the shape \(2,\)"),
        (lambda c: c.groupby([1], *[(None, "count")] * 9, ([], "sum")), "aggregate 9"),
        (lambda c: c.unique((3, 1, 3)), "pass a list"),
        (lambda c: c.route([0], 2, dtype="f4"), "int32 or int64"),
        (lambda c: c.topk([1, 2], 3), "x has 2 values"),
        (lambda c: c.histogram([1], "auto"), "bins is 'auto'"),
        (lambda c: c.histogram([1], [0, 1j]), "real numbers"),
        (lambda c: c.histogramdd([[1], [2]], range=(0, 1)), "finite pair that rises"),
        (lambda c: c.histogramdd([[1]], range=[(1, 0)]), "finite pair that rises"),
        (lambda c: c.topk([[1, 2]], 3), "k is 3, but a row has 2 values"),
        (lambda c: c.topk(np.zeros(2000), 1025), "the most is 1024"),
        (lambda c: c.route([0, 2], 2), r"index\[1\] is 2"),
        (lambda c: c.route([0], 2, 0), "pad_to is 0"),
        (lambda c: c.dot([[1, 2]], [[1, 2]], heads=3), "heads is 3"),
        (lambda c: c.dot([[1, 2]], [[1, 2]], right=[1]), "y has 1 rows"),
        (lambda c: c.softmax([1.0]), "or else an axis"),
        (lambda c: c.histogram([1], [0, 2, 2]), "must rise, but edge 2"),
        (lambda c: c.histogram([1], [0]), "two or more"),
        (lambda c: c.histogram([1], [0, 1], range=(0, 1)), "range is for a number of bins"),
        (lambda c: c.histogramdd([[1]] * 4), "x has 4 columns"),
        (lambda c: c.histogramdd([[1], [2]], [3]), "bins has 1 entries"),
    ],
)
def test_bad_input_is_named(client, call, words):
    with pytest.raises((gpureduce.Invalid, gpureduce.BadData), match=words):
        call(client)
