"""Whether a call is valid and what shapes it gives: one rule for integers and symbols alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .attributes import Axis, Integer
from .calling import call_by_name, evaluate
from .clauses import InvalidCallError
from .declaration import Operator
from .dtypes import FORMATS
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
from .signature import RULE_WORDS, Input

Shapes = Mapping[str, Shape | None]
Attributes = Mapping[str, Any]

# For each kind of rule on a dimension: its test, and the refusal for breaking it.
_SIZE_RULES: dict[str, tuple[Callable[[int, int], bool], str]] = {
    "equals": (lambda size, n: size == n, "dimension_rule"),
    "multiple_of": (lambda size, n: not (size % n if n else size), "dimension_rule"),
    "at_least": (lambda size, n: size >= n, "dimension_range"),
    "at_most": (lambda size, n: size <= n, "dimension_range"),
}
_HASHABLE = (bool, int, float, str, tuple, type(None))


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
    plain = all(type(value) in _HASHABLE for value in values)
    return (_remembered if plain else _infer)(op, *given, *values)


def _infer(op: Operator, *given: Any) -> Inference:
    shapes = {input.name: shape for input, shape in zip(op.inputs, given, strict=False)}
    attributes = dict(zip(op.defaults, given[len(shapes) :], strict=True))
    for input in op.inputs:
        if shapes[input.name] is None and not input.optional:
            raise op.refusals["missing_input"](op=op.name, name=input.name)
    for attribute in op.attributes:
        if not attribute.admits(value := attributes[attribute.name]):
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
        if isinstance(attribute, Axis) and attributes[attribute.name] is not None:
            shape = shapes[attribute.of or op.inputs[0].name]
            check_axis(op, attribute.name, int(attributes[attribute.name]), shape or ())
    concrete = {name: size for name, size in matcher.dimensions.items() if isinstance(size, int)}
    if error := broken_rule(op, arguments | concrete):
        raise error
    for attribute in op.attributes:
        if isinstance(attribute, Integer) and (value := attributes[attribute.name]) is not None:
            limit = evaluate(attribute.at_most, arguments | concrete)
            if isinstance(limit, int) and value > limit:
                raise op.refusals["attribute_limit"](name=attribute.name, value=value, limit=limit)
    outputs = tuple(
        call_by_name(output.shape, matcher.dimensions | arguments)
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


def broken_rule(op: Operator, known: Mapping[str, Any]) -> InvalidCallError | None:
    """The error for the first broken rule on a dimension. A rule on what is not known holds."""
    for dimension in op.sizes:
        if (size := known.get(dimension.name)) is None:
            continue
        if dimension.among is not None and size not in dimension.among:
            wanted = f"in {dimension.among}"
            return op.refusals["dimension_range"](dim=dimension.name, size=size, wanted=wanted)
        for kind, rule in dimension.rules.items():
            holds, refusal = _SIZE_RULES[kind]
            if (value := evaluate(rule, known)) is not None and not holds(size, value):
                wanted = f"{RULE_WORDS[kind]} {f'{rule}=' * isinstance(rule, str)}{value}"
                return op.refusals[refusal](dim=dimension.name, size=size, wanted=wanted)
    return None


def check_dtypes(op: Operator, dtypes: Mapping[str, str | None]) -> None:
    """Check dtype names, by input. Any other entry, such as out_grad, has its output's dtype."""
    listed: dict[str, tuple[str | None, ...]] = {input.name: input.dtypes for input in op.inputs}
    for output in op.outputs:
        if output.dtype is not None and output.name in op.cotangents:
            listed[op.cotangents[output.name]] = tuple(FORMATS)
    first: tuple[str, str] | None = None
    for name, dtype in dtypes.items():
        allowed = listed.get(name, (None,))
        if dtype is None or dtype in allowed:
            continue
        if None not in allowed:
            raise op.refusals["index_dtype"](
                name=name, dtype=dtype, allowed=" or ".join(map(str, allowed))
            )
        if dtype not in FORMATS:
            raise op.refusals["integer_input"](name=name, dtype=dtype, allowed=", ".join(FORMATS))
        first = first or (name, dtype)
        if dtype != first[1]:
            raise op.refusals["mixed_dtypes"](
                name=name, dtype=dtype, first=first[0], first_dtype=first[1]
            )


def output_dtypes(
    op: Operator, call_dtype: str, input_dtypes: Mapping[str, str | None], attributes: Attributes
) -> tuple[str, ...]:
    """The dtype of each output. One that updates an input has that input's."""
    known = {
        **dict.fromkeys(i.name for i in op.inputs),
        **input_dtypes,
        **op.defaults,
        **attributes,
    }
    declared = (
        call_by_name(output.dtype, known) if callable(output.dtype) else output.dtype
        for output in op.outputs
    )
    return tuple(
        dtype or input_dtypes.get(output.updates or "") or call_dtype
        for output, dtype in zip(op.outputs, declared, strict=True)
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
            ignored = {**op.defaults, **attributes}.get(input.ignored or "")
            outside = [i for i in values[input.name] if not 0 <= i < limit and i != ignored]
            if outside:
                # NumPy and ONNX count these from the end, which an operator may allow for.
                wraps = "negative_index" in op.refusals and all(-limit <= i < 0 for i in outside)
                refusal = op.refusals["negative_index" if wraps else "index_range"]
                raise refusal(name=input.name, index=outside[0], limit=limit)


def check_out_grad(op: Operator, shape: Shape, wanted: Shape) -> None:
    """Check out_grad's shape against the first output's. One element fits a 0-d output."""
    if shape != wanted and (wanted or any(size != 1 for size in shape)):
        raise op.refusals["out_grad_shape"](shape=shape, wanted=wanted)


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
