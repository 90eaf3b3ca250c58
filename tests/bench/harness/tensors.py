"""Cases whose inputs, reference and peer are PyTorch's: seeded tensors, and the race over them."""

import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from .arena import Arena, Case, Race
from .device import Array, Dtype
from .library import Job, Operation, job_of
from .settings import BenchError
from .timing import Clock, Contender

Tensor = Any

TORCH_NAMES = {
    Dtype.F16: "float16",
    Dtype.BF16: "bfloat16",
    Dtype.F32: "float32",
    Dtype.F64: "float64",
    Dtype.I32: "int32",
    Dtype.I64: "int64",
}
HALVES = (Dtype.F16, Dtype.BF16)
INTEGERS = (Dtype.I32, Dtype.I64)
# The most that an element may be off, relative to its size plus that of a typical element. This
# tells a right result from a wrong one; the conformance suite checks the exact error bounds.
TOLERANCES = dict.fromkeys(HALVES, 2e-2) | {Dtype.F32: 2e-3, Dtype.F64: 1e-9}


class Tensors:
    """Makes the tensors of one case. They depend on its name alone, not on the cases before it."""

    def __init__(self, arena: Arena, case: str) -> None:
        assert arena.pytorch
        self.arena = arena
        self.torch = arena.pytorch.torch
        self.torch.set_default_device("cuda")
        self.torch.manual_seed(zlib.crc32(case.encode()))
        self.dtypes = {dtype: getattr(self.torch, name) for dtype, name in TORCH_NAMES.items()}
        self.held: list[Tensor] = []  # A job holds addresses, which do not keep tensors alive.

    def empty(self, dtype: Dtype, *shape: int, unaligned: bool = False) -> Tensor:
        """An unaligned tensor starts one element after an aligned address."""
        skipped = int(unaligned)
        flat = self.torch.empty(math.prod(shape) + skipped, dtype=self.dtypes[dtype])
        return flat[skipped:].view(shape)

    def values(self, dtype: Dtype, *shape: int, unaligned: bool = False) -> Tensor:
        x = self.empty(dtype, *shape, unaligned=unaligned)
        return x.random_(-99, 99) if dtype in INTEGERS else x.normal_()

    def index(self, entries: int, groups: int, skewed: bool = False) -> Tensor:
        """Skewed values are floor(groups^u) - 1, for u uniform in [0, 1)."""
        if not skewed:
            return self.torch.randint(groups, (entries,))
        powers = groups ** self.torch.rand(entries, dtype=self.torch.float64)
        return (powers.long() - 1).clamp_(0, groups - 1)

    def offsets(self, lengths: Tensor) -> Tensor:
        return self.torch.nn.functional.pad(lengths.cumsum(0), (1, 0))

    def dtype_of(self, tensor: Tensor) -> Dtype:
        return next(dtype for dtype, theirs in self.dtypes.items() if theirs == tensor.dtype)

    def array(self, tensor: Tensor) -> Array:
        """The tensor as an array of a job, which keeps it alive for the rest of the case."""
        self.held.append(tensor)
        rows, cols = len(tensor), math.prod(tensor.shape[1:])
        return Array(tensor.data_ptr(), self.dtype_of(tensor), rows, cols)

    def job(self, operation: Operation, **fields: Tensor | float | None) -> Job:
        for name, value in fields.items():
            if isinstance(value, self.torch.Tensor):
                fields[name] = self.array(value)
        return job_of(operation, **fields)

    def compare(self, got: Tensor, wanted: Tensor, tolerance: float) -> None:
        got, wanted = got.reshape(-1), wanted.reshape(-1).double()
        typical = wanted.norm() / math.sqrt(len(wanted))
        right = (got - wanted).abs_() <= wanted.abs().add_(typical).mul_(tolerance)
        if not right.all():
            at = int(right.byte().argmin())
            raise BenchError(
                f"wrong in {len(got) - int(right.sum())} of {len(got)} elements; element {at} is"
                f" {float(got[at]):.7g}, not {float(wanted[at]):.7g}"
            )

    def ours(
        self, job: Job, out: Tensor, wanted: Tensor, tolerance: float | None = None
    ) -> list[Contender]:
        tolerance = tolerance or TOLERANCES.get(self.dtype_of(out), 0)
        judge = Contender(
            "",
            [],
            poison=partial(self.arena.device.call, "set", out.data_ptr(), 0xFF, out.nbytes),
            check=partial(self.compare, out, wanted, tolerance),
        )
        return self.arena.ours(lambda library, _: [library.bind(job)], judge)

    def race(
        self, ours: list[Contender], name: str, peer: Callable[[], Tensor], *moved: Tensor | int
    ) -> Race:
        """`moved` has the tensors that the job must read or write, or their bytes.

        The peer's result is not checked: in 16-bit types it is often further off than ours may be.
        """
        least_bytes = sum(each if isinstance(each, int) else each.nbytes for each in moved)
        return Race([*ours, Contender(name, [peer])], least_bytes, Clock.STREAM)


def tensor_case(
    name: str, target: float, build: Callable[[Tensors], Race], **facts: object
) -> Case:
    return Case(
        name, target, lambda arena: build(Tensors(arena, name)), facts, made_by_pytorch=True
    )
