"""Turns a function that runs a job into a custom operator, torch.ops.gpureduce.*.

PyTorch's dispatcher costs more than a small kernel does, so an eager call on plain tensors goes
around it. Every other call, such as a compiled or traced one, goes through it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _has_torch_function,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from .._launcher import run

Run = Callable[..., None]
Operator = Callable[..., Any]
Save = Callable[[Any, Sequence[Any], Any], None]
Backward = Callable[..., tuple[Tensor | None, ...]]

_library = torch.library.Library("gpureduce", "DEF")
_PLAIN = frozenset((Tensor, torch.nn.Parameter))
_functions: dict[str, Operator] = {}
_recorders: dict[str, Operator] = {}  # These also record the call for autograd.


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


def _tensors_of(schema: str) -> Callable[[Sequence[Any]], Sequence[Tensor]]:
    """A function that picks the tensors out of an operator's arguments."""
    parameters = schema.partition("(")[2].partition(")")[0].split(", ")
    places = [place for place, each in enumerate(parameters) if each.startswith("Tensor")]
    return itemgetter(*places) if len(places) > 1 else itemgetter(slice(1))


def _cheapest_call(name: str, schema: str, function: Operator) -> Operator:
    registered = getattr(torch.ops.gpureduce, name).default
    tensors_of = _tensors_of(schema)

    def call(*arguments: Any) -> Any:
        if is_compiling():
            return registered(*arguments)
        tensors = tensors_of(arguments)
        if (
            _has_torch_function(tensors)
            or _len_torch_dispatch_stack()
            or _are_functorch_transforms_active()
            or _is_tracing()
            or forward_ad._current_level >= 0
        ):
            _refuse_differentiating_transforms(tensors)
            _refuse_tangents(tensors)
            return registered(*arguments)
        needs_grad = False
        for tensor in tensors:
            if tensor is not None:
                if type(tensor) not in _PLAIN:
                    return registered(*arguments)
                needs_grad = needs_grad or tensor.requires_grad
        if needs_grad and name in _recorders and torch.is_grad_enabled():
            return _recorders[name](*arguments)
        return function(run, *arguments)

    return call


def _run_nothing(operation: str, **fields: object) -> None:
    """Stands for the launcher when only the types and shapes of the results are wanted."""


def define(schema: str, fake: Operator | None = None) -> Callable[[Operator], Operator]:
    """Registers the decorated function, and replaces it with one that calls it the cheapest way.

    The function takes the launcher's run() and then the schema's arguments. It allocates its
    outputs, so with a run() that does nothing it is also its own fake implementation. A caller
    gives every argument, by position.
    """
    name = schema.partition("(")[0]

    def register(function: Operator) -> Operator:
        _functions[name] = function
        _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        _library.impl(name, partial(function, run), "CompositeExplicitAutograd")
        shapes = fake or partial(function, _run_nothing)
        torch.library.register_fake(f"gpureduce::{name}", shapes, lib=_library)
        return _cheapest_call(name, schema, function)

    return register


def differentiate(name: str, save: Save, backward: Backward) -> None:
    """Gives an operator its gradient, by the two functions of torch.library.register_autograd()."""
    torch.library.register_autograd(
        f"gpureduce::{name}", backward, setup_context=save, lib=_library
    )
    function = _functions[name]

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = function(run, *arguments)
        save(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    recorder: Any = type(f"Gpureduce{name.title()}", (torch.autograd.Function,), methods)
    # Function.apply() only adds the handling of torch.func's transforms, which never come here.
    _recorders[name] = super(torch.autograd.Function, recorder).apply
