"""Trains a two-layer graph convolutional network three ways, and compares losses and step times.

Usage: graph_network.py [EDGES]

EDGES has a pair of node numbers on each line. It defaults to $GPUREDUCE_TEST_EDGES, and then to a
generated graph. Features and labels are random.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

import gpureduce.torch as gr

FEATURES, HIDDEN, CLASSES = 256, 64, 7
STEPS = 30
TOLERANCE = 1e-3

Aggregate = Callable[[Tensor], Tensor]
Step = Callable[[], Tensor]


def read_graph(path: str | None, device: str) -> tuple[Tensor, Tensor, int]:
    """Sources, targets and the number of nodes. Every node gets an edge to itself."""
    if path:
        pairs = np.loadtxt(path, dtype=np.int64, usecols=(0, 1), ndmin=2)
    else:
        pairs = (3000 * np.random.default_rng(1).random((12000, 2)) ** 2).astype(np.int64)
    nodes, numbered = np.unique(pairs, return_inverse=True)
    loops = np.arange(len(nodes)).repeat(2)
    edges = torch.tensor(np.concatenate([numbered.ravel(), loops]), device=device).view(-1, 2)
    return edges[:, 0].contiguous(), edges[:, 1].contiguous(), len(nodes)


def aggregations(source: Tensor, target: Tensor, nodes: int) -> dict[str, Aggregate]:
    """Ways to sum each node's neighbours, weighted by their degrees."""
    degree = torch.bincount(target, minlength=nodes).float()
    weights = (degree[source] * degree[target]).rsqrt()
    plan = gr.plan(target, nodes)

    def messages(h: Tensor) -> Tensor:
        return h.index_select(0, source) * weights[:, None]

    return {
        "index_add_": lambda h: torch.zeros_like(h).index_add_(0, target, messages(h)),
        "gpureduce index_add": lambda h: gr.index_add(torch.zeros_like(h), 0, target, messages(h)),
        "gpureduce scatter": lambda h: gr.scatter(h, plan, gather=source, weights=weights),
    }


def trainer(aggregate: Aggregate, nodes: int, device: str) -> Step:
    """A function that takes one step and returns the loss. Every trainer starts alike."""
    torch.manual_seed(1)
    features = torch.randn(nodes, FEATURES, device=device)
    labels = torch.randint(CLASSES, (nodes,), device=device)
    first = torch.nn.Linear(FEATURES, HIDDEN, device=device)
    second = torch.nn.Linear(HIDDEN, CLASSES, device=device)
    optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.2, momentum=0.9)

    def step() -> Tensor:
        optimizer.zero_grad()
        hidden = aggregate(first(features)).relu()
        loss = torch.nn.functional.cross_entropy(aggregate(second(hidden)), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def train(ways: dict[str, Aggregate], nodes: int, device: str) -> dict[str, list[float]]:
    steps = {name: trainer(aggregate, nodes, device) for name, aggregate in ways.items()}
    losses = {name: [step().item() for _ in range(STEPS)] for name, step in steps.items()}
    gr.check(device)
    return losses


def microseconds(steps: Sequence[Callable[[], object]]) -> list[float]:
    """Each one's median time. They take turns, so that a change in the host's load hits all."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(25):
        for step, samples in zip(steps, times, strict=True):
            torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(20):
                step()
            torch.cuda.synchronize()
            samples.append((time.perf_counter() - began) / 20 * 1e6)
    return [statistics.median(samples) for samples in times]


def captured(step: Step) -> Callable[[], object]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    replay: Callable[[], object] = graph.replay
    return replay


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("this example needs a GPU")
    path = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("GPUREDUCE_TEST_EDGES")
    source, target, nodes = read_graph(path, "cuda")
    print(f"{nodes} nodes and {len(source)} edges on {torch.cuda.get_device_name()}")
    ways = aggregations(source, target, nodes)
    losses = train(ways, nodes, "cuda")
    steps = [trainer(aggregate, nodes, "cuda") for aggregate in ways.values()]
    eager = microseconds(steps)
    graphed = microseconds([captured(step) for step in steps])
    print(f"{'':20} {'first loss':>11} {'last loss':>11} {'eager µs':>9} {'graph µs':>9}")
    for (name, loss), *times in zip(losses.items(), eager, graphed, strict=True):
        print(f"{name:20} {loss[0]:11.6f} {loss[-1]:11.6f}", *(f"{each:9.0f}" for each in times))
    gr.check()
    worst = np.abs(np.array(list(losses.values())) / losses["index_add_"] - 1).max()
    print(f"The losses of {STEPS} steps differ by at most {worst:.1e} of their size.")
    return 0 if worst < TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
