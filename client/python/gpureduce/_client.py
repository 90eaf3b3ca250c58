"""The client: a connection, its memory, and the daemon's named arrays."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from . import _grouping, _requests
from ._arrays import DeviceArray
from ._blocking import blocking
from ._inputs import HostArray
from ._job_builder import JobBuilder
from ._jobs import Job, Jobs, Prepared, chain_of
from ._native import Pending
from ._operations import Operations
from ._unsent import Unsent

if TYPE_CHECKING:
    from ._native import Request

Result = TypeVar("Result")


class Client(Operations[Any]):
    """A connection to the daemon. Threads may share it, and it works after fork or pickling.

    `socket` defaults to $GPUREDUCE_SOCKET and then the standard paths. `label` names the client in
    the daemon's statistics. `timeout` bounds each blocking call, in seconds.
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
        self._connection = _requests.connect(socket, label, timeout, rings, spin, reconnect)
        self._again = functools.partial(
            Client,
            socket,
            label=label,
            timeout=timeout,
            rings=rings,
            spin=spin,
            reconnect=reconnect,
        )
        self._unsent = Unsent(self._connection)
        self.jobs = Jobs(self._connection)
        """The same operations, each giving a `Job` to submit or prepare."""

    def close(self) -> None:
        """Frees all but named arrays in the daemon. NumPy arrays keep their values."""
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[[], "Client"], tuple[()]]:
        return self._again, ()

    def _deliver(self, job: JobBuilder) -> Any:
        pending = Pending(job)
        try:
            return pending._run()
        except BaseException as error:
            pending._give_up(error)
            raise

    @property
    def _blocking(self) -> "Client":
        return self

    async def _job(self, job: JobBuilder) -> Any:
        return self._deliver(job)

    async def _request(self, request: "Request[Result]") -> Result:
        return request.run()

    _reopen = _requests._reopen
    info = blocking(_requests.info)
    stats = blocking(_requests.stats)
    empty = blocking(_requests.empty)
    share = blocking(_requests.share)
    device_zeros = blocking(_requests.device_zeros)
    to_device = blocking(_requests.to_device)
    plan = blocking(_requests.plan)
    put = blocking(_requests.put)
    open = blocking(_requests.open)
    remove = blocking(_requests.remove)
    save = blocking(_requests.save)
    restore = blocking(_requests.restore)
    names = blocking(_requests.names)
    create_table = blocking(_requests.create_table)
    groupby = blocking(_grouping.groupby)
    unique = blocking(_grouping.unique)

    def prepare(self, *jobs: Job) -> Prepared:
        """Validates and captures a chain of jobs from `client.jobs`, to replay with fresh data."""
        chain = chain_of(jobs)
        return Prepared(self._connection.prepare(*chain).run(), chain)

    def get(
        self,
        source: str | DeviceArray,
        *,
        reset: bool = False,
        fill: float = 0,
        packed: bool = False,
    ) -> HostArray:
        """Copies an array from the device. With `reset`, sets it to `fill` in the same step.

        Quantised rows come as floats, or with `packed` as their bytes. If an exception interrupts
        a reset that was sent, its `pending` can wait for the values.
        """
        array = self.open(source) if isinstance(source, str) else source
        pending = Pending(self._unsent.get(array, reset, fill, packed))
        # The handler is in this frame, so no step between it and the caller can be interrupted.
        try:
            return pending._run()  # type: ignore[no-any-return]
        except BaseException as error:
            pending._give_up(error)
            raise
