"""Calls to the functions in a declaration, which name just the values that they need."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")

# A number, the name of a dimension or an attribute, or a function of dimensions and attributes.
Quantity = float | str | Callable[..., Any] | None


@cache
def parameters(function: Callable[..., object]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def call_by_name(function: Callable[..., Result], offered: Mapping[str, Any]) -> Result:
    """Call `function` with just those of the offered values that it names."""
    return function(**{name: offered[name] for name in parameters(function) if name in offered})


def names_in(quantity: Quantity) -> tuple[str, ...]:
    """The dimensions, attributes and inputs on which a quantity depends."""
    if isinstance(quantity, str):
        return (quantity,)
    return parameters(quantity) if callable(quantity) else ()


def described(quantity: Quantity) -> str:
    """A quantity in a few characters. Of a function, only what it depends on can be told."""
    if callable(quantity):
        return f"f({', '.join(parameters(quantity))})"
    return f"{quantity:g}" if isinstance(quantity, float) else str(quantity)


def evaluate(quantity: Quantity, known: Mapping[str, Any]) -> Any:
    """A quantity's value in one call, or None if it depends on something that the call lacks."""
    if any(name not in known for name in names_in(quantity)):
        return None
    if isinstance(quantity, str):
        return known[quantity]
    return call_by_name(quantity, known) if callable(quantity) else quantity
