"""The C client, made safe for threads, finalisers and fork.

The library allows one thread at a time, so every call holds the connection's lock. A finaliser can
run at any moment, even under that lock, so it only queues its work for whoever holds it.
"""

import ctypes
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from . import _abi, errors


def check(status: int) -> None:
    if status:
        library = _abi.client_library()
        raise errors.from_status(
            status, library.gpureduce_last_error(), library.gpureduce_last_fault().contents
        )


class Connection:
    """`with connection as handle:` holds the lock, and gives the gpureduce_client."""

    def __init__(self, options: _abi.Options) -> None:
        self.handle = ctypes.c_void_p()
        self.library = _abi.client_library()
        self.timeout: float | None = options.timeout_ms / 1000 or None
        self.spare: list[Any] = []  # Staging memory that no job is using.
        self._lock = threading.Lock()
        self._garbage: deque[tuple[Callable[[int], None], int]] = deque()
        self._abandoned: deque[int] = deque()
        check(self.library.gpureduce_connect(options, self.handle))
        info = _abi.Info(size=ctypes.sizeof(_abi.Info))
        check(self.library.gpureduce_get_info(self.handle, info))
        self.socket: bytes = os.path.realpath(info.socket)
        with _registry_lock:
            _registry.add(self)

    def __enter__(self) -> ctypes.c_void_p:
        self._lock.acquire()
        if not self.handle:
            self._lock.release()
            raise errors.Invalid("the client is closed")
        return self.handle

    def __exit__(self, *_: object) -> None:
        try:
            if self.handle:
                self._collect()
        finally:
            self._lock.release()

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        with self as handle:
            check(function(handle, *arguments))

    def release(self, free: Callable[[int], None], address: int) -> None:
        self._garbage.append((free, address))
        if self._lock.acquire(blocking=False):
            self.__exit__()

    def abandon(self, ticket: int) -> None:
        """Nobody will wait for this ticket, so end it once its job is over."""
        self._abandoned.append(ticket)

    def close(self) -> None:
        with self._lock:
            if self.handle:
                self.library.gpureduce_close(self.handle)
                self.handle.value = None
        self.spare.clear()

    def __del__(self) -> None:
        if self.handle:
            self.close()

    def _collect(self) -> None:
        while self._garbage:
            free, address = self._garbage.popleft()
            free(address)
        while self._abandoned:
            if self.library.gpureduce_wait(self.handle, self._abandoned[0], 0) == _TIMEOUT:
                break
            self._abandoned.popleft()


class Owned:
    """A buffer or a prepared job of the C library, freed with its last reference."""

    def __init__(self, connection: Connection, address: int | None, free: Callable[[int], None]):
        self.connection, self.address, self._free = connection, address, free

    def free(self) -> None:
        address, self.address = self.address, None
        if address:
            self.connection.release(self._free, address)

    __del__ = free


_TIMEOUT = _abi.Status.TIMEOUT
_registry: weakref.WeakSet[Connection] = weakref.WeakSet()
_registry_lock = threading.Lock()
_held: list[Connection] = []


def _before_fork() -> None:
    """A child must not inherit a client that another thread is in the middle of using."""
    _registry_lock.acquire()
    for connection in list(_registry):
        connection._lock.acquire()
        _held.append(connection)


def _after_fork() -> None:
    while _held:
        _held.pop()._lock.release()
    _registry_lock.release()


def _after_fork_in_child() -> None:
    for connection in _held:
        connection.spare.clear()  # The parent goes on writing to that memory.
        connection._abandoned.clear()
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
