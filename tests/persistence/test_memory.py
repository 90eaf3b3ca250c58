"""Names that stay in device memory while their daemon dies, because its descriptors are kept."""

import asyncio
import itertools
import os
import random
import time

import kinds
import numpy as np
import pytest
from daemons import BACKEND
from host import Host, stats
from injector import BACKEND_CALL, Injector
from writers import GONE, WRITERS, Crowd

import gpureduce


def test_every_kind_of_name_survives_a_kill_without_a_file(keeping_host: Host) -> None:
    host = keeping_host
    host.start()
    client = host.connect()
    kinds.make(client)
    held = stats(client)["persistent_names"]
    host.crash()
    kinds.check(client)
    assert not list(host.state.iterdir())
    assert stats(client)["unsaved_names"] == held

    host.restart()
    assert "loaded" not in host.log.read_text()
    kinds.check(client)
    host.stop()
    host.fd_store.forget()
    host.start()
    kinds.check(client)


def test_small_names_share_memory_which_is_zeroed_and_given_back(keeping_host: Host) -> None:
    host = keeping_host
    host.start()
    client = host.connect()
    idle = len(host.fd_store.catch_up())
    names = [f"name{number}" for number in range(1000)]
    for number, name in enumerate(names):
        client.put(name, np.full(1000, number), persist=True)
    assert len(host.fd_store.catch_up()) - idle <= 3
    host.crash()
    assert [client.get(name)[-1] for name in names] == list(range(1000))
    for name in names[1::2]:
        client.remove(name)
    assert not client.get(client.create_table("fresh", width=1000, rows=2)).any()
    for name in "fresh", *names[::2]:
        client.remove(name)
    host.restart()
    assert len(host.fd_store.catch_up()) == idle and not client.names()


def test_a_catalogue_of_another_version_gives_way_to_the_snapshots(keeping_host: Host) -> None:
    host = keeping_host
    host.start()
    array = host.connect().put("array", [1], persist=True)
    host.connect().save()
    array[[0]] = [2]
    host.kill()
    kept = host.fd_store.catch_up()
    os.pwrite(kept["gr-0"], (2).to_bytes(8, "little"), 0)
    count = len(kept)
    host.start()
    assert (
        "replaced by their snapshots, because their catalogue has version 2" in host.log.read_text()
    )
    assert list(host.connect().get("array")) == [1]
    assert len(host.fd_store.catch_up()) == count
    with pytest.raises(gpureduce.Restarted):
        array[[0]]


def test_a_file_that_cannot_be_deleted_costs_no_other_name(keeping_host: Host) -> None:
    """A folder in a file's place stands for a disk that has become read-only."""
    host = keeping_host
    host.start()
    client = host.connect()
    client.put("removed", [1], persist=True)
    client.save()
    client.put("unsaved", [2], persist=True)
    obstacle = host.file("removed").with_suffix(".safetensors.previous")
    obstacle.mkdir()
    with pytest.raises(gpureduce.Error, match="cannot delete"):
        client.remove("removed")
    host.crash()
    assert "cannot delete" in host.log.read_text()
    assert [entry.name for entry in client.names()] == ["unsaved"]
    obstacle.rmdir()
    host.crash()
    assert not list(host.state.iterdir()) and list(client.get("unsaved")) == [2]


def test_writes_take_turns_when_they_fill_the_journal(keeping_host: Host) -> None:
    """The large ones want more room than it has, and the small ones more transactions."""
    host = keeping_host
    host.start()
    sizes = [12 << 10] * 3 + [1] * 80
    rounds = 3

    async def add_to(client: gpureduce.AsyncClient, number: int) -> float:
        name, size = f"total{number}", sizes[number]
        total = await client.put(name, await client.device_zeros((size, 1024)), persist=True)
        x, index = (
            await client.share(np.ones(total.shape, "f4")),
            await client.share(np.arange(size)),
        )
        await asyncio.gather(
            *(client.scatter(x, index, accumulate=True, out=total) for _ in range(rounds))
        )
        least = await client.reduce(total, "min")
        await client.remove(name)
        return least

    async def add_to_all() -> list[float]:
        async with (
            gpureduce.AsyncClient(host.socket) as one,
            gpureduce.AsyncClient(host.socket) as other,
        ):
            clients = itertools.cycle([one, other])
            return await asyncio.gather(*map(add_to, clients, range(len(sizes))))

    assert asyncio.run(add_to_all()) == [rounds] * len(sizes)


