"""A plug-in file as the kernel for one PyTorch reference."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from ...model.errors import UsageError, nearest
from ...worker import arrays as kinds
from ...worker import declarations
from .. import modules
from ..calls import Call, Program, result_name
from . import claims
from .candidate import Here
from .foreign import Foreign
from .models import Model

CANDIDATE = "ModelNew"


@dataclass(frozen=True)
class Brief:
    """What a plug-in's process must know of the reference. `function` is the name to look for.

    `parameters` are the reference's, of which those in `optional` need not be taken. Gradients go
    in the order of `differentiable`. With `by_position`, the plug-in's own names mean nothing, and
    any further parameters are buffers for the `results`, which are a definition's own names. A
    Model has a `constructor`. A function that `assert_conforms` was given is called as the
    reference is, and has these `constants`.
    """

    name: str
    function: str
    parameters: Sequence[str]
    optional: Sequence[str]
    differentiable: Sequence[str]
    tensors: Sequence[str]
    sizes: Sequence[str]
    aliases: Mapping[str, str] = field(default_factory=dict)
    results: Sequence[str] = ()
    by_position: bool = False
    constructor: Call | None = None
    dtype: torch.dtype = torch.float32
    precision: frozenset[str] = frozenset()
    constants: Mapping[str, Any] | None = None
    reference: Callable[[], Program] | None = None  # It loads in the plug-in's place, to be timed.


def candidate(module: Any, brief: Brief) -> Here:
    """Raises UsageError, with the mend, if the plug-in does not fit the reference."""
    members = {**vars(module), **(brief.constants or {})}
    constants = {name: _for(brief.name, name, members.get(name)) for name in claims.CONSTANTS}
    found = claims.read(constants, brief.tensors, brief.sizes, brief.aliases, brief.precision)
    kind = members.get("ARRAYS", "torch")
    if kind not in kinds.KINDS:
        raise UsageError(f"ARRAYS is {kind!r}. {nearest(str(kind), kinds.KINDS)}")
    versions = {"torch": str(torch.__version__), **declarations.texts(module, "VERSIONS")}
    slips = declarations.slips(module).items()
    notes = tuple(f"{slip} has no effect. Did you mean {name}?" for slip, name in slips)
    found = replace(found, arrays=kind, versions=versions, notes=notes)
    program: Program
    if brief.constants is not None:
        program = modules.program_of(members[brief.function])
    elif brief.constructor:
        program = Model(modules.Constructed(members[CANDIDATE], brief.constructor, brief.dtype))
    else:
        program, found = _function(members, brief, found)
    return Here(program, found, constants["VALUES"] or {}, members)


def defines(module: Any, brief: Brief) -> bool:
    return callable(getattr(module, CANDIDATE if brief.constructor else brief.function, None))


def in_order(returned: Any, results: Sequence[str]) -> Any:
    """Results that come by a definition's names, put in its order."""
    is_named = results and isinstance(returned, Mapping) and returned.keys() >= set(results)
    return tuple(returned[name] for name in results) if is_named else returned


def _for(name: str, constant: str, value: Any) -> Any:
    """A constant's value for one operator, if it is a dictionary by operator."""
    nests = constant in ("ACCEPTS", "VALUES")
    if isinstance(value, Mapping) and (
        not nests or any(isinstance(x, Mapping) for x in value.values())
    ):
        return value.get(name)
    return value


def _by_name(
    function: Callable[..., Any], title: str, offered: Sequence[str], usual: Sequence[str]
) -> list[str]:
    """The parameters that a function takes of those offered. `**kwargs` gets the usual ones."""
    try:
        own = inspect.signature(function).parameters
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{title} is not a function with a signature. Wrap it in a def."
        ) from error
    for each in own.values():
        is_named = each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if is_named and each.name not in offered and each.default is each.empty:
            raise UsageError(
                f"{title} takes {each.name!r}, which the reference does not have. "
                f"{nearest(each.name, [name for name in offered if name not in own] or offered)}"
            )
    takes_rest = any(each.kind is each.VAR_KEYWORD for each in own.values())
    return list(
        dict.fromkeys([*(name for name in own if name in offered), *(usual if takes_rest else ())])
    )


def _function(
    members: Mapping[str, Any], brief: Brief, found: claims.Claims
) -> tuple[Program, claims.Claims]:
    function, gradient = members[brief.function], members.get(f"{brief.function}_grad", ...)
    results = [result_name(at) for at in range(len(brief.results) or 8)]
    if brief.by_position:
        count = sum(
            p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
            for p in inspect.signature(function).parameters.values()
        )
        taken = [*brief.parameters, *results * (count > len(brief.parameters))]
        if count > len(taken) or len(brief.parameters) < count < len(taken):
            raise UsageError(
                f"{brief.function} takes {count} arguments. It must take {len(brief.parameters)} "
                f"inputs, or those and {len(results)} buffers for the results."
            )
    else:
        taken = _by_name(
            function, brief.function, [*brief.parameters, *results], [*brief.parameters]
        )
        for name in (k for k in brief.parameters if k not in (*taken, *brief.optional)):
            raise UsageError(f"{brief.function} does not take {name!r}. Add that parameter.")
    buffers = tuple(name for name in taken if name not in brief.parameters)
    foreign = Foreign(found.arrays, found.device)

    def forward(**given: Any) -> Any:
        arguments = {name: given[name] for name in taken}
        returned = function(*arguments.values()) if brief.by_position else function(**arguments)
        return tuple(given[name] for name in buffers) or in_order(returned, brief.results)

    backward = None
    if callable(gradient):
        cotangents = [f"{name}_grad" for name in results]
        offered = [*brief.parameters, *results, *cotangents, "wrt"]
        offered += [f"{name}_grad" for name in brief.differentiable]
        title = f"{brief.function}_grad"
        named = _by_name(gradient, title, offered, [*brief.parameters, cotangents[0]])
        backward = partial(_gradients, gradient, named, brief.differentiable, foreign)

    def program(call: Call) -> Any:
        given = call.by_name() | {name: call.tensors[name] for name in buffers}
        return foreign.called(forward, backward, given)

    gradients = None if gradient is ... else callable(gradient)
    return program, replace(
        found,
        takes=frozenset(taken),
        buffers=buffers,
        gradients=gradients if found.gradients is None else found.gradients,
        domain=replace(
            found.domain,
            layouts=found.domain.layouts if foreign.has_strides else "contiguous",
        ),
    )


def _gradients(
    function: Callable[..., Any],
    named: Sequence[str],
    differentiable: Sequence[str],
    foreign: Foreign,
    given: dict[str, Any],
) -> dict[str, Any]:
    """A plug-in's own gradients. `given` has the inputs, results, cotangents and wrt."""
    buffers = {
        name: torch.full_like(given[name], torch.nan, memory_format=torch.contiguous_format)
        for name in given["wrt"]
        if f"{name}_grad" in named
    }
    given = given | {f"{name}_grad": each for name, each in buffers.items()}
    arguments = {name: foreign.exported(given.get(name)) for name in named}
    returned = function(**arguments)
    found = dict(
        zip(
            differentiable,
            returned if isinstance(returned, tuple | list) else [returned],
            strict=False,
        )
    )
    return found | {name: arguments[f"{name}_grad"] for name in buffers}
