"""Subscripts and views of device arrays, and the operations `set` and `add`, against NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpureduce

SUBSCRIPTS = [
    3,
    -1,
    np.uint8(2),
    [4, 0],
    [],
    range(2, 5),
    np.int16([[1, 2, 3], [7, 6, 5]]),
    np.uint64([7]),
    np.arange(8)[::-3],
    slice(2, 6),
    slice(-3, None),
    slice(5, 100),
    slice(4, 2),
    ...,
]


@pytest.mark.parametrize("shape", [(8,), (8, 1), (8, 5), (8, 2, 3)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, np.int64])
def test_subscripts_read_and_write_as_numpy_does(client, random, shape, dtype):
    model = random.integers(100, size=shape).astype(dtype)
    array = client.to_device(model)
    for subscript in SUBSCRIPTS:
        assert_array_equal(np.asarray(array[subscript]), model[subscript], strict=True)
        whole = random.integers(100, size=model[subscript].shape)
        row = random.integers(100, size=shape[1:])
        for rows in whole, whole.astype(np.float32), row.astype(np.uint8), row.tolist(), 7, True:
            array[subscript] = model[subscript] = rows
            assert_array_equal(array, model)


def test_ids_and_rows_may_be_on_the_device(client):
    array, ids = client.device_zeros((4, 2)), client.to_device([[3], [1]])
    array[ids] = client.to_device(np.float64([[[1, 2]], [[3, 4]]]))
    array[:1] = array[3:]
    assert array[ids].tolist() == [[[1, 2]], [[3, 4]]]
    assert client.get(array).tolist() == [[1, 2], [3, 4], [0, 0], [1, 2]]


def test_bfloat16_rows_are_rounded_and_read_as_bits(client):
    array = client.device_zeros((2, 2), gpureduce.bfloat16)
    array[1] = [1, 1 + 3 * 2**-8]
    assert array[[1]].view(np.uint16).tolist() == [[0x3F80, 0x3F82]]


def test_views_share_memory_and_stand_for_arrays(client, socket):
    model = np.arange(24.0).reshape(6, 4)
    array = client.put("viewed", model)
    view, expected = array[1:5].reshape(-1, 2)[3:], model[1:5].reshape(-1, 2)[3:]
    view[[0, 4]] = expected[[0, 4]] = -1
    client.scatter(np.ones((1, 2)), [2], out=view, accumulate=True)
    expected[2] += 1
    assert_array_equal(array, model)
    assert_array_equal(client.reduce(view, axis=0), expected.sum(0))
    assert_array_equal(pickle.loads(pickle.dumps(view)), expected)
    with gpureduce.Client(socket) as other:
        assert_array_equal(other.get(view, reset=True), expected)
    expected[:] = 0
    assert_array_equal(array.reshape((2, 3, 4)), model.reshape(2, 3, 4))
    array.free()
    with pytest.raises(gpureduce.Invalid, match="freed"):
        view[0]
    client.remove("viewed")


def test_a_view_keeps_its_array_alive(client):
    view = client.to_device([1, 2, 3])[1:]
    assert client.reduce(view) == 5


def test_set_and_add_write_to_host_memory_too(client):
    for out in np.ones((4, 2)), np.ones((4, 4))[:, ::2], client.share(np.ones((4, 2))):
        assert client.set([[2, 3], [4, 5]], [1, 1], out=out) is out
        client.add(10, [2, 9, 2], out=out, skip_invalid=True)
        assert out.tolist() == [[1, 1], [4, 5], [21, 21], [1, 1]]


def test_a_chain_sets_rows_from_fresh_data(client):
    array, ids, rows = client.device_zeros((3, 2)), client.share([0]), client.empty((1, 2))
    chain = client.prepare(client.jobs.set(rows, ids, out=array), client.jobs.reduce(array))
    for row, total in (0, 2), (2, 8), (1, 12):
        ids[:], rows[:] = row, row + 1
        assert chain.run() == total
    with pytest.raises(gpureduce.Invalid, match="shared or device memory"):
        client.jobs.set([[1.0, 2.0]], ids, out=array)


@pytest.mark.parametrize(
    ("ids", "rows", "error", "message"),
    [
        ([0, 4], 9, gpureduce.BadData, r"index\[1\] is 4"),
        ([0, -1], 9, gpureduce.BadData, r"index\[1\] is -1"),
        (-5, 9, gpureduce.BadData, "is -5"),
        (
            [0, 1],
            [9, 9, 9],
            gpureduce.Invalid,
            r"shape \(3,\), but the rows to write have \(2, 2\)",
        ),
        ([0], 1.5, gpureduce.Invalid, "1.5, which an int32 cannot"),
        ([0], 2**40, gpureduce.Invalid, "which an int32 cannot"),
        ([0], np.nan, gpureduce.Invalid, "nan"),
        ([0], "9", gpureduce.Invalid, "x is <U1"),
        ([0], None, gpureduce.Invalid, "x is None"),
        ([0.0], 9, gpureduce.Invalid, "an id is 0.0"),
        (np.zeros(1), 9, gpureduce.Invalid, "ids are float64"),
        (None, 9, gpureduce.Invalid, "an id is None"),
        (np.uint64([2**63]), 9, gpureduce.Invalid, "which an int64 cannot"),
        ([True] * 4, 9, gpureduce.Invalid, "flatnonzero"),
        ((0, 1), 9, gpureduce.Invalid, "only pick rows"),
        (slice(0, 4, 2), 9, gpureduce.Invalid, "step 2"),
    ],
)
def test_a_bad_assignment_changes_nothing(client, ids, rows, error, message):
    array = client.to_device(np.ones((4, 2), np.int32))
    with pytest.raises(error, match=message):
        array[ids] = rows
    assert_array_equal(array, 1)


def test_what_an_array_refuses(client):
    array = client.device_zeros((4, 2))
    with pytest.raises(gpureduce.Invalid, match="size 8"):
        array.reshape(3, -1)
    for walk in iter, reversed, lambda each: 0 in each:
        with pytest.raises(TypeError):
            walk(array)
