"""gpureduce.torch_scatter against the real package, which runs on the CPU, and its differences."""

import importlib
import inspect
import math
import subprocess
import sys

import pytest

import gpureduce

torch = pytest.importorskip("torch")
ours = importlib.import_module("gpureduce.torch_scatter")
pytestmark = pytest.mark.usefixtures("device")
close = torch.testing.assert_close

GROUPS = 5
DTYPES = [torch.float64, torch.float32, torch.int32, torch.int64, torch.uint8]
# The shape of src, that of the index, and the dimension.
LAYOUTS = [
    ((9,), (9,), -1),
    ((9, 3), (9,), 0),
    ((9, 3), (9, 1), 0),
    ((9, 3), (9, 3), 0),
    ((2, 9), (9,), -1),
    ((2, 9, 3), (9,), 1),
    ((2, 9, 3), (1, 9), 1),
    ((2, 9, 3), (2, 9), -2),
    ((2, 3, 9), (2, 1, 9), 2),
    ((0, 3), (0,), 0),
]
# The shape of src, and the dimensions of the index or the pointers that come before their last.
SEGMENT_LAYOUTS = [((9,), ()), ((9, 3), ()), ((2, 9, 3), (1,)), ((2, 9), (2,)), ((2, 3, 9), (2, 3))]


@pytest.fixture
def real(device):
    """A GPU is compared with our results on the CPU, since its host may lack the real package."""
    return pytest.importorskip("torch_scatter") if device == "cpu" else ours


def values(shape, dtype):
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype)
    return torch.randint(-9 if dtype.is_signed else 1, 10, shape, dtype=dtype)


def outcome(package, name, device, src, *arguments, out=None, **options):
    """A function's results, what it leaves in `out`, and the gradient of src if that is f64."""
    src = src.to(device, copy=True).requires_grad_(src.dtype == torch.float64 and out is None)
    if out is not None:
        options["out"] = out = out.to(device, copy=True)
    results = getattr(package, name)(src, *(each.to(device) for each in arguments), **options)
    results = list(results) if isinstance(results, tuple) else [results]
    assert all(each.is_contiguous() for each in results)
    if src.requires_grad and src.numel():
        grad = torch.arange(results[0].numel()).view(results[0].shape).cos().to(src)
        results += torch.autograd.grad(results[0], src, grad)
    keeps_out = out is not None and name != "scatter_std"  # The real one leaves a sum there.
    return [each.detach().cpu() for each in ([*results, out] if keeps_out else results)]


@pytest.fixture
def compare(real, device):
    def both(name, *arguments, **options):
        wanted = outcome(real, name, "cpu", *arguments, **options)
        close(outcome(ours, name, device, *arguments, **options), wanted)
        return wanted[0]

    return both


def test_every_function_has_its_parameters():
    real = pytest.importorskip("torch_scatter")

    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert set(ours.__all__) == set(real.__all__) - {"torch_scatter", "__version__"}
    for name in ours.__all__:
        assert parameters(getattr(ours, name)) == parameters(getattr(real, name))


