"""A call to make just before a case, so like it that a kernel may mistake one for the other."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...spec import Axis
from ..model.case import OUT_GRAD, Case, cast
from ..model.structure import Scope, refitted, refusal_of
from . import inputs, invalid

# From a case to the call to make before it, if any. Being a rule, it follows a case that shrinks.
EarlierCall = Callable[[Scope, Case], Case | None]


def accepted(scope: Scope, case: Case) -> Case | None:
    """For an invalid call: a valid one, with its indices all 0 and its axes the defaults."""
    op = scope.op
    indices = {
        name: replace(array, values=np.zeros_like(array.values))
        for name, array in case.inputs.items()
        if name not in op.floating
    }
    axes = {each.name: each.default for each in op.attributes if isinstance(each, Axis)}
    earlier = case.with_tensors(**indices).with_attributes(**axes)
    return None if refusal_of(op, earlier) else earlier


def refused(scope: Scope, case: Case) -> Case | None:
    """An invalid call with the same shapes, which a kernel may notice only when half done."""
    for _, earlier in reversed(
        [*invalid.of_attributes(scope, case), *invalid.of_indices(scope, case)]
    ):
        if (error := invalid.judged_refusal(scope.op, earlier)) and error.refusal.level == "core":
            return earlier
    return None


def _retyped(scope: Scope, case: Case) -> Case | None:
    dtype = "float64" if case.dtype == "float32" else "float32"
    changed = {
        name: replace(array, values=cast(array.values, dtype))
        for name, array in case.tensors.items()
        if name in (*scope.op.floating, *case.cotangents) and array.values.dtype.name == case.dtype
    }
    retyped = replace(case.with_tensors(**changed), dtype=dtype)
    return None if refusal_of(scope.op, retyped) else retyped


def other_attribute(name: str, scope: Scope, case: Case) -> Case | None:
    """The same call with another value of one attribute, if a near one is valid."""
    attribute = next(each for each in scope.op.attributes if each.name == name)
    now = case.attributes[name]
    if attribute.kind == "flag":
        choices = [not now]
    elif attribute.kind == "integer" and now is not None:
        choices = [now + 1, now - 1]
    else:
        doubled = [now * 2] if attribute.kind == "real" and now is not None else []
        choices = [*attribute.boundary, *doubled, *attribute.simpler(now)]
    similar = (refitted(scope, case.with_attributes(**{name: c})) for c in choices if c != now)
    return next((each for each in similar if not refusal_of(scope.op, each)), None)


def _other_elements(name: str, scope: Scope, case: Case) -> Case | None:
    """One tensor differs, but not in its first row or its last element."""
    array = case.tensors.get(name)
    is_opaque = any(i.name == name and inputs.is_opaque(scope, i) for i in scope.op.inputs)
    if array is None or array.layout or array.size < 3 or is_opaque:
        return None
    values = array.values.copy()
    inner = values.reshape(-1)[max(values[0].size, 1) : -1]
    inner[:] = inner * -0.5 if name in (*scope.op.floating, OUT_GRAD) else 0
    changed = inputs.conformed(scope, case.with_tensors(**{name: replace(array, values=values)}))
    return None if refusal_of(scope.op, changed) else changed


def of_valid(scope: Scope) -> Iterator[EarlierCall]:
    """Calls that are refused, or differ in one thing: the dtype, an attribute or some elements."""
    yield from (refused, _retyped) if scope.domain.validates else (_retyped,)
    op = scope.op
    yield from (partial(other_attribute, name) for name in op.defaults if name in scope.free)
    yield from (partial(_other_elements, name) for name in (*(i.name for i in op.inputs), OUT_GRAD))
