"""A daemon to test, and a client that speaks the bare protocol, so that it can also break it."""

from __future__ import annotations

import array
import fcntl
import itertools
import mmap
import os
import select
import socket
import struct
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import daemons
import msgpack
import pytest
from daemons import PATIENCE

LIVE = ("descriptors", "buffers", "pinned_bytes", "device_bytes", "plans", "prepared_jobs")
LIVE += ("connections", "requests")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as several uids")


class Refused(Exception):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"{error['status']}: {error['message']}")
        self.error = error


def refused(status: str, words: str = "") -> Any:
    return pytest.raises(Refused, match=f"^{status}: .*{words}")


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.005)


def memfd(size: int, seals: int = fcntl.F_SEAL_SHRINK) -> int:
    fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return fd


class Client:
    """One connection. The peer's uid is taken at connect(), so root can play any."""

    def __init__(self, path: Path, uid: int | None = None, hello: bool = True) -> None:
        self.uid = uid
        self.ids = itertools.count(1)
        self.early: dict[int, list[Any]] = {}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(PATIENCE)
        own = os.geteuid()
        try:
            os.seteuid(own if uid is None else uid)
            self.socket.connect(str(path))
        finally:
            os.seteuid(own)
        self.hello = self.call("hello", version=1, label="test") if hello else {}

    def close(self) -> None:
        self.socket.close()

    def send(self, method: str, /, fds: Sequence[int] = (), **arguments: Any) -> int:
        number = next(self.ids)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))] if fds else []
        self.socket.sendmsg([msgpack.packb([0, number, method, [arguments]])], rights)
        return number

    def receive(self) -> list[Any]:
        try:
            packet = self.socket.recv(1 << 16)
        except ConnectionResetError:  # comes before the last packets, not after
            packet = self.socket.recv(1 << 16)
        if not packet:
            raise EOFError
        return list(msgpack.unpackb(packet))

    def wait(self, number: int) -> dict[str, Any]:
        while number not in self.early:
            reply = self.receive()
            self.early[reply[1]] = reply
        _, _, error, result = self.early.pop(number)
        if error:
            raise Refused(error)
        return dict(result)

    def call(self, method: str, /, fds: Sequence[int] = (), **arguments: Any) -> dict[str, Any]:
        return self.wait(self.send(method, fds, **arguments))

    def await_end(self) -> None:
        """Returns once the daemon has closed the connection. Reads nothing."""
        poll = select.poll()
        poll.register(self.socket, select.POLLRDHUP)
        assert poll.poll(PATIENCE * 1000), "the connection stayed open"

    def register(self, size: int) -> tuple[int, mmap.mmap]:
        fd = memfd(size)
        try:
            return self.call("register", [fd])["buffer"], mmap.mmap(fd, size)
        finally:
            os.close(fd)

    def vector(self, values: Sequence[int]) -> list[Any]:
        """An i64 array in a new host buffer."""
        handle, memory = self.register(8 * len(values))
        memory[:] = array.array("q", values).tobytes()
        return [handle, 0, "i64", len(values), 1]

    def zeros(self, rows: int) -> list[Any]:
        """An i64 array in a new device buffer."""
        return [self.call("allocate", bytes=8 * rows)["buffer"], 0, "i64", rows, 1]

    def read(self, source: Sequence[Any], **flags: bool) -> list[int]:
        out = [None, 0, *source[2:]]
        data = self.call("job", operation="copy", x=source, out=out, **flags)["data"]
        return list(array.array("q", data))

    def sum(self, source: Sequence[Any]) -> int:
        return total(self.call("job", **sum_job(source)))

    def put(self, name: str, values: Sequence[int], **flags: bool) -> None:
        source, stored = self.vector(values), self.zeros(len(values))
        self.call("job", operation="copy", x=source, out=stored)
        shape = {"dtype": "i64", "rows": len(values), "cols": 1}
        self.call("publish", buffer=stored[0], name=name, **shape, **flags)
        self.call("release", buffer=source[0])
        self.call("release", buffer=stored[0])

    def open(self, name: str) -> list[Any]:
        found = self.call("open", name=name)
        return [found["buffer"], 0, found["dtype"], found["rows"], found["cols"]]

    def pages(self, method: str, key: str, **arguments: Any) -> list[dict[str, Any]]:
        items, cursor = [], 0
        while True:
            page = self.call(method, cursor=cursor, **arguments)
            items += page.get(key, [])
            cursor = page.get("cursor", 0)
            if not cursor:
                return items

    def counters(self) -> dict[str, float]:
        """Each counter without its prefix, summed over its labels."""
        sums: dict[str, float] = {}
        for stat in self.pages("stats", "stats"):
            name = stat["name"].removeprefix("gpureduce_")
            sums[name] = sums.get(name, 0) + stat["value"]
        return sums

    def live(self) -> dict[str, float]:
        """What the daemon holds, leaving out what it has none of."""
        counters = self.counters()
        return {name: counters[name] for name in LIVE if counters[name]}


def sum_job(source: Sequence[Any]) -> dict[str, Any]:
    return {"operation": "reduce", "x": source, "out": [None, 0, "i64", 1, 1]}


def total(result: dict[str, Any]) -> int:
    return int(struct.unpack("q", result["data"])[0])


class Daemon(daemons.Daemon):
    """One that hands out clients, and closes them."""

    def __init__(self, folder: Path, *flags: str, **options: Any) -> None:
        super().__init__(folder, *flags, **options)
        self.clients: list[Client] = []

    def connect(self, uid: int | None = None, hello: bool = True) -> Client:
        self.clients.append(Client(self.path, uid, hello))
        return self.clients[-1]

    def close(self) -> None:
        for client in self.clients:
            client.close()
        super().close()
