"""Jobs and prepared chains, which are built once and run any number of times."""

from collections.abc import Sequence
from typing import Any

from ._grouping import SharedOperations
from ._job_builder import JobBuilder
from ._native import Connection, Handle, Pending
from .errors import Invalid


def run(pending: Pending) -> Any:
    try:
        return pending._run()
    except BaseException as error:
        pending._give_up(error)
        raise


class BuiltJob:
    """An operation and its arrays. Each run reads them afresh."""

    def __init__(self, job: JobBuilder) -> None:
        self.result = job.result
        """The output, or a tuple of them, which a later job can take as its input."""
        self._job = job


class Job(BuiltJob):
    """An operation and its arrays, to run any number of times. Each run reads them afresh."""

    def submit(self) -> Pending:
        """Starts the job. One client's jobs take effect in the order submitted."""
        return Pending(self._job)._submit()

    def run(self) -> Any:
        """Runs the job, and returns `result`."""
        return run(Pending(self._job))


class Jobs(SharedOperations[Job]):
    """Builds jobs without running them. Their arrays must be in shared or device memory."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _deliver(self, job: JobBuilder) -> Job:
        return Job(job)


def chain_of(jobs: Sequence[BuiltJob]) -> list[JobBuilder]:
    for job in jobs:
        if not isinstance(job, BuiltJob):
            raise Invalid(
                f"a job is a {type(job).__name__}, but prepare takes those of client.jobs, each"
                " as an argument: prepare(*jobs)"
            )
    return [job._job for job in jobs]


class BuiltChain:
    def __init__(self, handle: Handle, chain: Sequence[JobBuilder]) -> None:
        self.result = chain[-1].result
        self._handle, self._chain = handle, chain

    def free(self) -> None:
        self._handle.free()


class Prepared(BuiltChain):
    """A chain of jobs that the daemon has validated and captured. `result` is the last one's."""

    def submit(self) -> Pending:
        return Pending(self._handle, *self._chain)._submit()

    def run(self) -> Any:
        return run(Pending(self._handle, *self._chain))
