"""Plug-ins that compute differently and are right at level core."""

import functools

from ....spec.ops import OPERATORS
from ..catalogue import BF16, SINGLE, Variant
from ..mutation import unchanged
from . import first_seven, tiled

_STARTERS = (
    Variant(
        f"{name}/starter",
        "The plain NumPy that `opconform new` writes.",
        [name],
        functools.partial(unchanged, [name], SINGLE + BF16),
        "library",
    )
    for name, op in OPERATORS.items()
    if op.library
)

CORRECT = {each.name: each for each in (*first_seven.VARIANTS, *tiled.VARIANTS, *_STARTERS)}
