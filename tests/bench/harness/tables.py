"""The tables group: lookups in a large table and updates of it, in process and in a graph."""

from dataclasses import dataclass
from functools import partial

from .arena import Race, report_cases
from .device import Dtype
from .library import ACCUMULATE, Library, Operation
from .report import Report
from .settings import Settings
from .tensors import TOLERANCES, Tensors, tensor_case
from .timing import THOROUGH, Contender

CUEMBED_CARD = "H100"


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


def accumulator(t: Tensors, library: Library, name: str, entries: int, rows: int) -> Contender:
    """Adds rows of 16 f32 to a table. Each call changes the table, so a check starts it afresh."""
    x, index = t.values(Dtype.F32, entries, 16), t.index(entries, rows)
    table = t.empty(Dtype.F32, rows, 16)
    wanted = t.torch.ones(table.shape, dtype=t.torch.float64).index_add_(0, index, x.double())
    job = t.job(Operation.SCATTER, flags=ACCUMULATE, x=x, index=index, out=table)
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


def accumulate(entries: int, t: Tensors) -> Race:
    """An update should cost in proportion to its entries, however large the table is."""
    ours = [accumulator(t, each, each.name, entries, 1 << 24) for each in t.arena.libraries]
    for contender in ours:
        contender.ours = True
    peer = accumulator(t, t.arena.libraries[0], "the same in 2^14 rows", entries, 1 << 14)
    return Race([*ours, peer], entries * (3 * 16 * 4 + 8))


CASES = [
    tensor_case("bags-long", 0.99, Bags(1 << 16, 64, 10**7, 128, 729)),
    tensor_case("bags-long-skewed", 1.0, Bags(1 << 16, 64, 10**7, 128, 322, skewed=True)),
    tensor_case("bags-narrow", 1.0, Bags(1 << 16, 64, 10**7, 32, 194)),
    tensor_case("bags-short", 1.05, Bags(1 << 20, 2, 10**7, 128, 613)),
    tensor_case("bags-medium-skewed", 1.0, Bags(1 << 16, 20, 10**7, 64, 62.3, skewed=True)),
    tensor_case("bags-few-skewed", 1.0, Bags(1024, 64, 10**7, 128, 7.0, skewed=True)),
    tensor_case("bags-request", 1.0, Bags(256, 32, 1 << 20, 64, 3.7)),
    tensor_case("accumulate-256", 0.7, partial(accumulate, 256)),
]


def run(settings: Settings, report: Report) -> None:
    report_cases("tables", settings, report, THOROUGH, CASES)
