"""Builds the jobs behind a client's other methods, and behind those of its arrays and tables."""

import math

import numpy as np

from . import _native
from ._arrays import DeviceArray
from ._inputs import HostArray, dtype_number
from ._job_builder import Input, JobBuilder
from ._native import COUNT, OPERATIONS, OUT, Connection, X
from ._operations import Operations
from ._rows import Quantised
from .errors import Invalid


class Unsent(Operations[JobBuilder]):
    """Builds jobs on any memory, for a caller that runs them in a way of its own."""

    _shared = False

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _deliver(self, job: JobBuilder) -> JobBuilder:
        return job

    def get(self, array: DeviceArray, reset: bool, fill: float, packed: bool) -> JobBuilder:
        dtype = getattr(array, "dtype", None)
        if not isinstance(dtype, Quantised):
            if packed:
                raise Invalid(f"packed rows are int8 or int4, but the array is {dtype}")
            job = self.copy(array, reset=reset, fill=fill)
            job.scalar = False
            return job
        array._check_not_keyed("x")
        if reset or fill:
            raise Invalid(f"{dtype} rows cannot be reset")
        if not packed:
            return self.take(array, np.arange(len(array)))
        job = self._job_builder("copy")
        job.values(array)
        job.result = np.empty((len(array), dtype.size(array.shape[1])), np.uint8)
        job.place_packed(OUT, job.result, dtype)
        return job

    def take(self, array: DeviceArray, ids: Input) -> JobBuilder:
        """array[ids], for ids of any shape."""
        quantised = isinstance(array.dtype, Quantised)
        if not array.shape:
            raise Invalid("the array has no axes, so it has no rows to read")
        if array.keyed or quantised:
            # The maximum of one row is that row to the bit, while a sum would lose the sign of -0.
            job = JobBuilder(self._connection, False, OPERATIONS["lookup"], _native.MAX)
            job.place_tables([array._part(self._connection, "the table")])
        else:
            job = self._job_builder("gather")
            job.values(array)
        shape = job.ids(ids, array.keyed) + array.shape[1:]
        number = _native.F32 if quantised else dtype_number("the array", array.dtype)
        job.result = job.write(OUT, (number, *job.infer(0)[1:]), shape, None)
        job.scalar = not shape
        return job

    def delete(self, table: DeviceArray, ids: Input, skip_invalid: bool = False) -> JobBuilder:
        job = self._job_builder("delete", skip_invalid=skip_invalid)
        job.place_resident(OUT, table)
        job.ids(ids, table.keyed)
        job.result = table
        return job

    def contains(self, table: DeviceArray, ids: Input) -> JobBuilder:
        job = self._job_builder("contains")
        job.place_resident(X, table)
        shape = job.ids(ids, table.keyed)
        found = job.write(OUT, (_native.I32, math.prod(shape), 1), shape, None)
        job.result, job.scalar = np.empty(shape, bool), not shape
        job.copies = ((job.result, found),)
        return job

    def keys(self, table: DeviceArray, out: HostArray | None = None) -> JobBuilder:
        """Its result is the number of keys, and `out` receives them."""
        job = self._job_builder("keys")
        job.place_resident(X, table)
        job.place(OUT, out)
        job.result, job.scalar = job.write(COUNT, (_native.I64, 1, 1), (), None), True
        return job
