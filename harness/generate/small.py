"""The values of a case whose tensors store few entries: small ones, and stretched ones."""

import math
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...reference.axes import Axes, Stretch, stored
from ...spec import Operator, Real
from ...spec.calling import call_by_name
from ...spec.dtypes import FORMATS
from ..model.case import OUT_GRAD, Array, Case, cast, dtype_name
from ..model.structure import Scope
from . import inputs, layouts
from .frame import Frame
from .outline import Outline
from .values import FAMILIES, RELATIONS, SCALABLE, SUBNORMAL, Draws, Values, related

# The exponent of what multiplies a subnormal value, so that the product is normal and judged.
_LIFT = 6

# A third input follows the first two's product only this many binades, as it may be an exponent.
_THIRD_INPUT_REACH = 9

# The exponentials of 2**24 such values add up to less than a thousandth.
_LOW_LOGIT = -24.0

# An output whose length is computed from a stretched axis cannot be stretched itself. Past this
# many entries it gets no cotangent, which would be allocated before the case's cost is known.
_MOST_STORED = 1 << 22

# What an outline that leaves its scale open gets, as shares of the ordinary range.
_SCALES = (0.0, 0.0, 0.0, 0.08, 0.16, 0.3, 0.45, 0.9)


def call(frame: Frame, random: Random, rng: Generator) -> Case:
    """The frame's inputs with values. The operator may still refuse them."""
    scope, outline, op = frame.scope, frame.outline, frame.scope.op
    reals = [a.name for a in op.attributes if isinstance(a, Real) and a.span != ()]
    thresholds = [x for name in reals if isinstance(x := frame.attributes[name], int | float)]
    draws = Draws(rng, FORMATS[frame.dtype], thresholds)
    with np.errstate(all="ignore"):
        data = _floating(frame, draws, random)
    if outline.fill != "periodic":
        _fill(data, frame.floating, min(_filler(frame), draws.format.largest / 4), outline.spot)
    data = {i.name: inputs.within(i, data[i.name]) for i in frame.inputs if i.name in data}
    _plant(data, frame, random)
    tensors = {}
    for input in frame.inputs:
        axes, dtype = frame.extents.axes[input.name], frame.dtypes[input.name]
        if input.name in data:
            tensors[input.name] = Array(cast(data[input.name], dtype), axes)
        else:
            tensors[input.name] = inputs.drawn(scope, input, dtype, axes, frame.arguments, random)
    return frame.case(tensors)


def with_cotangents(frame: Frame, case: Case, random: Random, rng: Generator) -> Case:
    wanted = frame.outline.cotangents
    for name, axes, dtype in frame.cotangents(case):
        if math.prod(stored(axes)) > _MOST_STORED:
            return case.forward_only()
        if wanted is None or name in wanted:
            values = _cotangent(frame.outline, axes, Draws(rng, FORMATS[dtype], ()), random)
            case = case.with_tensors(**{name: Array(cast(values, dtype), axes)})
        elif name == OUT_GRAD:
            case = case.with_tensors(out_grad=Array(cast(np.zeros(stored(axes)), dtype), axes))
    return replace(case, random_data=_is_random(frame.outline, case))


def _is_random(outline: Outline, case: Case) -> bool:
    """Whether the values are continuous, independent draws near 1, none of them repeated."""
    return (
        outline.family in ("normal", "band")
        and (outline.scale, outline.binades, outline.relation) == (0, 0, "none")
        and not outline.plants
        and not any(array.stretched for array in case.tensors.values())
        and all(array.values.all() for array in case.cotangents.values())
    )


def _floating(frame: Frame, draws: Draws, random: Random) -> dict[str, Values]:
    outline = frame.outline
    family = outline.family or random.choice([*SCALABLE, "normal", "band", "thresholds"])
    scale, relation, balance = outline.scale, outline.relation, outline.balance
    if scale is None:
        scale = random.choice(_SCALES) * random.choice((1, -1))
    if relation is None and len(frame.floating) > 1 and _sometimes(random):
        relation = random.choice(RELATIONS)
    if balance is None:
        balance = random.choice((1, -1) if family in SUBNORMAL else (1, 1, -1, 0))
    exponent = round(scale * draws.format.reach) + outline.binades
    data: dict[str, Values] = {}
    for at, (name, axes) in enumerate(frame.floating.items()):
        shape = stored(axes)
        own = "band" if at and balance != 1 and family not in (*SCALABLE, "zeros") else family
        values = FAMILIES[own](draws, math.prod(shape))
        if own in SCALABLE:
            third = 1 + balance if abs(exponent) < _THIRD_INPUT_REACH else 0
            values = np.ldexp(values, exponent * (1, balance, third)[min(at, 2)])
        elif not at:
            top = math.frexp(np.abs(values).max(initial=0.0))[1]
            exponent = -_LIFT if family in SUBNORMAL else top
        if at == 1 and relation in RELATIONS:
            first = cast(next(iter(data.values())), draws.format.name).astype(np.float64)
            if (base := _counterpart(first, shape)) is not None:
                values = related(relation, draws, base.ravel(), values)
        largest = FORMATS[frame.dtypes[name]].largest
        data[name] = np.minimum(np.maximum(values, -largest), largest).reshape(shape)
    return data


