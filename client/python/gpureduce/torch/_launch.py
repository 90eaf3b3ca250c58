"""Runs one job of libgpureduce_cuda on tensors, on PyTorch's current stream.

Scratch memory comes from PyTorch's allocator, which is ordered by that stream and knows about
graph capture. A job is built, checked and sized once for each set of shapes; a call only allocates
the outputs and fills in the pointers.
"""

import ctypes
import threading
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _native, errors
from .._rules import Shape, as_matrix
from . import _abi

DTYPES = {
    torch.float32: _native.F32,
    torch.float64: _native.F64,
    torch.float16: _native.F16,
    torch.bfloat16: _native.BF16,
    torch.int32: _native.I32,
    torch.int64: _native.I64,
}


Role = str | int  # A field of the job, or the number of an output of `offsets`.


class Outline(NamedTuple):
    """All that a job's making needs of a tensor."""

    dtype: torch.dtype
    shape: Shape
    device: torch.device


class Output(NamedTuple):
    role: Role
    dtype: torch.dtype
    shape: Shape


class Recipe(NamedTuple):
    """The job that a call of an operator stands for."""

    operation: int
    inputs: Sequence[Role | None]  # For each tensor argument; None if the job does not read it.
    outputs: Sequence[Output | None]
    op: int = 0
    flags: int = 0  # With ACCUMULATE, the output starts as a copy of the first tensor.
    fill: float = 0
    ddof: int = 0
    align: int = 0
    scales: Sequence[tuple[int, bool]] = ()  # offsets: each stride and leading zero
    plan: tuple[Role, int, int] | None = None  # the role that is a plan, its entries and groups


class Gpu:
    """What a launch needs from PyTorch's CUDA side."""

    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise errors.Invalid(
                f"the tensor is on {device}, but gpureduce.torch takes CUDA tensors"
            )
        self.device, self._index = device, device.index
        self.library = _abi.cuda_library()
        with torch.cuda.device(device), torch.inference_mode(False):
            if torch.cuda.is_current_stream_capturing():
                raise errors.Invalid(
                    "the first use of a device cannot be captured: call gpureduce.torch.check()"
                    " before the capture"
                )
            self.fault = torch.zeros(ctypes.sizeof(_abi.Fault), dtype=torch.uint8, device=device)
        self._fault_address = self.fault.data_ptr()
        self.synchronize()  # Jobs on other streams share the record.

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def run(self, job: _abi.Job, scratch: int, scratch_bytes: int) -> int:
        if self._index != torch.cuda.current_device():
            with torch.cuda.device(self._index):
                return self.run(job, scratch, scratch_bytes)
        status: int = self.library.gpureduce_cuda_run(
            job, scratch, scratch_bytes, self._fault_address, _raw_stream(self._index)
        )
        return status

    def scratch_size(self, job: _abi.Job) -> int:
        size = ctypes.c_uint64()
        with torch.cuda.device(self.device):
            self.check_status(self.library.gpureduce_cuda_scratch_size(job, size))
        return size.value

    def check_status(self, status: int, fault: tuple[int, int, int, int] | None = None) -> None:
        if status:
            message = self.library.gpureduce_cuda_last_error().decode(errors="replace")
            raise errors.from_status(status, message, fault)

    def check_fault(self) -> None:
        self.synchronize()
        fault = _abi.Fault.from_buffer_copy(bytes(self.fault.tolist()))
        if fault.code:
            self.fault.zero_()
            self.synchronize()
            facts = fault.code, fault.position, fault.value, fault.bound
            self.check_status(self.library.gpureduce_cuda_check(fault), facts)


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


def plan_bytes(entries: int, groups: int) -> int:
    """As gpureduce_cuda_plan_size(), but for symbolic sizes too."""
    return 8 * (entries + groups + 1)


