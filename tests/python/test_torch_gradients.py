"""The gradients of gpureduce.torch, against finite differences."""

import functools
import importlib

import pytest

torch = pytest.importorskip("torch")
gr = importlib.import_module("gpureduce.torch")
pytestmark = pytest.mark.usefixtures("device")
close = torch.testing.assert_close
tree_leaves = importlib.import_module("torch.utils._pytree").tree_leaves
_slopes = importlib.import_module("gpureduce.torch._slopes")
TorchDispatchMode = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

WEIGHTED = ["sum", "mean", "min", "max", "prod", "var", "std", "logsumexp"]
OPERATORS = [*WEIGHTED, "first", "last"]


@pytest.fixture
def variable(device):
    return functools.partial(torch.randn, dtype=torch.float64, device=device, requires_grad=True)


def check(function, *inputs, twice=True):
    assert torch.autograd.gradcheck(function, inputs, nondet_tol=1e-10, fast_mode=True)
    if twice:
        assert torch.autograd.gradgradcheck(function, inputs, nondet_tol=1e-10, fast_mode=True)


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize("by", ["index", "plan", "offsets", "lengths"])
@pytest.mark.parametrize("gathered", [False, True])
def test_folds(tensor, variable, monkeypatch, op, by, gathered):
    """Some entries are dropped, one group is empty, and a slice of slopes has three entries."""
    monkeypatch.setattr(_slopes, "_LEAST_SLICE_ELEMENTS", 8)
    index = tensor([2, 0, 9, 2, 3, -1, 0, 3, 2])
    picks = tensor([1, 4, 0, 7, 2, 2, 3, 0, 4]) if gathered else None
    if by == "plan":
        index = gr.plan(index, 4, skip_invalid=True)
        picks = gr.plan(picks, 5, skip_invalid=True) if gathered else None

    def function(x, weights=None):
        options = {"gather": picks, "weights": weights, "skip_invalid": True}
        if by in ("index", "plan"):
            out = gr.scatter(x, index, op, rows=4, **options)
        else:
            groups = tensor([0, 2, 2, 6, 9] if by == "offsets" else [2, 0, 4, 3])
            out = gr.segment(x, op, **{by: groups}, **options)
        return out.nan_to_num(neginf=0)

    x = variable(5 if gathered else 9, 4)
    check(function, x, twice=op not in WEIGHTED)
    if op in WEIGHTED:
        check(function, x.detach(), variable(9), twice=False)
        check(function, x, variable(9, 2))


@pytest.mark.parametrize("op", ["sum", "mean"])
def test_the_shortcut(tensor, variable, op):
    index = tensor([[2], [0], [0], [2]])
    for shape in (4,), (4, 2, 3):
        check(lambda x: gr.scatter(x, index, op, rows=3), variable(shape))


@pytest.mark.parametrize("op", OPERATORS)
def test_elementwise_folds(tensor, variable, op):
    index = tensor([[0, 1], [1, 1], [0, 5], [1, 0], [0, 0]])
    options = {"rows": 2, "elementwise": True, "skip_invalid": True, "ddof": op in ("var", "std")}
    check(lambda x: gr.scatter(x, index, op, **options), variable(5, 2))


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_gradients_of_16_bit_values(device, op, dtype):
    x = (torch.randperm(40, device=device).view(10, 4) / 32 + 0.5).to(getattr(torch, dtype))
    index, picks = torch.arange(12, device=device) % 3, torch.arange(12, device=device) % 10

    def gradient(x):
        out = gr.scatter(x.requires_grad_(), index, op, rows=3, gather=picks)
        return torch.autograd.grad(out.sum(), x)[0]

    close(gradient(x), gradient(x.double()).to(x.dtype), atol=0.02, rtol=0.02)


def test_products_with_zeros(tensor):
    x = tensor([2, 3, 0, 5, 0, 7, 0], dtype=torch.float64, requires_grad=True)
    lengths = tensor([2, 2, 3])
    check(lambda x: gr.segment(x, "prod", lengths=lengths), x, twice=False)
    check(lambda x: gr.scan(x, "prod", lengths=lengths), x, twice=False)
    check(lambda x: gr.scan(x, "prod", reverse=True, exclusive=True), x, twice=False)


