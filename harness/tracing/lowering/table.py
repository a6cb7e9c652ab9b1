"""The table of lowerings, by the name of an ATen operator.

A lowering takes those of the operator's arguments that it names, and may also name `result` or
`results` for the types that PyTorch gave. All overloads of an operator share one lowering.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ....spec.calling import call_by_name, parameters
from ..program import TensorType, Value

Function = TypeVar("Function", bound=Callable[..., Any])
TypeOf = Callable[[Value], TensorType]


@dataclass(frozen=True)
class Lowering:
    """The functions here take the operator's arguments by name too, with a type for each tensor.

    One that `moves` only rearranges or converts the elements of `x`. `refuses` gives the reason why
    a call has no formula, if there is one. `ignores` names arguments that a call does not read.
    `limits` gives each index argument the size of what it indexes, or a list of sizes for a list.
    `masks` names an argument in which -inf hides an element.
    """

    function: Callable[..., Any]
    moves: bool = False
    refuses: Callable[..., str | None] | None = None
    ignores: Callable[..., Iterable[str]] | None = None
    limits: Callable[..., Mapping[str, Any]] | None = None
    masks: str | None = None

    def refusal(self, arguments: Mapping[str, Any], type_of: TypeOf) -> str | None:
        return self.refuses and call_by_name(self.refuses, substituted(arguments, type_of))

    def read(self, arguments: Mapping[str, Any], type_of: TypeOf) -> dict[str, Any]:
        """The arguments that the result depends on."""
        ignored = self.ignores and call_by_name(self.ignores, substituted(arguments, type_of))
        named = parameters(self.function)
        return {k: None if k in (ignored or ()) else v for k, v in arguments.items() if k in named}

    def indexed(self, arguments: Mapping[str, Any], type_of: TypeOf) -> list[tuple[Value, int]]:
        """Each index tensor, with the size that its values must stay below."""
        limits = call_by_name(self.limits, substituted(arguments, type_of)) if self.limits else {}
        pairs: list[tuple[Any, int]] = []
        for name, limit in limits.items():
            given = arguments[name]
            pairs += zip(given, limit, strict=False) if type(given) is tuple else [(given, limit)]
        return [(v, limit) for v, limit in pairs if v is not None and type_of(v).dtype != "bool"]


LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str, **traits: Any) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, Lowering(function, **traits)))
        return function

    return enter


def substituted(arguments: Mapping[str, Any], resolve: Callable[[Value], Any]) -> dict[str, Any]:
    """The arguments, with what `resolve` gives in place of each tensor."""

    def resolved(argument: Any) -> Any:
        if isinstance(argument, tuple):
            return tuple(map(resolved, argument))
        return resolve(argument) if isinstance(argument, Value) else argument

    return {name: resolved(argument) for name, argument in arguments.items()}
