"""Shared and device arrays, names, prepared jobs, and how long each lives."""

import fcntl
import gc
import os
import pickle
import resource

import numpy as np
import pytest
from daemons import serving
from numpy.testing import assert_array_equal
from probes import counter

import gpureduce


def test_shared_arrays_and_their_views_are_used_in_place(client):
    memory = client.empty(12, np.int64)
    job = client.jobs.scan(memory[1:4], out=memory[5:8])
    memory[:5] = 9, 1, 2, 3, 9
    job.run()
    assert memory.tolist() == [9, 1, 2, 3, 9, 1, 3, 6, 0, 0, 0, 0]
    assert client.reduce(memory[::2]) == 23
    with pytest.raises(gpureduce.Invalid, match="overlaps"):
        client.scan(memory[:4], out=memory[2:6])


@pytest.mark.parametrize("make", [lambda c: np.ones(4), lambda c: c.empty(8)[::2]])
def test_a_job_refuses_arrays_that_it_could_not_read_afresh(client, make):
    with pytest.raises(gpureduce.Invalid, match="x is not a dense array"):
        client.jobs.reduce(make(client))


def test_arrays_outlive_their_client(socket):
    with gpureduce.Client(socket) as client:
        shared, device = client.share([1, 2, 3]), client.to_device([1])
        prepared = client.prepare(client.jobs.reduce(shared))
        pending = prepared.submit()
    shared += 1
    for use in lambda: client.get(device), client.info, prepared.run, pending.wait:
        with pytest.raises(gpureduce.Invalid, match="closed"):
            use()
    with gpureduce.Client(socket) as other:
        assert other.reduce(shared) == 9
        with pytest.raises(gpureduce.Invalid, match="another client"):
            other.reduce(device)


def test_dropped_things_are_released(socket):
    gc.collect()  # What earlier tests left must not be counted.
    before = len(os.listdir("/proc/self/fd"))
    client = gpureduce.Client(socket)
    for size in range(1, 600):  # More than the daemon lets one connection hold at once.
        client.jobs.reduce(client.empty(size)).submit()
        assert client.reduce(client.to_device([size])) == size
    del client
    assert len(os.listdir("/proc/self/fd")) == before


def test_an_array_larger_than_the_host_is_refused(client):
    with pytest.raises(MemoryError, match=f"needs {2**72} bytes"):
        client.empty((2**35, 2**35))


def test_staging_grows(client):
    for size in 10, 1 << 18, 1 << 20, 10:
        assert client.scan(np.ones(size, np.int32))[-1] == size


def test_staging_memory_is_reused_after_a_refusal():
    with serving() as daemon, gpureduce.Client(daemon.path) as client:
        client.put("taken", [1])
        before, out = counter(client, "pinned_bytes"), np.full(2, 7)
        for _ in range(100):
            with pytest.raises(gpureduce.BadData):
                client.gather(np.ones(10_000, np.int64), [0, -5], out=out)
            with pytest.raises(gpureduce.BadData):
                client.plan(np.arange(10_000), rows=2)
        assert counter(client, "pinned_bytes") == before and out.tolist() == [7, 7]


def test_arrays_larger_than_the_pinned_limit_are_streamed(random):
    x = random.integers(-99, 99, size=(3 << 20, 2))
    with serving("--max-pinned-bytes=16M") as daemon, gpureduce.Client(daemon.path) as client:
        assert client.reduce(x) == x.sum()
        assert_array_equal(client.scan(x[::-1], axis=0), x[::-1].cumsum(0))
        assert_array_equal(client.get(client.put("large", x), reset=True), x)
        assert client.reduce(client.open("large"), "max") == 0


@pytest.mark.parametrize("largest", [2**28, 2**33])
def test_a_result_beyond_the_limit_is_refused_by_its_index(largest):
    with serving("--max-pinned-bytes=64M") as daemon, gpureduce.Client(daemon.path) as client:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with pytest.raises(gpureduce.Limit, match=rf"index\[1\] is {largest}.*--max-pinned-bytes"):
            client.scatter([1.0, 2.0], [0, largest])
        with pytest.raises(gpureduce.Limit, match=rf"x\[0\] is {largest}"):
            client.bincount([largest, 0])
        with pytest.raises(gpureduce.Limit, match="--max-pinned-bytes"):
            client.empty(2**28)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 64 << 10


def test_a_reset_leaves_the_fill(client):
    least = client.to_device([7.0, 7.0])
    assert client.get(least, reset=True, fill=np.inf).tolist() == [7, 7]
    client.scatter([5.0, 3.0], [0, 1], "min", out=least, accumulate=True)
    assert client.get(least).tolist() == [5, 3]
    with pytest.raises(gpureduce.Invalid, match="only with the flag reset"):
        client.get(least, fill=1)


