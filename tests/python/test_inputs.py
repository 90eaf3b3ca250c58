"""Inputs that are not NumPy arrays: DLPack, the buffer protocol, Arrow and PyTorch."""

import array
import ctypes
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpureduce


class OnlyDLPack:
    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


def test_dlpack(client, random):
    x, index = random.integers(99, size=(6, 4)), np.int16([2, 0, 2])
    for view in x, x.T, x[::2, 1]:
        assert_array_equal(client.gather(OnlyDLPack(view), OnlyDLPack(index)), view[index])
    sums = client.scatter(OnlyDLPack(x[:3, 0]), OnlyDLPack(index), weights=OnlyDLPack(index))
    assert_array_equal(sums, np.bincount(index, x[:3, 0] * index))
    for keep in client.share, client.to_device:
        assert_array_equal(np.asarray(keep(OnlyDLPack(x))), x)
    with pytest.raises(gpureduce.Invalid, match="x is on DLPack's device type 2"):
        client.reduce(OnlyDLPack(x, device=2))


@pytest.mark.parametrize(
    "source",
    [
        array.array("f", [1, 2, 4]),
        array.array("H", [1, 2, 4]),
        memoryview(array.array("q", [1, 9, 2, 9, 4]))[::2],
        (ctypes.c_double * 3)(1, 2, 4),
        bytearray([1, 2, 4]),
        bytes([1, 2, 4]),
    ],
    ids=lambda source: type(source).__name__,
)
def test_buffers(client, source):
    assert client.scan(source).tolist() == [1, 3, 7]


def test_arrow(client):
    arrow = pytest.importorskip("pyarrow")
    table = arrow.table({"price": [9.0, 2.5, 4, 3.5], "shop": [9, 0, 1, 0]}).slice(1)
    assert client.scatter(table["price"], table["shop"].chunk(0)).tolist() == [6, 4]
    assert client.reduce(arrow.chunked_array([[1], [2, 4]])) == 7
    assert client.reduce(arrow.array([True, False, True])) == 2
    for holed in arrow.array([1, None]), arrow.chunked_array([[1.0], [None]]):
        with pytest.raises(gpureduce.Invalid, match="x has 1 of Arrow's nulls"):
            client.reduce(holed)


def test_cpu_tensors(client):
    torch = pytest.importorskip("torch")
    x, index = torch.arange(6.0).reshape(2, 3).T, torch.tensor([1, 0, 1])
    assert client.scatter(x, index).tolist() == [[1, 4], [2, 8]]
    narrow = client.scatter(x.bfloat16(), index)
    assert narrow.dtype == gpureduce.bfloat16
    assert torch.from_numpy(narrow.view(np.int16)).view(torch.bfloat16).tolist() == [[1, 4], [2, 8]]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, np.int64])
def test_a_result_with_no_axes_keeps_its_type_and_its_value(client, dtype):
    values = [np.array(value, dtype) for value in (-3, 0, 2047)]
    results = [client.copy(value) for value in values]
    assert [type(result) for result in results] == [dtype] * 3
    assert results == [-3, 0, 2047]
    arrays = [client.get(client.to_device(value)) for value in values]
    for got, value in zip(arrays, values, strict=True):
        assert type(got) is np.ndarray and got.flags.writeable
        assert (got.shape, got.dtype, got.tobytes()) == ((), dtype, value.tobytes())


def test_a_call_keeps_no_reference_to_its_arrays(client):
    x, index, out = np.ones(4), np.arange(4), np.zeros(4)
    strided = np.ones(8)[::2]
    arrays = x, index, out, strided
    before = [sys.getrefcount(array) for array in arrays]
    for values in x, strided:
        assert client.scatter(values, index, out=out) is out
        assert client.scatter(x, index, out=strided) is strided
        result = weakref.ref(client.gather(values, index))
        assert result() is None
    del values
    assert [sys.getrefcount(array) for array in arrays] == before
