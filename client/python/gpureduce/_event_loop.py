"""Runs a connection's jobs and other requests on an asyncio event loop, with no thread.

Any number of jobs may be in flight, and each waits for its ticket to be reported on the
connection's descriptor. Anything else that has to wait for the daemon pauses inside the C library,
and has the connection to itself until it ends.
"""

import asyncio
import contextlib
import os
from typing import Any, TypeVar

from . import _native
from ._native import Connection, Pending

Result = TypeVar("Result")

_forks = 0


def _count_fork() -> None:
    global _forks  # noqa: PLW0603
    _forks += 1


os.register_at_fork(after_in_child=_count_fork)


def _wake(future: "asyncio.Future[bool]", in_time: bool = True) -> None:
    if not future.done():
        future.set_result(in_time)


class Driver:
    """A connection's state on one event loop, in one process."""

    def __init__(self, connection: Connection, loop: asyncio.AbstractEventLoop) -> None:
        self._connection, self._loop, self._forks = connection, loop, _forks
        self._waiting: dict[int, asyncio.Future[bool]] = {}
        self._paused: _native.Request[Any] | None = None
        self._unpaused = asyncio.Event()
        self._watched: int | None = None
        self._retired = False

    def is_current(self) -> bool:
        return self._loop is asyncio.get_running_loop() and self._forks == _forks

    def is_busy_elsewhere(self) -> bool:
        active = self._waiting or self._paused
        return bool(active) and self._forks == _forks and self._loop.is_running()

    def _watch(self) -> None:
        """The loop holds the descriptor only while it is needed, so an idle client can be freed."""
        if self._forks != _forks or self._loop.is_closed():
            return
        wanted = bool(self._waiting) and self._paused is None
        if wanted and self._watched is None:
            self._watched = self._connection.fileno()
            self._loop.add_reader(self._watched, self._collect)
        elif not wanted and self._watched is not None:
            self._loop.remove_reader(self._watched)
            self._watched = None

    def _collect(self) -> None:
        for ticket in self._connection.answered():
            future = self._waiting.get(ticket)
            if future is not None and not future.done():
                future.set_result(True)

    def retire(self) -> None:
        """Stops the paused request and wakes every job, so that no call here still depends on this
        driver having the connection."""
        if self._forks != _forks:
            return
        self._retired = True
        waiting, self._waiting = self._waiting, {}
        self._watch()
        if not self._loop.is_closed():
            for future in waiting.values():
                _wake(future)
        if self._paused is not None:
            self._paused.stop()

    def close(self) -> None:
        """Lets go of the descriptors, and wakes every call so that it finds the client closed."""
        self.retire()
        self._connection.close()

    async def _sleep(self, fd: int, writing: bool, seconds: float) -> None:
        if not seconds:
            await asyncio.sleep(0)
            return
        loop = self._loop
        woken = loop.create_future()
        timer = loop.call_later(seconds, _wake, woken)
        try:
            with contextlib.ExitStack() as watches:
                if fd >= 0:
                    # The library may close its own descriptor before this wait ends.
                    watches.callback(os.close, fd := os.dup(fd))
                    loop.add_reader(fd, _wake, woken)
                    watches.callback(loop.remove_reader, fd)
                if fd >= 0 and writing:
                    loop.add_writer(fd, _wake, woken)
                    watches.callback(loop.remove_writer, fd)
                await woken
        finally:
            timer.cancel()

    async def request(self, request: "_native.Request[Result]") -> Result:
        while self._paused is not None:
            await self._unpaused.wait()
        try:
            self._paused = request
            self._unpaused.clear()
            while awaited := request.step():
                self._watch()
                await self._sleep(*awaited)
        finally:
            self._paused = None
            self._unpaused.set()
            request.stop()
            self._watch()
        return request.result()

    async def job(self, pending: Pending) -> Any:
        ticket, timer = 0, None
        try:
            while self._paused is not None:
                await self._unpaused.wait()
            if not pending._try_send():
                await self.request(pending._sending())
            answered = self._loop.create_future()
            if timeout_ms := self._connection.timeout_ms:
                timer = self._loop.call_later(timeout_ms / 1000, _wake, answered, False)
            ticket = pending._ticket
            self._waiting[ticket] = answered
            if self._watched is None:
                self._watch()
            # Once this driver has retired, another may have collected the ticket.
            in_time = self._retired or await answered
            result = pending._try_result()
            if result is None and in_time:
                await self.request(pending._receiving())
                result = pending._result()
            if result is None:
                pending._time_out()
            return result
        except BaseException as error:
            pending._give_up(error, True)
            raise
        finally:
            if timer:
                timer.cancel()
            self._waiting.pop(ticket, None)
            if not self._waiting:
                self._watch()
