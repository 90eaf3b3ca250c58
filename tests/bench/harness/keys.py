"""The keys group: grouping by any key, selection and routing, in process."""

from functools import partial

from . import selection
from .arena import Race, report_cases
from .device import Dtype
from .library import JobArray, JobInput, JobOutput, Op, Operation
from .report import Report
from .settings import BenchError, Settings
from .tensors import TOLERANCES, Tensor, Tensors, tensor_case
from .timing import THOROUGH, Clock, Contender

ENTRIES = 1 << 26
# Every case has this capacity, so that none of them tells the job how many groups to expect.
CAPACITY = 1 << 24


def sum_by_keys(groups: int, t: Tensors) -> Race:
    """Sums f64 by random 64-bit keys. The peer waits for the GPU, so both are timed by the host."""
    keys = t.empty(Dtype.I64, groups).random_(-(2**63), None)[t.index(ENTRIES, groups)]
    x = t.values(Dtype.F64, ENTRIES)

    def peer() -> tuple[Tensor, Tensor]:
        distinct, inverse = keys.unique(return_inverse=True)
        return distinct, x.new_zeros(len(distinct)).index_add_(0, inverse, x)

    wanted_keys, wanted_sums = peer()
    found = len(wanted_keys)
    out_keys, sums = t.empty(Dtype.I64, CAPACITY), t.empty(Dtype.F64, CAPACITY)
    count = t.empty(Dtype.I64, 1)
    job = t.job(Operation.GROUPBY, key_count=1, count=count)
    for number, (column, out) in enumerate([(keys, out_keys), (x, sums)]):
        job.inputs[number] = JobInput(JobArray.of(t.array(column)), Op.SUM)
        job.outputs[number] = JobOutput(JobArray.of(t.array(out)))

    def poison() -> None:
        for out in (out_keys, sums, count):
            out.fill_(-1)

    def check() -> None:
        if int(count) != found:
            raise BenchError(f"count is {int(count)}, but there are {found} groups")
        if not out_keys[:found].equal(wanted_keys):
            raise BenchError("the keys are not the distinct keys in rising order")
        t.compare(sums[:found], wanted_sums, TOLERANCES[Dtype.F64])
        if out_keys[found:].any() or sums[found:].any():
            raise BenchError(f"a row after the first {found} is not zero")

    ours = t.arena.ours(lambda library, _: [library.bind(job)], Contender("", [], poison, check))
    least_bytes = sum(each.nbytes for each in (keys, x, out_keys, sums))
    return Race(
        [*ours, Contender("PyTorch unique and index_add_", [peer])], least_bytes, Clock.WALL
    )


CASES = [
    tensor_case("keys-100", 20, partial(sum_by_keys, 100)),
    tensor_case("keys-100k", 4.5, partial(sum_by_keys, 10**5)),
    tensor_case("keys-10m", 2, partial(sum_by_keys, 10**7)),
    *selection.CASES,
]


def run(settings: Settings, report: Report) -> None:
    report_cases("keys", settings, report, THOROUGH, CASES)