class _JobWords(ctypes.Union):
    """A job, and its bytes as words: storing one is far cheaper than setting a nested field."""

    _fields_ = (("job", _abi.Job), ("words", ctypes.c_uint64 * (ctypes.sizeof(_abi.Job) // 8)))


def _offset_of(role: Role) -> int:
    if isinstance(role, str):
        return int(getattr(_abi.Job, role).offset)
    if role >= _native.MAX_OUTPUTS:
        raise errors.Invalid(f"a job has at most {_native.MAX_OUTPUTS} outputs")
    return int(_abi.Job.outputs.offset) + role * ctypes.sizeof(_abi.OffsetsOutput)


class Kernel:
    """A recipe made ready for tensors of given types, shapes and device."""

    def __init__(self, recipe: Recipe, outlines: Sequence[Outline | None]) -> None:
        self._plan = recipe.plan
        self._accumulates = bool(recipe.flags & _native.ACCUMULATE)
        self._job = job = _abi.Job(ctypes.sizeof(_abi.Job), recipe.operation, recipe.op)
        job.flags, job.fill = recipe.flags, recipe.fill
        job.ddof, job.align = recipe.ddof, recipe.align
        for output, (stride, leading_zero) in zip(job.outputs, recipe.scales, strict=False):
            output.stride, output.leading_zero = stride, leading_zero

        read = [
            (place, role, outline)
            for place, (role, outline) in enumerate(zip(recipe.inputs, outlines, strict=True))
            if role is not None and outline is not None
        ]
        _, first, (_, _, device) = read[0]
        for _, role, outline in read:
            if outline.device != device:
                raise errors.Invalid(f"{role} is on {outline.device}, but {first} is on {device}")
        self._inputs = [
            (place, self._declare(role, outline.dtype, outline.shape))
            for place, role, outline in read
        ]
        self._outputs = [
            (place, self._declare(*output), output.dtype, output.shape)
            for place, output in enumerate(recipe.outputs)
            if output is not None
        ]
        self._output_count = len(recipe.outputs)
        self._gpu = gpu_of(device)
        self._scratch_bytes = self._gpu.scratch_size(job)

    def _declare(self, role: Role, dtype: torch.dtype, shape: Shape) -> int:
        """Enters an array's type and shape in the job, and gives the word for its address."""
        offset = _offset_of(role)
        array = _abi.Array.from_buffer(self._job, offset)
        if self._plan and self._plan[0] == role:
            array.dtype, array.rows, array.cols = _native.PLAN, *self._plan[1:]
            if dtype != torch.uint8 or shape != (plan_bytes(*self._plan[1:]),):
                raise errors.Invalid("the plan was made for another index or number of rows")
        elif dtype in DTYPES:
            array.dtype, array.rows, array.cols = DTYPES[dtype], *as_matrix(shape)
        else:
            raise errors.Invalid(
                f"{role} is {dtype}, but it must be float16, bfloat16, float32, float64, int32 or"
                " int64"
            )
        return offset // 8

    def launch(self, tensors: Sequence[Tensor]) -> list[Tensor | None]:
        """Queues the job, and returns its new outputs."""
        gpu, device = self._gpu, self._gpu.device
        ours = _JobWords.from_buffer_copy(self._job)  # Threads share a kernel.
        words = ours.words
        held = []  # PyTorch must not reuse this memory before the job is queued.
        for place, word in self._inputs:
            dense = tensors[place].contiguous()
            if dense.is_neg():  # A view whose memory holds the opposite sign.
                dense = dense.resolve_neg()
            held.append(dense)
            words[word] = dense.data_ptr()
        outputs: list[Tensor | None] = [None] * self._output_count
        for place, word, dtype, shape in self._outputs:
            if self._accumulates:
                output = tensors[0].clone(memory_format=torch.contiguous_format)
            else:
                output = torch.empty(size=shape, dtype=dtype, device=device)
            outputs[place] = output
            words[word] = output.data_ptr()
        scratch = 0
        if self._scratch_bytes:
            held.append(torch.empty(self._scratch_bytes, dtype=torch.uint8, device=device))
            scratch = held[-1].data_ptr()
        if status := gpu.run(ours.job, scratch, self._scratch_bytes):
            gpu.check_status(status)
        return outputs