@pytest.mark.parametrize("op", ["sum", "mul", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_scatter(compare, op, dtype):
    for shape, index_shape, dim in LAYOUTS:
        src, index = values(shape, dtype), torch.randint(GROUPS, index_shape)
        compare("scatter", src, index, dim=dim, reduce=op)
        if not src.numel() and op == "mul":
            continue  # The real package gives zeros here, though an empty product is one.
        result = compare(f"scatter_{op}", src, index, dim=dim, dim_size=GROUPS + 1)
        if src.numel():
            compare(f"scatter_{op}", src, index, dim=dim, out=values(result.shape, dtype))


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_segment_coo(compare, real, device, op, dtype):
    """The real one has no gradient for an index that broadcasts, and misreads a batch in `out`.

    Those are compared with the real scatter, whose documented meaning is the same.
    """
    for shape, batch in SEGMENT_LAYOUTS:
        src, index = values(shape, dtype), torch.randint(GROUPS, (*batch, 9)).sort().values
        plain = src.float() if dtype == torch.float64 and batch == (1,) else src
        compare("segment_coo", plain, index, reduce=op)
        out = values(compare(f"segment_{op}_coo", plain, index, dim_size=GROUPS).shape, dtype)
        if op == "mean" and not dtype.is_floating_point:  # The two round differently.
            src, out = src.abs(), out.abs()
        wanted = outcome(real, f"scatter_{op}", "cpu", src, index, dim=len(batch), out=out)
        close(outcome(ours, f"segment_{op}_coo", device, src, index, out=out), wanted)


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_segment_csr(compare, op, dtype):
    """The real one has a gradient only if the pointers cover all of src."""
    for shape, batch in SEGMENT_LAYOUTS:
        src, indptr = values(shape, dtype), torch.randint(10, (*batch, GROUPS)).sort().values
        compare("segment_csr", src.float() if dtype == torch.float64 else src, indptr, reduce=op)
        indptr[..., 0], indptr[..., -1] = 0, 9
        result = compare(f"segment_{op}_csr", src, indptr)
        compare(f"segment_{op}_csr", src, indptr, out=values(result.shape, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_gathers(compare, dtype):
    for shape, batch in SEGMENT_LAYOUTS:
        src, rows = values(shape, dtype), shape[: len(batch)]
        index = torch.randint(9, (*rows, 12)).sort().values
        result = compare("gather_coo", src, index)
        compare("gather_coo", src, index, out=values(result.shape, dtype))
        indptr = torch.randint(13, (*batch, 10)).sort().values
        compare("gather_csr", src, indptr, out=values(result.shape, dtype))
        indptr[..., 0], indptr[..., -1] = 0, 12
        compare("gather_csr", src, indptr)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "std"])
def test_composites(compare, name):
    for shape, index_shape, dim in LAYOUTS[:-1]:
        # Each group is empty or has several entries, for else the real std has no gradient.
        index = torch.stack([torch.randperm(9) for _ in range(math.prod(index_shape) // 9)]) % 3 * 2
        index = index.T if index_shape == (9, 3) else index.view(index_shape)
        src = values(shape, torch.float64)
        result = compare(f"scatter_{name}", src, index, dim=dim, dim_size=GROUPS + 1)
        if name == "std":
            compare("scatter_std", src, index, dim=dim, unbiased=False)
            compare("scatter_std", src, index, dim=dim, out=result + 1)


@pytest.mark.parametrize("index", [[0, 0, 1, 1], [[0, 0, 1, 1], [0, 1, 0, 1]]])
def test_masked_values(compare, index):
    src = torch.tensor([[-math.inf, -math.inf, 1, -math.inf]] * 2)
    compare("scatter_log_softmax", src, torch.tensor(index))
    compare("scatter_logsumexp", src, torch.tensor(index))


def test_the_listed_differences(tensor):
    index, src = tensor([0, 0, 2]), tensor([0.0, 3.0, -math.inf], requires_grad=True)
    close(ours.scatter_max(src, index), (tensor([3, 0, -math.inf]), tensor([1, 3, 2])))
    assert ours.scatter_min(tensor([1, math.nan, 2]), index)[1].tolist() == [1, 3, 2]
    assert torch.autograd.grad(ours.scatter_mul(src, index)[0], src)[0][:2].tolist() == [3, 0]
    held = ours.scatter_logsumexp(src.detach(), index, out=tensor([0.0, 5.0, 7.0]))
    close(held, tensor([math.log(2 + math.exp(3)), 5, 7]))
    assert ours.segment_min_coo(src.detach(), index, out=-held)[1].tolist() == [3, 3, 2]
    halves = torch.ones(3000, dtype=torch.float16, device=src.device)
    assert ours.scatter_sum(halves, torch.zeros_like(halves).int()).tolist() == [3000]
    assert ours.scatter_mean(100 * halves, (halves - 1).int(), out=halves[:1] * 0).item() == 100


def test_out_passes_gradients_on(tensor):
    src, start = tensor([1.0, 5.0], requires_grad=True), tensor([2.0, 2.0], requires_grad=True)
    ours.scatter_max(src, tensor([0, 1]), out=start.clone())[0].sum().backward()
    assert (src.grad.tolist(), start.grad.tolist()) == ([0, 1], [1, 0])


def test_a_softmax_may_be_changed_in_place(tensor):
    src = tensor([0.0, 0.0], requires_grad=True)
    ours.scatter_softmax(src, tensor([0, 0])).mul_(tensor([4, 0])).sum().backward()
    assert src.grad.tolist() == [1, -1]


def test_compiled_pointers_are_still_checked(device, tensor):
    compiled = torch.compile(ours.gather_csr, fullgraph=True, backend="aot_eager")
    with pytest.raises(gpureduce.BadData, match="is 9"):
        compiled(tensor([1.0, 2.0]), tensor([0, 9, 4]), tensor([0.0] * 4))
        gpureduce.torch.check(device)


def test_refusals(tensor):
    src, index = tensor([1.0, 2.0]), tensor([0, 1])
    refused = {
        "reduce is 'prod'": lambda: ours.scatter(src, index, reduce="prod"),
        "reduce is 'mul'": lambda: ours.segment_csr(src, index, reduce="mul"),
        "does not broadcast": lambda: ours.scatter(src, tensor([0, 1, 1])),
        "dim is 1": lambda: ours.scatter(src, index, 1),
        "dim_size is -1": lambda: ours.scatter(src, index, dim_size=-1),
        "out is torch.int64": lambda: ours.scatter(src, index, out=index.clone()),
        "needs floats": lambda: ours.scatter_softmax(index, index),
        "indptr has 2 pointers": lambda: ours.gather_csr(src, index),
    }
    for message, call in refused.items():
        with pytest.raises(gpureduce.Invalid, match=message):
            call()


def test_bad_data_raises_without_a_check(device, tensor):
    """On the CPU the call itself raises, and on a GPU one that comes after the job has run."""
    src, good = tensor([1.0, 2.0]), tensor([0, 1])
    for message, call in {
        r"index\[1\] is 7": lambda: ours.scatter_max(src, tensor([0, 7]), dim_size=2),
        r"index\[0\] is -1": lambda: ours.gather_coo(src, tensor([-1, 0])),
        "is 3, but the offsets must end at 2": lambda: ours.segment_csr(src, tensor([0, 3])),
        "is 1, but the offset before it is 2": lambda: ours.gather_csr(
            src, tensor([0, 2, 1]), src.repeat(2)
        ),
    }.items():
        with pytest.raises(gpureduce.BadData, match=message):
            call()
            src.tolist()
            ours.scatter_sum(src, good, dim_size=2)
        assert ours.scatter_sum(src, good).tolist() == [1, 2]


def test_a_pending_fault_is_reported_at_exit(gpu):
    program = (
        "import torch, gpureduce.torch_scatter as torch_scatter\n"
        "index = torch.tensor([0, 7], device='cuda')\n"
        "torch_scatter.scatter(index.float(), index, dim_size=2)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert "a result on cuda:0 was wrong: index[1] is 7" in done.stderr


@pytest.mark.parametrize("sizes", [[12], [12, 31]])
def test_a_given_size_compiles_to_one_graph(device, sizes):
    def model(src, index, indptr):
        rows = len(indptr) - 1
        weights = ours.scatter_softmax(src, index, 0, rows)
        return (
            ours.scatter_mean(src * weights, index, 0, dim_size=rows)
            + ours.scatter_max(src, index[:, None].expand_as(src), 0, dim_size=rows)[0]
            + ours.scatter_std(src.T, index, dim_size=rows).T
            + ours.segment_max_csr(ours.gather_coo(src, index), indptr)[0]
            + ours.segment_min_csr(src.T, indptr[None])[0].T
        )

    compiled = torch.compile(model, fullgraph=True, dynamic=len(sizes) > 1, backend="aot_eager")
    for size in sizes:
        src = torch.randn(size, 3, device=device, requires_grad=True)
        inputs = src, torch.randint(4, (size,), device=device), torch.arange(5, device=device) * 2
        got, wanted = compiled(*inputs), model(*inputs)
        close(got, wanted)
        close(*(torch.autograd.grad(each.square().sum(), src) for each in (got, wanted)))


def test_gradients_where_the_real_package_has_none(device, tensor):
    src = torch.randn(2, 5, 3, dtype=torch.float64, device=device, requires_grad=True)
    for function in (
        lambda src: ours.segment_mean_coo(src, tensor([[0, 0, 1, 3, 3]])),
        lambda src: ours.segment_mean_csr(src, tensor([[1, 1, 4], [0, 2, 3]])),
    ):
        assert torch.autograd.gradcheck(function, (src,), nondet_tol=1e-10, fast_mode=True)
