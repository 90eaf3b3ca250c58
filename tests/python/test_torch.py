"""gpureduce.torch against PyTorch: values, gradients, faults, compilation and graph capture."""

import functools
import importlib
import os
import runpy
from pathlib import Path

import pytest
from kernel_double import Double
from manual import run_examples

import gpureduce
from gpureduce import _native

torch = pytest.importorskip("torch")
gr = importlib.import_module("gpureduce.torch")
TorchDispatchMode = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

EXAMPLE = Path(__file__).resolve().parents[2] / "client/python/examples/graph_network.py"
ROWS = 7
close = torch.testing.assert_close


@pytest.fixture(scope="module")
def backend(request):
    if request.config.getoption("--double"):
        request.getfixturevalue("socket")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(gr._launch, "Gpu", Double)
            yield "cpu"
        return
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if not list(Path(os.environ["GPUREDUCE_LIBRARY_DIR"]).glob("libgpureduce_cuda.*")):
        pytest.skip("this build is CPU-only")
    yield "cuda"


@pytest.fixture(autouse=True)
def device(backend):
    torch.manual_seed(7)
    yield backend
    gr.check(backend)


@pytest.fixture
def gpu(device):
    if device != "cuda":
        pytest.skip("needs a GPU")


@pytest.fixture
def tensor(device):
    return functools.partial(torch.tensor, device=device)


def fold(values, index, op, rows=ROWS):
    """Group by group, in float64."""
    groups = [values.double()[index == row] for row in range(rows)]
    folds = {
        "min": torch.amin,
        "max": torch.amax,
        "var": functools.partial(torch.var, correction=0),
    }
    function = folds.get(op) or getattr(torch, op)
    return torch.stack([function(each, 0) if len(each) else each.sum(0) for each in groups])


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max", "var"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "int64"])
def test_scatter_and_segment(device, op, dtype):
    x = (4 * torch.randn(3, 2, 101, device=device)).to(getattr(torch, dtype)).permute(2, 1, 0)
    index = torch.randint(ROWS - 1, (101,), device=device)
    lengths = torch.bincount(index, minlength=ROWS)
    ordered = x[index.argsort()]
    for got in (
        gr.scatter(x, index.int(), op, rows=ROWS),
        gr.scatter(x, gr.plan(index, ROWS), op),
        gr.segment(ordered, op, lengths=lengths),
        gr.segment(ordered, op, offsets=gr.splits_to_offsets(lengths)[0]),
    ):
        close(got, fold(x, index, op).to(got.dtype))


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_index_add(device, dim, dtype):
    start = torch.randint(99, (5, 5, 5), device=device).to(getattr(torch, dtype))
    index = torch.randint(5, (40,), device=device)
    source = start.index_select(dim, index.flip(0))
    wanted = torch.index_add(start, dim, index, source, alpha=2)
    close(gr.index_add(start, dim, index, source, alpha=2), wanted)


def test_edges(device, tensor):
    nothing = torch.empty(0, 4, device=device, requires_grad=True)
    out = gr.scatter(nothing, tensor([], dtype=torch.int64), "max", rows=2, fill=3)
    assert out.tolist() == [[3] * 4] * 2
    assert torch.autograd.grad(out.sum(), nothing)[0].shape == (0, 4)
    ties = tensor([5.0, 5.0, 5.0], requires_grad=True)
    assert gr.scatter(ties, tensor([0, 0, 0]), "argmax", rows=2).tolist() == [0, -1]
    gr.scatter(ties, tensor([0, 0, 0]), "max", rows=1).sum().backward()
    assert ties.grad.tolist() == [1, 0, 0]


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("by", ["index", "plan", "offsets", "lengths"])
@pytest.mark.parametrize("gathered", [False, True])
def test_gradients(device, tensor, op, by, gathered):
    """Some entries are dropped, and one group is empty."""
    index = tensor([2, 0, 9, 2, 3, -1, 0])
    options = {"gather": tensor([1, 4, 0, 7, 2, 2, 3]) if gathered else None, "skip_invalid": True}
    plan = gr.plan(index, 4, skip_invalid=True)

    def function(x, weights=None):
        if by in ("index", "plan"):
            grouping = plan if by == "plan" else index
            return gr.scatter(x, grouping, op, rows=4, weights=weights, **options)
        groups = tensor([0, 2, 2, 6, 7] if by == "offsets" else [2, 0, 4, 1])
        return gr.segment(x, op, weights=weights, **{by: groups}, **options)

    x, weights = (
        torch.randn(*shape, dtype=torch.float64, device=device, requires_grad=True)
        for shape in ((5 if gathered else 7, 2), (7,))
    )
    for inputs in (x,), (x, weights), (x.detach(), weights):
        assert torch.autograd.gradcheck(function, inputs, nondet_tol=1e-12, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, (x, weights), nondet_tol=1e-12, fast_mode=True)


