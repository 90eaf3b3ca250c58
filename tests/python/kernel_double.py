"""Stands in for the GPU under gpureduce.torch: runs each job's struct on the daemon instead.

So everything above the launch is tested on CPU tensors, against the real rules and kernels.
"""

import ctypes

import numpy as np

import gpureduce
from gpureduce import _abi, _jobs
from gpureduce._arrays import DTYPES

INPUTS = ("x", "index", "gather", "weights", "offsets", "lengths")


def view(slot):
    size = slot.rows * slot.cols * DTYPES[slot.dtype].itemsize
    memory = (ctypes.c_char * size).from_address(slot.data) if size else bytearray()
    return np.frombuffer(memory, DTYPES[slot.dtype])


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
            if slot.dtype == _abi.PLAN:
                slot.dtype, slot.cols = _abi.I64, 1
        if job.operation == _abi.MAKE_PLAN:
            view(job.out)[:] = view(job.index)
            return 0
        slots = [getattr(job, role) for role in (*INPUTS, "out", "positions")]
        slots += [output.array for output in job.outputs]
        operands = []
        for number, slot in enumerate(slots):
            if slot.dtype:
                operands.append(_jobs.Operand("", slot, view(slot), written=number >= len(INPUTS)))
                slot.data = None
        try:
            _jobs.Job(self.client._connection, job, operands, None).run()
        except gpureduce.BadData as error:
            self.fault = self.fault or error
            for operand in operands:
                if operand.written:
                    operand.array[:] = 0
        return 0

    def check_status(self, status):
        assert status == 0

    def check_fault(self):
        fault, self.fault = self.fault, None
        if fault:
            raise fault
