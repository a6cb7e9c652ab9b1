"""Plug-ins that compute differently and are right at level core."""

import functools

from ....spec.ops import OPERATORS
from ..catalogue import Variant
from ..mutation import unchanged
from . import first_seven, tiled

_LIBRARY = [op.name for op in OPERATORS.values() if op.library]
_STARTERS = Variant(
    "starter",
    "The plain NumPy that `opconform new` writes.",
    _LIBRARY,
    functools.partial(unchanged, _LIBRARY, ("float32", "bfloat16")),
    "library",
)

CORRECT = {each.name: each for each in (*first_seven.VARIANTS, *tiled.VARIANTS, _STARTERS)}
