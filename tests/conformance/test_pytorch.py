"""The daemon against PyTorch, wherever both define the same result. Run it under with-daemon.

PyTorch computes on the GPU when the daemon does. For f16 and bf16 it computes in f32 and rounds at
the end, because several of its own kernels round after every step.
"""

import os

import numpy as np
import pytest

import gpureduce

torch = pytest.importorskip("torch")

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int32, torch.int64]
SHAPES = [(16384, 64, 768), (1000, 3, 5000), (70001, 1, 100), (513, 129, 7)]
TORCH_NAMES = {"sum": "sum", "mean": "mean", "prod": "prod", "min": "amin", "max": "amax"}
TOLERANCES = {torch.float32: 2e-5, torch.float64: 1e-12, torch.float16: 2e-3, torch.bfloat16: 1e-2}

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_type = pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
each_shape = pytest.mark.parametrize(("entries", "cols", "groups"), SHAPES)


@pytest.fixture(scope="module")
def client():
    with gpureduce.Client(os.environ["GPUREDUCE_SOCKET"], timeout=60) as connected:
        yield connected


@pytest.fixture(autouse=True)
def seeded_on_the_daemons_device(client):
    device = client.info().backend
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch cannot use the GPU")
    torch.manual_seed(1)
    with torch.device(device):
        yield


def values(dtype, *shape, op="sum"):
    if not dtype.is_floating_point:
        return (2 * torch.randint(-500, 500, shape) + 1).to(dtype)
    return (1 + torch.randn(shape) / 128 if op == "prod" else torch.randn(shape)).to(dtype)


def wide(tensor):
    if not tensor.dtype.is_floating_point:
        return tensor.long()
    return tensor.float() if tensor.element_size() == 2 else tensor


def host(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).cpu().numpy().view(gpureduce.bfloat16)
    return tensor.cpu().numpy()


def agree(ours, theirs, scale=1.0):
    """Floats may differ by tolerance * (|result| + scale), and integers not at all."""
    ours = np.array(ours)
    if ours.dtype == gpureduce.bfloat16:
        got = torch.from_numpy(ours.view(np.int16)).view(torch.bfloat16)
    else:
        got = torch.from_numpy(ours)
    tolerance = TOLERANCES.get(got.dtype, 0)
    torch.testing.assert_close(
        got, theirs.cpu().to(got.dtype), rtol=tolerance, atol=tolerance * scale, equal_nan=True
    )


def offsets_of(index, groups):
    return torch.nn.functional.pad(torch.bincount(index, minlength=groups).cumsum(0), (1, 0))


@each_type
@each_shape
@pytest.mark.parametrize("way", ["plain", "deterministic", "plan", "accumulate"])
def test_index_add(client, dtype, entries, cols, groups, way):
    x, index = values(dtype, entries, cols), torch.randint(groups, (entries,), dtype=torch.int32)
    start = values(dtype, groups, cols) * (way == "accumulate")
    ours = client.scatter(
        host(x),
        client.plan(host(index), groups) if way == "plan" else host(index),
        deterministic=way == "deterministic",
        accumulate=way == "accumulate",
        out=host(start if dtype.is_floating_point else wide(start)).copy(),
    )
    agree(ours, wide(start).index_add(0, index, wide(x)), scale=10)


@each_type
@each_shape
@pytest.mark.parametrize("op", ["mean", "prod", "min", "max"])
def test_scatter_reduce(client, dtype, entries, cols, groups, op):
    x, index = values(dtype, entries, cols, op=op), torch.randint(groups, (entries,))
    source = x.double() if op == "mean" and dtype in INTEGERS else wide(x)
    empty = torch.full((groups, cols), int(op == "prod"), dtype=source.dtype)
    theirs = empty.scatter_reduce(
        0, index[:, None].expand(-1, cols), source, TORCH_NAMES[op], include_self=False
    )
    agree(client.scatter(host(x), host(index), op, rows=groups), theirs)


