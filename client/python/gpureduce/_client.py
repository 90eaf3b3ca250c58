"""The client: a connection, its memory, and the daemon's named arrays."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _requests
from ._arrays import DeviceArray, Plan, open_shaped, request_shared, shared_array
from ._descriptions import Access, Entry, Info, Stat, read_info, read_names, read_stats
from ._inputs import HostArray, HostInput, widened
from ._job_builder import Input, JobBuilder
from ._jobs import Job, Jobs, Prepared, chain_of
from ._native import Pending
from ._operations import Operations, Unsent
from ._rules import c_string
from .errors import Exists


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

    def info(self) -> Info:
        return read_info(self._connection.info().run())

    def stats(self) -> list[Stat]:
        """The daemon's counters."""
        return read_stats(self._connection.stats().run())

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> HostArray:
        """A NumPy array of zeros in shared memory. Jobs use it, or a dense view of it, in place."""
        layout = _requests.shape_of(shape), np.dtype(dtype)
        return shared_array(request_shared(self._connection, *layout).run(), *layout)

    def share(self, source: HostInput) -> HostArray:
        """A copy of `source` in shared memory."""
        values = widened("source", source)
        array = self.empty(values.shape, values.dtype)
        array[...] = values
        return array

    def device_zeros(
        self, shape: int | Sequence[int], dtype: DTypeLike = np.float32
    ) -> DeviceArray:
        """An array of zeros in the daemon's device memory, private to this client."""
        sizes = _requests.shape_of(shape)
        result = DeviceArray(self, _requests.device_zeros(self._connection, sizes, dtype).run())
        result.shape, result.dtype = sizes, np.dtype(dtype)
        return result

    def to_device(self, source: HostInput) -> DeviceArray:
        """A copy of `source` in the daemon's device memory, private to this client."""
        values = widened("source", source)
        result = self.device_zeros(values.shape, values.dtype)
        self.copy(values, out=result)
        return result

    def plan(self, index: Input, rows: int | None = None, *, skip_invalid: bool = False) -> Plan:
        """Sorts an index once, for any number of `scatter` and `softmax` jobs."""
        return Plan(self, _requests.plan(self._connection, index, rows, skip_invalid).run())

    def prepare(self, *jobs: Job) -> Prepared:
        """Validates and captures a chain of jobs from `client.jobs`, to replay with fresh data."""
        chain = chain_of(jobs)
        return Prepared(self._connection.prepare(*chain).run(), chain)

    def put(
        self, name: str, source: Input | Plan, *, others: Access = "none", if_absent: bool = False
    ) -> Any:
        """Gives a copy of `source` a name on the device, and opens it with the same axes.

        It replaces an array of that name in one step, or with `if_absent` leaves it as it is.
        `others` is what other users may do with it.
        """
        request, shape = _requests.put(self._connection, name, source, others, if_absent)
        try:
            request.run()
        except Exists:
            if not if_absent:
                raise
        return open_shaped(self, name, shape)

    def open(self, name: str) -> Any:
        """The `DeviceArray` or `Plan` of that name. "1000/table" is one of user 1000's."""
        return open_shaped(self, name, ())

    def get(self, source: str | DeviceArray, *, reset: bool = False, fill: float = 0) -> HostArray:
        """Copies an array from the device. With `reset`, sets it to `fill` in the same step.

        If an exception interrupts a reset that was sent, its `pending` can wait for the values.
        """
        array = self.open(source) if isinstance(source, str) else source
        job = self._unsent.copy(array, reset=reset, fill=fill)
        job.scalar = False
        pending = Pending(job)
        # The handler is in this frame, so no step between it and the caller can be interrupted.
        try:
            return pending._run()  # type: ignore[no-any-return]
        except BaseException as error:
            pending._give_up(error)
            raise

    def remove(self, name: str) -> None:
        self._connection.remove(c_string("name", name)).run()

    def names(self) -> list[Entry]:
        """The named arrays that this user may read."""
        return read_names(self._connection.names().run())
