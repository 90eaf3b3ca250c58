"""Runs one job of libgpureduce_cuda on tensors, on PyTorch's current stream.

Scratch memory comes from PyTorch's allocator, which is ordered by that stream and knows about
graph capture. A job's struct is built and checked once for each shape; a call only fills in the
pointers.
"""

import ctypes
import functools
import threading
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _abi, errors
from .._rules import as_matrix

DTYPES = {
    torch.float32: _abi.F32,
    torch.float64: _abi.F64,
    torch.float16: _abi.F16,
    torch.bfloat16: _abi.BF16,
    torch.int32: _abi.I32,
    torch.int64: _abi.I64,
}


class Settings(NamedTuple):
    """All of a job but its arrays."""

    operation: int
    op: int = 0
    flags: int = 0
    fill: float = 0
    ddof: int = 0
    align: int = 0
    outputs: tuple[tuple[int, bool], ...] = ()  # offsets: each stride and leading zero
    plan: tuple[str, int, int] | None = None  # the role that is a plan, its entries and groups


class Gpu:
    """What a launch needs from PyTorch's CUDA side."""

    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise errors.Invalid(
                f"the tensor is on {device}, but gpureduce.torch takes CUDA tensors"
            )
        self.device = device
        self.library = _abi.cuda_library()
        with torch.cuda.device(device), torch.inference_mode(False):
            if torch.cuda.is_current_stream_capturing():
                raise errors.Invalid(
                    "the first use of a device cannot be captured: call gpureduce.torch.check()"
                    " before the capture"
                )
            self.fault = torch.zeros(ctypes.sizeof(_abi.Fault), dtype=torch.uint8, device=device)
        self.synchronize()  # Jobs on other streams share the record.

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def run(self, job: _abi.Job, scratch: int, scratch_bytes: int) -> int:
        index = self.device.index
        if index != torch.cuda.current_device():
            with torch.cuda.device(index):
                return self.run(job, scratch, scratch_bytes)
        run, fault = self.library.gpureduce_cuda_run, self.fault.data_ptr()
        status: int = run(job, scratch, scratch_bytes, fault, _raw_stream(index))
        return status

    def scratch_size(self, job: _abi.Job) -> int:
        size = ctypes.c_uint64()
        with torch.cuda.device(self.device):
            self.check_status(self.library.gpureduce_cuda_scratch_size(job, size))
        return size.value

    def check_status(self, status: int, fault: _abi.Fault | None = None) -> None:
        if status:
            raise errors.from_status(status, self.library.gpureduce_cuda_last_error(), fault)

    def check_fault(self) -> None:
        self.synchronize()
        fault = _abi.Fault.from_buffer_copy(bytes(self.fault.tolist()))
        if fault.code:
            self.fault.zero_()
            self.synchronize()
            self.check_status(self.library.gpureduce_cuda_check(fault), fault)


# The public way builds a Stream object on every call.
_raw_stream = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda index: torch.cuda.current_stream(index).cuda_stream,
)
_gpus: dict[torch.device, Gpu] = {}
_gpus_lock = threading.Lock()


def gpu_of(device: torch.device) -> Gpu:
    if device not in _gpus:
        with _gpus_lock:
            if device not in _gpus:
                _gpus[device] = Gpu(device)
    return _gpus[device]


def _slot(role: str | int) -> int:
    """Where an array lies in the struct. A number names an output of `offsets`."""
    if isinstance(role, int):
        if role >= _abi.MAX_OUTPUTS:
            raise errors.Invalid(f"a job has at most {_abi.MAX_OUTPUTS} outputs")
        return int(_abi.Job.outputs.offset) + role * ctypes.sizeof(_abi.OffsetsOutput)
    return int(getattr(_abi.Job, role).offset)


_Words = ctypes.c_uint64 * (ctypes.sizeof(_abi.Job) // 8)


@functools.lru_cache(maxsize=1024)
def _template(settings: Settings, *arrays: Any) -> tuple[Gpu, _abi.Job, list[int], int]:
    """The job without its pointers, the words that they go in, and its scratch size."""
    job = _abi.Job(ctypes.sizeof(_abi.Job), settings.operation, settings.op)
    job.flags, job.fill, job.ddof = settings.flags, settings.fill, settings.ddof
    job.align = settings.align
    for output, (stride, leading_zero) in zip(job.outputs, settings.outputs, strict=False):
        output.stride, output.leading_zero = stride, leading_zero
    first, _, _, first_device = arrays[0]
    for role, dtype, shape, device in arrays:
        array = _abi.Array.from_buffer(job, _slot(role))
        if device != first_device:
            raise errors.Invalid(f"{role} is on {device}, but {first} is on {first_device}")
        if settings.plan and settings.plan[0] == role:
            array.dtype, array.rows, array.cols = _abi.PLAN, *settings.plan[1:]
            if dtype != torch.uint8 or shape != (plan_bytes(*settings.plan[1:]),):
                raise errors.Invalid("the plan was made for another index or number of rows")
        elif dtype in DTYPES:
            array.dtype, array.rows, array.cols = DTYPES[dtype], *as_matrix(shape)
        else:
            raise errors.Invalid(
                f"{role} is {dtype}, but it must be float16, bfloat16, float32, float64, int32 or"
                " int64"
            )
    gpu = gpu_of(first_device)
    return gpu, job, [_slot(role) // 8 for role, *_ in arrays], gpu.scratch_size(job)


def plan_bytes(entries: int, groups: int) -> int:
    """As gpureduce_cuda_plan_size(), but for symbolic sizes too."""
    return 8 * (entries + groups + 1)


def launch(settings: Settings, arrays: dict[str | int, Tensor]) -> None:
    """Queues the job. Outputs must be contiguous; other tensors are made so."""
    gpu, template, words, scratch_bytes = _template(
        settings, *[(role, each.dtype, each.shape, each.device) for role, each in arrays.items()]
    )
    job = _abi.Job.from_buffer_copy(template)
    pointers = _Words.from_buffer(job)
    dense = [each.contiguous() for each in arrays.values()]
    for word, tensor in zip(words, dense, strict=True):
        pointers[word] = tensor.data_ptr()
    if scratch_bytes:
        scratch = torch.empty(scratch_bytes, dtype=torch.uint8, device=gpu.device)
        gpu.check_status(gpu.run(job, scratch.data_ptr(), scratch_bytes))
    else:
        gpu.check_status(gpu.run(job, 0, 0))
