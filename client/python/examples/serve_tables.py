"""Pre-forked asyncio workers serve pooled embeddings, while a trainer updates and inserts rows.

The trainer fills every row of a table with the number of its step, so a worker can tell if an
answer shows half an update. Start a daemon first, and then run this with no arguments.
"""

import asyncio
import json
import multiprocessing
import socket

import numpy as np

import gpureduce

WORKERS, STEPS, WIDTH, BAGS, ITEMS, NEW_USERS = 3, 100, 16, 8, 500, 1000
random = np.random.default_rng(1)
USERS = random.integers(2**64, size=300, dtype=np.uint64)  # Real ids are hashes.


def train(users: gpureduce.Table, items: gpureduce.Table) -> None:
    for step in range(1, STEPS + 1):
        newcomers = random.integers(2**64, size=NEW_USERS, dtype=np.uint64)
        users[np.concatenate([USERS, newcomers])] = step
        items[:] = step


async def serve(listener: socket.socket) -> None:
    """Answers each line of JSON, which holds ids and lengths, with the step of each table."""
    client = gpureduce.AsyncClient()
    tables = [await client.open("example-users"), await client.open("example-items")]

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async for line in reader:
                ids, lengths = json.loads(line)
                pooled = await client.lookup(tables, ids, lengths)
                steps = pooled.reshape(BAGS, 2, WIDTH) / np.transpose(lengths)[..., None]
                assert (steps == steps[0, :, :1]).all(), "an answer shows half an update"
                writer.write(json.dumps(steps[0, :, 0].tolist()).encode() + b"\n")
        finally:
            writer.close()

    server = await asyncio.start_unix_server(answer, sock=listener)
    await server.serve_forever()


async def visit(address: bytes, trainer: multiprocessing.process.BaseProcess) -> int:
    """Sends requests until one has followed the trainer's end, and returns how many it sent."""
    reader, writer = await asyncio.open_unix_connection(address)  # type: ignore[arg-type]
    requests, training = 0, True
    while training:
        training = trainer.is_alive()
        lengths = random.integers(1, 9, size=(2, BAGS))
        users, items = (
            random.choice(USERS, lengths[0].sum()),
            random.choice(ITEMS, lengths[1].sum()),
        )
        writer.write(
            json.dumps([users.tolist() + items.tolist(), lengths.tolist()]).encode() + b"\n"
        )
        steps = json.loads(await reader.readline())
        requests += 1
    assert steps == [STEPS, STEPS], "the last update is missing"
    writer.close()
    return requests


async def visit_at_once(address: bytes, trainer: multiprocessing.process.BaseProcess) -> int:
    return sum(await asyncio.gather(*(visit(address, trainer) for _ in range(4 * WORKERS))))


def main() -> None:
    client = gpureduce.Client()
    users = client.create_table("example-users", width=WIDTH, keyed=True)
    items = client.create_table("example-items", width=WIDTH, rows=ITEMS, dtype="int8")
    users[USERS] = 0

    listener = socket.socket(socket.AF_UNIX)
    listener.bind("")  # Linux chooses an unused address.
    listener.listen()
    fork = multiprocessing.get_context("fork").Process
    for _ in range(WORKERS):
        fork(target=lambda: asyncio.run(serve(listener)), daemon=True).start()
    trainer = fork(target=train, args=(users, items), daemon=True)
    trainer.start()

    requests = asyncio.run(visit_at_once(listener.getsockname(), trainer))
    assert len(users) == len(USERS) + STEPS * NEW_USERS
    print(f"{requests} answers were whole, while the table of users grew to {len(users)} keys")
    client.remove("example-users")
    client.remove("example-items")


if __name__ == "__main__":
    main()
