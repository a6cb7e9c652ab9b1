"""`jax.jit`, in a form that keeps a function's type."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(*static: str) -> Callable[[Function], Function]:
    def compiled(function: Function) -> Function:
        return cast(Function, jax.jit(function, static_argnames=static))

    return compiled
