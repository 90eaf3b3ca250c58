"""Lets a call of several steps be written once, for the blocking and the awaitable client."""

import functools
import itertools
import operator
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_START = operator.methodcaller("send", None)


def blocking(
    steps: Callable[Arguments, Coroutine[Any, Any, Result]],
) -> Callable[Arguments, Result]:
    """Makes a plain function of a coroutine that awaits only a `Client`, and so never suspends."""

    @functools.wraps(steps)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        # Built-ins both make the coroutine and start it. An interrupt between those two steps would
        # leave a warning that it was never awaited.
        made = itertools.starmap(functools.partial(steps, **keywords), [arguments])
        try:
            next(map(_START, made))
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        raise AssertionError("a blocking call was suspended")

    return call