def _sometimes(random: Random) -> bool:
    return random.choice((False, False, False, True))


def _counterpart(first: Values, shape: tuple[int, ...]) -> NDArray[Any] | None:
    """Elements of the first operand that meet those of a second one of this shape."""
    try:
        common = np.broadcast_to(first, np.broadcast_shapes(first.shape, shape))
    except ValueError:
        return None
    corner = (0,) * (common.ndim - len(shape)) + tuple(slice(size) for size in shape)
    return np.asarray(common[corner]) if common.size else None


def _filler(frame: Frame) -> float:
    """A value that changes the result little. Where -inf masks, a low value nearly does."""
    if (own := frame.scope.op.filler) is not None:
        return call_by_name(own, frame.arguments) if callable(own) else own
    stretched = (i for i in frame.inputs if Stretch in map(type, frame.floating.get(i.name, ())))
    return next((_LOW_LOGIT if input.maskable else 0.0 for input in stretched), 0.0)


def _fill(
    data: dict[str, Values], shapes: dict[str, Axes], filler: float, spot: str | None
) -> None:
    """Put filler around the planted entries, and let one of them stand out as an extreme.

    A filler in the thousands is meant for a minimum, so then the extreme is a small value.
    """
    stands_out = 1 / 8 if filler > 1e3 else 8.0
    for name, axes in shapes.items():
        long = [(at, axis) for at, axis in enumerate(axes) if isinstance(axis, Stretch)]
        for at, axis in long:
            along = np.moveaxis(data[name], at, 0)
            if spot:
                along[-1 if spot == "last" else axis.period] *= stands_out
            along[: axis.period] = filler
        if long:
            filler = 0.0


def _plant(data: dict[str, Values], frame: Frame, random: Random) -> None:
    """An input whose values are limited gets none, as they might lie outside its domain."""
    data = {i.name: data[i.name] for i in frame.inputs if i.name in data and not i.values}
    target = random.choice(list(data)) if frame.outline.plants and data else ""
    target = frame.outline.plant_target or target
    for value, place in frame.outline.plants:
        for name, values in data.items():
            if place == "everywhere" and name == target:
                values[...] = value
            elif place == "row" and name == target and values.size:
                values[(*(size - 1 for size in values.shape[:-1]), ...)] = value
            elif values.size and (place == "all" or name == target):
                values[_place(frame.floating[name], place, random)] = value


def _place(axes: Axes, place: str, random: Random) -> tuple[int, ...]:
    index = []
    for axis, size in zip(axes, stored(axes), strict=True):
        low, high = axis.period if isinstance(axis, Stretch) else 0, size - 1
        inside = random.randint(low + 1, high - 1) if high - low > 1 else random.randint(low, high)
        index.append({"first": low, "inside": inside}.get(place, high))
    return tuple(index)


def _cotangent(outline: Outline, axes: Axes, draws: Draws, random: Random) -> Values:
    count = math.prod(stored(axes))
    family = random.choice(("band", "band", "normal", "sparse")) if count > 1 else "band"
    values = FAMILIES[family](draws, count).reshape(stored(axes))
    if outline.family in SUBNORMAL:
        values = np.ldexp(values, _LIFT)
    elif outline.grad_scale:
        values = np.ldexp(values, round(outline.grad_scale * -draws.bottom))
    elif outline.scale is None and _sometimes(random):
        values = values * 2.0 ** round(random.choice((-0.3, 0.3)) * draws.format.reach)
    if outline.fill != "periodic" and random.choice((False, True, True)):
        _fill({OUT_GRAD: values}, {OUT_GRAD: axes}, 0.0, None)
    return values


def with_other_values(op: Operator, case: Case, seed: int = 0) -> Case:
    """The same call with other values near 1 in its floating-point tensors."""
    rng = np.random.default_rng(seed)
    changed = {}
    for name, array in case.tensors.items():
        if name in (*op.floating, *case.cotangents) and dtype_name(array.values.dtype) in FORMATS:
            shape = array.values.shape
            fresh = rng.uniform(0.4, 1.9, shape) * rng.choice((-1.0, 1.0), shape)
            values = cast(fresh, array.values.dtype)
            if array.stretched:  # Its filler stays, so that its bounds stay tight.
                values = np.where(array.values == 0, array.values, values)
            changed[name] = replace(array, values=values)
    other = inputs.conformed(Scope.whole(op), case.with_tensors(**changed))
    return layouts.consistent(other) or case
