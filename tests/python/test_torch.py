"""gpureduce.torch against PyTorch: values, refusals, faults and the examples."""

import functools
import importlib
import runpy

import pytest
from manual import run_examples
from pages import ROOT

import gpureduce

torch = pytest.importorskip("torch")
gr = importlib.import_module("gpureduce.torch")
pytestmark = pytest.mark.usefixtures("device")
close = torch.testing.assert_close

ROWS = 7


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
        gr.scatter(x.movedim(0, 1), index, op, rows=ROWS, dim=-2).movedim(1, 0),
        gr.scatter(x, index[:, None, None].expand_as(x), op, rows=ROWS, elementwise=True),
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


def test_counts_and_ends(tensor):
    x, index = tensor([1.0, 2.0, 3.0]), tensor([2, 0, 2])
    results = [gr.scatter(x, index, op, rows=3, fill=9) for op in ("count", "first", "last")]
    assert [each.tolist() for each in results] == [[1, 0, 2], [2, 9, 1], [2, 9, 3]]


def test_a_large_job_shares_its_parts_among_threads(device):
    x, index = torch.randn(70_000, 64, device=device), torch.randint(ROWS, (70_000,), device=device)
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        got = gr.scatter(x, index, "max", rows=ROWS)
    finally:
        torch.set_num_threads(threads)
    close(got, fold(x, index, "max").float())


def test_weights_for_each_head(device):
    x, weights = torch.randn(9, 3, 4, device=device), torch.randn(40, 3, device=device)
    source, target = torch.randint(ROWS, (2, 40), device=device)
    wanted = fold(x[source] * weights[:, :, None], target, "sum").float()
    for picks in source, gr.plan(source, 9):
        close(gr.scatter(x, target, rows=ROWS, gather=picks, weights=weights), wanted)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_gather(device, dim):
    x, index = torch.randn(5, 5, 5, device=device), torch.randint(5, (5, 5, 5), device=device)
    close(gr.gather(x, index[0, 0], dim=dim), x.index_select(dim, index[0, 0]))
    close(gr.gather(x, index, dim=dim, elementwise=True), x.gather(dim, index))


@pytest.mark.parametrize("shape", [(11,), (6, 11), (6, 5, 11), (0, 11)])
def test_along_any_dimension(device, shape):
    x = torch.randn(shape, device=device)
    for dim in range(-x.ndim, x.ndim):
        k = min(4, shape[dim])
        close(gr.softmax(x, dim=dim), x.softmax(dim))
        close(gr.softmax(x, axis=dim, log=True), x.log_softmax(dim))
        close(gr.scan(x, dim=dim), x.cumsum(dim))
        close(gr.scan(x, "max", axis=dim, reverse=True), x.flip(dim).cummax(dim)[0].flip(dim))
        close(tuple(gr.topk(x, k, dim)), tuple(x.topk(k, dim)))
        close(gr.topk(x, k, axis=dim, largest=False).indices, x.topk(k, dim, False).indices)
    close(gr.softmax(x), x.softmax(-1))
    close(gr.scan(x), x.flatten().cumsum(0).view(shape))
    close(tuple(gr.topk(x, min(4, x.numel()), None)), tuple(x.flatten().topk(min(4, x.numel()))))


def test_softmax_in_groups(device, tensor):
    x, lengths = torch.randn(7, 3, device=device), tensor([2, 0, 5])
    x[:2, 0] = -torch.inf
    index = torch.repeat_interleave(lengths)
    wanted = torch.cat([x[:2].softmax(0), x[2:].softmax(0)])
    close(gr.softmax(x, index, groups=3), wanted, equal_nan=True)
    close(gr.softmax(x, gr.plan(index, 3), zero_masked=True), wanted.nan_to_num())
    close(gr.softmax(x.T, lengths=lengths, dim=1, log=True), wanted.T.log(), equal_nan=True)


def test_dot(device):
    a, b = torch.randn(5, 6, device=device), torch.randn(9, 2, 3, device=device)
    left, right = torch.randint(5, (2, 20), device=device)
    close(gr.dot(a, b, left, right, heads=2), (a[left].view(20, 2, 3) * b[right]).sum(2))
    close(gr.dot(a, a.double()), a.double().square().sum(1, keepdim=True))


def test_bincount(device):
    x, weights = torch.randint(5, (6, 7), device=device), torch.randn(6, 7, device=device)
    close(gr.bincount(x, 8), x.flatten().bincount(minlength=8))
    close(gr.bincount(x, 8, weights=weights), x.flatten().bincount(weights.flatten(), 8))


def test_route(tensor):
    routed = gr.route(tensor([[2, 0], [2, 2], [7, 0]]), 3, 2, dtype=torch.int32, skip_invalid=True)
    close(routed.counts, tensor([2, 0, 3], dtype=torch.int32))
    assert routed.offsets.tolist() == [0, 2, 2, 6]
    assert routed.order.tolist() == [1, 5, 0, 2, 3, -1, -1, -1, -1, -1]
    assert routed.inverse.tolist() == [2, 0, 3, 4, -1, 1]