@pytest.mark.parametrize("op", ["sum", "mean", "max"])
@pytest.mark.parametrize("gathered", [False, True])
def test_skipped_entries_do_not_poison_gradients(tensor, op, gathered):
    x, weights = (tensor([each, torch.nan], requires_grad=True) for each in (2.0, 3.0))
    options = {"gather": tensor([0, 1]) if gathered else None, "skip_invalid": True}
    gr.scatter(x, tensor([0, -1]), op, rows=1, weights=weights, **options).sum().backward()
    assert (x.grad.tolist(), weights.grad.tolist()) == ([3, 0], [2, 0])


@pytest.mark.parametrize("groups", [{"lengths": [[2], [1]]}, {"offsets": [[0], [2], [3]]}])
def test_groups_may_be_a_column(tensor, groups):
    x = tensor([1.0, 2.0, 3.0], requires_grad=True)
    gr.segment(x, "mean", **{by: tensor(each) for by, each in groups.items()}).sum().backward()
    assert x.grad.tolist() == [0.5, 0.5, 1]


@pytest.mark.parametrize("alpha", [1, 2])
def test_index_add_rounds_once(tensor, alpha):
    index = tensor([0, 0])
    for grouping in index, gr.plan(index, 2):
        start = tensor([-60000.0, 7], dtype=torch.float16, requires_grad=True)
        source = tensor([40000 / alpha] * 2, dtype=torch.float16, requires_grad=True)
        out = gr.index_add(start, 0, grouping, source, alpha=alpha)
        assert (out.tolist(), start.tolist()) == ([20000, 7], [-60000, 7])
        out.backward(out.new_tensor([3, 5]))
        assert (start.grad.tolist(), source.grad.tolist()) == ([3, 5], [3 * alpha] * 2)


def test_weights_need_not_have_the_type_of_x(tensor):
    index, weights = tensor([0, 0]), tensor([0.5, 2], requires_grad=True)
    out = gr.scatter(tensor([2, 3], dtype=torch.bfloat16), index, rows=1, weights=weights)
    close(out, tensor([7], dtype=torch.bfloat16))
    close(torch.autograd.grad(out, weights)[0], tensor([2.0, 3.0]))
    close(gr.scatter(tensor([1, 3]), index, rows=1, weights=weights), tensor([6.5]).double())


def test_a_negated_view_keeps_its_sign(tensor):
    assert gr.gather(tensor([1 + 2j]).conj().imag, tensor([0])).tolist() == [-2]


def test_derivatives_that_would_be_wrong_are_refused(tensor):
    x, index, forward = tensor([1.0, 2.0]), tensor([0, 0]), torch.autograd.forward_ad

    def total(values):
        return gr.scatter(values, index, rows=1).sum()

    for transform in "grad", "jacrev", "jacfwd", "hessian":
        with pytest.raises(NotImplementedError, match=transform):
            getattr(torch.func, transform)(total)(x)
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(torch.vmap(total), (x[None],), (x[None],))
    with forward.dual_level():
        assert total(x) == 3
        with pytest.raises(NotImplementedError, match="forward-mode"):
            total(forward.make_dual(x, x))


def test_other_operators_say_that_they_have_no_gradient(tensor):
    out = gr.scatter(tensor([1.0, 2.0], requires_grad=True), tensor([0, 0]), "std", rows=1)
    with pytest.raises(NotImplementedError, match="std has no gradient"):
        out.sum().backward()


