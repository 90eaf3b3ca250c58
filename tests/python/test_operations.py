"""Every operation's arguments reach the daemon, and results come back in NumPy's shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureduce

FOLDS = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
    "argmin": np.argmin,
    "argmax": np.argmax,
    "var": np.var,
    "std": np.std,
    "logsumexp": lambda x, axis=None: np.log(np.exp(x).sum(axis)),
}


@pytest.mark.parametrize("op", FOLDS)
@pytest.mark.parametrize("axis", [None, 0, -1, 2])
def test_reduce(client, random, op, axis):
    x = random.normal(size=(7, 3, 5))
    result, expected = client.reduce(x, op, axis=axis), FOLDS[op](x, axis)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert_allclose(result, expected)


def test_reduce_gives_scalars_and_positions(client):
    total = client.reduce([1, 2, 4])
    assert isinstance(total, np.int64) and total == 7
    assert client.reduce([3.0, 9.0, 4.0], "max", positions=True) == (9, 1)
    for no in False, None:
        assert client.reduce([3.0, 9.0, 4.0], "max", positions=no) == 9
        assert client.reduce([3.0, 9.0, 4.0], "sum", positions=no) == 16
    assert client.reduce([1.0, 2.0, 6.0], "var", ddof=1) == pytest.approx(7)
    assert client.reduce([]) == 0


@pytest.mark.parametrize("op", [op for op in FOLDS if not op.startswith("arg")])
def test_scatter_and_segment(client, random, op):
    x, weights = random.normal(size=(20, 2, 3)), random.normal(size=90)
    index, gather = random.permutation(90) % 6, random.integers(20, size=90)
    values = x[gather] * weights[:, None, None]
    wanted = np.stack([FOLDS[op](values[index == group], 0) for group in range(6)])
    for grouping in index, client.plan(index):
        assert_allclose(client.scatter(x, grouping, op, gather=gather, weights=weights), wanted)
    order = np.argsort(index)
    for grouping in {"lengths": [15] * 6}, {"offsets": np.arange(7) * 15}:
        got = client.segment(x, op, gather=gather[order], weights=weights[order], **grouping)
        assert_allclose(got, wanted)


def test_scatter_options(client):
    x, index = [5.0, 7.0, 1.0], [0, 0, 2]
    values, positions = client.scatter(x, index, "max", rows=4, fill=-9, positions=True)
    assert values.tolist() == [7, -9, 1, -9] and positions.tolist() == [1, -1, 2, -1]
    assert client.scatter(x, index, rows=2, skip_invalid=True).tolist() == [12, 0]
    assert client.scatter(x, index, deterministic=True).tolist() == [12, 0, 1]
    assert client.scatter([], [], rows=3).tolist() == [0, 0, 0]
    out = np.ones((3, 2))[:, 0]
    assert client.scatter(x, index, out=out, accumulate=True) is out
    assert out.tolist() == [13, 1, 2]


def test_gather_and_softmax(client, random):
    x, index = random.normal(size=(6, 2)), np.array([0, 0, 1, 1, 1, 2])
    assert_array_equal(client.gather(x, [5, 0, 5]), x[[5, 0, 5]])
    assert client.gather([1, 2], [1, 2], skip_invalid=True, fill=-1).tolist() == [2, -1]
    wanted = np.exp(x) / np.stack([np.exp(x[index == group]).sum(0) for group in index])
    assert_allclose(client.softmax(x, index), wanted)
    assert_allclose(client.softmax(x, client.plan(index)), wanted)
    assert_allclose(client.softmax(x, lengths=[2, 3, 1]), wanted)
    assert_allclose(client.softmax(x, offsets=[0, 2, 5, 6]), wanted)


def test_scan(client, random):
    x = random.integers(-9, 9, size=(4, 3, 5))
    for axis in None, 0, -1:
        assert_array_equal(client.scan(x, axis=axis), x.cumsum(axis).reshape(x.shape))
    assert client.scan([1, 2, 3], exclusive=True, reverse=True).tolist() == [5, 3, 0]
    assert client.scan([4, 1, 2, 3], "max", lengths=[2, 2]).tolist() == [4, 4, 2, 3]


def test_offsets(client):
    narrow, wide = client.offsets(
        [128, 0, 256], align=128, strides=[1, 7168], leading_zero=[False, True], dtype=["i4", "i8"]
    )
    assert_array_equal(narrow, np.int32([128, 128, 384]), strict=True)
    assert_array_equal(wide, np.int64([0, 128, 128, 384]) * 7168, strict=True)


def test_counting(client, random):
    x, weights = random.normal(size=500), random.random(500)
    assert_array_equal(client.histogram(x, 9), np.histogram(x, 9)[0])
    assert_array_equal(client.histogram([2.0, 2.0], 3), np.histogram([2.0, 2.0], 3)[0])
    wanted, _ = np.histogram(x, 4, (-1, 1), weights=weights)
    assert_allclose(client.histogram(x, 4, range=(-1, 1), weights=weights), wanted)
    numbers = random.integers(12, size=500)
    assert_array_equal(client.bincount(numbers), np.bincount(numbers))
    assert_allclose(
        client.bincount(numbers, 20, weights=weights), np.bincount(numbers, weights, 20)
    )


@pytest.mark.parametrize("dtype", "? i1 u1 i2 u2 u4 u8 >i4 >i8 f2 f4 >f4 >f8".split())
def test_other_types_and_layouts_keep_their_values(client, random, dtype):
    x = np.asfortranarray(random.integers(120, size=(5, 4)).astype(dtype))[::-1]
    assert_array_equal(client.gather(x, np.arange(5, dtype=np.uint8)), x)


def test_bfloat16_is_carried_as_bits(client):
    bits = (np.float32([1.5, 2, -0.25]).view(np.uint32) >> 16).astype(np.uint16)
    total = client.scatter(bits.view(gpureduce.bfloat16), [0, 0, 0])
    assert total.dtype == gpureduce.bfloat16
    assert (total.view(np.uint16).astype(np.uint32) << 16).view(np.float32) == 3.25


def test_bad_data_is_named_and_leaves_out_alone(client):
    out = np.full(3, 8.0)
    with pytest.raises(gpureduce.BadData, match=r"index\[1\] is 3") as caught:
        client.scatter([1.0, 2.0], [0, 3], out=out)
    assert caught.value.fault == ("index", 1, 3, 3)
    assert out.tolist() == [8, 8, 8]
    assert client.reduce([1, 2]) == 3


REFUSED = {
    "op is 'total'": lambda c: c.reduce([1], "total"),
    "x is complex128": lambda c: c.reduce([1j]),
    "x is object": lambda c: c.reduce([None]),
    "x holds 9223372036854775808": lambda c: c.reduce(np.uint64([2**63])),
    "masked array": lambda c: c.reduce(np.ma.masked_equal([1, 2], 2)),
    "axis is 1": lambda c: c.reduce(np.ones((2, 2, 2)), axis=1),
    "ddof is -1": lambda c: c.reduce([1.0], "var", ddof=-1),
    "rows is -1": lambda c: c.scatter([1], [0], rows=-1),
    "rows is 1.5": lambda c: c.scatter([1], [0], rows=1.5),
    "fill is 9007199254740993": lambda c: c.scatter([1], [0], "max", fill=2**53 + 1),
    "index is f64": lambda c: c.scatter([1], [0.0]),
    "index has 2 entries": lambda c: c.scatter([1], [0, 0]),
    "the plan was made for 1": lambda c: c.scatter([1], c.plan([0]), rows=2),
    "rows is needed": lambda c: c.scatter([1], c.to_device([0])),
    "accumulate needs out": lambda c: c.scatter([1], [0], accumulate=True),
    "out has the shape": lambda c: c.scan([1, 2], out=np.zeros(3, np.int64)),
    "out is 2 x 1 f32": lambda c: c.scan([1, 2], out=np.zeros(2, np.float32)),
    "writeable": lambda c: c.scan([1, 2], out=np.broadcast_to(0, 2)),
    "a stride is 0": lambda c: c.offsets([1], strides=0),
    "leading_zero has 2 entries": lambda c: c.offsets([1], strides=[1] * 3, leading_zero=[1, 0]),
    "9 outputs": lambda c: c.offsets([1], strides=[1] * 9),
    "range is needed": lambda c: c.histogram([1.0], out=np.int64([0]), accumulate=True),
    "reset is for arrays on the device": lambda c: c.copy([1], reset=True),
    "index is a boolean mask": lambda c: c.gather([5, 6], [True, False]),
    "gather is a boolean mask": lambda c: c.scatter([5], [0], gather=np.array([False])),
    "rows is needed, since": lambda c: c.jobs.scatter(c.share([1]), c.share([0])),
    "bins is needed, since": lambda c: c.jobs.bincount(c.share([0])),
    "groups is needed, since": lambda c: c.jobs.softmax(c.share([1.0]), c.share([0])),
    "100000.0, which does not fit": lambda c: c.scatter(np.float16([0]), [0], weights=[1e5]),
    "a job is a list": lambda c: c.prepare([c.jobs.reduce(c.share([1]))]),
    "NUL": lambda c: c.put("a\0b", [1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(client, message):
    with pytest.raises(gpureduce.Invalid, match=message):
        REFUSED[message](client)


@pytest.mark.parametrize(
    ("x", "weights", "sums"),
    [
        (np.float32([1, 2]), [0.5, 2], np.float32([0.5, 4])),
        ([1.0, 2.0], [3, 4], np.float64([3, 8])),
        ([1, 2], np.float32([0.5, 2]), np.float64([0.5, 4])),
        (np.int32([1, 2]), [2**40, 1], np.int64([2**40, 2])),
    ],
)
def test_weights_need_not_have_the_type_of_x(client, x, weights, sums):
    scattered = client.scatter(x, [0, 1], weights=weights)
    for got in scattered, client.segment(x, lengths=[1, 1], weights=weights):
        assert got.dtype == sums.dtype and got.tolist() == sums.tolist()


def test_the_settings_of_offsets_may_be_arrays(client):
    outputs = client.offsets([1, 2], strides=np.array([1, 2]), leading_zero=np.array([1, 0]))
    assert [each.tolist() for each in outputs] == [[0, 1, 3], [2, 6]]