def test_splits_to_offsets(tensor):
    options = {"align": 128, "strides": [1, 7168], "dtype": [torch.int32, torch.int64]}
    narrow, wide = gr.splits_to_offsets(tensor([128, 256]), leading_zero=[False, True], **options)
    close(narrow, tensor([128, 384], dtype=torch.int32))
    close(wide, tensor([0, 128, 384]) * 7168)
    assert gr.splits_to_offsets(tensor([1, 0, 5]), pad_to=4)[0].tolist() == [0, 4, 4, 12]


def test_weights_need_not_have_the_type_of_x(tensor):
    index, weights = tensor([0, 0]), tensor([0.5, 2], requires_grad=True)
    out = gr.scatter(tensor([2, 3], dtype=torch.bfloat16), index, rows=1, weights=weights)
    close(out, tensor([7], dtype=torch.bfloat16))
    close(torch.autograd.grad(out, weights)[0], tensor([2.0, 3.0]))
    close(gr.scatter(tensor([1, 3]), index, rows=1, weights=weights), tensor([6.5]).double())


def test_a_negated_view_keeps_its_sign(tensor):
    assert gr.gather(tensor([1 + 2j]).conj().imag, tensor([0])).tolist() == [-2]


def test_refusals(tensor):
    x, index = tensor([1.0, 2.0]), tensor([0, 1])
    plan = gr.plan(index, 2)
    foreign = plan._replace(order=plan.order.view(torch.uint8 if x.is_cpu else torch.int8))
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
        "dim is 1, but": lambda: gr.scatter(x, index, rows=2, dim=1),
        "only in dimension 0": lambda: gr.gather(x, index[None], elementwise=True),
        "gather picks from is 2": lambda: gr.scatter(x, index, rows=2, gather=gr.plan(index, 3)),
        "x is on": lambda: gr.scatter(x, index.to("meta"), rows=2),
        "another kind of device": lambda: gr.scatter(x, foreign),
        "groups is needed": lambda: gr.softmax(x, index),
        "groups only with an index": lambda: gr.softmax(x, groups=2),
        "only one of": lambda: gr.softmax(x, index, lengths=index),
        "scan does not take the operator mean": lambda: gr.scan(x, "mean"),
        "k is 3": lambda: gr.topk(x, 3),
        "k is 4294967296": lambda: gr.topk(x[:0, None].expand(0, 2), 2**32),
        "heads is 2": lambda: gr.dot(x, x, heads=2),
        "bins is needed": lambda: gr.bincount(index),
        "weights has the shape": lambda: gr.bincount(index, 2, weights=x[:1]),
        "pad_to is 0": lambda: gr.route(index, 2, 0),
        "dtype is torch.int16": lambda: gr.route(index, 2, dtype=torch.int16),
        "align is 0": lambda: gr.splits_to_offsets(index, align=0),
    }
    for message, call in refused.items():
        with pytest.raises(gpureduce.Invalid, match=message):
            call()


def test_bad_data_raises_at_once_on_the_cpu():
    with pytest.raises(gpureduce.BadData, match=r"index\[1\] is 5") as caught:
        gr.scatter(torch.ones(3), torch.tensor([0, 5, 1]), rows=2)
    assert caught.value.fault == ("index", 1, 5, 2)


def test_check_reports_the_first_fault_once(gpu, tensor):
    x = tensor([1.0, 2.0, 3.0], requires_grad=True)
    gr.scatter(x, tensor([0, 5, 1]), "max", rows=2).sum().backward()
    gr.gather(x, tensor([8]))
    with pytest.raises(gpureduce.BadData, match=r"index\[1\] is 5") as caught:
        gr.check()
    assert caught.value.fault == ("index", 1, 5, 2)


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "max", "last", "std", "logsumexp"])
def test_bad_data_trips_no_assertion_on_the_way_back(gpu, op):
    x, weights = (torch.rand(3000, n, device="cuda", requires_grad=True) for n in (8, 2))
    bad = torch.randint(-(2**40), 2**40, (3000,), device="cuda")
    for picks in None, bad:
        factors = None if op == "last" else weights
        gr.scatter(x, bad, op, rows=50, gather=picks, weights=factors).sum().backward()
        gr.segment(x, op, lengths=bad, gather=picks, weights=factors).sum().backward()
        with pytest.raises(gpureduce.BadData, match=r"index\[0\]"):
            gr.check()


def test_work_is_ordered_on_the_current_stream(gpu):
    x = torch.zeros(1000, device="cuda")
    index = torch.zeros(1000, device="cuda", dtype=torch.int32)
    gr.scatter(x, index, rows=1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.fill_(2)
        assert gr.scatter(x, index, rows=1).item() == 2000


@pytest.mark.parametrize(
    ("name", "arguments"), [("graph_network", [[]]), ("mixture_of_experts", [])]
)
def test_an_example_agrees_with_plain_pytorch(name, arguments):
    example = runpy.run_path(str(ROOT / f"client/python/examples/{name}.py"))
    assert example["main"](*arguments) == 0


def test_the_manual(device):
    run_examples("docs/pytorch.md", device=device)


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
