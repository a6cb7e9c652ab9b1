"""From a recipe to a valid case. Whatever the recipe leaves open is drawn."""

import math
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...reference.axes import Axes, Stretch, lengths, stored
from ...spec import Axis, Input, Real, Size, SpecError
from ...spec.dtypes import FORMATS
from ...spec.signature import call_by_name, draw_index
from ..model.case import OUT_GRAD, Array, Case, cast, dtype_name
from ..model.structure import Scope, output_axes, refusal_of
from . import attributes, extents, layouts
from .extents import Extents, Form
from .values import FAMILIES, RELATIONS, SCALABLE, SUBNORMAL, Source, Values, related

_ATTEMPTS = 12

# The exponent of what multiplies a subnormal value, so that the product is normal and judged.
_LIFT = 6


@dataclass(frozen=True)
class Recipe:
    """`scale` is a share of the ordinary range's exponent: 0 leaves values near 1, and
    `binades` adds to it.

    The second operand's exponent is `balance` times the first's: 1 suits a sum, -1 a product.
    A third is of the size of their product. `grad_scale` is out_grad's, of the whole range.
    `fill` is what lies along a long axis: "tiles", or filler around "needles" or a "window".
    `plants` put a value "first", "inside" or "last" in one input, or last in "all".
    """

    form: Form = field(default_factory=Form)
    pinned: attributes.Setting = field(default_factory=dict)
    inexact: bool = False
    family: str | None = None
    scale: float | None = None
    binades: int = 0
    balance: int | None = None
    grad_scale: float = 0.0
    relation: str | None = None
    fill: str = "tiles"
    spot: str | None = None
    plants: tuple[tuple[float, str], ...] = ()
    layouts: tuple[str, ...] = ()
    layout_target: str = "all"
    optional: bool | None = None


def compose(scope: Scope, dtype: str, recipe: Recipe, random: Random) -> Case | None:
    """A valid case with an out_grad, or None if the declaration admits no such case."""
    rng = np.random.default_rng(random.getrandbits(24))
    for _ in range(_ATTEMPTS):
        case = _draft(scope, dtype, recipe, random, rng)
        if refusal_of(scope.op, case):
            continue
        # A case that a convention governs says nothing about the mathematics, so have few.
        if _is_conventional(scope, case) and 0 not in recipe.form.lengths and random.randrange(6):
            continue
        case = case.with_tensors(out_grad=_out_grad(scope, case, recipe, random, rng))
        placed: Case | None = case
        if recipe.layouts == ("shared",):
            placed = layouts.sharing(case, scope.op.floating, random)
        elif recipe.layouts:
            placed = layouts.laid_out(case, recipe.layouts, recipe.layout_target, random)
        if placed is case or (placed and not refusal_of(scope.op, placed)):
            return placed
    return None


def _is_conventional(scope: Scope, case: Case) -> bool:
    arguments = {**dict.fromkeys(i.name for i in scope.op.inputs), **case.shapes, **case.attributes}
    clauses = scope.op.all_clauses.values()
    tests = [clause.when for clause in clauses if clause.when and clause.level != "core"]
    return any(call_by_name(when, arguments) for when in tests)


