"""Mistakes in a declaration, found when it is made and worded for its author."""

import graphlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from . import standard
from .attributes import Attribute, Axis, Integer, Size
from .calling import names_in, parameters
from .dtypes import FORMATS, INTEGERS, STORAGE
from .shapes import parse
from .signature import Dimension, Input, Output

if TYPE_CHECKING:
    from .declaration import Operator

_RESERVED = ("out_grad", "wrt", "equal", "random", "shape")
_DTYPES = (*STORAGE, *INTEGERS)
_PARTS = {"inputs": Input, "outputs": Output, "attributes": Attribute, "sizes": Dimension}


def misbuilt(op: "Operator") -> Iterator[str]:
    """What would keep the declaration from being read at all."""
    if not (isinstance(op.name, str) and op.name.isidentifier() and op.name.isascii()):
        yield "its name must be an ASCII identifier, as it names a plug-in's function"
    for label, kind in _PARTS.items():
        items = getattr(op, label)
        if not isinstance(items, Sequence) or not all(isinstance(item, kind) for item in items):
            yield f"{label} must be a list of {kind.__name__}s"
    for input in op.inputs:
        yield from _unknown(f"the dtype of {input.name}", input.dtypes, _DTYPES)
    if not op.outputs or not any(input.floating and not input.optional for input in op.inputs):
        yield "it needs an output and a required floating-point input"


def mistakes(op: "Operator") -> Iterator[str]:
    names = [*_arguments(op), *(output.name for output in op.outputs)]
    for name in names:
        if names.count(name) > 1:
            yield f"{name!r} is declared twice"
        if name in _RESERVED or name in op.cotangents.values():
            yield f"the name {name!r} is reserved"
        if not name.isidentifier():
            yield f"{name!r} is not an identifier"
    yield from _in_functions(op)
    yield from _in_tensors(op)
    yield from _in_attributes(op)
    yield from _in_sizes(op)
    yield from _unknown("without", op.without, [*standard.CLAUSES, *standard.REFUSALS])
    yield from _unknown("errata", op.errata, list(op.all_clauses))


def _unknown(what: str, used: Iterable[object], known: Sequence[str]) -> Iterator[str]:
    for name in used:
        if isinstance(name, str) and name not in known:
            yield f"{what} names {name!r}, which is not one of {', '.join(known) or '(none)'}"


def _arguments(op: "Operator") -> list[str]:
    return [*(input.name for input in op.inputs), *(each.name for each in op.attributes)]


def _in_functions(op: "Operator") -> Iterator[str]:
    functions: dict[str, object] = {
        "differentiable_when": op.differentiable_when,
        "filler": op.filler,
        "validate_indices": op.validate_indices,
    }
    functions |= {f"the dtype of {output.name}": output.dtype for output in op.outputs}
    functions |= {f"clause {clause.name}": getattr(clause, "when", None) for clause in op.clauses}
    for what, function in functions.items():
        yield from _unknown(
            what, parameters(function) if callable(function) else (), _arguments(op)
        )
    if op.validate:
        yield from _unknown("validate", parameters(op.validate), [*_arguments(op), "equal"])


def _in_tensors(op: "Operator") -> Iterator[str]:
    known = [*_arguments(op), *op.dimensions]
    runs = [pattern.run for input in op.inputs for pattern in input.patterns if pattern.run]
    for input in op.inputs:
        what = f"input {input.name}"
        yield from _unknown(what, [input.indices], op.dimensions)
        yield from _unknown(what, [input.ignored], list(op.defaults))
        if input.values:
            if input.floating and names_in(input.values.low) + names_in(input.values.high):
                yield f"{input.name} holds real data, so the limits on its values must be numbers"
            yield from _unknown(
                what, names_in(input.values.low) + names_in(input.values.high), known
            )
        if not input.dtypes or len({d is None or d in FORMATS for d in input.dtypes}) > 1:
            yield f"the dtypes of {input.name} must all be dtypes of calls, or none of them"
        if input.indices is not None and not set(input.dtypes) <= set(INTEGERS):
            yield f"{input.name} holds indices, so its dtype must be an integer one"
    for output in op.outputs:
        what = f"the shape of {output.name}"
        if isinstance(output.shape, str):
            pattern = parse(output.shape)[0]
            used = (*pattern.before, pattern.run, *pattern.after)
            yield from _unknown(what, used, (*op.dimensions, *runs))
        else:
            yield from _unknown(what, names_in(output.shape), known)
        yield from _unknown(f"the dtype of {output.name}", [output.dtype], _DTYPES)
        inputs = [input.name for input in op.inputs]
        yield from _unknown(f"output {output.name}", [output.updates, output.aliases], inputs)


def _in_attributes(op: "Operator") -> Iterator[str]:
    for attribute in op.attributes:
        what = f"attribute {attribute.name}"
        if isinstance(attribute, Axis):
            yield from _unknown(what, [attribute.of], [input.name for input in op.inputs])
        elif isinstance(attribute, Size):
            yield from _unknown(what, [attribute.of], op.dimensions)
        elif isinstance(attribute, Integer):
            yield from _unknown(
                what, names_in(attribute.at_most), [*_arguments(op), *op.dimensions]
            )
        for value in (attribute.default, *attribute.boundary, *getattr(attribute, "notable", ())):
            if not attribute.admits(value):
                yield f"{attribute.name} must be {attribute.domain}, but lists {value!r}"


def _in_sizes(op: "Operator") -> Iterator[str]:
    early = [attribute.name for attribute in op.attributes if not attribute.follows_shapes]
    for dimension in op.sizes:
        yield from _unknown("sizes", [dimension.name], op.dimensions)
        yield from _unknown(
            f"dimension {dimension.name}", dimension.needs, [*op.dimensions, *early]
        )
    try:
        graphlib.TopologicalSorter({each.name: each.needs for each in op.sizes}).prepare()
    except graphlib.CycleError as error:
        yield f"the rules on {' and '.join(error.args[1][1:])} depend on each other; keep one"
