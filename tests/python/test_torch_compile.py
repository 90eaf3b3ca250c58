"""gpureduce.torch as custom operators: under modes, compiled, and captured in CUDA graphs."""

import ast
import functools
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import gpureduce

torch = pytest.importorskip("torch")
gr = importlib.import_module("gpureduce.torch")
pytestmark = pytest.mark.usefixtures("device")
close = torch.testing.assert_close
_launcher = importlib.import_module("gpureduce._launcher")
TorchDispatchMode = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

FIRST_USE = """
import torch, gpureduce.torch as gr
x, index = torch.ones(8, 4, device="cuda"), torch.arange(8, device="cuda") % 2
graph = torch.cuda.CUDAGraph()
compiled = torch.compile(lambda x: gr.scatter(x, index, rows=2), mode="reduce-overhead")
{}
print(int(out.sum()))
"""


def test_the_stub_lists_what_the_launcher_has():
    stub = ast.parse(Path(gpureduce.__file__).with_name("_launcher.pyi").read_text())
    declared = {getattr(node, "name", None) or node.target.id for node in stub.body[2:]}
    assert declared == {name for name in vars(_launcher) if not name.startswith("__")}


def test_operators_are_well_formed(device, tensor):
    x, index = torch.randn(4, 6, device=device, requires_grad=True), tensor([1, 0, 1, 2])
    weights = torch.randn(4, 2, device=device, requires_grad=True)
    ops, same, plan = torch.ops.gpureduce, _launcher.DETERMINISTIC, gr.plan(index, 4).order
    values = x.detach()
    cases = (
        (ops.fold, x, index, None, None, None, "index", "sum", 3, same, 0.0, 0, False),
        (ops.fold, x, index, plan, index, weights, "index", "var", 4, same, 0.0, 0, False, plan),
        (ops.fold, x, index, None, index, weights, "lengths", "max", 4, same, 0.0, 0, True),
        (ops.fold_slopes, values, index, None, None, values, values, "var", same, False),
        (ops.add_into, x, values, index, None, same),
        (ops.gather, x, index, same, 0.0),
        (ops.dot, x, x, index, plan, None, None, 2, same, 0.0),
        (ops.softmax, x, index, None, "index", 3, same, 0.0),
        (ops.dense_softmax, x, "row", same),
        (ops.scan, x, None, index, "column", "max", same),
        (ops.topk, x, "row", 2, 0),
        (ops.bincount, index, weights[:, 0].detach().requires_grad_(), 3, same),
        (ops.offsets, index, 1, [1, 8], [True, False], [False, True]),
        (ops.route, index, 3, 2, torch.int32, 0),
    )
    for operator, *arguments in cases:
        torch.library.opcheck(operator.default, tuple(arguments))
    # A plan may leave some of its bytes unset, so two that are alike need not be equal.
    without_values = "test_schema", "test_autograd_registration", "test_faketensor"
    torch.library.opcheck(ops.make_plan.default, (index, 3, 0), test_utils=without_values)


def test_modes_and_transforms_see_the_operators(device, tensor):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args, kwargs=None):
            seen.append(operator)
            return operator(*args, **kwargs or {})

    x, index, seen = tensor([[1.0, 2.0], [3.0, 4.0]]), tensor([1, 1]), []
    with Recorder():
        gr.gather(x, index)
    assert seen == [torch.ops.gpureduce.gather.default]
    assert torch.vmap(gr.gather, (0, None))(x, index).tolist() == [[2, 2], [4, 4]]
    greatest = torch.vmap(functools.partial(gr.scatter, index=index, op="max", rows=2))
    assert torch.autograd.grad(greatest(x.requires_grad_()).sum(), x)[0].tolist() == [[0, 1]] * 2
    assert gr.scatter(x.to("meta"), index.to("meta"), rows=5).shape == (5, 2)


@pytest.mark.parametrize("sizes", [[12], [12, 31]])
def test_compiles_to_one_graph(device, sizes):
    def layer(x, index, lengths):
        (offsets,) = gr.splits_to_offsets(lengths)
        pooled = gr.segment(x, "mean", offsets=offsets).sum()
        planned = gr.scatter(x, gr.plan(index, x.shape[0]), "max")
        weights = gr.softmax(gr.dot(x, x, index, heads=2), index, groups=len(x))
        spread = gr.scatter(x, index, "std", rows=len(x), gather=index.flip(0), weights=weights)
        best, chosen = gr.topk(gr.scan(spread + x, "max", dim=0), 2)
        counts = gr.route(chosen, 4, pad_to=4).order.sum() + gr.bincount(index, len(x))
        return (
            gr.index_add(planned, 0, index, x * pooled) * gr.softmax(best)[:, :1] + counts[:, None]
        )

    compiled = torch.compile(layer, fullgraph=True, dynamic=len(sizes) > 1, backend="aot_eager")
    for size in sizes:
        x = torch.randn(size, 4, device=device, requires_grad=True)
        inputs = x, torch.randint(size, (size,), device=device), x.new_tensor([5, size - 5]).long()
        got, wanted = compiled(*inputs), layer(*inputs)
        close(got, wanted)
        close(*(torch.autograd.grad(each.square().sum(), x) for each in (got, wanted)))


def test_a_graph_replays_with_fresh_data_and_fresh_checks(gpu):
    x = torch.randn(50000, 64, device="cuda", dtype=torch.float64)
    index = torch.randint(7, (50000,), device="cuda")
    splits = torch.full((300,), 256, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums = gr.scatter(x, index, rows=7, deterministic=True)
        (offsets,) = gr.splits_to_offsets(splits, align=128)
    for split in 128, 200, 384:
        x.normal_()
        splits[290] = split
        graph.replay()
        close(sums, torch.zeros_like(sums).index_add_(0, index, x))
        if split % 128:
            assert not offsets.any()
            with pytest.raises(gpureduce.BadData, match=r"290.*200"):
                gr.check()
        else:
            close(offsets[1:], splits.cumsum(0))


@pytest.mark.parametrize(
    "use",
    [
        "for _ in range(4): out = compiled(x)",
        "with torch.cuda.graph(graph): out = gr.scatter(x, index, rows=2)\ngraph.replay()",
    ],
)
def test_the_first_use_may_be_captured(gpu, use):
    command = [sys.executable, "-c", FIRST_USE.format(use)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == "32\n", done.stderr
