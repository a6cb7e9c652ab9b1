"""A call without its values: which inputs it has, their shapes and dtypes, and its attributes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from ...reference.axes import Axes, lengths
from ...spec import Axis, Input
from ...spec.calling import call_by_name
from ...spec.dtypes import FORMATS
from ...spec.validation import output_dtypes
from ..model.case import OUT_GRAD, Array, Case
from ..model.structure import Scope, output_axes
from . import attributes, extents
from .dimensions import axis_names, run_length
from .outline import Outline


@dataclass(frozen=True)
class Frame:
    scope: Scope
    dtype: str
    outline: Outline
    inputs: tuple[Input, ...]
    extents: extents.Extents
    attributes: attributes.Setting

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: lengths(axes) for name, axes in self.extents.axes.items()}

    @cached_property
    def floating(self) -> dict[str, Axes]:
        """The axes of the inputs that hold real data."""
        return {k: axes for k, axes in self.extents.axes.items() if k in self.scope.op.floating}

    @cached_property
    def dtypes(self) -> dict[str, str]:
        usual = {input.name: input.dtypes[0] or self.dtype for input in self.inputs}
        chosen = {**self.scope.dtypes, **self.outline.dtypes}
        return {name: chosen.get(name, dtype) for name, dtype in usual.items()}

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """What the declaration's functions may name: shapes, attributes and dimensions."""
        absent = dict.fromkeys(input.name for input in self.scope.op.inputs)
        sizes = {name: lengths((each,))[0] for name, each in self.extents.dimensions.items()}
        return absent | self.shapes | self.attributes | sizes

    @property
    def is_conventional(self) -> bool:
        """Whether a clause below level core governs the whole call."""
        clauses = self.scope.op.all_clauses.values()
        tests = [clause.when for clause in clauses if clause.when and clause.level != "core"]
        return any(call_by_name(when, self.arguments) for when in tests)

    def case(self, tensors: Mapping[str, Array]) -> Case:
        names = (OUT_GRAD, *(n for n in self.scope.op.cotangents.values() if n != OUT_GRAD))
        scenario = self.outline.scenario
        return Case(self.dtype, tensors, self.attributes, scenario=scenario, cotangent_names=names)

    def cotangents(self, case: Case) -> Iterator[tuple[str, Axes, str]]:
        """The name, axes and dtype of each cotangent that the plug-in takes."""
        op = self.scope.op
        dtypes = output_dtypes(op, self.dtype, self.dtypes, self.attributes)
        for position, output in enumerate(op.outputs):
            name = op.cotangents.get(output.name)
            if name == OUT_GRAD or name in self.scope.free:
                yield name, output_axes(op, case, position), dtypes[position]


def draw_frame(scope: Scope, dtype: str, outline: Outline, random: Random) -> Frame:
    """The operator may still refuse it."""
    present = tuple(input for input in scope.op.inputs if _is_given(scope, input, outline, random))
    shapes = extents.draw(scope, present, outline.form, outline.fill, random, outline.pinned)
    if outline.pattern:  # An unusual attribute would blur what a dense case is about.
        chosen = dict(scope.op.defaults) | outline.pinned
    else:
        chosen = attributes.draw(scope, random, outline.pinned, outline.inexact)
    if outline.family == "square_at_limit":  # No attribute may cap the values short of it.
        chosen |= attributes.of_magnitude(scope, 2.0 ** (2 - FORMATS[dtype].min_exponent // 2))
    chosen |= attributes.dependent(scope, shapes, outline.form, random)
    chosen |= _axes_along(scope, outline, shapes.axes) | outline.pinned
    return Frame(scope, dtype, outline, present, shapes, chosen)


def _is_given(scope: Scope, input: Input, outline: Outline, random: Random) -> bool:
    if not input.optional or input.name not in scope.free:
        return not input.optional
    return bool(random.randrange(2)) if outline.optional is None else outline.optional


def axis_along(outline: Outline, input: Input, rank: int) -> int | None:
    """The axis of an input along which a dense case's pattern runs, if it has that dimension."""
    names = axis_names(input, run_length(outline.form.sizes), rank)
    return names.index(outline.along) if outline.along in names else None


def _axes_along(scope: Scope, outline: Outline, axes: Mapping[str, Axes]) -> attributes.Setting:
    """Values for axis attributes, by which the operator works along the pattern."""
    found: attributes.Setting = {}
    inputs = {input.name: input for input in scope.op.inputs}
    for attribute in scope.op.attributes if outline.along else ():
        if isinstance(attribute, Axis) and attribute.name in scope.free:
            name = attribute.of or scope.op.inputs[0].name
            rank = len(axes.get(name, ()))
            if rank and (axis := axis_along(outline, inputs[name], rank)) is not None:
                found[attribute.name] = axis - rank
    return found
