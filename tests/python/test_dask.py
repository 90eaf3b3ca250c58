"""gpureduce.dask against NumPy: in this process, and on a cluster whose hosts are two daemons."""

import contextlib
import signal

import numpy as np
import pytest
from daemons import PATIENCE, open_folder, serving
from manual import run_examples
from numpy.testing import assert_allclose, assert_array_equal
from probes import eventually

import gpureduce

da = pytest.importorskip("dask.array")
gd = pytest.importorskip("gpureduce.dask")

FOLDS = {
    **{op: getattr(np, op) for op in "sum mean prod min max argmin argmax var std".split()},
    "logsumexp": lambda x, axis=None: np.log(np.exp(x).sum(axis)),
}
EMPTY = {"sum": 0, "prod": 1, "argmin": -1, "argmax": -1, "logsumexp": -np.inf}


def sample(random, shape, kind):
    """The integers have many ties, and the last kind has a few values that are not finite."""
    if kind == "integers":
        return random.integers(1, 3, shape).astype(np.int16)
    x = random.normal(size=shape)
    if kind == "special":
        x.flat[random.integers(x.size, size=4)] = np.nan, np.nan, np.inf, -np.inf
    return x


every_kind = pytest.mark.parametrize("kind", ["floats", "integers", "special"])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@every_kind
@pytest.mark.parametrize("op", FOLDS)
def test_reduce(socket, client, random, op, kind):
    x = sample(random, (19, 3, 4), kind)
    blocks = da.from_array(x, chunks=((2, 0, *[1] * 10, 7), (2, 1), (1, 3)))
    for axis in None, 0, -1:
        lazy = gd.reduce(blocks, op, axis=axis)
        got = lazy.compute()
        assert_allclose(got, FOLDS[op](x.astype(int if kind == "integers" else float), axis))
        assert (got.dtype, got.shape) == (lazy.dtype, lazy.shape)
        assert got.dtype == client.reduce(x, op, axis=axis).dtype


@every_kind
@pytest.mark.parametrize("op", FOLDS)
def test_scatter(socket, client, random, op, kind):
    x, weights = sample(random, (60, 3), kind), random.integers(1, 3, 60)
    index = random.choice([0, 1, 2, 4, 5, 9], 60)
    wanted = np.full((6, 3), EMPTY.get(op, -7), float)
    for row in 0, 1, 2, 4, 5:
        (entries,) = np.nonzero(index == row)
        folded = FOLDS[op]((x * weights[:, None])[entries], 0)
        wanted[row] = entries[folded] if op.startswith("arg") else folded
    options = {"rows": 6, "weights": weights, "fill": -7, "skip_invalid": True}
    got = gd.scatter(da.from_array(x, (5, 2)), da.from_array(index, 7), op, **options).compute()
    assert_allclose(got, wanted)
    assert got.dtype == client.scatter(x, index, op, **options).dtype


def test_partial_results_keep_their_precision(socket, random):
    halves = da.from_array(np.float16([60000, 60000, -60000, -60000, 1]), 2)
    assert gd.reduce(halves).compute() == 1
    x = (1e4 + random.normal(size=999)).astype(np.float32)
    spread = gd.reduce(da.from_array(x, 10), "std", ddof=1).compute()
    assert_allclose(spread, x.astype(float).std(ddof=1), rtol=1e-6)
    groups = gd.scatter(da.from_array([1.0, 2, 4], 1), [0, 1, 1], "var", ddof=1).compute()
    assert_allclose(groups, [np.nan, 2])


def test_counting(socket, random):
    numbers, x, weights = random.integers(12, size=200), random.normal(size=200), random.random(200)
    assert_array_equal(gd.bincount(da.from_array(numbers, 9)).compute(), np.bincount(numbers))
    weighted = gd.bincount(da.from_array(numbers, 9), 20, weights=da.from_array(weights, 50))
    assert_allclose(weighted.compute(), np.bincount(numbers, weights, 20))
    holed = da.from_array(np.append(x, [np.nan] * 10).reshape(-1, 5), (2, 3))
    assert_array_equal(gd.histogram(holed, 7).compute(), np.histogram(x, 7)[0])
    weighted = gd.histogram(da.from_array(x, 30), 4, range=(-1, 1), weights=weights)
    assert_allclose(weighted.compute(), np.histogram(x, 4, (-1, 1), weights=weights)[0])


def test_bad_input_is_named(socket):
    x = da.ones(6, chunks=2)
    with pytest.raises(gpureduce.BadData, match=r"index\[5\] is 3") as caught:
        gd.scatter(x, [0, 0, 0, 0, 0, 3], rows=3).compute()
    assert caught.value.fault.position == 5
    for message, call in {
        "op is 'median'": lambda: gd.reduce(x, "median"),
        "compute_chunk_sizes": lambda: gd.reduce(x[x > 0]),
        "index has the shape": lambda: gd.scatter(x, [0]),
        "index is float64": lambda: gd.scatter(x, x),
        "fill is 0.5": lambda: gd.reduce([1], "min", fill=0.5),
        "no mean": lambda: gd.reduce(x[:0], "mean"),
    }.items():
        with pytest.raises(gpureduce.Invalid, match=message):
            call()


