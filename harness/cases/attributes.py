"""Values for attributes, across their declared domains."""

import math
from random import Random

from ...spec import Flag, Integer, Real
from ...spec.dtypes import FORMATS
from ...spec.signature import Scalar
from .structure import Scope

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
