"""Calls that miss validity by one step. The spec says which mutants it refuses, and why."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, combinations, islice, zip_longest

import numpy as np

from ...reference.axes import Stretch
from ...spec import InvalidCallError, Operator, Refusal, Size
from ...spec.attributes import Context
from ...spec.dtypes import INTEGERS
from ...spec.validation import infer
from ..model.case import Array, Case, cast, dtype_name
from ..model.structure import Scope, in_domain, refusal_of, slot_names, slots
from .sizes import nearest

Mutant = tuple[str, Case]
Sizes = tuple[int, ...]
Stepper = Callable[[Sizes, int, int], Sizes]

_COMMON_RANK = 4  # Kernels often check this many axes, and have another path or none for the rest.


def judged_refusal(op: Operator, case: Case) -> InvalidCallError | None:
    """The error that a kernel is asked for. Which axes a 0-d tensor has is itself a convention."""
    error = refusal_of(op, case)
    if error is None or error.refusal.name not in op.all_clauses:
        return None
    return error if any(case.shapes.values()) or error.refusal.name == "out_grad_shape" else None


def refused_mutants(
    scope: Scope, bases: list[Case], number: int, thorough: bool
) -> list[tuple[Case, Case]]:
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
            if label in taken or not in_domain(scope, case):
                continue
            if error := judged_refusal(scope.op, case):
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
    """Each mutant of a valid case, with a label for the kind of step.

    A size steps to the next one that the plug-in accepts, or else the kernel would refuse the call
    for that reason alone.
    """
    forward = case.forward_only()
    yield from of_attributes(scope, forward)
    yield from of_indices(scope, forward)
    if any(array.stretched for array in case.tensors.values()):
        return
    for name, array in case.tensors.items():
        base = forward if name in forward.tensors else case
        for label, shape in _near_shapes(array.shape, _stepper(scope, case, name)):
            yield f"{name} {label}", base.with_tensors(**{name: _resized(array, shape)})
    for shape in dict.fromkeys(array.shape for array in forward.tensors.values()):
        alike = {name: a for name, a in forward.tensors.items() if a.shape == shape}
        for group in combinations(alike, 2) if len(forward.tensors) > 2 else ():
            for label, near in _near_shapes(shape, _stepper(scope, case, group[0])):
                changed = {name: _resized(alike[name], near) for name in group}
                yield f"{' and '.join(group)} {label}", forward.with_tensors(**changed)
    for (label, _), members in slots(scope.op, forward).items():
        for step in (-1, 1):
            changed = {
                name: _resized(
                    array := case.tensors[name], _stepper(scope, case, name)(array.shape, at, step)
                )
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
        for dtype in (other,) if input.floating else ("int32", case.dtype):
            if not input.floating or len(scope.op.floating) > 1:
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
    op = scope.op
    if refusal_of(op, case):
        return
    known = {**case.shapes, **case.attributes, **infer(op, case.shapes, case.attributes).dimensions}
    for attribute in op.attributes:
        name = attribute.name
        steps = attribute.invalid(case.attributes[name], Context(known, op.inputs[0].name))
        for label, value in steps.items() if name in scope.free else ():
            mutant = case.with_attributes(**{name: value})
            if isinstance(attribute, Size):
                # Indices that the new size would refuse as well must not hide the size's own check.
                mutant = mutant.with_tensors(
                    **{
                        key: replace(array, values=np.minimum(array.values, max(value - 1, 0)))
                        for key, array in case.inputs.items()
                        if key in _index_inputs(scope.op)
                    }
                )
            yield f"{name} {label}", mutant


def of_indices(scope: Scope, case: Case) -> Iterator[Mutant]:
    sizes = {size for shape in case.shapes.values() for size in shape if isinstance(size, int)}
    sizes |= {value for value in case.attributes.values() if type(value) is int}
    for name, array in case.inputs.items():
        if name not in _index_inputs(scope.op) or not array.values.size:
            continue
        largest = INTEGERS[dtype_name(array.values.dtype)][1]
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
            for label, value in (each for each in wrong if each[1] <= largest):
                values = array.values.copy()
                values.flat[at] = value
                changed = case.with_tensors(**{name: replace(array, values=values)})
                yield f"{name} {label} {place}{' long' * array.stretched}", changed


def _index_inputs(op: Operator) -> list[str]:
    return [input.name for input in op.inputs if input.indices is not None]


def _stepper(scope: Scope, case: Case, name: str) -> Stepper:
    """What changes the size of one axis of a tensor by at least a step, to an accepted size."""
    rank = len(case.tensors[name].shape)
    labels = slot_names(scope.op, name, rank) if name in case.inputs else [""] * rank

    def stepped(shape: Sizes, at: int, step: int) -> Sizes:
        size = max(shape[at] + step, 0)
        if labels[at] in scope.domain.accepts:
            near = islice(nearest(scope, labels[at], size, {}), 3)
            size = next((other for other in near if (other - shape[at]) * step > 0), size)
        return (*shape[:at], size, *shape[at + 1 :])

    return stepped


def _near_shapes(shape: Sizes, stepped: Stepper) -> Iterator[tuple[str, Sizes]]:
    for at, size in enumerate(shape):
        end = "last" if at == len(shape) - 1 else "first" if at == 0 else "inner"
        steps = {"longer": 1, "shorter": -1, "one": 1 - size, "empty": -size, "double": size}
        for label, step in steps.items():
            yield f"{end} {label}", stepped(shape, at, step)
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
        yield "empty and longer", stepped(stepped(shape, 0, -shape[0]), len(shape) - 1, 1)
        yield "empty batch, longer", (0, *stepped(shape, len(shape) - 1, 1))


def _resized(array: Array, shape: tuple[int, ...]) -> Array:
    return Array.dense(np.resize(array.values, shape).astype(array.values.dtype))
