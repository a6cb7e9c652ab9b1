"""Values for attributes, across their declared domains."""

import math
from itertools import product
from random import Random

from ...spec import Flag, Integer, Real
from ...spec.dtypes import FORMATS
from ...spec.signature import Scalar
from ..model.structure import Scope

Setting = dict[str, Scalar]


def settings(scope: Scope) -> list[Setting]:
    """One setting for each value that may take its own branch, the likeliest first."""
    columns: list[list[Setting]] = []
    for attribute in scope.op.attributes:
        values: tuple[Scalar, ...] = ()
        if isinstance(attribute, Real) and attribute.span != ():
            values = attribute.notable
        elif isinstance(attribute, Integer):
            values = (attribute.low, attribute.high)
        if values and attribute.name in scope.free:
            columns.append([{attribute.name: v} for v in (attribute.default, *values)])
    depth = max(map(len, columns), default=0)
    return [column[at] for at in range(depth) for column in columns if at < len(column)] or [{}]


def flags(scope: Scope) -> list[Setting]:
    """Every combination of the first three flags."""
    names = [a.name for a in scope.op.attributes if isinstance(a, Flag) and a.name in scope.free][
        :3
    ]
    return [
        dict(zip(names, values, strict=True))
        for values in product((False, True), repeat=len(names))
    ]


def vast(scope: Scope, size: float) -> Setting:
    """Each real attribute with no span of its own, as large as this and signed as its default."""
    reals = (a for a in scope.op.attributes if isinstance(a, Real) and a.span is None)
    sized = ((a, math.copysign(size, a.default)) for a in reals if a.name in scope.free)
    return {attribute.name: value for attribute, value in sized if attribute.admits(value)}


def draw(scope: Scope, random: Random, pinned: Setting, inexact: bool) -> Setting:
    """Every attribute but axes and sizes, which follow the shapes.

    Real ones are exact in float32, unless they are defaults or `inexact` is set.
    """
    drawn = dict(scope.op.defaults)
    reals: list[float] = []
    for attribute in scope.op.attributes:
        if attribute.name not in scope.free:
            continue
        if isinstance(attribute, Flag):
            drawn[attribute.name] = attribute.default != (random.randrange(3) == 2)
        elif isinstance(attribute, Integer):
            drawn[attribute.name] = random.randint(attribute.low, attribute.high)
        elif isinstance(attribute, Real):
            drawn[attribute.name] = value = _real(attribute, random, reals, inexact)
            reals.append(value)
    return drawn | pinned


def _real(attribute: Real, random: Random, earlier: list[float], inexact: bool) -> float:
    style = 9 if inexact else random.randrange(10)
    if style < 2:
        return attribute.default
    if attribute.span == () or (style < 6 and attribute.notable):
        return random.choice((attribute.default, *attribute.notable))
    if style == 6 and earlier:
        value = random.choice(earlier) * random.choice((1, -1))
    else:
        value = _from_span(attribute, random)
        if not inexact:
            value = FORMATS[random.choice(("float32", "bfloat16"))].round(value)
    return value if attribute.admits(value) else attribute.default


def _from_span(attribute: Real, random: Random) -> float:
    low, high = attribute.span or (attribute.low, attribute.high)
    share = (random.randrange(1000) + 0.37) / 1000
    if math.isfinite(high - low):
        return low * float((high / low) ** share) if low > 0 else low + (high - low) * share
    size: float = 2.0 ** ((2 * share - 1) * random.choice((2, 2, 6, 24)))
    if math.isfinite(low):
        return low + size
    return high - size if math.isfinite(high) else size * random.choice((1, -1))
