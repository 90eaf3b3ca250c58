"""A job's life: its arrays are placed, it is submitted, and it is waited for.

The daemon reaches only shared and device memory. Any other array is staged: copied through a block
of shared memory that the connection keeps for reuse.
"""

import ctypes
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _abi
from ._arrays import HostArray, Mapping, Resident, locate, map_shared
from ._connection import Connection, Owned, check
from .errors import BadData, Cancelled, Denied, Error, Exists, Invalid, Limit, NoMemory, Timeout

# Waits are cut this short, so that signal handlers and other threads get their turn.
_WAIT_SLICE = 0.05
_STAGING_ALIGNMENT = 256
_STAGING_LEAST = 1 << 20
# Shared memory is pinned and counts against a quota, so a larger block is not kept.
_STAGING_MOST_KEPT = 64 << 20
# After these the daemon is done with a request's memory. After a timeout or a lost connection it
# may still write there, and a stale block is the parent process's.
_FINAL = (Invalid, BadData, NoMemory, Limit, Exists, Denied, Cancelled)


class Operand(NamedTuple):
    name: str
    slot: _abi.Array  # Its place in the C struct.
    array: HostArray | Resident
    read: bool = True
    written: bool = False


class Placement:
    """Points each operand's slot at memory that the daemon can reach."""

    def __init__(self, connection: Connection, operands: Sequence[Operand]) -> None:
        self._connection = connection
        self._buffers: list[tuple[str, Owned]] = []
        self._block: Mapping | None = None
        self._results: list[tuple[HostArray, HostArray]] = []
        self.outside = [operand for operand in operands if not self._place(operand)]

    def _place(self, operand: Operand) -> bool:
        if isinstance(operand.array, Resident):
            buffer, offset = operand.array._handle_on(self._connection, operand.name), 0
        elif found := locate(self._connection, operand.array):
            buffer, offset = found
        else:
            return False
        operand.slot.buffer, operand.slot.offset = buffer.address, offset
        self._buffers.append((operand.name, buffer))
        return True

    def check_alive(self) -> None:
        """Under the connection's lock, since a buffer is freed only there."""
        for name, buffer in self._buffers:
            if not buffer.address:
                raise Invalid(f"{name} was freed")

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """Stages the operands, and calls the library. If that succeeds, `finish()` must follow."""
        self._stage()
        try:
            with self._connection as handle:
                self.check_alive()
                check(function(handle, *arguments))
        except Error as error:
            self.finish(error)
            raise

    def _stage(self) -> None:
        staged, end = [], 0
        for operand in self.outside:
            assert isinstance(operand.array, np.ndarray)
            staged.append((operand, operand.array, end))
            end += operand.array.nbytes + -operand.array.nbytes % _STAGING_ALIGNMENT
        if not staged:
            return
        block = self._block = self._take_block(end)
        for operand, array, offset in staged:
            copy: HostArray = np.ndarray(array.shape, array.dtype, block, offset)
            operand.slot.buffer, operand.slot.offset = block.buffer.address, offset
            if operand.read:
                copy[...] = array
            if operand.written:
                self._results.append((array, copy))

    def _take_block(self, size: int) -> Mapping:
        try:
            block: Mapping = self._connection.spare.pop()
            if len(block) >= size:
                return block
            del block  # It must not count against the quota while its successor is made.
        except IndexError:
            pass
        if size <= _STAGING_MOST_KEPT:
            size = 1 << (max(size, _STAGING_LEAST) - 1).bit_length()
        return map_shared(self._connection, size)

    def finish(self, error: Error | None = None) -> None:
        """Once the request has ended: copies its results out, and keeps the block for the next."""
        if error is None:
            for array, copy in self._results:
                array[...] = copy
        self._results = []
        block, self._block = self._block, None
        idle = error is None or isinstance(error, _FINAL)
        if idle and block is not None and len(block) <= _STAGING_MOST_KEPT:
            self._connection.spare.append(block)


