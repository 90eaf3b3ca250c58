"""Stands in for the GPU under gpureduce.torch: runs each job's struct on the daemon instead.

So everything above the launch is tested on CPU tensors, against the real rules and kernels.
"""

import ctypes

import numpy as np

import gpureduce
from gpureduce import _native
from gpureduce._inputs import DTYPES
from gpureduce._job_builder import JobBuilder


def view(slot):
    size = slot.rows * slot.cols * DTYPES[slot.dtype].itemsize
    memory = (ctypes.c_char * size).from_address(slot.data) if size else bytearray()
    return np.frombuffer(memory, DTYPES[slot.dtype]).reshape(slot.rows, slot.cols)


class Double:
    def __init__(self, device):
        self.device = device
        self.client = gpureduce.Client()
        self.fault = None

    def scratch_size(self, job):
        return 16 * (job.x.rows % 2)

    def run(self, job, scratch, scratch_bytes):
        assert bool(scratch) == bool(scratch_bytes)
        # A plan is its index as int64, in the room that a real one takes.
        for slot in job.index, job.out:
            if slot.dtype == _native.PLAN:
                slot.dtype, slot.cols = _native.I64, 1
        if job.operation == _native.OPERATIONS["make_plan"]:
            view(job.out)[:] = view(job.index)
            return 0
        slots = [getattr(job, name) for name in _native.ROLES[: _native.OUTPUTS]]
        slots += [output.array for output in job.outputs]
        arrays = {role: view(slot) for role, slot in enumerate(slots) if slot.dtype}
        scalars = job.operation, job.op, job.flags, job.fill, job.ddof
        ours = JobBuilder(self.client._connection, False, *scalars)
        for name in "per", "groups", "lo", "hi", "align":
            setattr(ours, name, getattr(job, name))
        for number, output in enumerate(job.outputs):
            ours.scale(number, output.stride, output.leading_zero)
        for role, array in arrays.items():
            ours.read(role, array)
        try:
            gpureduce.Pending(ours)._run()
        except gpureduce.BadData as error:
            self.fault = self.fault or error
            for role, array in arrays.items():
                if role >= _native.OUT:
                    array[:] = 0
        return 0

    def check_status(self, status):
        assert status == 0

    def check_fault(self):
        fault, self.fault = self.fault, None
        if fault:
            raise fault