def test_the_manual(socket):
    run_examples("docs/dask.md")


def test_a_socket_that_never_existed_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUREDUCE_SOCKET", str(tmp_path / "none"))
    with pytest.raises(gpureduce.Unreachable):
        gd.reduce([1]).compute()


@contextlib.contextmanager
def cluster_of(environments):
    """A worker process for each environment, with a scheduler on loopback."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None}
    workers = {
        number: {"cls": distributed.Nanny, "options": {"nthreads": 2, "env": env, **local}}
        for number, env in enumerate(environments)
    }
    scheduler = {
        "cls": distributed.Scheduler,
        "options": {**local, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.SpecCluster(workers, scheduler) as cluster,
        distributed.Client(cluster) as dask,
    ):
        dask.wait_for_workers(len(workers), PATIENCE)
        yield dask


def jobs_run_by(daemon):
    with gpureduce.Client(daemon.path) as client:
        return sum(stat.value for stat in client.stats() if stat.name == "gpureduce_jobs_total")


def test_two_hosts_share_the_work_and_one_may_lose_its_daemon(random):
    x, index = random.integers(99, size=(4000, 2)), random.integers(50, size=4000)
    wanted = np.stack([x[index == row].sum(0) for row in range(50)])
    with (
        serving() as first,
        serving() as second,
        cluster_of([{"GPUREDUCE_SOCKET": str(each.path)} for each in (first, second)]) as dask,
    ):
        # Each host holds half of the blocks, as it would after reading its own files.
        def blocks_of(array):
            futures = [
                dask.submit(np.array, block, workers=[number % 2], pure=False)
                for number, block in enumerate(np.split(array, 40))
            ]
            shape = (100, *array.shape[1:])
            return da.concatenate([da.from_delayed(each, shape, array.dtype) for each in futures])

        blocks = blocks_of(x), blocks_of(index)
        assert_array_equal(gd.scatter(*blocks).compute(), wanted)
        assert jobs_run_by(first) and jobs_run_by(second)

        # The daemon is stopped, so it is killed with jobs in flight and others still to come.
        second.process.send_signal(signal.SIGSTOP)
        before = jobs_run_by(first)
        future = dask.compute(gd.scatter(*blocks, "max", rows=50))
        eventually(lambda: jobs_run_by(first) >= before + 10)
        assert not future.done()
        second.stop(signal.SIGKILL)
        largest = np.stack([x[index == row].max(0) for row in range(50)])
        assert_array_equal(future.result(PATIENCE), largest)


def test_workers_spread_over_the_daemons_of_their_host():
    with open_folder() as folder, serving() as first, serving() as second:
        for number, daemon in enumerate((first, second)):
            (folder / f"gpureduce-{number}.sock").symlink_to(daemon.path)
        with cluster_of([{"GPUREDUCE_SOCKET": "", "XDG_RUNTIME_DIR": str(folder)}] * 2) as dask:
            for number, daemon in enumerate((first, second)):
                assert not jobs_run_by(daemon)
                total = dask.compute(gd.reduce(da.arange(10, chunks=3) + number), workers=[number])
                assert total.result(PATIENCE) == 45 + 10 * number and jobs_run_by(daemon)


@pytest.mark.parametrize("skip_nan", [False, True])
def test_groupby_gives_what_one_daemon_does(client, random, skip_nan):
    keys = random.integers(-9, 9, 100).astype(np.uint64), random.integers(2, size=100) > 0
    x, whole = sample(random, (100, 2), "special"), sample(random, 100, "integers")
    ops = [*FOLDS, "count", "first", "last"]
    aggregates = [(None, "count"), (whole, "sum"), (whole, "first"), *((x, op) for op in ops)]
    blocks = tuple(da.from_array(key, chunks=[(0, *[10] * 10)]) for key in keys)
    distinct, results = da.compute(*gd.groupby(blocks, *aggregates, skip_nan=skip_nan, ddof=1))
    wanted_keys, wanted = client.groupby(keys, *aggregates, skip_nan=skip_nan, ddof=1)
    for result, expected in zip([*distinct, *results], [*wanted_keys, *wanted], strict=True):
        assert result.dtype == expected.dtype
        assert_allclose(result, expected)


def test_count_first_and_last_follow_the_order_of_the_whole_array():
    x = da.arange(12, chunks=12).reshape(3, 4).rechunk((2, 3))
    assert [int(gd.reduce(x, op)) for op in ("count", "first", "last")] == [12, 0, 11]
    assert gd.reduce(x, "last", axis=0).compute().tolist() == [8, 9, 10, 11]
    assert gd.scatter(x[:, 0], [2, 0, 2], "last", fill=-1).compute().tolist() == [4, -1, 8]
