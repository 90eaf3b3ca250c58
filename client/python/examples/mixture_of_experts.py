"""A mixture-of-experts layer: router scores, top-k, route, dispatch and the weighted combine.

Its result and its gradients are checked against plain PyTorch. No size depends on the data, so the
layer never waits for the GPU, and can be compiled or captured whole.
"""

import sys

import torch
from torch import Tensor

import gpureduce.torch as gr

TOKENS, WIDTH, EXPERTS, K = 512, 64, 16, 2
BLOCK = 32  # Each expert's tokens are padded to a multiple of this.


def routed(x: Tensor, scores: Tensor, experts: Tensor) -> Tensor:
    """x is tokens x width, scores is tokens x experts, and experts has a square matrix for each."""
    best, chosen = gr.topk(scores, K)
    gates = gr.softmax(best)
    route = gr.route(chosen, len(experts), pad_to=BLOCK)

    # Position p of `chosen` belongs to token p // K. Padding is -1, and becomes a row of zeros.
    blocks = gr.gather(x, route.order // K, skip_invalid=True).unflatten(0, (-1, BLOCK))

    # A block holds the tokens of one expert. Those past the last offset have none.
    starts = torch.arange(len(blocks), device=x.device) * BLOCK
    owners = torch.searchsorted(route.offsets[1:], starts, right=True)
    outputs = torch.bmm(blocks, gr.gather(experts, owners, skip_invalid=True)).tanh().flatten(0, 1)

    # One job finds each token's K outputs, weights them and adds them up.
    offsets = torch.arange(len(x) + 1, device=x.device) * K
    return gr.segment(outputs, offsets=offsets, gather=route.inverse, weights=gates.flatten())


def plain(x: Tensor, scores: Tensor, experts: Tensor) -> Tensor:
    best, chosen = scores.topk(K)
    gates = best.softmax(1)
    out = torch.zeros_like(x)
    for number, expert in enumerate(experts):
        tokens, ranks = (chosen == number).nonzero(as_tuple=True)
        out.index_add_(0, tokens, (x[tokens] @ expert).tanh() * gates[tokens, ranks, None])
    return out


def main() -> int:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(1)
    x, grad = torch.randn(2, TOKENS, WIDTH, device=device)
    scores = torch.randn(TOKENS, EXPERTS, device=device)
    experts = torch.randn(EXPERTS, WIDTH, WIDTH, device=device) / WIDTH**0.5
    inputs = [each.requires_grad_() for each in (x, scores, experts)]

    outputs = routed(*inputs), plain(*inputs)
    ours, theirs = ([out.detach(), *torch.autograd.grad(out, inputs, grad)] for out in outputs)
    gr.check(device)
    errors = [float((a - b).norm() / b.norm()) for a, b in zip(ours, theirs, strict=True)]
    print(f"{TOKENS} tokens, each sent to {K} of {EXPERTS} experts, on {device}")
    names = "result", "gradient of x", "gradient of the scores", "gradient of the experts"
    for name, error in zip(names, errors, strict=True):
        print(f"The {name} differs from plain PyTorch's by {error:.1e} of its size.")
    return 0 if all(error < 1e-5 for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
