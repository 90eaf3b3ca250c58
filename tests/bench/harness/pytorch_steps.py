"""gpureduce.torch as a PyTorch program meets it: eager calls, timed by the host.

A step is a forward pass and all its gradients, for a given gradient of the result.
"""

import importlib
import itertools
import runpy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .arena import Arena, Case, Race, report_cases
from .device import Dtype
from .python_client import package
from .report import Report
from .settings import BENCH, Settings
from .tensors import TOLERANCES, Tensor, Tensors
from .timing import THOROUGH, Clock, Contender

SMALL_ENTRIES, SMALL_WIDTH, SMALL_ROWS = 16_384, 64, 768
NODES, EDGES, WIDTH, HEADS = 169_343, 2_315_598, 128, 8
VARYING_SHAPES = 4096  # More than a cache by shape would keep.
SOFTMAX_ELEMENTS, SOFTMAX_WIDTHS = 1 << 26, (8, 128, 4096, 50_257)
EXAMPLE = BENCH.parents[1] / "client/python/examples/graph_network.py"
EFFORT = replace(THOROUGH, rounds=5, round_us=20_000)
COMPILE_SECONDS = 120

Call = Callable[[], Sequence[Tensor]]


class Program(Tensors):
    """The tensors of a case, and gpureduce.torch."""

    def __init__(self, arena: Arena, case: str) -> None:
        super().__init__(arena, case)
        package(arena.settings)
        self.gr: Any = importlib.import_module("gpureduce.torch")

    def step(self, function: Callable[..., Tensor], grad: Tensor, *inputs: Tensor) -> Call:
        differentiate = self.torch.autograd.grad
        for each in inputs:
            each.requires_grad_()

        def call() -> Sequence[Tensor]:
            out = function(*inputs)
            return (out, *differentiate(out, inputs, grad))

        return call

    def peak_mib(self, call: Call) -> float:
        """The most memory that a call takes beyond its inputs."""
        cuda = self.torch.cuda
        call()
        cuda.reset_peak_memory_stats()
        before = cuda.memory_allocated()
        call()
        return float(cuda.max_memory_allocated() - before) / 2**20

    def agree(self, ours: Call, wanted: Call, tolerance: float = TOLERANCES[Dtype.F32]) -> None:
        for got, right in zip(ours(), wanted(), strict=True):
            self.compare(got.detach(), right.detach(), tolerance)
        self.gr.check()

    def contest(
        self, ours: Call, name: str, peer: Call, check: Callable[[], object] | None = None
    ) -> Race:
        """Our results must be the peer's, unless `check` judges them."""
        self.torch.set_default_device(None)  # It would send every call through Python.
        (check or partial(self.agree, ours, peer))()
        facts = {"ours_mib": self.peak_mib(ours), "peer_mib": self.peak_mib(peer)}
        contenders = [Contender("ours", [ours], ours=True), Contender(name, [peer])]
        return Race(contenders, 0, Clock.BATCH, facts=facts)


def small_inputs(p: Program, entries: int = SMALL_ENTRIES) -> tuple[Tensor, Tensor]:
    return p.values(Dtype.F32, entries, SMALL_WIDTH), p.index(entries, SMALL_ROWS)


def plain_sum(x: Tensor, index: Tensor, rows: int) -> Tensor:
    return x.new_zeros(rows, x.shape[1]).index_add_(0, index, x)


def small(p: Program) -> Race:
    (x, index), scatter = small_inputs(p), p.gr.scatter
    return p.contest(
        lambda: (scatter(x, index, rows=SMALL_ROWS),),
        "zeros and index_add_",
        lambda: (plain_sum(x, index, SMALL_ROWS),),
    )


def small_varying(p: Program) -> Race:
    least = SMALL_ENTRIES - VARYING_SHAPES // 2
    (x, index), scatter = small_inputs(p, least + VARYING_SHAPES), p.gr.scatter
    shapes = [
        (x[: least + n], index[: least + n], SMALL_ROWS + n % 64) for n in range(VARYING_SHAPES)
    ]
    our_turns, their_turns = itertools.cycle(shapes), itertools.cycle(shapes)

    def ours() -> Sequence[Tensor]:
        x, index, rows = next(our_turns)
        return (scatter(x, index, rows=rows),)

    return p.contest(ours, "zeros and index_add_", lambda: (plain_sum(*next(their_turns)),))


def small_step(p: Program) -> Race:
    (x, index), grad = small_inputs(p), p.values(Dtype.F32, SMALL_ROWS, SMALL_WIDTH)
    return p.contest(
        p.step(lambda x: p.gr.scatter(x, index, rows=SMALL_ROWS), grad, x),
        "zeros and index_add_",
        p.step(lambda x: plain_sum(x, index, SMALL_ROWS), grad, x),
    )


def against_geometric(p: Program, op: str, x: Tensor, index: Tensor, rows: int) -> Race:
    theirs = importlib.import_module("torch_geometric.utils").scatter
    grad = p.values(Dtype.F32, rows, x.shape[1])
    return p.contest(
        p.step(lambda x: p.gr.scatter(x, index, op, rows=rows), grad, x),
        "PyTorch Geometric's scatter",
        p.step(lambda x: theirs(x, index, 0, rows, op), grad, x),
    )


def small_mean_step(p: Program) -> Race:
    return against_geometric(p, "mean", *small_inputs(p), SMALL_ROWS)