@each_float
@pytest.mark.parametrize("op", TORCH_NAMES)
def test_segment_reduce(client, dtype, op):
    lengths = torch.randint(1, 200, (300,))
    x = values(dtype, int(lengths.sum()), 17, op=op)
    theirs = torch.segment_reduce(wide(x), op, lengths=lengths)
    agree(client.segment(host(x), op, lengths=host(lengths)), theirs, scale=10)


@each_float
@pytest.mark.parametrize("mode", ["sum", "weighted", "mean", "max"])
def test_embedding_bag(client, dtype, mode):
    table, ids = values(dtype, 5000, 128), torch.randint(5000, (20000,))
    offsets = offsets_of(torch.randint(4000, (20000,)), 4000)
    weights = values(dtype, 20000) if mode == "weighted" else None
    op = "sum" if mode == "weighted" else mode
    theirs = torch.nn.functional.embedding_bag(
        ids,
        wide(table),
        offsets,
        mode=op,
        per_sample_weights=None if weights is None else wide(weights),
        include_last_offset=True,
    )
    ours = client.segment(
        client.to_device(host(table)),
        op,
        offsets=host(offsets),
        gather=host(ids),
        weights=None if weights is None else host(weights),
    )
    agree(ours, theirs)


each_quantised_type = pytest.mark.parametrize(
    ("dtype", "name"), [("int8", "byte"), ("int4", "4bit")]
)


def hard_rows(width):
    """Rows of every size that int4 can hold, narrow ones far from zero, and ones full of ties."""
    shape = (500, width)
    sizes = 10 ** torch.empty(500, 1).uniform_(-44, 4)
    centres = torch.randn(500, 1) * 10 ** torch.empty(500, 1).uniform_(-6, 4)
    narrow = centres + torch.randn(shape) * sizes.clamp(max=1) ** 0.2
    rows = [torch.randn(shape) * sizes, narrow, centres.expand(shape), torch.randint(31, shape) / 2]
    return torch.cat([*rows, torch.zeros(1, width), -torch.zeros(1, width)]).cpu()


@each_quantised_type
@pytest.mark.parametrize("width", [2, 6, 64, 130])
def test_prepack(client, dtype, name, width):
    rows = hard_rows(width)
    # PyTorch leaves open which of two zeros is a row's minimum, so no row may have both.
    rows[:-1] += 0
    table = client.create_table("packed", width=width, dtype=dtype, rows=len(rows))
    table[np.arange(len(rows))] = host(rows)
    with torch.device("cpu"):
        theirs = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(rows)
    np.testing.assert_array_equal(client.get(table, packed=True), host(theirs))


@each_quantised_type
@pytest.mark.parametrize("weighted", [False, True])
def test_quantised_embedding_bag(client, dtype, name, weighted):
    with torch.device("cpu"):
        rows, ids = values(torch.float32, 5000, 72), torch.randint(5000, (20000,))
        offsets = offsets_of(torch.randint(4000, (20000,)), 4000)
        weights = values(torch.float32, 20000) if weighted else None
        packed = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(rows)
        theirs = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")(
            packed, ids, offsets, per_sample_weights=weights, include_last_offset=True
        )
    table = client.put("packed", host(packed), dtype=dtype, packed=True)
    weights = host(weights) if weighted else None
    agree(client.lookup(table, host(ids), host(offsets.diff()[None]), weights=weights), theirs)