def test_check_reports_the_first_fault_once(device, tensor):
    x = tensor([1.0, 2.0, 3.0], requires_grad=True)
    gr.scatter(x, tensor([0, 5, 1]), "max", rows=2).sum().backward()
    gr.gather(x, tensor([8]))
    with pytest.raises(gpureduce.BadData, match=r"index\[1\] is 5") as caught:
        gr.check(device)
    assert caught.value.fault == ("index", 1, 5, 2)


def test_splits_to_offsets(device, tensor):
    options = {"align": 128, "strides": [1, 7168], "dtype": [torch.int32, torch.int64]}
    narrow, wide = gr.splits_to_offsets(tensor([128, 256]), leading_zero=[False, True], **options)
    close(narrow, tensor([128, 384], dtype=torch.int32))
    close(wide, tensor([0, 128, 384]) * 7168)
    assert not gr.splits_to_offsets(tensor([128, 200]), align=128)[0].any()
    with pytest.raises(gpureduce.BadData, match="200"):
        gr.check(device)


def test_refusals(tensor):
    x, index = tensor([1.0, 2.0]), tensor([0, 1])
    refused = {
        "rows is needed": lambda: gr.scatter(x, index),
        "rows is -1": lambda: gr.scatter(x, index, rows=-1),
        "rows is 2.5": lambda: gr.scatter(x, index, rows=2.5),
        "ddof is -1": lambda: gr.scatter(x, index, "var", rows=2, ddof=-1),
        "weights must be a tensor": lambda: gr.scatter(x, index, rows=2, weights=[1, 2]),
        "op is 'total'": lambda: gr.scatter(x, index, "total", rows=2),
        "x is torch.uint8": lambda: gr.scatter(x.byte(), index, rows=2),
        "index is f32": lambda: gr.scatter(x, x, rows=2),
        "index has 1 entries": lambda: gr.scatter(x, index[:1], rows=2),
        "at least one dimension": lambda: gr.scatter(x[0], index, rows=2),
        "another index": lambda: gr.scatter(x, gr.plan(index, 2)._replace(rows=9)),
        "offsets or lengths": lambda: gr.segment(x),
        "offsets is empty": lambda: gr.segment(x, offsets=index[:0]),
        "source has torch.int64": lambda: gr.index_add(x, 0, index, index),
        "fill is 9007199254740993": lambda: gr.scatter(index, index, "max", rows=3, fill=2**53 + 1),
        "float64 cannot hold": lambda: gr.gather(index, index, fill=2**53 + 1),
        "align is 0": lambda: gr.splits_to_offsets(index, align=0),
    }
    for message, call in refused.items():
        with pytest.raises(gpureduce.Invalid, match=message):
            call()


def test_operators_are_well_formed(device, tensor):
    x, index = torch.randn(4, 3, device=device, requires_grad=True), tensor([1, 0, 1, 2])
    ops, same = torch.ops.gpureduce, _native.DETERMINISTIC
    for operator, *arguments in (
        (ops.fold, x, index, None, None, None, "index", "sum", 3, same, 0.0, 0, False),
        (ops.fold, x, index, None, index, None, "lengths", "max", 4, same, 0.0, 0, True),
        (ops.add_into, x, x.detach(), index, None, same),
        (ops.gather, x, index, same, 0.0),
        (ops.offsets, index, 1, [1, 8], [True, False], [False, True]),
    ):
        torch.library.opcheck(operator.default, tuple(arguments))


def test_a_job_is_built_once_for_its_shapes(device, tensor, monkeypatch):
    gpu, sized = gr._launch.gpu_of(tensor(0).device), []
    size = gpu.scratch_size
    monkeypatch.setattr(gpu, "scratch_size", lambda job: sized.append(job.x.rows) or size(job))
    for entries in 211, 223, 211, 223:
        x, index = torch.randn(entries, device=device), tensor([0] * entries)
        close(gr.scatter(x, index, rows=1)[0], x.sum(), atol=1e-3, rtol=0)
    assert sized == [211, 223]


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
    assert gr.scatter(x.to("meta"), index.to("meta"), rows=5).shape == (5, 2)


