"""gpureduce.torch.geometric against PyTorch Geometric's own aggregations, in its layers."""

import importlib

import pytest

import gpureduce

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")
Aggregation = importlib.import_module("gpureduce.torch.geometric").Aggregation
pytestmark = pytest.mark.usefixtures("device")

NODES = 12


@pytest.mark.parametrize("name", ["sum", "add", "mean", "min", "max", "mul", "var", "std"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_layer_gives_the_same_results_and_gradients(device, name, is_sorted):
    """Sorted edges reach the aggregation with pointers, and in a subclass of Tensor."""
    x = torch.randn(NODES, 5, dtype=torch.float64, device=device, requires_grad=True)
    edges = torch.randint(NODES - 1, (2, 40), device=device)
    if is_sorted:
        edges = pyg.EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0].fill_cache_()

    def outcome(aggregation):
        torch.manual_seed(1)
        out = pyg.nn.SAGEConv(5, 3, aggr=aggregation).to(x)(x, edges)
        return out, torch.autograd.grad(out.square().sum(), x)

    torch.testing.assert_close(outcome(Aggregation(name)), outcome(name))


def test_it_is_called_as_any_other_aggregation(tensor):
    x, mean = tensor([[[1.0], [3.0], [8.0]]]), Aggregation("mean")
    assert mean(x, tensor([1, 1, 0])).tolist() == [[[8], [2]]]
    assert mean(x, ptr=tensor([0, 2, 3])).tolist() == [[[2], [8]]]
    assert mean(x.int(), ptr=tensor([1, 3])).tolist() == [[[5.5]]]
    assert mean(x, dim=1).tolist() == [[[4]]]
    assert repr(mean) == "Aggregation('mean')"
    with pytest.raises(gpureduce.Invalid, match="name is 'median'"):
        Aggregation("median")


def test_bad_data_raises_without_a_check(tensor):
    x = tensor([[1.0], [3.0]])
    with pytest.raises(gpureduce.BadData, match=r"index\[1\] is 5"):
        Aggregation()(x, tensor([0, 5]), dim_size=2).tolist()
        Aggregation()(x, tensor([0, 1]), dim_size=2)
