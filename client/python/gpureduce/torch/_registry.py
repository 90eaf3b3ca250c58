"""Turns a function that runs a job into a custom operator, torch.ops.gpureduce.*.

PyTorch's dispatcher costs more than a small kernel does, so an eager call on plain tensors goes
around it. Every other call, such as a compiled or traced one, goes through it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad
from torch.compiler import is_compiling

from .._launcher import DISPATCHED, RECORDED, run, way_of

Run = Callable[..., object]
Operator = Callable[..., Any]
Save = Callable[[Any, Sequence[Any], Any], None]
Backward = Callable[..., tuple[Tensor | None, ...]]

_library = torch.library.Library("gpureduce", "DEF")
_functions: dict[str, Operator] = {}
_recorders: dict[str, Operator] = {}  # These also record the call for autograd.


def _refuse_tangents(tensors: Sequence[Tensor]) -> None:
    """PyTorch would give a custom operator's result no tangent, which stands for zero."""
    if any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):
        raise NotImplementedError(
            "gpureduce.torch has no forward-mode derivatives (jvp, jacfwd, dual tensors);"
            " use backward() or torch.autograd.grad()"
        )


def _refuse_differentiating_transforms(tensors: Sequence[Tensor]) -> None:
    functorch = torch._C._functorch
    kinds = {layer.key().name for layer in functorch.get_interpreter_stack() or ()}
    if kinds & {"Grad", "Jvp"} and any(
        t.is_floating_point() and functorch.is_functorch_wrapped_tensor(t) for t in tensors
    ):
        raise NotImplementedError(
            "gpureduce.torch does not work under torch.func's grad, vjp, jacrev, jvp, jacfwd or"
            " hessian; use backward() or torch.autograd.grad()"
        )


def _cheapest_call(name: str, function: Operator) -> Operator:
    registered = getattr(torch.ops.gpureduce, name).default

    def call(*arguments: Any) -> Any:
        if is_compiling():
            return registered(*arguments)
        way = way_of(*arguments)
        if way == DISPATCHED:
            tensors = [each for each in arguments if isinstance(each, Tensor)]
            _refuse_differentiating_transforms(tensors)
            _refuse_tangents(tensors)
            return registered(*arguments)
        if way == RECORDED and name in _recorders:
            return _recorders[name](*arguments)
        return function(run, *arguments)

    return call


def _run_nothing(operation: str, **fields: object) -> None:
    """Stands for the launcher when only the types and shapes of the results are wanted."""


def _for_dispatcher(function: Operator) -> Operator:
    """An empty tensor replaces a result that is None, which vmap and the tracer refuse."""

    def call(*arguments: Any) -> Any:
        results = function(*arguments)
        if not isinstance(results, tuple):
            return results
        first = results[0]
        return tuple(first.new_empty(0, dtype=torch.int64) if r is None else r for r in results)

    return call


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
        _library.impl(name, _for_dispatcher(partial(function, run)), "CompositeExplicitAutograd")
        shapes = _for_dispatcher(fake or partial(function, _run_nothing))
        torch.library.register_fake(f"gpureduce::{name}", shapes, lib=_library)
        return _cheapest_call(name, function)

    return register


def recorder(name: str, forward: Operator, backward: Backward) -> Operator:
    """The apply() of an autograd function, for calls that need not be dispatched."""
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(f"Gpureduce{name.title().replace('_', '')}", (Function,), methods)
    # Each pass goes around a Python method, which only adds support for torch.func and for vjp().
    function._backward_cls.apply = backward
    return super(Function, function).apply  # type: ignore[no-any-return]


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

    _recorders[name] = recorder(name, forward, backward)