def test_compiles_to_one_graph(device):
    def layer(x, index, lengths):
        (offsets,) = gr.splits_to_offsets(lengths)
        pooled = gr.segment(x, "mean", offsets=offsets).sum()
        planned = gr.scatter(x, gr.plan(index, x.shape[0]), "max")
        return gr.index_add(planned, 0, index, x * pooled)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for size in 12, 31:
        x = torch.randn(size, 4, device=device, requires_grad=True)
        inputs = x, torch.randint(size, (size,), device=device), x.new_tensor([5, size - 5]).long()
        got, wanted = compiled(*inputs), layer(*inputs)
        close(got, wanted)
        close(*(torch.autograd.grad(each.square().sum(), x) for each in (got, wanted)))


def test_the_network_trains_alike(device):
    example = runpy.run_path(str(EXAMPLE))
    source, target, nodes = example["read_graph"](os.environ.get("GPUREDUCE_TEST_EDGES"), device)
    wanted, *others = example["train"](
        example["aggregations"](source, target, nodes), nodes, device
    ).values()
    assert wanted[-1] < 0.99 * wanted[0]
    assert others == [pytest.approx(wanted, rel=example["TOLERANCE"])] * 2


def test_the_manual(device):
    run_examples("docs/pytorch.md", device=device)


def test_a_graph_replays_with_fresh_data_and_fresh_checks(gpu):
    x = torch.randn(50000, 64, device="cuda", dtype=torch.float64)
    index = torch.randint(ROWS, (50000,), device="cuda")
    splits = torch.full((300,), 256, device="cuda")
    gr.check()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums = gr.scatter(x, index, rows=ROWS, deterministic=True)
        (offsets,) = gr.splits_to_offsets(splits, align=128)
    for split in 128, 200, 384:
        x.normal_()
        splits[290] = split
        graph.replay()
        close(sums, fold(x, index, "sum"))
        if split % 128:
            with pytest.raises(gpureduce.BadData, match=r"290.*200"):
                gr.check()
        else:
            close(offsets[1:], splits.cumsum(0))


def test_work_is_ordered_on_the_current_stream(gpu):
    x = torch.zeros(1000, device="cuda")
    index = torch.zeros(1000, device="cuda", dtype=torch.int32)
    gr.scatter(x, index, rows=1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.fill_(2)
        assert gr.scatter(x, index, rows=1).item() == 2000


def test_host_tensors_are_refused(gpu):
    x, index = torch.ones(2), torch.tensor([0, 1])
    with pytest.raises(gpureduce.Invalid, match="takes CUDA tensors"):
        gr.scatter(x, index, rows=2)
    with pytest.raises(gpureduce.Invalid, match="index is on cpu"):
        gr.scatter(x.cuda(), index, rows=2)


def test_plans_have_the_size_that_the_library_expects(gpu):
    for shape in (0, 0), (5, 3), (2**33, 2**20):
        assert gr._launch.plan_bytes(*shape) == gr._abi.cuda_library().gpureduce_cuda_plan_size(
            *shape
        )


@pytest.mark.parametrize(("dtype", "name"), [("int8", "byte"), ("int4", "4bit")])
def test_quantised_tables_match_pytorch(request, device, dtype, name):
    if device != "cpu":
        pytest.skip("needs the daemon")
    client, operators = request.getfixturevalue("client"), torch.ops.quantized
    rows = torch.randn(300, 24) * 10 ** torch.empty(300, 1).uniform_(-6, 3)
    rows[0], rows[1] = 0, 1.5
    packed = getattr(operators, f"embedding_bag_{name}_prepack")(rows)
    assert client.get(client.put("t", rows, dtype=dtype), packed=True).tolist() == packed.tolist()

    lengths = torch.randint(6, (40,))
    ids, weights = torch.randint(300, (int(lengths.sum()),)), torch.rand(int(lengths.sum()))
    pool = getattr(operators, f"embedding_bag_{name}_rowwise_offsets")
    expected = pool(packed, ids, lengths.cumsum(0) - lengths, per_sample_weights=weights)
    table = client.put("t", packed, dtype=dtype, packed=True)
    got = torch.from_numpy(client.lookup(table, ids, lengths, weights=weights))
    # PyTorch weights the scale and the bias apart, so its error follows a bag's largest value.
    assert ((got - expected).abs() <= 1e-5 * expected.abs().amax(1, keepdim=True)).all()
    client.remove("t")
