"""AsyncClient, under asyncio's own event loop and under uvloop."""

import asyncio
import contextlib
import inspect
import multiprocessing
import os
import pickle
import signal

import numpy as np
import pytest
from daemons import PATIENCE, Daemon, open_folder
from numpy.testing import assert_array_equal
from probes import counter, daemon_stopped, eventually

import gpureduce

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request, socket):
    """Runs a coroutine function with a new client, and fails on any error that the loop meets."""
    library = pytest.importorskip(request.param)

    async def main(test, options):
        errors = []
        asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
        async with gpureduce.AsyncClient(**{"socket": socket} | options) as client:
            await asyncio.wait_for(test(client), PATIENCE)
        assert not errors

    return lambda test, **options: library.run(main(test, options))


def test_it_has_the_methods_of_client_as_coroutines():
    for name in (name for name in dir(gpureduce.Client) if not name.startswith("_")):
        ours, theirs = getattr(gpureduce.AsyncClient, name), getattr(gpureduce.Client, name)
        assert inspect.iscoroutinefunction(ours), name
        assert list(inspect.signature(ours).parameters) == list(
            inspect.signature(theirs).parameters
        )


def test_memory_names_and_chains(run):
    async def test(client):
        x, table = await client.share([1, 2, 4]), await client.put("table", np.ones((2, 1, 3)))
        assert (await client.scatter(x, await client.plan([1, 0, 1]))).tolist() == [2, 5]
        assert [entry.name for entry in await client.names()] == ["table"]
        assert (await client.get(table, reset=True, fill=2)).shape == (2, 1, 3)
        assert await client.reduce(await client.open("table")) == 12
        await client.remove("table")
        assert np.asarray(await client.to_device(x)).tolist() == [1, 2, 4]
        scan = client.jobs.scan(x)
        chain = await client.prepare(scan, client.jobs.reduce(scan.result))
        assert await chain.run() == 11 and (await scan.run()).tolist() == [1, 3, 7]
        assert (await client.info()).epoch and await client.stats()
        async with pickle.loads(pickle.dumps(client)) as again:
            assert await again.reduce(x) == 7

    run(test)


@pytest.mark.parametrize("rings", [True, False])
def test_many_calls_in_flight_get_their_own_answers_with_no_thread(run, random, rings):
    sizes = random.integers(1, 3000, 1500)
    sizes[::500] = 2_500_000  # These are streamed, in both directions.
    arrays = [random.integers(1000, size=size) for size in sizes]

    async def one(client, number, x):
        if number % 97 == 1:
            with pytest.raises(gpureduce.BadData, match=f"is {len(x)}"):
                await client.gather(x, [len(x)])
        elif number % 97 == 2:
            assert_array_equal(await client.get(await client.to_device(x)), x)
        assert_array_equal(await client.scan(x), x.cumsum())

    async def test(client):
        threads = len(os.listdir("/proc/self/task"))
        await asyncio.gather(*(one(client, *each) for each in enumerate(arrays)))
        assert len(os.listdir("/proc/self/task")) == threads

    run(test, rings=rings)


STUCK = {
    "job": lambda client: client.reduce([1]),
    "large": lambda client: client.reduce(np.zeros(3_000_000)),
    "put": lambda client: client.put("stuck", [1]),
    "empty": lambda client: client.empty(3),
    "names": lambda client: client.names(),
}


@pytest.mark.parametrize("name", STUCK)
@pytest.mark.parametrize("end", ["cancel", "close"])
def test_the_loop_runs_while_the_daemon_is_stopped(run, name, end):
    async def test(client):
        await client.reduce([0])
        with daemon_stopped():
            tasks = [asyncio.ensure_future(STUCK[name](client)) for _ in range(2)]
            await asyncio.sleep(0.02)
            assert not any(task.done() for task in tasks)
            if end == "close":
                await client.close()
            for task in tasks:
                if end == "cancel":
                    task.cancel()
                with pytest.raises(
                    asyncio.CancelledError if end == "cancel" else gpureduce.Invalid
                ):
                    await task
        if end == "cancel":
            assert await client.reduce([4, 5]) == 9

    run(test)


def test_cancelling_a_task_cancels_its_job(run, client):
    def cancelled():
        return sum(each.value for each in client.stats() if each.labels == {"status": "cancelled"})

    async def test(ours):
        # Each job waits for the one before it, since they write to the same array.
        x, out = [await ours.device_zeros(4_000_000, np.float64) for _ in range(2)]
        before = cancelled()
        with daemon_stopped():
            tasks = [asyncio.ensure_future(ours.scan(x, out=out)) for _ in range(20)]
            await asyncio.sleep(0.02)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        assert await ours.reduce(out) == 0
        assert cancelled() > before

    run(test)


