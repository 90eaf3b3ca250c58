"""The client for asyncio: the methods of `Client`, as coroutines."""

import asyncio
import functools
import os
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _requests
from ._arrays import DeviceArray, Plan, opened, request_shared, shared_array
from ._client import Client
from ._descriptions import Access, Entry, Info, Stat, read_info, read_names, read_stats
from ._event_loop import Driver
from ._inputs import HostArray, HostInput, widened
from ._job_builder import Input, JobBuilder
from ._jobs import BuiltChain, BuiltJob, chain_of
from ._native import Handle, Pending
from ._operations import Operations
from ._rules import c_string
from .errors import Exists, Invalid

Call = Coroutine[Any, Any, Any]


def _awaitable(operation: Callable[..., Call]) -> Callable[..., Call]:
    @functools.wraps(operation)
    async def method(self: "AsyncClient", /, *arguments: Any, **keywords: Any) -> Any:
        return await operation(self, *arguments, **keywords)

    return method


class AsyncJob(BuiltJob):
    """A job of `AsyncClient.jobs`, to run any number of times."""

    def __init__(self, client: "AsyncClient", job: JobBuilder) -> None:
        super().__init__(job)
        self._client = client

    async def run(self) -> Any:
        return await self._client._driver().job(Pending(self._job))


class AsyncPrepared(BuiltChain):
    """A chain of jobs that the daemon has validated and captured. `result` is the last one's."""

    def __init__(self, client: "AsyncClient", handle: Handle, chain: Sequence[JobBuilder]) -> None:
        super().__init__(handle, chain)
        self._client = client

    async def run(self) -> Any:
        return await self._client._driver().job(Pending(self._handle, *self._chain))


class AsyncJobs(Operations[AsyncJob]):
    _shared = True

    def __init__(self, client: "AsyncClient") -> None:
        self._client, self._connection = client, client._connection

    def _deliver(self, job: JobBuilder) -> AsyncJob:
        return AsyncJob(self._client, job)


class AsyncClient(Operations[Call]):
    """A connection whose methods are coroutines. It takes the arguments of `Client`.

    Any number of calls may be in flight, on one event loop at a time. Cancelling a call's task
    cancels its job.
    """

    _shared = False

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        label: str | None = None,
        timeout: float | None = None,
        rings: bool = True,
        spin: bool = True,
        reconnect: bool = True,
    ) -> None:
        # Device arrays refer to this client, so that np.asarray() and pickle work on them.
        self._blocking = Client(
            socket, label=label, timeout=timeout, rings=rings, spin=spin, reconnect=reconnect
        )
        self._connection = self._blocking._connection
        self._current: Driver | None = None

    def _driver(self) -> Driver:
        driver = self._current
        if driver is None or not driver.is_current():
            if driver is not None:
                if driver.is_busy_elsewhere():
                    raise Invalid("the client is in use on another event loop")
                driver.retire()
            driver = self._current = Driver(self._connection, asyncio.get_running_loop())
        return driver

    async def close(self) -> None:
        """Frees all but named arrays in the daemon. Calls that are in flight raise `Invalid`."""
        self._driver().close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __reduce__(self) -> tuple[Callable[[], "AsyncClient"], tuple[()]]:
        again = self._blocking._again
        return functools.partial(AsyncClient, *again.args, **again.keywords), ()

    @property
    def jobs(self) -> AsyncJobs:
        """The operations as plain methods, each giving an `AsyncJob` to run or prepare."""
        return AsyncJobs(self)

    def _deliver(self, job: JobBuilder) -> Call:
        return self._driver().job(Pending(job))

    async def info(self) -> Info:
        return read_info(await self._driver().request(self._connection.info()))

    async def stats(self) -> list[Stat]:
        return read_stats(await self._driver().request(self._connection.stats()))

    async def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> HostArray:
        layout = _requests.shape_of(shape), np.dtype(dtype)
        handle = await self._driver().request(request_shared(self._connection, *layout))
        return shared_array(handle, *layout)

    async def share(self, source: HostInput) -> HostArray:
        values = widened("source", source)
        array = await self.empty(values.shape, values.dtype)
        array[...] = values
        return array

    async def device_zeros(
        self, shape: int | Sequence[int], dtype: DTypeLike = np.float32
    ) -> DeviceArray:
        sizes = _requests.shape_of(shape)
        request = _requests.device_zeros(self._connection, sizes, dtype)
        result = DeviceArray(self._blocking, await self._driver().request(request))
        result.shape, result.dtype = sizes, np.dtype(dtype)
        return result

    async def to_device(self, source: HostInput) -> DeviceArray:
        values = widened("source", source)
        result = await self.device_zeros(values.shape, values.dtype)
        await self.copy(values, out=result)
        return result

    async def plan(
        self, index: Input, rows: int | None = None, *, skip_invalid: bool = False
    ) -> Plan:
        request = _requests.plan(self._connection, index, rows, skip_invalid)
        return Plan(self._blocking, await self._driver().request(request))

    async def prepare(self, *jobs: AsyncJob) -> AsyncPrepared:
        chain = chain_of(jobs)
        handle = await self._driver().request(self._connection.prepare(*chain))
        return AsyncPrepared(self, handle, chain)

    async def put(
        self, name: str, source: Input | Plan, *, others: Access = "none", if_absent: bool = False
    ) -> Any:
        request, shape = _requests.put(self._connection, name, source, others, if_absent)
        try:
            await self._driver().request(request)
        except Exists:
            if not if_absent:
                raise
        return opened(self._blocking, await self._open(name), name, shape)

    async def _open(self, name: str) -> Handle:
        return await self._driver().request(self._connection.open(c_string("name", name)))

    async def open(self, name: str) -> Any:
        return opened(self._blocking, await self._open(name), name)

    async def get(
        self, source: str | DeviceArray, *, reset: bool = False, fill: float = 0
    ) -> HostArray:
        array = await self.open(source) if isinstance(source, str) else source
        return np.asarray(await self.copy(array, reset=reset, fill=fill))

    async def remove(self, name: str) -> None:
        await self._driver().request(self._connection.remove(c_string("name", name)))

    async def names(self) -> list[Entry]:
        return read_names(await self._driver().request(self._connection.names()))


# As it is inherited, an operation would read its arguments when called, and not when awaited.
for _name, _operation in vars(Operations).items():
    if not _name.startswith("_"):
        setattr(AsyncClient, _name, _awaitable(_operation))
