"""Clients that keep changing persistent names while their daemon is killed.

Each has names of its own and a model of them. When the daemon goes away during a write, the names
must afterwards be as the model is before that write or after it, and at any other time as it is.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from daemons import PATIENCE

import gpureduce

GONE = gpureduce.Disconnected, gpureduce.Unreachable, gpureduce.DeviceFault
WIDTH = 64

Model = list[np.ndarray]
Write = tuple[Callable[[], object], Model]


def whole_rows(values: np.ndarray) -> np.ndarray:
    """A row for each value. No two of its columns are alike, and f32 holds all of them exactly."""
    return values[:, None].astype(np.float32) + np.arange(WIDTH, dtype=np.float32)


class Writer:
    """`rows` is about how many rows one write changes."""

    model: Model

    def __init__(self, socket: Path, rows: int) -> None:
        self.client = gpureduce.Client(socket, spin=False)
        self.random = np.random.default_rng(len(type(self).__name__))
        self.rows = rows
        self.candidates: list[Model] = []
        self.count = 0

    def draw(self) -> Write:
        """A write, and what the model is after it."""
        raise NotImplementedError

    def read(self) -> Model:
        raise NotImplementedError

    def ids(self, bound: int) -> np.ndarray:
        return self.random.choice(bound, min(self.rows, bound), replace=False)

    def values(self, count: int) -> np.ndarray:
        return whole_rows(self.random.integers(1, 8, count))

    def check(self) -> None:
        found = self.read()
        candidates = self.candidates or [self.model]
        matches = [each for each in candidates if all(map(np.array_equal, each, found))]
        assert matches, f"{type(self).__name__} lost a write, or sees part of one"
        self.model, self.candidates = matches[0], []

    def step(self) -> None:
        if self.candidates:
            self.check()
        write, after = self.draw()
        self.candidates = [self.model, after]
        write()
        self.model, self.candidates = after, []
        self.count += 1


class KeyedWriter(Writer):
    """Sets, adds and deletes among ever more keys, so its table grows. Absent rows are zeros."""

    def __init__(self, socket: Path, rows: int) -> None:
        super().__init__(socket, rows)
        self.table = self.client.create_table("keyed", width=WIDTH, keyed=True)
        self.keys = np.arange(8 * rows) * -0x123456789AB
        self.model = [np.zeros((len(self.keys), WIDTH), np.float32)]

    def draw(self) -> Write:
        ids = self.ids(min(len(self.keys), self.rows * (4 + self.count) // 4))
        after, keys, rows = self.model[0].copy(), self.keys[ids], self.values(len(ids))
        if self.count % 3 == 0:
            after[ids] = rows
            return lambda: self.table.set(keys, rows), [after]
        if self.count % 3 == 1:
            after[ids] += rows
            return lambda: self.table.add(keys, rows), [after]
        after[ids] = 0
        return lambda: self.table.delete(keys, skip_invalid=True), [after]

    def read(self) -> Model:
        rows = self.client.lookup([self.table], self.keys[:, None], missing="zero")
        assert sorted(self.table.keys()) == sorted(self.keys[rows[:, 0] != 0])
        return [rows]


class Accumulator(Writer):
    """A prepared chain folds into a grid and into its counts, which must change together."""

    def __init__(self, socket: Path, rows: int) -> None:
        super().__init__(socket, rows)
        client, jobs = self.client, self.client.jobs
        self.model = [np.zeros((8 * rows, WIDTH), np.float32), np.zeros(8 * rows, np.int64)]
        self.grid = client.put("grid", self.model[0], persist=True)
        self.counts = client.put("counts", self.model[1], persist=True)
        self.x, self.index = client.empty((rows, WIDTH)), client.empty(rows, np.int64)
        self.chain = client.prepare(
            jobs.scatter(self.x, self.index, accumulate=True, out=self.grid),
            jobs.bincount(self.index, accumulate=True, out=self.counts),
        )

    def draw(self) -> Write:
        grid, counts = (each.copy() for each in self.model)
        if self.count % 4 == 3:
            return lambda: self.client.get(self.grid, reset=True), [grid * 0, counts]
        self.index[:], self.x[:] = self.ids(len(grid)), self.values(self.rows)
        grid[self.index] += self.x
        counts[self.index] += 1
        return self.chain.run, [grid, counts]

    def read(self) -> Model:
        return [self.client.get(self.grid), self.client.get(self.counts)]


class Replacer(Writer):
    """Sets rows of an array, and now and then puts it again."""

    def __init__(self, socket: Path, rows: int) -> None:
        super().__init__(socket, rows)
        self.model = [self.values(4 * rows)]
        self.array = self.client.put("replaced", self.model[0], persist=True)

    def draw(self) -> Write:
        if self.count % 2:
            fresh = self.values(4 * self.rows)
            return lambda: self.client.put("replaced", fresh), [fresh]
        after, ids, rows = self.model[0].copy(), self.ids(4 * self.rows), self.values(self.rows)
        after[ids] = rows
        return lambda: self.client.set(rows, ids, out=self.array), [after]

    def read(self) -> Model:
        return [self.client.get(self.array)]


class Stamper(Writer):
    """Gives all rows of a table the number of the write, for `Reader` to look up."""

    def __init__(self, socket: Path, rows: int) -> None:
        super().__init__(socket, rows)
        self.table = self.client.create_table("stamped", width=WIDTH, rows=rows)
        self.model = [np.zeros((rows, WIDTH), np.float32)]

    def draw(self) -> Write:
        after = self.model[0] + 1
        return lambda: self.table.set(np.arange(self.rows), after), [after]

    def read(self) -> Model:
        return [self.client.get(self.table)]


class Reader:
    """The stamps that it looks up are all alike, and never go back."""

    def __init__(self, socket: Path, rows: int) -> None:
        self.client = gpureduce.Client(socket, spin=False)
        self.table = self.client.open("stamped")
        self.ids, self.latest, self.count = np.arange(rows)[:, None], 0, 0

    def step(self) -> None:
        stamps = self.client.lookup([self.table], self.ids)
        assert stamps.min() == stamps.max() >= self.latest
        self.latest = stamps.max()
        self.count += 1

    check = step


WRITERS = KeyedWriter, Accumulator, Replacer, Stamper


class Crowd:
    """All the writers and a reader, each on a thread of its own."""

    def __init__(self, socket: Path, rows: int) -> None:
        self.members: list[Any] = [kind(socket, rows) for kind in (*WRITERS, Reader)]
        self.errors: list[BaseException] = []
        self.stopping = threading.Event()

    def _work(self, member: Any) -> None:
        while not self.stopping.is_set():
            try:
                member.step()
            except GONE:
                self.stopping.wait(0.002)
            except gpureduce.Restarted as error:  # A put or a get has lost its private memory.
                if "device memory" not in str(error):
                    self.errors.append(error)
            except BaseException as error:
                self.errors.append(error)
                return

    def await_steps(self) -> None:
        """Returns once every member has made a whole step that it began after this call."""
        wanted = [member.count + 2 for member in self.members]
        for _ in range(int(PATIENCE / 0.002)):
            if self.errors:
                raise self.errors[0]
            if all(each.count >= count for each, count in zip(self.members, wanted, strict=True)):
                return
            self.stopping.wait(0.002)
        raise AssertionError("the clients do not get on")

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        threads = [threading.Thread(target=self._work, args=[each]) for each in self.members]
        for thread in threads:
            thread.start()
        try:
            yield
            self.await_steps()
        finally:
            self.stopping.set()
            for thread in threads:
                thread.join()
        for member in self.members:
            member.check()
            member.client.close()
