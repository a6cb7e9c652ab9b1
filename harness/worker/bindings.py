"""Checking one function's signature against an operator, and calling it by those names."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...reports.results import Function
from ...spec import Operator
from ..model.case import OUT_GRAD
from ..model.errors import UsageError, nearest
from ..model.protocol import Role

SUFFIXES: dict[Role, str] = {"forward": "", "gradient": "_grad", "shape": "_shape", "in_place": "_"}


@dataclass(frozen=True)
class Binding:
    """A plug-in's function. `positional` of its parameters cannot be passed by name.

    `extras` are parameters of its own, which the operator lacks and which keep their defaults.
    """

    callable: Callable[..., Any]
    function: Function
    positional: int = 0
    extras: tuple[str, ...] = ()

    def names(self, name: str) -> bool:
        return name in self.function.parameters.values()

    def buffers(self, op: Operator) -> list[str]:
        """The outputs that a forward function takes, in order to write them."""
        return [output.name for output in op.outputs if self.names(output.name)]

    def gradient_buffers(self, op: Operator) -> list[str]:
        """The inputs for whose gradients a gradient function takes a buffer."""
        return [name for name in op.differentiable if self.names(f"{name}_grad")]

    def allocating(self, op: Operator) -> "Binding | None":
        """A forward function as called without its output buffers. None if it needs them."""
        declared, buffers = inspect.signature(self.callable).parameters, self.buffers(op)
        own = self.function.parameters
        if any(declared[name].default is not None for name in own if own[name] in buffers):
            return None
        rest = {name: meant for name, meant in own.items() if meant not in buffers}
        return replace(self, function=replace(self.function, parameters=rest))

    def applied(self, offered: Mapping[str, Any]) -> Callable[[], Any]:
        """The function with those of the offered arguments that it names, ready to be called."""
        pairs = [(own, offered[meant]) for own, meant in self.function.parameters.items()]
        positional = [value for _, value in pairs[: self.positional]]
        return partial(self.callable, *positional, **dict(pairs[self.positional :]))

    def __call__(self, offered: Mapping[str, Any]) -> Any:
        return self.applied(offered)()


def stems(op: Operator) -> list[str]:
    """The names that an operator's functions may start with."""
    return [op.name, *(old for old, meant in op.legacy_names.items() if meant == op.name)]


def gradient_arguments(op: Operator) -> list[str]:
    """The tensors that a gradient function may take besides the inputs."""
    cotangents = op.cotangents
    return [*(output.name for output in op.outputs), *cotangents.values()]


def bind(value: Any, name: str, op: Operator, role: Role) -> Binding:
    """Raises UsageError, with the mend, if the function cannot be called for this role."""
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is not a function with a signature. Wrap it in a def.") from error
    common = [*(input.name for input in op.inputs), *op.defaults]
    particular = {
        "gradient": [*gradient_arguments(op), "wrt", *(f"{x}_grad" for x in op.differentiable)],
        "shape": ["equal"],
        "forward": [output.name for output in op.outputs if not (output.aliases or output.updates)],
    }.get(role, [])
    known = {each: each for each in (*common, *particular, *op.ignored_attributes)}
    known |= {old: meant for old, meant in op.legacy_names.items() if meant in known}
    parameters: dict[str, str] = {}
    extras: list[str] = []
    positional = 0
    for parameter in signature.parameters.values():
        by_position = parameter.kind is parameter.POSITIONAL_ONLY
        if parameter.kind is parameter.VAR_POSITIONAL:
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = [*common, *op.cotangents.values()] if role == "gradient" else common
            parameters |= {each: each for each in rest if each not in parameters.values()}
        elif parameter.name in known:
            parameters[parameter.name] = known[parameter.name]
            positional += by_position
        elif op.library and parameter.default is not parameter.empty and not by_position:
            extras.append(parameter.name)
        else:
            unused = [each for each in (*common, *particular) if each not in signature.parameters]
            raise UsageError(
                f"{name} takes {parameter.name!r}, which {op.name} does not have. "
                f"{nearest(parameter.name, unused or common)}"
            )
    inputs = [input.name for input in op.inputs if not input.optional]
    for each in {"gradient": [OUT_GRAD], "shape": []}.get(role, inputs):
        if each not in parameters.values():
            raise UsageError(f"{name} does not take {each!r}. Add that parameter.")
    return Binding(value, Function(name=name, parameters=parameters), positional, tuple(extras))