class Job:
    """An operation and its arrays, to run any number of times. Each run reads them afresh."""

    def __init__(
        self, connection: Connection, struct: _abi.Job, operands: list[Operand], result: Any
    ) -> None:
        self.result = result
        """The output, or a tuple of them, which a later job can take as its input."""
        self._connection = connection
        self._struct = struct
        self._placement = Placement(connection, operands)

    def submit(self) -> "Pending":
        """Starts the job. One client's jobs take effect in the order submitted."""
        ticket = ctypes.c_uint64()
        self._placement.call(self._connection.library.gpureduce_submit, self._struct, ticket)
        return Pending(self, ticket.value)

    def run(self) -> Any:
        """Runs the job, and returns `result`."""
        return self.submit().wait(self._connection.timeout)


class Prepared:
    """A chain of jobs that the daemon has validated and captured. `result` is the last one's."""

    def __init__(self, connection: Connection, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if not isinstance(job, Job):
                raise Invalid(
                    f"a job is a {type(job).__name__}, but prepare takes those of client.jobs, each"
                    " as an argument: prepare(*jobs)"
                )
        if any(job._connection is not connection for job in jobs):
            raise Invalid("a job belongs to another client")
        library, prepared = connection.library, ctypes.c_void_p()
        structs = (_abi.Job * len(jobs))(*(job._struct for job in jobs))
        self._jobs = jobs
        with connection as handle:
            self._check_alive()
            check(library.gpureduce_prepare(handle, structs, len(jobs), prepared))
        self._prepared = Owned(connection, prepared.value, library.gpureduce_prepared_free)
        self.result = jobs[-1].result

    def _check_alive(self) -> None:
        for job in self._jobs:
            job._placement.check_alive()

    def submit(self) -> "Pending":
        connection, ticket = self._prepared.connection, ctypes.c_uint64()
        with connection:
            if not (address := self._prepared.address):
                raise Invalid("the prepared job was freed")
            self._check_alive()
            check(connection.library.gpureduce_submit_run(address, ticket))
        return Pending(self._jobs[-1], ticket.value, keep=self)

    def run(self) -> Any:
        return self.submit().wait(self._prepared.connection.timeout)

    def free(self) -> None:
        self._prepared.free()


class Pending:
    """A submitted job. Leave its arrays alone until it is done."""

    def __init__(self, job: Job, ticket: int, keep: object = None) -> None:
        self._job, self._ticket, self._keep = job, ticket, keep
        self._connection = job._connection
        self._error: Error | None = None

    def _poll(self, seconds: float) -> bool:
        with self._connection as handle:
            if not self._ticket:
                return True
            wait = self._connection.library.gpureduce_wait
            status = wait(handle, self._ticket, math.ceil(seconds * 1000))
            if status == _abi.Status.TIMEOUT:
                return False
            self._ticket = 0
            try:
                check(status)
            except Error as error:
                self._error = error
            self._job._placement.finish(self._error)
        return True

    def done(self) -> bool:
        """Whether `wait()` would return at once."""
        return self._poll(0)

    def wait(self, timeout: float | None = None) -> Any:
        """Returns the job's result, or raises its error. After `Timeout` the job goes on."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self._poll(min(max(deadline - time.monotonic(), 0), _WAIT_SLICE)):
            if time.monotonic() >= deadline:
                error = Timeout(f"the job is still running after {timeout:g} s")
                error.pending = self
                raise error
        if self._error:
            raise self._error
        result = self._job.result
        return result[()] if isinstance(result, np.ndarray) and not result.shape else result

    def cancel(self) -> None:
        """Asks the job to stop. `wait()` then raises `Cancelled`, unless it came too late."""
        with self._connection as handle:
            if self._ticket:
                check(self._connection.library.gpureduce_cancel(handle, self._ticket))

    def __del__(self) -> None:
        if self._ticket:
            self._connection.abandon(self._ticket)
