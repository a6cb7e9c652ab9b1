"""Telling a kernel that Paddle lacks from a call that it refuses."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def translated(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A floating-point dtype without a kernel is unsupported. Any other is Paddle's refusal."""

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            if any(
                f"Selected wrong DataType `{kind}" in str(error) for kind in ("float", "bfloat")
            ):
                raise NotImplementedError(str(error).partition("\n")[0]) from error
            raise

    return call
