"""The tables group: lookups in a large table and updates of it, in process and in a graph."""

from dataclasses import dataclass, replace
from functools import partial

from .arena import Race, report_cases
from .device import Array, Dtype
from .library import ACCUMULATE, Job, Library, Operation, in_table
from .report import Report
from .settings import Settings
from .tensors import TOLERANCES, Tensor, Tensors, tensor_case
from .timing import THOROUGH, Contender

CUEMBED_CARD = "H100"
UPDATED = 256


@dataclass(frozen=True)
class Bags:
    """Sums of f32 rows, by i32 ids and offsets. The peer is NVIDIA's cuEmbed, which is not run."""

    bags: int
    length: int
    rows: int
    cols: int
    cuembed_us: float  # of its kernel for offsets, which checks no id, on CUEMBED_CARD
    skewed: bool = False

    def __call__(self, t: Tensors) -> Race:
        x = t.values(Dtype.F32, self.rows, self.cols)
        ids = t.index(self.bags * self.length, self.rows, self.skewed)
        # The frequent rows of a real table do not lie side by side.
        ids = t.torch.randperm(self.rows)[ids].int()
        offsets = (t.torch.arange(self.bags + 1) * self.length).int()
        out = t.empty(Dtype.F32, self.bags, self.cols)
        wanted = x[ids].view(self.bags, self.length, -1).sum(1, dtype=t.torch.float64)
        job = t.job(Operation.SEGMENT, x=x, gather=ids, offsets=offsets, out=out)
        least_bytes = len(ids.unique()) * x[0].nbytes + ids.nbytes + offsets.nbytes + out.nbytes
        race = Race(t.ours(job, out, wanted), least_bytes)
        if CUEMBED_CARD in t.arena.device.card:
            race.stated["cuEmbed"] = self.cuembed_us
        else:
            race.notes.append(f"cuEmbed's time is known only for an {CUEMBED_CARD}")
        return race


def quantised_table(t: Tensors, dtype: Dtype, rows: int, cols: int) -> Tensor:
    """The bytes of rows with random codes, scales and biases."""
    is_int8 = dtype == Dtype.INT8
    codes = t.torch.randint(256, (rows, cols if is_int8 else cols // 2), dtype=t.torch.uint8)
    scalings = t.values(Dtype.F32 if is_int8 else Dtype.F16, rows, 2)
    return t.torch.cat([codes, scalings.view(t.torch.uint8)], 1)


def dequantised(t: Tensors, dtype: Dtype, rows: Tensor) -> Tensor:
    if dtype == Dtype.INT8:
        codes, scalings = rows[:, :-8], rows[:, -8:].contiguous().view(t.torch.float32)
    else:
        codes = t.torch.stack([rows[:, :-4] & 15, rows[:, :-4] >> 4], 2).flatten(1)
        scalings = rows[:, -4:].contiguous().view(t.torch.float16).float()
    return codes * scalings[:, :1] + scalings[:, 1:]


def lookup(dtype: Dtype, t: Tensors) -> Race:
    """Quantised rows race the same lookup in f32, and that races `segment`."""
    bags, length, rows, cols = 1 << 16, 20, 10**7, 128
    floats, out = t.values(Dtype.F32, rows, cols), t.empty(Dtype.F32, bags, cols)
    ids = t.index(bags * length, rows).int()

    def racing(job: Job, looked_up: Tensor) -> list[Contender]:
        return t.ours(job, out, looked_up.view(bags, length, cols).sum(1, dtype=t.torch.float64))

    def lookup_in(table: Tensor, stored: Dtype) -> Job:
        t.held.append(table)
        job = t.job(Operation.LOOKUP, index=ids.view(bags, length), out=out)
        return in_table(job, Array(table.data_ptr(), stored, rows, cols))

    in_f32 = racing(lookup_in(floats, Dtype.F32), floats[ids])
    if dtype == Dtype.F32:
        offsets = (t.torch.arange(bags + 1) * length).int()
        segment = t.job(Operation.SEGMENT, x=floats, gather=ids, offsets=offsets, out=out)
        table, ours = floats, in_f32
        peer = replace(racing(segment, floats[ids])[0], name="segment", ours=False)
    else:
        table = quantised_table(t, dtype, rows, cols)
        ours = racing(lookup_in(table, dtype), dequantised(t, dtype, table[ids]))
        peer = replace(in_f32[0], name="the same in f32", ours=False)
    return Race([*ours, peer], len(ids.unique()) * table[0].nbytes + ids.nbytes + out.nbytes)


def updater(t: Tensors, library: Library, name: str, adds: bool, rows: int) -> Contender:
    """Writes rows of 16 f32 in a table. Each call changes it, so a check starts it afresh."""
    x, index = t.values(Dtype.F32, UPDATED, 16), t.torch.randperm(rows)[:UPDATED].clone()
    table = t.empty(Dtype.F32, rows, 16)
    wanted = t.torch.ones(table.shape, dtype=t.torch.float64)
    wanted.index_put_((index,), x.double(), accumulate=adds)
    operation, flags = (Operation.SCATTER, ACCUMULATE) if adds else (Operation.SET, 0)
    job = t.job(operation, flags=flags, x=x, index=index, out=table)
    contender = Contender(name, [])

    def check() -> None:
        table.fill_(1)
        contender.calls[0]()
        library.check_fault()
        t.compare(table, wanted, TOLERANCES[Dtype.F32])

    contender.check = check
    with t.arena.timer.blame(contender):
        contender.calls = [library.bind(job, slot=name)]
    return contender


def update(adds: bool, t: Tensors) -> Race:
    """An update should cost in proportion to its entries, however large the table is."""
    ours = [updater(t, each, each.name, adds, 1 << 24) for each in t.arena.libraries]
    for contender in ours:
        contender.ours = True
    peer = updater(t, t.arena.libraries[0], "the same in 2^14 rows", adds, 1 << 14)
    return Race([*ours, peer], UPDATED * ((2 + adds) * 16 * 4 + 8))


CASES = [
    tensor_case("bags-long", 0.99, Bags(1 << 16, 64, 10**7, 128, 729)),
    tensor_case("bags-long-skewed", 1.0, Bags(1 << 16, 64, 10**7, 128, 322, skewed=True)),
    tensor_case("bags-narrow", 1.0, Bags(1 << 16, 64, 10**7, 32, 194)),
    tensor_case("bags-short", 1.05, Bags(1 << 20, 2, 10**7, 128, 613)),
    tensor_case("bags-medium-skewed", 1.0, Bags(1 << 16, 20, 10**7, 64, 62.3, skewed=True)),
    tensor_case("bags-few-skewed", 1.0, Bags(1024, 64, 10**7, 128, 7.0, skewed=True)),
    tensor_case("bags-request", 1.0, Bags(256, 32, 1 << 20, 64, 3.7)),
    tensor_case("lookup-f32", 0.9, partial(lookup, Dtype.F32)),
    tensor_case("lookup-int8", 2.0, partial(lookup, Dtype.INT8)),
    tensor_case("lookup-int4", 2.5, partial(lookup, Dtype.INT4)),
    tensor_case("set-256", 0.7, partial(update, False)),
    tensor_case("accumulate-256", 0.7, partial(update, True)),
]


def run(settings: Settings, report: Report) -> None:
    report_cases("tables", settings, report, THOROUGH, CASES)