def test_cancelling_at_random_moments_spares_the_other_calls(run, random, client):
    async def test(ours):
        for _ in range(30):
            arrays = [random.integers(99, size=random.integers(1, 60_000)) for _ in range(16)]
            outs = [np.full_like(x, -1) for x in arrays]
            tasks = [
                asyncio.ensure_future(ours.scan(x, out=out))
                for x, out in zip(arrays, outs, strict=True)
            ]
            for number in random.permutation(16)[:8]:
                await asyncio.sleep(0)
                tasks[number].cancel()
            await asyncio.wait(tasks)
            await ours.reduce([0])
            for task, x, out in zip(tasks, arrays, outs, strict=True):
                assert_array_equal(out, -1 if task.cancelled() else x.cumsum())
        assert counter(client, "pinned_bytes") <= 64 << 20

    run(test)
    eventually(lambda: counter(client, "buffers") == 0)


def test_a_timeout_or_a_cancelled_reset_leaves_a_pending_job(run):
    async def take(client, total, pending):
        try:
            await client.get(total, reset=True)
        except asyncio.CancelledError as error:
            pending.append(error.pending)

    async def test(client):
        total, pending = await client.to_device([5, 6]), []
        with daemon_stopped():
            task = asyncio.ensure_future(take(client, total, pending))
            await asyncio.sleep(0.02)
            task.cancel()
            with pytest.raises(gpureduce.Timeout) as caught:
                await client.scan([1, 2])
        assert pending[0].wait().tolist() == [5, 6]
        assert caught.value.pending.wait().tolist() == [1, 3]

    run(test, timeout=1)


def test_a_blocking_read_finishes_a_paused_request_first(run):
    async def test(client):
        array, x = await client.to_device([3]), np.ones(3_000_000)
        task = asyncio.ensure_future(client.reduce(x))
        await asyncio.sleep(0)
        assert np.asarray(array).tolist() == [3] and await task == len(x)

    run(test)


def test_it_works_after_fork_and_on_a_later_loop(socket):
    client = gpureduce.AsyncClient(socket)

    async def sums(count):
        totals = await asyncio.gather(*(client.reduce([n, n]) for n in range(count)))
        assert totals == [2 * n for n in range(count)]

    async def fork_meanwhile():
        task = asyncio.ensure_future(sums(200))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(sums(50)))
        child.start()
        await task
        child.join()
        assert child.exitcode == 0

    for _ in range(2):
        asyncio.run(fork_meanwhile())
    asyncio.run(client.close())


def test_a_lost_daemon_fails_its_calls_and_the_next_reconnects(run):
    async def test(client):
        await client.reduce([0])
        first.process.send_signal(signal.SIGSTOP)
        os.waitpid(first.process.pid, os.WUNTRACED)
        calls = asyncio.gather(*(client.reduce([1]) for _ in range(5)), return_exceptions=True)
        await asyncio.sleep(0.02)
        first.stop(signal.SIGKILL)
        assert {type(error) for error in await calls} == {gpureduce.Disconnected}
        with contextlib.closing(Daemon(folder)):
            assert await client.reduce([1, 2]) == 3

    with open_folder() as folder, contextlib.closing(Daemon(folder)) as first:
        run(test, socket=first.path)


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_calls_left_on_a_stopped_loop_neither_block_a_later_one_nor_hang(socket, size):
    client, x = gpureduce.AsyncClient(socket), np.ones(size)
    with contextlib.closing(asyncio.new_event_loop()) as first:
        with daemon_stopped():
            left = first.create_task(client.reduce(x))
            first.run_until_complete(asyncio.sleep(0))
        assert asyncio.run(asyncio.wait_for(client.reduce([1, 2]), PATIENCE)) == 3
        first.run_until_complete(asyncio.wait([left], timeout=PATIENCE))
        # A job that had been sent has its result, and one that was being streamed is given up.
        assert left.done()
        assert isinstance(left.exception(), gpureduce.Timeout) or left.result() == size
    asyncio.run(client.close())


def test_a_reset_that_wait_for_gives_up_is_the_cause_of_its_error(run):
    async def test(client):
        counts = await client.to_device([4, 5])
        with daemon_stopped(), pytest.raises(asyncio.TimeoutError) as raised:
            await asyncio.wait_for(client.get(counts, reset=True), 0.1)
        error = raised.value.__cause__
        pending = getattr(error, "pending", None) or error.__context__.pending
        assert pending.wait().tolist() == [4, 5]

    run(test)
