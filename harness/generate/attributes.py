"""Which attributes a case sets, and when. Each attribute gives its own values."""

import math
from itertools import product
from random import Random

from ...reference.axes import lengths
from ...spec import Axis, Real
from ...spec.attributes import Attribute, Context, Scalar
from ..model.structure import Scope
from .extents import Extents, Form

Setting = dict[str, Scalar]

# Each scenario is crossed with at most this many settings of the attributes.
MAIN_SETTINGS = 12

_FLAGS_CROSSED = 3  # This many flags are tried in every combination.


def _free(scope: Scope) -> list[Attribute]:
    return [attribute for attribute in scope.op.attributes if attribute.name in scope.free]


def settings(scope: Scope) -> list[Setting]:
    """One setting for each value that may take its own branch, the likeliest first."""
    columns = [
        [{attribute.name: value} for value in (attribute.default, *attribute.boundary)]
        for attribute in _free(scope)
        if attribute.boundary
    ]
    if scope.op.library:  # With many attributes, their defaults would crowd out all else.
        columns = columns[:1] + [column[1:] for column in columns[1:]]
    depth = max(map(len, columns), default=0)
    return [column[at] for at in range(depth) for column in columns if at < len(column)] or [{}]


def flags(scope: Scope) -> list[Setting]:
    """Every combination of the first few flags."""
    names = [each.name for each in _free(scope) if each.kind == "flag"][:_FLAGS_CROSSED]
    combinations = product((False, True), repeat=len(names))
    return [dict(zip(names, values, strict=True)) for values in combinations]


def of_magnitude(scope: Scope, size: float) -> Setting:
    """Each real attribute with no span of its own, as large as this and signed as its default."""
    reals = (each for each in _free(scope) if isinstance(each, Real) and each.span is None)
    sized = ((each, math.copysign(size, each.default or 0.0)) for each in reals)
    return {attribute.name: value for attribute, value in sized if attribute.admits(value)}


def draw(scope: Scope, random: Random, pinned: Setting, inexact: bool) -> Setting:
    """Every attribute, with the default for those that follow the shapes.

    Real ones are exact in float32, unless they are defaults or `inexact` is set.
    """
    drawn: Setting = {}
    for attribute in _free(scope):
        if not attribute.follows_shapes:
            drawn[attribute.name] = attribute.draw(random, Context(drawn, inexact=inexact))
    return scope.op.defaults | drawn | pinned


def dependent(scope: Scope, shapes: Extents, form: Form, random: Random) -> Setting:
    """The attributes that go with these shapes: axes, sizes, and those that size rules mention."""
    op, found = scope.op, dict(shapes.attributes)
    known = dict.fromkeys(input.name for input in op.inputs) | op.defaults | found
    known |= {name: lengths(axes) for name, axes in shapes.axes.items()}
    known |= {name: lengths((extent,))[0] for name, extent in shapes.dimensions.items()}

    def preferred(name: str) -> list[int]:
        along = random.choice((True, True, False)) if form.along is None else form.along
        axes = shapes.axes.get(name, ())
        return [at for at, axis in enumerate(axes) if (axis in shapes.long[:1]) == along]

    # A limit on an integer may depend on an axis.
    for attribute in sorted(_free(scope), key=lambda each: not isinstance(each, Axis)):
        if attribute.follows_shapes:
            context = Context(known | found, op.inputs[0].name, preferred)
            found[attribute.name] = attribute.draw(random, context)
    return found
