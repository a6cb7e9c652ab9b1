"""Whether a call is valid and what shapes it gives: one rule for integers and symbols alike."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .declaration import Operator
from .dtypes import FORMATS, INDEX_DTYPE
from .shapes import (
    ANY_AXES,
    BROADCAST_AXES,
    Dim,
    Equalities,
    Shape,
    broadcast,
    broadcast_conflict,
    parse,
)
from .signature import Attribute, Axis, Flag, Input, Integer, Real, call_by_name

Shapes = Mapping[str, Shape | None]
Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Inference:
    """The shapes of a valid call.

    `required` are the equalities that a shape function must record, and `implied` all that hold.
    """

    outputs: tuple[Shape | None, ...]
    required: tuple[tuple[Dim, Dim], ...]
    implied: Equalities
    dimensions: Mapping[str, Dim]


def infer(op: Operator, shapes: Shapes, attributes: Attributes) -> Inference:
    """Check a call's shapes and attributes, or raise InvalidCallError. Absent inputs are None."""
    given = [shapes.get(input.name) for input in op.inputs]
    values = [attributes.get(each.name, each.default) for each in op.attributes]
    plain = all(type(value) in (bool, int, float) for value in values)
    return (_remembered if plain else _infer)(op, *given, *values)


def _infer(op: Operator, *given: Any) -> Inference:
    shapes = {input.name: shape for input, shape in zip(op.inputs, given, strict=False)}
    attributes = dict(zip(op.defaults, given[len(shapes) :], strict=True))
    for input in op.inputs:
        if shapes[input.name] is None and not input.optional:
            raise op.refusals["missing_input"](op=op.name, name=input.name)
    for attribute in op.attributes:
        if not _in_domain(attribute, value := attributes[attribute.name]):
            raise op.refusals["attribute_domain"](
                name=attribute.name, value=repr(value), domain=attribute.domain
            )
    arguments = {**shapes, **attributes}
    equalities = Equalities()
    if op.validate:
        call_by_name(op.validate, arguments | {"equal": equalities.add})
    declared = tuple(equalities.pairs)
    matcher = _Matcher(op, equalities)
    for input in op.inputs:
        if (shape := shapes[input.name]) is not None:
            matcher.match(input, shape)
    for attribute in op.attributes:
        if isinstance(attribute, Axis):
            shape = shapes[attribute.of or op.inputs[0].name]
            check_axis(op, attribute.name, int(attributes[attribute.name]), shape or ())
    outputs = tuple(
        call_by_name(output.shape, arguments)
        if callable(output.shape)
        else matcher.fill(output.shape)
        for output in op.outputs
    )
    required = declared if op.validate else tuple(equalities.pairs)
    return Inference(outputs, required, equalities, matcher.dimensions)


# One call is checked several times over: forward and backward, and as its case is made.
_remembered = lru_cache(maxsize=256, typed=True)(_infer)


def output_shapes(
    op: Operator,
    shapes: Shapes,
    attributes: Attributes,
    equal: Callable[[Dim, Dim], object] | None = None,
) -> Any:
    """What a plug-in's shape function returns: one shape, or a tuple for several outputs."""
    given = {name: None if shape is None else tuple(shape) for name, shape in shapes.items()}
    inference = infer(op, given, attributes)
    if equal:
        for a, b in inference.required:
            equal(a, b)
    return inference.outputs if len(op.outputs) > 1 else inference.outputs[0]


def check_axis(op: Operator, name: str, axis: int, shape: Shape, refusal: str = "") -> None:
    span = max(len(shape), 1)  # A 0-d tensor is one element, on axis 0 or -1.
    if not -span <= axis < span:
        raise op.refusals[refusal or "axis_range"](
            name=name, axis=axis, rank=len(shape), shape=shape, span=span, last=span - 1
        )