def test_a_running_maximum_may_start_at_minus_infinity(tensor):
    x = tensor([-torch.inf, 2.0, 1.0], requires_grad=True)
    assert torch.autograd.grad(gr.scan(x, "max").sum(), x)[0].tolist() == [1, 2, 0]


def test_equal_values_give_std_no_slope(tensor):
    x = tensor([3.0, 3.0, 1.0], requires_grad=True)
    gr.segment(x, "std", lengths=tensor([2, 1, 0])).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


@pytest.mark.parametrize("op", ["sum", "prod", "min", "max"])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("exclusive", [False, True])
def test_scans(tensor, variable, op, reverse, exclusive):
    def function(x, **options):
        return gr.scan(x, op, reverse=reverse, exclusive=exclusive, **options).nan_to_num(0, 0, 0)

    for options in {}, {"dim": 0, "lengths": tensor([3, 0, 2])}, {"dim": 2}:
        check(functools.partial(function, **options), variable(5, 2, 3))


@pytest.mark.parametrize("log", [False, True])
def test_softmax(tensor, variable, log):
    index = tensor([1, 0, 7, 1, 1])
    for options in (
        {"dim": 0},
        {"dim": 1},
        {"lengths": tensor([2, 0, 3])},
        {"index": index, "groups": 3, "skip_invalid": True, "fill": 2},
        {"index": gr.plan(index, 3, skip_invalid=True)},
    ):
        check(functools.partial(gr.softmax, log=log, **options), variable(5, 2, 3))


@pytest.mark.parametrize("heads", [1, 2])
def test_dot(tensor, variable, heads):
    index = tensor([3, 0, 9, 3, 1])
    for left in None, index, gr.plan(index, 5, skip_invalid=True):
        for right in None, index.flip(0):
            options = {"left": left, "right": right, "heads": heads, "skip_invalid": True}
            check(functools.partial(gr.dot, **options), variable(5, 4), variable(5, 2, 2))


def test_selections(tensor, variable):
    index = tensor([3, 0, 9, 3])
    for picks in index, gr.plan(index, 4, skip_invalid=True):
        check(functools.partial(gr.gather, index=picks, skip_invalid=True), variable(4, 2))
    check(
        lambda x: gr.gather(x, index.view(2, 2), elementwise=True, skip_invalid=True),
        variable(4, 2),
    )
    check(lambda weights: gr.bincount(index, 4, weights=weights, skip_invalid=True), variable(4))
    for dim in None, 0, 1, 2:
        check(lambda x, dim=dim: gr.topk(x, 2, dim).values, variable(3, 4, 5))


@pytest.mark.parametrize("op", WEIGHTED)
def test_nothing_has_a_row_for_each_edge(device, monkeypatch, op):
    """The slices of slopes are run in the open here, so that their temporaries are seen too."""

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args, kwargs=None):
            if operator is torch.ops.gpureduce.fold_slopes.default:
                with self:
                    return operator.redispatch(cpu_or_cuda, *args)
            result = operator(*args, **kwargs or {})
            sizes.extend(each.numel() for each in tree_leaves(result) if torch.is_tensor(each))
            return result

    monkeypatch.setattr(_slopes, "_LEAST_SLICE_ELEMENTS", 8000)
    edges, nodes, width, sizes = 2000, 20, 32, []
    h, scores = (
        torch.rand(s, device=device, requires_grad=True) for s in ((nodes, width), (edges, 2))
    )
    source, target = torch.randint(nodes, (2, edges), device=device)
    cpu_or_cuda = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, device.upper()))
    with Sizes():
        weights = gr.softmax(scores + gr.dot(h, h, source, target, 2), target, groups=nodes)
        gr.scatter(h, target, op, rows=nodes, gather=source, weights=weights).sum().backward()
    assert edges <= max(sizes) < edges * width / 4


@pytest.mark.parametrize("op", ["sum", "mean", "max", "prod", "logsumexp"])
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