def _draft(scope: Scope, dtype: str, recipe: Recipe, random: Random, rng: Generator) -> Case:
    op = scope.op
    present = [
        input
        for input in op.inputs
        if not input.optional
        or (
            input.name in scope.free
            and (random.randrange(2) if recipe.optional is None else recipe.optional)
        )
    ]
    shapes = extents.draw(scope, present, recipe.form, recipe.fill, random)
    chosen = attributes.draw(scope, random, recipe.pinned, recipe.inexact)
    if recipe.family == "root":  # Squares at the edge of overflow, with no attribute to cap them.
        chosen |= attributes.vast(scope, 2.0 ** (2 - FORMATS[dtype].min_exponent // 2))
    chosen |= _dependent_attributes(scope, shapes, recipe.form, random) | recipe.pinned
    known: dict[str, Any] = dict.fromkeys(input.name for input in op.inputs)
    known |= {name: lengths(axes) for name, axes in shapes.axes.items()} | chosen
    known |= {name: lengths((extent,))[0] for name, extent in shapes.dimensions.items()}

    reals = [chosen[a.name] for a in op.attributes if isinstance(a, Real) and a.span != ()]
    source = Source(rng, FORMATS[dtype], reals)
    floating = {name: axes for name, axes in shapes.axes.items() if name in op.floating}
    with np.errstate(all="ignore"):
        data = _floating(floating, source, recipe, random)
    if recipe.fill != "tiles":
        filler = call_by_name(op.filler, known) if callable(op.filler) else op.filler
        _fill(data, floating, min(filler, source.format.largest / 4), recipe.spot)
    target = random.choice(list(floating)) if recipe.plants else ""
    for value, place in recipe.plants:
        for name in floating if place == "all" else [target]:
            if data[name].size:
                data[name][_place(floating[name], place, random)] = value
    tensors = {
        input.name: Array(cast(data[input.name], dtype), shapes.axes[input.name])
        if input.indices is None
        else drawn_indices(op.name, input, shapes.axes[input.name], known, random)
        for input in present
    }
    return Case(dtype, tensors, chosen)


def _dependent_attributes(
    scope: Scope, shapes: Extents, form: Form, random: Random
) -> attributes.Setting:
    found: attributes.Setting = {}
    for attribute in scope.op.attributes:
        if attribute.name not in scope.free:
            continue
        if isinstance(attribute, Size) and attribute.of in shapes.dimensions:
            size = lengths((shapes.dimensions[attribute.of],))[0] + attribute.plus
            found[attribute.name] = attribute.default if random.randrange(6) == 5 else size
        elif isinstance(attribute, Axis):
            axes = shapes.axes.get(attribute.of or scope.op.inputs[0].name, ())
            along = random.randrange(3) < 2 if form.along is None else form.along
            fitting = [at for at, axis in enumerate(axes) if (axis in shapes.long[:1]) == along]
            at = random.choice(fitting or range(max(len(axes), 1)))
            found[attribute.name] = at - max(len(axes), 1) * random.randrange(2)
    return found


def _floating(
    shapes: dict[str, Axes], source: Source, recipe: Recipe, random: Random
) -> dict[str, Values]:
    family = recipe.family or random.choice([*SCALABLE, "normal", "band", "landmarks"])
    scale = recipe.scale
    if scale is None:
        scale = random.choice((0.0, 0.0, 0.0, 0.08, 0.16, 0.3, 0.45, 0.9)) * random.choice((1, -1))
    relation = recipe.relation
    if relation is None and len(shapes) > 1 and random.randrange(4) == 3:
        relation = random.choice(RELATIONS)
    balance = recipe.balance
    if balance is None:
        balance = random.choice((1, -1) if family in SUBNORMAL else (1, 1, -1, 0))
    exponent = round(scale * source.format.reach) + recipe.binades
    data: dict[str, Values] = {}
    for at, (name, axes) in enumerate(shapes.items()):
        shape = stored(axes)
        own = "band" if at and balance != 1 and family not in (*SCALABLE, "zeros") else family
        values = FAMILIES[own](source, math.prod(shape))
        if own in SCALABLE:
            values = np.ldexp(
                values, exponent * (1, balance, (1 + balance) * (abs(exponent) < 9))[min(at, 2)]
            )
        elif not at:
            top = math.frexp(np.abs(values).max(initial=0.0))[1]
            exponent = -_LIFT if family in SUBNORMAL else top
        if at == 1 and relation in RELATIONS:
            first = cast(next(iter(data.values())), source.format.name).astype(np.float64)
            if (base := _counterpart(first, shape)) is not None:
                values = related(relation, source, base.ravel(), values)
        largest = source.format.largest
        data[name] = np.minimum(np.maximum(values, -largest), largest).reshape(shape)
    return data


def _counterpart(first: Values, shape: tuple[int, ...]) -> NDArray[Any] | None:
    """Elements of the first operand that meet those of a second one of this shape."""
    try:
        common = np.broadcast_to(first, np.broadcast_shapes(first.shape, shape))
    except ValueError:
        return None
    corner = (0,) * (common.ndim - len(shape)) + tuple(slice(size) for size in shape)
    return np.asarray(common[corner]) if common.size else None


def _fill(
    data: dict[str, Values], shapes: dict[str, Axes], filler: float, spot: str | None
) -> None:
    """Put filler around the needles, and let one of them stand out as an extreme."""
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


def _place(axes: Axes, place: str, random: Random) -> tuple[int, ...]:
    index = []
    for axis, size in zip(axes, stored(axes), strict=True):
        low, high = axis.period if isinstance(axis, Stretch) else 0, size - 1
        inside = random.randint(low + 1, high - 1) if high - low > 1 else random.randint(low, high)
        index.append({"first": low, "inside": inside}.get(place, high))
    return tuple(index)


def drawn_indices(
    op: str, input: Input, axes: Axes, known: dict[str, Any], random: Random
) -> Array:
    shape = stored(axes)
    try:
        if callable(input.indices):
            drawn = call_by_name(input.indices, known | {"random": random, "shape": shape})
        else:
            drawn = [draw_index(random, known[str(input.indices)]) for _ in range(math.prod(shape))]
        return Array(np.array(drawn, np.int64).reshape(shape), axes)
    except Exception as error:
        raise SpecError(f"{op} cannot draw {input.name} of shape {list(shape)}: {error}") from error


def _out_grad(scope: Scope, case: Case, recipe: Recipe, random: Random, rng: Generator) -> Array:
    axes = output_axes(scope.op, case)
    source = Source(rng, FORMATS[case.dtype], ())
    count = math.prod(stored(axes))
    family = random.choice(("band", "band", "normal", "sparse")) if count > 1 else "band"
    values = FAMILIES[family](source, count).reshape(stored(axes))
    if recipe.family in SUBNORMAL:
        values = np.ldexp(values, _LIFT)
    elif recipe.grad_scale:
        values = np.ldexp(values, round(recipe.grad_scale * -source.format.min_exponent))
    elif recipe.scale is None and random.randrange(4) == 3:
        values = values * 2.0 ** round(random.choice((-0.3, 0.3)) * source.format.reach)
    if recipe.fill != "tiles" and random.randrange(3):
        _fill({OUT_GRAD: values}, {OUT_GRAD: axes}, 0.0, None)
    return Array(cast(values, case.dtype), axes)


def companion(case: Case, floating: tuple[str, ...], seed: int = 0) -> Case:
    """The same call with other, plain values in its floating-point tensors."""
    rng = np.random.default_rng(seed)
    changed = {}
    for name, array in case.tensors.items():
        if name in (*floating, OUT_GRAD) and dtype_name(array.values.dtype) in FORMATS:
            shape = array.values.shape
            fresh = rng.uniform(0.4, 1.9, shape) * rng.choice((-1.0, 1.0), shape)
            values = cast(fresh, array.values.dtype)
            if array.stretched:  # Its filler stays, so that its bounds stay tight.
                values = np.where(array.values == 0, array.values, values)
            changed[name] = replace(array, values=values)
    return layouts.consistent(case.with_tensors(**changed)) or case