def kill_during(host: Host, nth: int, action) -> bool:
    """Kills the daemon as its Nth slice begins or ends. Tells whether `action` got that far."""
    host.injector.arm(BACKEND_CALL, nth, kills=True)
    try:
        action()
    except GONE:
        host.wait()
    return host.injector.disarm()


def test_a_write_that_is_too_large_to_undo_leaves_the_name_damaged(keeping_host: Host) -> None:
    host = keeping_host
    host.injector = Injector.shared()
    host.start()
    client = host.connect()
    table = client.create_table("large", width=1 << 10, rows=1 << 15)
    table[[5]] = np.ones((1, 1 << 10), np.float32)
    client.save()
    zeros = client.device_zeros(table.shape)
    assert kill_during(host, 2, lambda: client.copy(zeros, out=table))
    for _ in range(2):
        host.start()
        with pytest.raises(gpureduce.Damaged, match="too large to undo"):
            client.get(table)
        host.kill()
    host.start()
    client.restore("large")
    assert client.reduce(table) == 1 << 10


def test_a_write_through_a_plan_keeps_only_its_rows(keeping_host: Host) -> None:
    host = keeping_host
    host.injector = Injector.shared()
    host.start()
    client = host.connect()
    table = client.create_table("large", width=1 << 10, rows=1 << 15)
    plan = client.put("plan", client.plan([7, -1, 9], 1 << 15, skip_invalid=True), persist=True)
    x = client.share(np.ones((3, 1 << 10), np.float32))
    assert kill_during(host, 4, lambda: client.scatter(x, plan, accumulate=True, out=table))
    host.start()
    assert "unfinished writes undone: 1" in host.log.read_text()
    assert client.reduce(table, "max") == 0


def recover(host: Host) -> bool:
    """Tells whether a write was undone. On the CPU, where a start is quick, each daemon is killed
    a call later than the last, until one gets through."""
    for nth in itertools.count(1) if BACKEND == "cpu" else [0]:
        host.injector.arm(BACKEND_CALL, nth, kills=True, passed="starting pin map_exported")
        started = host.try_to_start()
        host.injector.disarm()
        if started:
            break
        host.wait()
    return "undone: 0" not in host.log.read_text()


@pytest.mark.parametrize("kind", WRITERS)
def test_a_kill_at_any_slice_leaves_a_write_whole_or_absent(keeping_host: Host, kind) -> None:
    host = keeping_host
    host.injector = Injector.shared()
    host.start()
    writer = kind(host.socket, rows=50)
    undone = 0
    for _ in range(4):
        # With the fourth call, the slice that writes has just ended.
        for nth in itertools.count(1) if BACKEND == "cpu" else [4, 0]:
            if not kill_during(host, nth, writer.step):
                break
            if recover(host):
                undone += 1
                writer.candidates.pop()
            writer.check()
    writer.check()
    writer.client.close()
    assert undone


def test_clients_lose_nothing_to_kills_at_random_moments(keeping_host: Host) -> None:
    host = keeping_host
    host.start("--save-seconds=1")
    crowd, moments = Crowd(host.socket, rows=2048), random.Random(1)
    with crowd.working():
        for _ in range(
            int(os.environ.get("GPUREDUCE_TEST_KILLS", "3" if BACKEND == "cuda" else "20"))
        ):
            crowd.await_steps()
            time.sleep(moments.random() / 100)
            host.crash("--save-seconds=1")