@pytest.mark.parametrize("op", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding", [None, 3])
def test_lookup(client, op, padding):
    tables = [values(torch.float32, 50, 128), values(torch.float16, 9, 5)]
    lengths = torch.randint(6, (len(tables), 300))
    ids = [torch.randint(len(t), (int(n.sum()),)) for t, n in zip(tables, lengths, strict=True)]
    theirs = [
        torch.nn.functional.embedding_bag(
            own, wide(table), sizes.cumsum(0) - sizes, mode=op, padding_idx=padding
        )
        for table, own, sizes in zip(tables, ids, lengths, strict=True)
    ]
    named = [client.put(f"table{i}", host(table)) for i, table in enumerate(tables)]
    ours = client.lookup(named, host(torch.cat(ids)), host(lengths), op=op, padding=padding)
    agree(ours, torch.cat(theirs, 1))


@each_type
def test_index_select(client, dtype):
    x, index = values(dtype, 1000, 33), torch.randint(1000, (5000,))
    agree(client.gather(host(x), host(index)), x.index_select(0, index), scale=0)


@each_float
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("op", [*TORCH_NAMES, "argmin", "argmax", "var", "std", "logsumexp"])
@pytest.mark.parametrize("special", [None, float("nan"), float("inf")])
def test_reduce(client, dtype, axis, op, special):
    x = values(dtype, 257, 100, op=op)
    if special is not None:
        x[5, 7] = x[200, 7] = x[5, 90] = special
    source = x.double().flatten() if axis is None else x.double()
    spread = op in ("var", "std")
    theirs = getattr(torch, TORCH_NAMES.get(op, op))(source, dim=axis or 0)
    agree(client.reduce(host(x), op, axis=axis, ddof=int(spread)), theirs, scale=10)


@each_type
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("op", ["sum", "prod", "min", "max"])
def test_scan(client, dtype, axis, op):
    x = values(dtype, 3001, 65, op=op)
    theirs = getattr(torch, "cum" + op)(wide(x), axis)
    theirs = theirs.values if op in ("min", "max") else theirs
    agree(client.scan(host(x), op, axis=axis), theirs, scale=50)


@each_float
def test_softmax(client, dtype):
    x, index = values(dtype, 5000, 8) * 5, torch.randint(20, (5000,))
    theirs = torch.empty_like(wide(x))
    for group in range(20):
        theirs[index == group] = wide(x)[index == group].softmax(0)
    agree(client.softmax(host(x), host(index)), theirs, scale=1e-4)


def test_offsets(client):
    splits = 128 * torch.randint(100, (1000,))
    plain, scaled = client.offsets(host(splits), align=128, strides=[1, 7168], leading_zero=False)
    agree(plain, splits.cumsum(0))
    agree(scaled, splits.cumsum(0) * 7168)


def test_histc(client):
    """On eighths, and bins a quarter wide, the two rules for edges agree."""
    x = (values(torch.float32, 100000) * 16).round() / 8
    agree(client.histogram(host(x), 32, range=(-4, 4)), torch.histc(x, 32, -4, 4))


def test_bincount(client):
    x, weights = torch.randint(3000, (100000,)), values(torch.float64, 100000)
    agree(client.bincount(host(x)), torch.bincount(x))
    agree(client.bincount(host(x), weights=host(weights)), torch.bincount(x, weights))


def graph_edges():
    """Pairs of node numbers from $GPUREDUCE_TEST_EDGES, or a graph with a few large hubs."""
    if path := os.environ.get("GPUREDUCE_TEST_EDGES"):
        return torch.tensor(np.loadtxt(path, dtype=np.int64, usecols=(0, 1), ndmin=2))
    return (torch.rand(20000, 2) ** 4 * 3000).long()


@pytest.mark.parametrize("cols", [1, 16, 1433])
@pytest.mark.parametrize("planned", [False, True])
def test_summing_neighbours(client, cols, planned):
    sources, targets = graph_edges().T.contiguous()
    nodes = int(max(sources.max(), targets.max())) + 1
    x = values(torch.float32, nodes, cols)
    index = client.plan(host(targets), nodes) if planned else host(targets)
    ours = client.scatter(host(x), index, rows=nodes, gather=host(sources))
    agree(ours, torch.zeros_like(x).index_add(0, targets, x[sources]), scale=50)