def check_dtypes(op: Operator, dtypes: Mapping[str, str | None]) -> None:
    """Check dtype names, by input. Any other entry, such as out_grad, is floating-point too."""
    indices = {input.name for input in op.inputs if input.indices is not None}
    first: tuple[str, str] | None = None
    for name, dtype in dtypes.items():
        if dtype is None:
            continue
        if name in indices:
            if dtype != INDEX_DTYPE:
                raise op.refusals["index_dtype"](name=name, dtype=dtype)
            continue
        if dtype not in FORMATS:
            raise op.refusals["integer_input"](name=name, dtype=dtype, allowed=", ".join(FORMATS))
        first = first or (name, dtype)
        if dtype != first[1]:
            raise op.refusals["mixed_dtypes"](
                name=name, dtype=dtype, first=first[0], first_dtype=first[1]
            )


def check_indices(
    op: Operator, shapes: Shapes, attributes: Attributes, values: Mapping[str, Sequence[int]]
) -> None:
    """Check the flat values of the index inputs, in a call that `infer` accepts."""
    if op.validate_indices:
        absent = dict.fromkeys(input.name for input in op.inputs)
        call_by_name(
            op.validate_indices, {**absent, **op.defaults, **attributes, **shapes, **values}
        )
    for input in op.inputs:
        if isinstance(input.indices, str) and input.name in values:
            limit = int(infer(op, shapes, attributes).dimensions[input.indices])
            for index in values[input.name]:
                if not 0 <= index < limit:
                    raise op.refusals["index_range"](name=input.name, index=index, limit=limit)


def check_out_grad(op: Operator, shape: Shape, wanted: Shape) -> None:
    """Check out_grad's shape against the first output's. One element fits a 0-d output."""
    if shape != wanted and (wanted or any(size != 1 for size in shape)):
        raise op.refusals["out_grad_shape"](shape=shape, wanted=wanted)


def _in_domain(attribute: Attribute, value: Any) -> bool:
    if isinstance(attribute, Flag):
        return getattr(value, "shape", ()) == () and value in (False, True)
    if isinstance(attribute, Real):
        return isinstance(value, numbers.Real) and attribute.admits(float(value))
    if not isinstance(value, numbers.Integral):
        return False
    return not isinstance(attribute, Integer) or attribute.low <= int(value) <= attribute.high


class _Matcher:
    """Binds the names in declared shapes to the dimensions of one call."""

    def __init__(self, op: Operator, equalities: Equalities) -> None:
        self.op = op
        self.equalities = equalities
        self.dimensions: dict[str, Dim] = {}
        self.runs: dict[str, Shape] = {}

    def match(self, input: Input, shape: Shape) -> None:
        pattern = next((p for p in input.patterns if p.admits(len(shape))), None)
        if pattern is None:
            raise self.op.refusals["rank"](name=input.name, pattern=input.shape, shape=shape)
        named, run = pattern.split(shape)
        needs = [
            (dim, self.dimensions.setdefault(dim, size) if isinstance(dim, str) else dim, size)
            for dim, size in named
        ]
        if pattern.run == BROADCAST_AXES:
            self._broadcast(run)
        elif pattern.run == ANY_AXES:
            wanted = self.runs.setdefault(ANY_AXES, run)
            if len(wanted) != len(run):
                text = input.shape.replace(ANY_AXES, " ".join(map(str, wanted)))
                raise self.op.refusals["rank"](name=input.name, pattern=text, shape=shape)
            positions = range(len(pattern.before), len(shape))
            needs += zip(positions, wanted, run, strict=False)
        for dim, wanted_size, size in needs:
            if not self.equalities.add(wanted_size, size):
                refusal = "dimension_of_one" if 1 in (wanted_size, size) else "dimension"
                raise self.op.refusals[refusal](
                    name=input.name, shape=shape, dim=dim, wanted=wanted_size, size=size
                )

    def _broadcast(self, run: Shape) -> None:
        so_far = self.runs.get(BROADCAST_AXES, ())
        if conflict := broadcast_conflict(so_far, run):
            position, left_size, right_size = conflict
            raise self.op.refusals["broadcast"](
                left=so_far,
                right=run,
                left_size=left_size,
                right_size=right_size,
                position=position,
            )
        self.runs[BROADCAST_AXES] = broadcast(so_far, run)

    def fill(self, text: str) -> Shape:
        pattern = parse(text)[0]
        before, after = (
            tuple(self.dimensions[dim] if isinstance(dim, str) else dim for dim in part)
            for part in (pattern.before, pattern.after)
        )
        return before + self.runs.get(pattern.run or "", ()) + after
