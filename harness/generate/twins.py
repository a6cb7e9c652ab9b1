"""A call to make just before a case, so like it that a kernel may mistake one for the other."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...spec import Axis, Flag, Real
from ..model.case import OUT_GRAD, Case, cast
from ..model.structure import Scope, refitted, refusal_of
from . import invalid

# From a case to its twin, if it has one. Being a rule, it follows the case as that shrinks.
Twin = Callable[[Scope, Case], Case | None]


def accepted(scope: Scope, case: Case) -> Case | None:
    """For an invalid call: a valid one, with its indices all 0 and its axes the defaults."""
    op = scope.op
    indices = {
        name: replace(array, values=np.zeros_like(array.values))
        for name, array in case.inputs.items()
        if name not in op.floating
    }
    axes = {each.name: each.default for each in op.attributes if isinstance(each, Axis)}
    twin = case.with_tensors(**indices).with_attributes(**axes)
    return None if refusal_of(op, twin) else twin


def refused(scope: Scope, case: Case) -> Case | None:
    """An invalid call with the same shapes, which a kernel may notice only when half done."""
    for _, twin in reversed(
        [*invalid.of_attributes(scope, case), *invalid.of_indices(scope, case)]
    ):
        if (error := invalid.judged_refusal(scope.op, twin)) and error.refusal.level == "core":
            return twin
    return None


def _retyped(scope: Scope, case: Case) -> Case:
    dtype = "float64" if case.dtype == "float32" else "float32"
    changed = {
        name: replace(array, values=cast(array.values, dtype))
        for name, array in case.tensors.items()
        if name in (*scope.op.floating, OUT_GRAD)
    }
    return replace(case.with_tensors(**changed), dtype=dtype)


def _other_attribute(name: str, scope: Scope, case: Case) -> Case | None:
    attribute = next(each for each in scope.op.attributes if each.name == name)
    now = case.attributes[name]
    choices = [not now] if isinstance(attribute, Flag) else [now + 1, now - 1]
    if isinstance(attribute, Real):
        choices = [*attribute.notable, now * 2]
    twins = (refitted(scope, case.with_attributes(**{name: c})) for c in choices if c != now)
    return next((twin for twin in twins if not refusal_of(scope.op, twin)), None)


def _other_elements(name: str, scope: Scope, case: Case) -> Case | None:
    """One tensor differs, but not in its first row or its last element."""
    array = case.tensors.get(name)
    if array is None or array.layout or array.size < 3:
        return None
    values = array.values.copy()
    inner = values.reshape(-1)[max(values[0].size, 1) : -1]
    inner[:] = inner * -0.5 if name in (*scope.op.floating, OUT_GRAD) else 0
    return case.with_tensors(**{name: replace(array, values=values)})


def of_valid(scope: Scope) -> Iterator[Twin]:
    """Twins that are refused, or differ in one thing: the dtype, an attribute or some elements."""
    yield from (refused, _retyped)
    op = scope.op
    yield from (partial(_other_attribute, name) for name in op.defaults if name in scope.free)
    yield from (partial(_other_elements, name) for name in (*(i.name for i in op.inputs), OUT_GRAD))
