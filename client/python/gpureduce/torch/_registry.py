"""Turns a function that describes a job into a custom operator, torch.ops.gpureduce.*.

PyTorch's dispatcher costs more than a small kernel does, so an eager call on plain tensors goes
around it. Every other call, such as a compiled or traced one, goes through it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._launch import Kernel, Outline, Recipe

_library = torch.library.Library("gpureduce", "DEF")
_PLAIN = (Tensor, torch.nn.Parameter)
_KERNELS_KEPT = 1024


class Gradient(NamedTuple):
    """The two functions of torch.library.register_autograd()."""

    save: Callable[[Any, Sequence[Any], Any], None]
    backward: Callable[..., tuple[Tensor | None, ...]]


def _is_observed(tensors: Sequence[Tensor]) -> bool:
    """Whether a mode, a tracer or a transform such as vmap must see the call."""
    return bool(
        torch.overrides.has_torch_function(tensors)
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def _refuse_tangents(tensors: Sequence[Tensor]) -> None:
    """PyTorch would give a custom operator's result no tangent, which stands for zero."""
    if any(t is not None and forward_ad.unpack_dual(t).tangent is not None for t in tensors):
        raise NotImplementedError(
            "gpureduce.torch has no forward-mode derivatives (jvp, jacfwd, dual tensors);"
            " use backward() or torch.autograd.grad()"
        )


def _refuse_differentiating_transforms(tensors: Sequence[Tensor]) -> None:
    functorch = torch._C._functorch
    kinds = {layer.key().name for layer in functorch.get_interpreter_stack() or ()}
    if kinds & {"Grad", "Jvp"} and any(
        t is not None and t.is_floating_point() and functorch.is_functorch_wrapped_tensor(t)
        for t in tensors
    ):
        raise NotImplementedError(
            "gpureduce.torch does not work under torch.func's grad, vjp, jacrev, jvp, jacfwd or"
            " hessian; use backward() or torch.autograd.grad()"
        )


def define(
    schema: str,
    describe: Callable[..., Recipe],
    pack: Callable[[list[Tensor | None]], Any],
    gradient: Gradient | None = None,
) -> Callable[..., Any]:
    """Registers an operator, and returns a function that calls it the cheapest way.

    The schema has its tensors first. The function takes those as one tuple, and the settings after
    them as another. `describe` takes the schema's arguments, with fake tensors or outlines for the
    tensors. `pack` makes the operator's result of the list of its outputs.
    """
    name, _, signature = schema.partition("(")
    count = signature.partition("->")[0].count("Tensor")

    @functools.lru_cache(_KERNELS_KEPT)
    def kernel_for(settings: tuple[Any, ...], *fields: Any) -> Kernel:
        outlines = [each and Outline(*each) for each in fields]
        return Kernel(describe(*outlines, *settings), outlines)

    def run(tensors: Sequence[Tensor], settings: tuple[Any, ...]) -> Any:
        fields = [None if t is None else (t.dtype, t.shape, t.device) for t in tensors]
        return pack(kernel_for(settings, *fields).launch(tensors))

    def run_dispatched(*inputs: Any) -> Any:
        settings = (tuple(each) if isinstance(each, list) else each for each in inputs[count:])
        return run(inputs[:count], tuple(settings))

    def run_fake(*inputs: Any) -> Any:
        outputs = describe(*inputs).outputs
        return pack([o and inputs[0].new_empty(o.shape, dtype=o.dtype) for o in outputs])

    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, run_dispatched, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gpureduce::{name}", run_fake, lib=_library)
    registered = getattr(torch.ops.gpureduce, name).default
    run_recorded = _differentiable(name, run, gradient) if gradient else None

    def call(tensors: Sequence[Tensor], settings: tuple[Any, ...]) -> Any:
        compiling = torch.compiler.is_compiling()
        observed = compiling or _is_observed(tensors)
        if observed and not compiling:
            _refuse_differentiating_transforms(tensors)
        if forward_ad._current_level >= 0:
            _refuse_tangents(tensors)
        if observed:
            return registered(*tensors, *settings)
        needs_grad = False
        for tensor in tensors:
            if tensor is not None:
                if type(tensor) not in _PLAIN or tensor.is_meta:
                    return registered(*tensors, *settings)
                needs_grad = needs_grad or tensor.requires_grad
        if needs_grad and run_recorded and torch.is_grad_enabled():
            return run_recorded(*tensors, settings)
        return run(tensors, settings)

    return call


def _differentiable(name: str, run: Callable[..., Any], gradient: Gradient) -> Callable[..., Any]:
    """Gives the operator its gradient, and returns the same as an autograd function for `run`.

    Autograd inspects each argument, so that function takes all the settings as one. It shares
    `backward` with the operator, since surplus gradients that are None are ignored.
    """
    save, backward = gradient
    torch.library.register_autograd(
        f"gpureduce::{name}", backward, setup_context=save, lib=_library
    )

    def forward(ctx: Any, *inputs: Any) -> Any:
        tensors, settings = inputs[:-1], inputs[-1]
        output = run(tensors, settings)
        save(ctx, tensors + settings, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(f"Gpureduce{name.title()}", (torch.autograd.Function,), methods)
    apply: Callable[..., Any] = function.apply
    return apply
