"""What the declaration says about a case: whether it is valid, and which axes go together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...reference.axes import Axes, Extent, Stretch, stored
from ...spec import Between, InvalidCallError, Operator, SpecError
from ...spec.dtypes import STORAGE
from ...spec.shapes import ANY_AXES, BROADCAST_AXES, Shape, differ
from ...spec.validation import check_dtypes, check_indices, check_out_grad, infer
from .case import OUT_GRAD, Array, Case, Layout, dtype_name
from .domain import Domain, Layouts

Slot = tuple[str, Extent]
Member = tuple[str, int]


@dataclass(frozen=True)
class Scope:
    """An operator, and the attributes and optional inputs that a plug-in lets cases vary.

    `domain` is what the plug-in accepts, and `shapes` the user's own sizes for named dimensions.
    Without `backward`, it has no gradients to judge. `dtypes` has the inputs whose usual dtype it
    refuses, each with one that it takes.
    """

    op: Operator
    free: frozenset[str]
    domain: Domain = field(default_factory=Domain)
    shapes: tuple[Mapping[str, int], ...] = ()
    backward: bool = True
    dtypes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def whole(cls, op: Operator) -> "Scope":
        later = [name for name in op.cotangents.values() if name != OUT_GRAD]
        return cls(op, frozenset([*op.defaults, *(input.name for input in op.inputs), *later]))


def refusal_of(op: Operator, case: Case) -> InvalidCallError | None:
    """The error that the spec raises for a case, if it does."""
    try:
        shapes = case.shapes
        inference = infer(op, shapes, case.attributes)
        if case.symbols:
            return None
        check_dtypes(
            op, {name: dtype_name(array.values.dtype) for name, array in case.tensors.items()}
        )
        present = [input for input in op.inputs if input.name in case.tensors]
        indices = {
            input.name: case.tensors[input.name].values.ravel().tolist()
            for input in present
            if input.indices is not None or (op.validate_indices and not input.floating)
        }
        check_indices(op, shapes, case.attributes, indices)
        for name, position in cotangent_positions(op, case).items():
            check_out_grad(op, case.tensors[name].shape, inference.outputs[position] or ())
        for input in present:
            if input.values:
                known = {**shapes, **case.attributes, **inference.dimensions}
                _check_values(op, input.name, input.values, case.tensors[input.name], known)
    except InvalidCallError as error:
        return error
    except Exception as error:
        raise SpecError(
            f"the shape rule of {op.name} fails on {case.shapes} with {dict(case.attributes)}: "
            f"{type(error).__name__}: {error}"
        ) from error
    return None


def _check_values(
    op: Operator, name: str, domain: Between, array: Array, known: Mapping[str, Any]
) -> None:
    low, high = domain.limits(known)
    wanted = f"values from {low:g} to {high:g}" + ", in rows that sum to 1" * domain.sums_to_one
    format = STORAGE.get(dtype_name(array.values.dtype))
    values = array.values.astype(np.float64)
    if format:
        low, high = format.round(low), format.round(high)
    holds = bool(((low <= values) & (values <= high)).all())
    if holds and domain.sums_to_one and format and values.size:
        length = array.shape[-1] if array.axes else 1
        slack = 2 * format.roundoff + length * (format.spacing(0.0) + 2.0**-52)
        holds = bool((np.abs(values.sum(-1) - 1) <= slack).all())
    if not holds:
        raise op.refusals["value_domain"](name=name, domain=wanted)


def cotangent_positions(op: Operator, case: Case) -> dict[str, int]:
    """For each cotangent that a case has, which output it belongs to."""
    names = [OUT_GRAD, *(op.cotangents.get(output.name, "") for output in op.outputs[1:])]
    return {name: position for position, name in enumerate(names) if name in case.tensors}


def in_domain(scope: Scope, case: Case) -> bool:
    """Whether a case has only such sizes and layouts as the plug-in accepts."""
    accepts, sizes = scope.domain.accepts, {}
    for name, shape in case.shapes.items():
        labels = slot_names(scope.op, name, len(shape))
        run = sum(label.startswith((ANY_AXES, BROADCAST_AXES)) for label in labels)
        has_run = any(p.run for i in scope.op.inputs if i.name == name for p in i.patterns)
        for label, size in [*zip(labels, shape, strict=True), *[(ANY_AXES, run)] * has_run]:
            sizes[label] = size
            accepted = accepts.get(label, "")
            if not (isinstance(accepted, str) or isinstance(size, str) or size in accepted):
                return False
    equal = [(a, b) for a, b in accepts.items() if isinstance(b, str) and {a, b} <= set(sizes)]
    return not any(differ(sizes[a], sizes[b]) for a, b in equal) and all(
        _has_layout(array, scope.domain.layouts) and is_aligned(array, scope.domain.alignment)
        for array in case.tensors.values()
    )


def is_aligned(array: Array, alignment: int) -> bool:
    """Whether a tensor, and each run along its innermost axis, starts on a multiple of bytes."""
    if (step := alignment // array.values.itemsize) <= 1 or not array.size:
        return True
    layout = array.layout or Layout.plain(len(array.axes))
    strides, offset, _ = layout.place(array.shape)
    outer = [strides[at] for at in layout.order[:-1] if array.shape[at] > 1]
    return not any(each % step for each in (offset, *outer))


def _has_layout(array: Array, accepted: Layouts) -> bool:
    if array.layout is None or accepted == "any":
        return True
    strides = array.layout.place(array.shape)[0]
    plain = Layout.plain(len(strides)).place(array.shape)[0]
    axes = list(zip(array.shape, strides, plain, strict=True))
    checked = axes if accepted == "contiguous" else axes[-1:]
    return all(size <= 1 or stride == wanted for size, stride, wanted in checked)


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


def arguments(op: Operator, case: Case) -> dict[str, Any]:
    """What the declaration's functions may name: shapes, attributes and dimensions."""
    found: dict[str, Any] = dict.fromkeys(input.name for input in op.inputs)
    for name, shape in case.shapes.items():
        sizes = zip(slot_names(op, name, len(shape)), shape, strict=True)
        found |= {label: size for label, size in sizes if label in op.dimensions} | {name: shape}
    return found | dict(case.attributes)


