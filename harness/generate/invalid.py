"""Calls that miss validity by one step. The spec says which mutants it refuses, and why."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations, zip_longest

import numpy as np

from ...reference.axes import Stretch
from ...spec import Axis, Integer, InvalidCallError, Operator, Refusal, Size
from ..model.case import OUT_GRAD, Array, Case, cast
from ..model.structure import Scope, refusal_of, slots

Mutant = tuple[str, Case]

_COMMON_RANK = 4  # Kernels often check this many axes, and have another path or none for the rest.


def judged_refusal(op: Operator, case: Case) -> InvalidCallError | None:
    """The error that a kernel is asked for. Which axes a 0-d tensor has is itself a convention."""
    error = refusal_of(op, case)
    if error is None or error.refusal.name not in op.all_clauses:
        return None
    return error if any(case.shapes.values()) or error.refusal.name == "out_grad_shape" else None


def dealt(scope: Scope, bases: list[Case], number: int, thorough: bool) -> list[tuple[Case, Case]]:
    """Refused mutants, each with its base, so ordered that every refusal and step comes early.

    There are about `number`; if `thorough`, also enough for each step that earns a core refusal.
    """
    queues: dict[Refusal, list[tuple[int, Case, Case]]] = {}
    seen: Counter[tuple[Refusal, str]] = Counter()
    for base in bases:
        taken = set()
        deep = max(map(len, base.shapes.values())) > _COMMON_RANK
        for step, case in _mutants(scope, base):
            label = step + " deep" * deep
            if label not in taken and (error := judged_refusal(scope.op, case)):
                taken.add(label)
                seen[error.refusal, label] += 1
                queues.setdefault(error.refusal, []).append(
                    (seen[error.refusal, label], case, base)
                )
    ordered = [
        sorted(queue, key=lambda entry: entry[0])[
            : None if refusal.level == "core" else max(number // 12, 2)
        ]
        for refusal, queue in queues.items()
    ]
    entries = (entry for entry in chain(*zip_longest(*ordered)) if entry)
    return [
        (case, base)
        for at, (turn, case, base) in enumerate(entries)
        if at < max(number, len(queues)) or (thorough and turn == 1)
    ]


def _mutants(scope: Scope, case: Case) -> Iterator[Mutant]:
    """Each mutant of a valid case, with a label for the kind of step."""
    forward = case.forward_only()
    yield from of_attributes(scope, forward)
    yield from of_indices(scope, forward)
    if any(array.stretched for array in case.tensors.values()):
        return
    for name, array in case.tensors.items():
        base = case if name == OUT_GRAD else forward
        for label, shape in _near_shapes(array.shape):
            yield f"{name} {label}", base.with_tensors(**{name: _resized(array, shape)})
    for shape in dict.fromkeys(array.shape for array in forward.tensors.values()):
        alike = {name: a for name, a in forward.tensors.items() if a.shape == shape}
        for group in combinations(alike, 2) if len(forward.tensors) > 2 else ():
            for label, near in _near_shapes(shape):
                changed = {name: _resized(alike[name], near) for name in group}
                yield f"{' and '.join(group)} {label}", forward.with_tensors(**changed)
    for (label, _), members in slots(scope.op, forward).items():
        for step in (-1, 1):
            changed = {
                name: _resized(array := case.tensors[name], _with(array.shape, at, step))
                for name, at in members
            }
            yield f"{label} {step:+}", forward.with_tensors(**changed)
    for input in scope.op.inputs:
        if input.name not in case.tensors:
            continue
        values = case.tensors[input.name].values
        if input.optional:
            yield f"{input.name} absent", forward.with_tensors(**{input.name: None})
        other = "float32" if case.dtype == "float64" else "float64"
        for dtype in (other,) if input.indices is None else ("int32", case.dtype):
            if input.indices is not None or len(scope.op.floating) > 1:
                retyped = Array.dense(cast(values, dtype))
                yield f"{input.name} {dtype}", forward.with_tensors(**{input.name: retyped})
    for dtype in ("int32", "int64"):
        whole = {
            name: Array.dense(cast(array.values.astype(np.float64) * 3, dtype))
            for name, array in forward.tensors.items()
            if name in scope.op.floating
        }
        yield dtype, forward.with_tensors(**whole)


def of_attributes(scope: Scope, case: Case) -> Iterator[Mutant]:
    for attribute in scope.op.attributes:
        name = attribute.name
        steps: dict[str, int] = {}
        if isinstance(attribute, Axis):
            rank = max(len(case.shapes.get(attribute.of or scope.op.inputs[0].name, ())), 1)
            steps = {"past": rank, "before": -rank - 1, "twice": -2 * rank - 1, "far": rank + 6}
        elif isinstance(attribute, Size | Integer):
            now = int(case.attributes[name])
            steps = {"+1": now + 1, "-1": now - 1, "one": 1, "zero": 0}
        for label, value in steps.items() if name in scope.free else ():
            mutant = case.with_attributes(**{name: value})
            if isinstance(attribute, Size):
                # Indices that the new size would refuse as well must not hide the size's own check.
                mutant = mutant.with_tensors(
                    **{
                        key: replace(array, values=np.minimum(array.values, max(value - 1, 0)))
                        for key, array in case.inputs.items()
                        if key not in scope.op.floating
                    }
                )
            yield f"{name} {label}", mutant


def of_indices(scope: Scope, case: Case) -> Iterator[Mutant]:
    sizes = {size for shape in case.shapes.values() for size in shape if isinstance(size, int)}
    sizes |= {value for value in case.attributes.values() if type(value) is int}
    for name, array in case.inputs.items():
        if name in scope.op.floating or not array.values.size:
            continue
        lead = array.axes[0] if array.axes else 1
        first = lead.period * array.values[0].size if isinstance(lead, Stretch) else 0
        last = array.values.size - 1
        for place, at in (("first", first), ("inside", (first + last) // 2), ("last", last)):
            # In rising order, so that the first one refused is one past the end.
            wrong = [("past", size) for size in sorted(sizes)]
            wrong += [
                ("negative", -1),
                ("wrapping", (1 << 32) + max(int(array.values.flat[at]), 0)),
            ]
            for label, value in wrong:
                values = array.values.copy()
                values.flat[at] = value
                changed = case.with_tensors(**{name: replace(array, values=values)})
                yield f"{name} {label} {place}{' long' * array.stretched}", changed


def _with(shape: tuple[int, ...], at: int, step: int) -> tuple[int, ...]:
    return (*shape[:at], max(shape[at] + step, 0), *shape[at + 1 :])


def _near_shapes(shape: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
    for at, size in enumerate(shape):
        end = "last" if at == len(shape) - 1 else "first" if at == 0 else "inner"
        steps = {"longer": 1, "shorter": -1, "one": 1 - size, "empty": -size, "double": size}
        for label, step in steps.items():
            yield f"{end} {label}", _with(shape, at, step)
    yield "transposed", shape[::-1]
    yield "flat", (math.prod(shape),)
    yield "column", (*shape, 1)
    yield "wide", (*shape, 2)
    yield "batched", (2, *shape)
    yield "row", (1, *shape)
    yield "no last axis", shape[:-1]
    yield "no first axis", shape[1:]
    yield "scalar", ()
    if len(shape) > 1:
        yield "empty and longer", _with(_with(shape, 0, -shape[0]), len(shape) - 1, 1)
        yield "empty batch, longer", (0, *_with(shape, len(shape) - 1, 1))


def _resized(array: Array, shape: tuple[int, ...]) -> Array:
    return Array.dense(np.resize(array.values, shape).astype(array.values.dtype))
