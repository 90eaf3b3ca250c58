"""Trains two graph networks with plain PyTorch and with gpureduce, and compares their losses.

Usage: graph_network.py [EDGES]

One network is convolutional, and the other has attention with several heads. EDGES has a pair of
node numbers on each line. It defaults to $GPUREDUCE_TEST_EDGES, and then to a generated graph.
Features and labels are random. `tests/bench/run.py pytorch` times the same steps.
"""

import os
import sys
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

import gpureduce.torch as gr

FEATURES, HIDDEN, HEADS, CLASSES = 128, 128, 8, 7
STEPS = 30
TOLERANCE = 1e-3


class PlainGraph:
    """What a layer does with the edges, in plain PyTorch."""

    def __init__(self, source: Tensor, target: Tensor, nodes: int) -> None:
        self.source, self.target, self.nodes = source, target, nodes
        degree = torch.bincount(target, minlength=nodes).float()
        self.norm = (degree[source] * degree[target]).rsqrt()[:, None]

    def of_ends(self, of_source: Tensor, of_target: Tensor) -> Tensor:
        """The sum of a value at each end of every edge."""
        return of_source.index_select(0, self.source) + of_target.index_select(0, self.target)

    def softmax(self, scores: Tensor) -> Tensor:
        """Normalises the scores of the edges that share a target."""
        zeros = scores.new_zeros(self.nodes, scores.shape[1])
        spread = self.target[:, None].expand_as(scores)
        greatest = zeros.scatter_reduce(0, spread, scores.detach(), "amax", include_self=False)
        powers = (scores - greatest.index_select(0, self.target)).exp()
        return powers / zeros.index_add(0, self.target, powers).index_select(0, self.target)

    def propagate(self, h: Tensor, weights: Tensor) -> Tensor:
        """Sums h over each node's neighbours. h is nodes x heads x columns."""
        messages = h.index_select(0, self.source) * weights[:, :, None]
        return torch.zeros_like(h).index_add_(0, self.target, messages)


class FusedGraph(PlainGraph):
    """The same with gpureduce. Both ends of the edges are sorted once, for all the steps."""

    def __init__(self, source: Tensor, target: Tensor, nodes: int) -> None:
        super().__init__(source, target, nodes)
        self.sources, self.targets = gr.plan(source, nodes), gr.plan(target, nodes)

    def of_ends(self, of_source: Tensor, of_target: Tensor) -> Tensor:
        return gr.gather(of_source, self.sources) + gr.gather(of_target, self.targets)

    def softmax(self, scores: Tensor) -> Tensor:
        return gr.softmax(scores, self.targets)

    def propagate(self, h: Tensor, weights: Tensor) -> Tensor:
        return gr.scatter(h, self.targets, gather=self.sources, weights=weights)


class Convolution(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, x: Tensor, graph: PlainGraph) -> Tensor:
        return graph.propagate(self.linear(x)[:, None], graph.norm).flatten(1)


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.of_source, self.of_target = nn.Linear(inputs, heads), nn.Linear(inputs, heads)

    def forward(self, x: Tensor, graph: PlainGraph) -> Tensor:
        scores = nn.functional.leaky_relu(graph.of_ends(self.of_source(x), self.of_target(x)), 0.2)
        h = self.linear(x).unflatten(1, (scores.shape[1], -1))
        return graph.propagate(h, graph.softmax(scores)).flatten(1)


def with_loops(pairs: Tensor, nodes: int) -> tuple[Tensor, Tensor, int]:
    """Sources, targets and the number of nodes, after every node has got an edge to itself."""
    loops = torch.arange(nodes, device=pairs.device)
    return torch.cat([pairs[:, 0], loops]), torch.cat([pairs[:, 1], loops]), nodes


def read_graph(path: str | None, device: str) -> tuple[Tensor, Tensor, int]:
    if path:
        pairs = np.loadtxt(path, dtype=np.int64, usecols=(0, 1), ndmin=2)
    else:
        pairs = (500 * np.random.default_rng(1).random((2000, 2)) ** 2).astype(np.int64)
    nodes, numbered = np.unique(pairs, return_inverse=True)
    return with_loops(torch.tensor(numbered, device=device).view(-1, 2), len(nodes))


def trainer(layer: type[nn.Module], graph: PlainGraph) -> Callable[[], Tensor]:
    """A function that takes one step and returns the loss. Every trainer starts alike."""
    device = graph.source.device
    torch.manual_seed(1)
    features = torch.randn(graph.nodes, FEATURES, device=device)
    labels = (features[:, :CLASSES] + torch.randn(graph.nodes, CLASSES, device=device)).argmax(1)
    first, second = layer(FEATURES, HIDDEN, HEADS).to(device), layer(HIDDEN, CLASSES, 1).to(device)
    optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.2, momentum=0.9)

    def step() -> Tensor:
        optimizer.zero_grad()
        hidden = first(features, graph).relu()
        loss = nn.functional.cross_entropy(second(hidden, graph), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def losses(step: Callable[[], Tensor]) -> Tensor:
    return torch.stack([step() for _ in range(STEPS)])


def main(arguments: list[str]) -> int:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    edges = read_graph(
        arguments[0] if arguments else os.environ.get("GPUREDUCE_TEST_EDGES"), device
    )
    print(f"{edges[2]} nodes and {len(edges[0])} edges on {device}")
    agree = True
    for layer in Convolution, Attention:
        plain, fused = (losses(trainer(layer, graph(*edges))) for graph in (PlainGraph, FusedGraph))
        gr.check(device)
        worst = float((fused / plain - 1).abs().max())
        print(
            f"{layer.__name__}: the loss goes from {fused[0]:.6f} to {fused[-1]:.6f} in {STEPS}"
            f" steps, and differs from plain PyTorch's by at most {worst:.1e} of its size."
        )
        agree = agree and worst < TOLERANCE and bool(fused[-1] < fused[0])
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