def max_step(p: Program) -> Race:
    """No column has a value twice, or a zero, since the peer shares a gradient among ties."""
    x = p.torch.stack([p.torch.randperm(EDGES) for _ in range(WIDTH)], 1).float()
    return against_geometric(
        p, "max", x.add_(0.5).div_(2**20).sub_(1), p.index(EDGES, NODES), NODES
    )


def against_compiled(
    p: Program, ours: Callable[..., Tensor], plain: Callable[..., Tensor], *inputs: Tensor
) -> Race:
    grad = p.torch.randn_like(inputs[0])
    compiled = p.torch.compile(plain, fullgraph=True)
    return p.contest(p.step(ours, grad, *inputs), "torch.compile", p.step(compiled, grad, *inputs))


def message_step(p: Program) -> Race:
    source, target = p.index(EDGES, NODES), p.index(EDGES, NODES)
    return against_compiled(
        p,
        lambda h, weights: p.gr.scatter(h, target, rows=NODES, gather=source, weights=weights),
        lambda h, weights: plain_sum(weights[:, None] * h[source], target, NODES),
        p.values(Dtype.F32, NODES, WIDTH),
        p.values(Dtype.F32, EDGES),
    )


def attention_step(p: Program) -> Race:
    source, target = p.index(EDGES, NODES), p.index(EDGES, NODES)

    def ours(h: Tensor, scores: Tensor) -> Tensor:
        weights = p.gr.softmax(scores, target, groups=NODES)
        return p.gr.scatter(h, target, rows=NODES, gather=source, weights=weights)

    def plain(h: Tensor, scores: Tensor) -> Tensor:
        spread, zeros = target[:, None].expand_as(scores), scores.new_zeros(NODES, HEADS)
        greatest = zeros.scatter_reduce(0, spread, scores.detach(), "amax", include_self=False)
        powers = (scores - greatest[target]).exp()
        weights = powers / plain_sum(powers, target, NODES)[target]
        return h.new_zeros(h.shape).index_add_(0, target, weights[:, :, None] * h[source])

    h, scores = p.values(Dtype.F32, NODES, HEADS, WIDTH // HEADS), p.values(Dtype.F32, EDGES, HEADS)
    return against_compiled(p, ours, plain, h, scores)


def dense_softmax(dtype: Dtype, width: int, p: Program) -> Race:
    x = p.values(dtype, SOFTMAX_ELEMENTS // width, width)

    def ours() -> Sequence[Tensor]:
        return (p.gr.softmax(x, dim=1),)

    check = partial(p.agree, ours, lambda: (x.double().softmax(1),), TOLERANCES[dtype])
    return p.contest(ours, "torch.softmax", lambda: (p.torch.softmax(x, 1),), check)


def training(layer: str, path: Path | None, p: Program) -> Race:
    """A whole step of one of the example's networks. The losses of its first steps are checked."""
    example = runpy.run_path(str(EXAMPLE))
    if path:
        edges = example["read_graph"](str(path), "cuda")
    else:
        edges = example["with_loops"](p.index(2 * (EDGES - NODES), NODES).view(-1, 2), NODES)
    p.torch.set_default_device(None)
    ours, plain = (
        example["trainer"](example[layer], example[graph](*edges))
        for graph in ("FusedGraph", "PlainGraph")
    )
    losses = [example["losses"](step) for step in (ours, plain)]
    check = partial(p.agree, lambda: losses[:1], lambda: losses[1:], example["TOLERANCE"] / 2)
    race = p.contest(ours, "plain PyTorch", plain, check)
    race.notes.append(f"losses differ by {float((losses[0] / losses[1] - 1).abs().max()):.0e}")
    return race


def cases(settings: Settings) -> Iterator[Case]:
    def case(
        name: str, target: float | None, build: Callable[[Program], Race], **facts: Any
    ) -> Case:
        return Case(name, target, lambda a: build(Program(a, name)), facts, made_by_pytorch=True)

    yield case("torch-small", 1.3, small)
    yield case("torch-small-varying", 1.2, small_varying)
    yield case("torch-small-step", 0.85, small_step)
    yield case("torch-small-mean-step", 1.3, small_mean_step)
    yield case("torch-max-step", 6, max_step)
    yield case("torch-message-step", 1.5, message_step, most_mib=256)
    yield case("torch-attention-step", 1.5, attention_step)
    for dtype, width in itertools.product((Dtype.F32, Dtype.BF16), SOFTMAX_WIDTHS):
        name = f"torch-softmax-{dtype.name.lower()}-w{width}"
        yield case(name, 0.95, partial(dense_softmax, dtype, width))
    for layer, path in itertools.product(("Convolution", "Attention"), (*settings.graphs, None)):
        name = f"train-{layer.lower()}-{path.name.partition('.')[0] if path else 'graph'}"
        yield case(name, None, partial(training, layer, path))


def run(settings: Settings, report: Report) -> None:
    patient = replace(settings, case_seconds=max(settings.case_seconds, COMPILE_SECONDS))
    report_cases("pytorch", patient, report, EFFORT, list(cases(settings)))
    shapes = [
        r for r in report.of("pytorch") if r["case"].startswith("torch-softmax-") and r["ratio"]
    ]
    if len(shapes) == 2 * len(SOFTMAX_WIDTHS):
        least = min(shapes, key=lambda record: record["ratio"])
        notes = [f"the least ratio, that of {least['case']}"]
        report.add("pytorch", [least | {"case": "torch-softmax", "notes": notes}])
