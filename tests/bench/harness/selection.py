"""The cases of the keys group that select the best values, and that route ids to their groups."""

from collections.abc import Callable
from functools import partial

from .arena import Race
from .device import Dtype
from .library import Job, JobArray, JobOutput, Operation, Per
from .settings import BenchError
from .tensors import Tensor, Tensors, tensor_case
from .timing import Contender

# Each result by its name, as the tensor that the job writes and the one that it must equal.
Results = dict[str, tuple[Tensor, Tensor]]


def exact_race(
    t: Tensors, job: Job, source: Tensor, results: Results, name: str, peer: Callable[[], object]
) -> Race:
    def poison() -> None:
        for got, _ in results.values():
            got.fill_(-2)

    def check() -> None:
        for result, (got, wanted) in results.items():
            if wrong := int((got != wanted).sum()):
                raise BenchError(f"{result} is wrong in {wrong} of {got.numel()} elements")

    ours = t.arena.ours(lambda library, _: [library.bind(job)], Contender("", [], poison, check))
    least_bytes = source.nbytes + sum(got.nbytes for got, _ in results.values())
    return Race([*ours, Contender(name, [peer])], least_bytes)


def topk(shape: tuple[int, ...], k: int, t: Tensors) -> Race:
    """The reference is a stable sort, since PyTorch's topk has no rule for ties."""
    x = t.values(Dtype.F32, *shape)
    best, places = (each[..., :k].clone() for each in x.sort(descending=True, stable=True))
    out, positions = t.torch.empty_like(best), t.torch.empty_like(places)
    per = Per.WHOLE if len(shape) == 1 else Per.ROW
    job = t.job(Operation.TOPK, x=x, out=out, positions=positions, k=k, per=per)
    results = {"out": (out, best), "positions": (positions, places)}
    return exact_race(t, job, x, results, "PyTorch topk", partial(x.topk, k))


def route(tokens: int, picks: int, groups: int, pad_to: int, t: Tensors) -> Race:
    """The peer does less than the job: it does not spread its order out, or invert it."""
    ids = t.values(Dtype.F32, tokens, groups).topk(picks).indices
    flat = ids.flatten()
    ones = t.torch.ones_like(flat)

    def peer() -> tuple[Tensor, ...]:
        counts = flat.new_zeros(groups).index_add_(0, flat, ones)
        ends = ((counts + (pad_to - 1)) // pad_to * pad_to).cumsum(0)
        return counts, ends, *flat.sort(stable=True)

    counts, ends, sorted_ids, entries = peer()
    offsets = t.torch.nn.functional.pad(ends, (1, 0))
    numbers = t.torch.arange(len(flat))
    places = numbers + (offsets - t.offsets(counts))[sorted_ids]
    length = (len(flat) + (groups + 1) * (pad_to - 1)) // pad_to * pad_to
    wanted = {
        "counts": counts,
        "offsets": offsets,
        "order": flat.new_full((length,), -1).index_copy_(0, places, entries),
        "inverse": numbers.index_copy(0, entries, places),
    }
    results = {name: (t.torch.empty_like(each), each) for name, each in wanted.items()}
    job = t.job(Operation.ROUTE, index=ids, groups=groups, pad_to=pad_to)
    for number, (out, _) in enumerate(results.values()):
        job.outputs[number] = JobOutput(JobArray.of(t.array(out)))
    return exact_race(t, job, ids, results, "PyTorch count, pad, scan and stable sort", peer)


CASES = [
    tensor_case("topk-whole", 7, partial(topk, (1 << 28,), 1000)),
    tensor_case("topk-router", 8, partial(topk, (16384, 256), 8)),
    tensor_case("topk-vocabulary", 4, partial(topk, (256, 128256), 50)),
    tensor_case("route-small", 9, partial(route, 128, 8, 256, 128)),
    tensor_case("route", 7, partial(route, 4096, 8, 256, 128)),
]
