"""The client for asyncio: the methods of `Client`, as coroutines."""

import asyncio
import functools
import os
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from . import _grouping, _requests
from ._arrays import DeviceArray
from ._client import Client
from ._event_loop import Driver
from ._grouping import SharedOperations
from ._inputs import HostArray
from ._job_builder import JobBuilder
from ._jobs import BuiltChain, BuiltJob, chain_of
from ._native import Handle, Pending
from ._operations import Operations
from .errors import Invalid

if TYPE_CHECKING:
    from ._native import Request

Result = TypeVar("Result")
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


class AsyncJobs(SharedOperations[AsyncJob]):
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
        # Subscripts, np.asarray() and pickle cannot be awaited, so arrays use this for them.
        self._blocking = Client(
            socket, label=label, timeout=timeout, rings=rings, spin=spin, reconnect=reconnect
        )
        self._connection, self._unsent = self._blocking._connection, self._blocking._unsent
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

    _job = _deliver

    async def _request(self, request: "Request[Result]") -> Result:
        return await self._driver().request(request)

    _reopen = _requests._reopen
    info = _requests.info
    stats = _requests.stats
    empty = _requests.empty
    share = _requests.share
    device_zeros = _requests.device_zeros
    to_device = _requests.to_device
    plan = _requests.plan
    put = _requests.put
    open = _requests.open
    remove = _requests.remove
    save = _requests.save
    restore = _requests.restore
    names = _requests.names
    create_table = _requests.create_table
    groupby = _grouping.groupby
    unique = _grouping.unique

    async def prepare(self, *jobs: AsyncJob) -> AsyncPrepared:
        chain = chain_of(jobs)
        return AsyncPrepared(self, await self._request(self._connection.prepare(*chain)), chain)

    async def get(
        self,
        source: str | DeviceArray,
        *,
        reset: bool = False,
        fill: float = 0,
        packed: bool = False,
    ) -> HostArray:
        array = await self.open(source) if isinstance(source, str) else source
        return np.asarray(await self._job(self._unsent.get(array, reset, fill, packed)))


# As it is inherited, an operation would read its arguments when called, and not when awaited.
for _name, _operation in vars(Operations).items():
    if not _name.startswith("_"):
        setattr(AsyncClient, _name, _awaitable(_operation))
