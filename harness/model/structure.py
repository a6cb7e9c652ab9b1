"""What the declaration says about a case: whether it is valid, and which axes go together."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...reference.axes import Axes, Extent, Stretch, stored
from ...spec import InvalidCallError, Operator, SpecError
from ...spec.shapes import ANY_AXES, Shape
from ...spec.validation import check_dtypes, check_indices, check_out_grad, infer
from .case import OUT_GRAD, Array, Case, dtype_name
from .domain import Domain

Slot = tuple[str, Extent]
Member = tuple[str, int]


@dataclass(frozen=True)
class Scope:
    """An operator, and the attributes and optional inputs that a plug-in lets cases vary.

    `domain` is what the plug-in accepts, and `shapes` the user's own sizes for named dimensions.
    """

    op: Operator
    free: frozenset[str]
    domain: Domain = field(default_factory=Domain)
    shapes: tuple[Mapping[str, int], ...] = ()

    @classmethod
    def whole(cls, op: Operator) -> "Scope":
        return cls(op, frozenset([*op.defaults, *(input.name for input in op.inputs)]))


def refusal_of(op: Operator, case: Case) -> InvalidCallError | None:
    """The error that the spec raises for a case, if it does."""
    try:
        shapes = case.shapes
        out = infer(op, shapes, case.attributes).outputs[0]
        if case.symbols:
            return None
        check_dtypes(
            op, {name: dtype_name(array.values.dtype) for name, array in case.tensors.items()}
        )
        indices = {
            name: array.values.ravel().tolist()
            for name, array in case.inputs.items()
            if name not in op.floating
        }
        check_indices(op, shapes, case.attributes, indices)
        if OUT_GRAD in case.tensors:
            check_out_grad(op, case.tensors[OUT_GRAD].shape, out or ())
    except InvalidCallError as error:
        return error
    except Exception as error:
        raise SpecError(
            f"the shape rule of {op.name} fails on {case.shapes} with {dict(case.attributes)}: "
            f"{type(error).__name__}: {error}"
        ) from error
    return None


def slot_names(op: Operator, name: str, rank: int) -> list[str]:
    """A label for each axis of an input. Axes that must agree or broadcast share one."""
    input = next(input for input in op.inputs if input.name == name)
    pattern = next((p for p in input.patterns if p.admits(rank)), None)
    if pattern is None:
        return [f"{name}[{at}]" for at in range(rank)]
    length = rank - len(pattern.before) - len(pattern.after)
    run = [f"{pattern.run or ANY_AXES}{at - length}" for at in range(length)]
    return [*map(str, pattern.before), *run, *map(str, pattern.after)]


def slots(op: Operator, case: Case) -> dict[Slot, list[Member]]:
    """The (input, axis) pairs that are one dimension of the call."""
    found: dict[Slot, list[Member]] = {}
    for name, array in case.inputs.items():
        for at, label in enumerate(slot_names(op, name, len(array.axes))):
            found.setdefault((label, array.axes[at]), []).append((name, at))
    return found


def traced_output(op: Operator, case: Case, traced: Mapping[str, list[Member]]) -> Shape:
    """The first output's shape, with a symbol wherever one of some input dimensions ends up."""
    shapes = {name: list(shape) for name, shape in case.shapes.items()}
    for symbol, members in traced.items():
        for name, at in members:
            shapes[name][at] = symbol
    try:
        symbolic = {name: tuple(shape) for name, shape in shapes.items()}
        return infer(op, symbolic, case.attributes).outputs[0] or ()
    except (TypeError, ValueError):
        # A shape rule that does arithmetic on dimensions has no symbolic form.
        return infer(op, case.shapes, case.attributes).outputs[0] or ()


def output_axes(op: Operator, case: Case) -> Axes:
    """The axes of the first output, and so of out_grad."""
    if not any(array.stretched for array in case.tensors.values()):
        return traced_output(op, case, {})  # type: ignore[return-value]
    long = {slot: members for slot, members in slots(op, case).items() if type(slot[1]) is Stretch}
    extents = {f"<{label}>": extent for label, extent in long}
    traced = {f"<{label}>": members for (label, _), members in long.items()}
    shape = traced_output(op, case, traced)
    return tuple(extents[dim] if isinstance(dim, str) else dim for dim in shape)


def refitted(scope: Scope, case: Case) -> Case:
    """The case with out_grad in the shape that its inputs now ask for."""
    try:
        axes = output_axes(scope.op, case) if OUT_GRAD in case.tensors else None
    except InvalidCallError:
        return case
    if axes is None or axes == (old := case.tensors[OUT_GRAD]).axes:
        return case
    values = old.values if old.values.size else np.ones(1, old.values.dtype)
    return case.with_tensors(out_grad=Array(np.resize(values, stored(axes)), axes))