@pytest.mark.parametrize("bins", [64, None])
def test_the_bins_may_be_a_grid(client, bins):
    wanted = np.bincount([1, 63, 1]).reshape(4, 4, 4)
    for out in np.zeros((4, 4, 4), np.int64), client.device_zeros((4, 4, 4), np.int64):
        client.bincount([1, 63], bins, out=out)
        client.histogram([1.5], bins, range=(0, 64), out=out, accumulate=True)
        assert_array_equal(np.asarray(out), wanted, strict=True)
        with pytest.raises(gpureduce.Invalid, match=r"\(4, 4, 4\), but the result has 10 bins"):
            client.bincount([1], 10, out=out)


def test_device_arrays(client, random):
    x = random.integers(99, size=(6, 2, 3))
    table, out = client.to_device(x), client.device_zeros((2, 2, 3), np.int64)
    assert client.gather(table, [4, 1], out=out) is out
    assert_array_equal(client.get(out, reset=True), x[[4, 1]], strict=True)
    assert not client.get(out).any()
    job = client.jobs.reduce(table)
    table.free()
    for use in job.run, lambda: client.reduce(table), lambda: client.prepare(job):
        with pytest.raises(gpureduce.Invalid, match="x was freed"):
            use()


def test_names(client, socket):
    with gpureduce.Client(socket) as creator:
        creator.put("table", np.float32([[1, 2], [3, 4]]), others="read")
        creator.put("plan", creator.plan([1, 0]))
    assert sorted(client.names()) == [
        ("plan", os.getuid(), "none", None, (2, 2), 40),
        ("table", os.getuid(), "read", np.float32, (2, 2), 16),
    ]
    table = client.put("table", [0], if_absent=True)
    assert client.scatter(table, client.open("plan")).tolist() == [[3, 4], [1, 2]]
    client.put("table", np.float32([[5, 6], [7, 8]]))
    assert client.reduce(table) == 26
    client.remove("table")
    client.remove("plan")
    with pytest.raises(gpureduce.NotFound, match="table"):
        client.get("table")


def test_a_prepared_chain_reads_fresh_data_and_stops_at_a_fault(client):
    splits, x = client.share([2, 2]), client.share([1, 2, 3, 4])
    offsets = client.jobs.offsets(splits)
    chain = client.prepare(offsets, client.jobs.segment(x, offsets=offsets.result[0]))
    assert chain.run().tolist() == [3, 7]
    splits[:] = 1, 3
    assert chain.run().tolist() == [1, 9]
    splits[1] = -3
    with pytest.raises(gpureduce.BadData) as caught:
        chain.run()
    assert caught.value.fault[:3] == ("split_negative", 1, -3)
    chain.free()
    with pytest.raises(gpureduce.Invalid, match="freed"):
        chain.run()


def test_submitted_jobs_take_effect_in_order(client):
    total, one = client.device_zeros((), np.int64), client.share([1])
    pending = []
    for _ in range(20):
        client.jobs.reduce(one, out=total, accumulate=True).submit()
        pending.append(client.jobs.copy(total).submit())
    assert [each.wait() for each in reversed(pending)] == list(range(20, 0, -1))
    assert all(each.done() for each in pending)


@pytest.mark.parametrize("rings", [True, False])
def test_info_and_stats(socket, rings):
    with gpureduce.Client(socket, label="counted", rings=rings) as client:
        client.reduce([1])
        info = client.info()
        assert (info.socket, info.rings) == (socket, rings)
        assert info.backend == (os.environ.get("GPUREDUCE_TEST_BACKEND") or "cpu")
        assert any("counted" in stat.labels.values() for stat in client.stats())


@pytest.mark.parametrize("axis", [0, -1])
def test_a_device_output_of_the_results_shape_fits(client, axis):
    x = np.arange(24).reshape(2, 3, 4)
    for run, wanted in ((client.reduce, x.sum(axis)), (client.scan, x.cumsum(axis))):
        out = client.device_zeros(wanted.shape, np.int64)
        run(x, axis=axis, out=out)
        assert_array_equal(client.copy(out), wanted)


def test_shared_memory_needs_no_memfd_support_in_python(client, monkeypatch):
    for module, name in (os, "memfd_create"), (os, "MFD_CLOEXEC"), (fcntl, "F_ADD_SEALS"):
        monkeypatch.delattr(module, name, raising=False)
    assert client.reduce(client.share([1, 2])) == 3


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 1)])
def test_put_keeps_the_axes(client, random, shape):
    x = random.integers(99, size=shape)
    named = client.put("axes", x)
    for handle in named, pickle.loads(pickle.dumps(named)):
        assert len(handle) == len(x)
        assert_array_equal(np.asarray(handle), x, strict=True)
        assert_array_equal(client.reduce(handle, axis=-1), x.sum(-1), strict=True)
    client.remove("axes")


def test_only_a_named_array_serves_another_client(client, socket):
    named = client.put("lent", [1, 2])
    with gpureduce.Client(socket) as other, gpureduce.Client(socket) as late:
        assert other.reduce(named) == 3
        with pytest.raises(gpureduce.Invalid, match="another client"):
            other.reduce(client.to_device([1]))
        client.put("lent", [1, 2, 3])
        with pytest.raises(gpureduce.Stale):
            late.reduce(named)
        named.free()
        with pytest.raises(gpureduce.Invalid, match="freed"):
            other.reduce(named)
    client.remove("lent")