def followed_output(
    op: Operator, case: Case, followed: Mapping[str, list[Member]], position: int = 0
) -> Shape:
    """An output's shape, with a symbol wherever one of some input dimensions ends up unchanged."""
    concrete = infer(op, case.shapes, case.attributes).outputs[position] or ()
    shapes = {name: list(shape) for name, shape in case.shapes.items()}
    for symbol, members in followed.items():
        for name, at in members:
            shapes[name][at] = symbol
    try:
        symbolic = {name: tuple(shape) for name, shape in shapes.items()}
        found = infer(op, symbolic, case.attributes).outputs[position] or ()
        return tuple(a if a in followed else b for a, b in zip(found, concrete, strict=True))
    except (TypeError, ValueError):
        # A shape rule that does arithmetic on dimensions has no symbolic form.
        return concrete


def output_axes(op: Operator, case: Case, position: int = 0) -> Axes:
    """The axes of an output, and so of its cotangent."""
    if not any(array.stretched for array in case.tensors.values()):
        return infer(op, case.shapes, case.attributes).outputs[position] or ()  # type: ignore[return-value]
    long = {slot: members for slot, members in slots(op, case).items() if type(slot[1]) is Stretch}
    extents = {f"<{label}>": extent for label, extent in long}
    followed = {f"<{label}>": members for (label, _), members in long.items()}
    shape = followed_output(op, case, followed, position)
    return tuple(extents[dim] if isinstance(dim, str) else dim for dim in shape)


def refitted(scope: Scope, case: Case) -> Case:
    """The case with each cotangent in the shape that its inputs now ask for."""
    for name, position in cotangent_positions(scope.op, case).items():
        try:
            axes = output_axes(scope.op, case, position)
        except InvalidCallError:
            break
        if axes == (old := case.tensors[name]).axes:
            continue
        case = case.with_tensors(**{name: _cropped(old, axes)})
        if case.tensors[name].values.size > old.values.size:
            case = replace(case, random_data=False)
    return case


def _cropped(array: Array, axes: Axes) -> Array:
    """The leading corner of an array, or its elements over again if that is too small."""
    shape, values = stored(axes), array.values
    while len(array.axes) > len(shape) and 1 in array.axes:
        array = array.take(0, array.axes.index(1))
    if len(array.axes) != len(shape) or any(map(int.__gt__, shape, array.values.shape)):
        return Array(np.resize(values if values.size else np.ones(1, values.dtype), shape), axes)
    for at, size in enumerate(shape):
        array = array.take(range(size), at)
    return replace(array, axes=axes, layout=None)
