"""Lets a call of several steps be written once, for the blocking and the awaitable client."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def blocking(
    steps: Callable[Arguments, Coroutine[Any, Any, Result]],
) -> Callable[Arguments, Result]:
    """Makes a plain function of a coroutine that awaits only a `Client`, and so never suspends."""

    @functools.wraps(steps)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            steps(*arguments, **keywords).send(None)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        raise AssertionError("a blocking call was suspended")

    return call
