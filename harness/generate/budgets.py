"""How many cases of each kind an effort buys, and how much of the reference's time."""

import math
from dataclasses import astuple, dataclass, replace

from ...spec import Axis, Operator
from ..model.options import Effort as Effort
from .dimensions import dimensions


@dataclass(frozen=True)
class Budget:
    """The most cases of each kind."""

    corners: int
    further: int
    dense: int
    search: int
    large: int
    memory: int
    in_place: int
    shapes: int
    invalid: int


@dataclass(frozen=True)
class TimeShares:
    """Seconds of the reference's time for each group of cases.

    They are modelled from a formula's steps, not measured, so every machine gets the same cases.
    """

    small: float
    dense: float
    large: float
    search: float


_BUDGETS: dict[Effort, Budget] = {
    #                  corners further dense search large memory in_place shapes invalid
    "quick":    Budget(36,     14,     40,   4,     2,    1,     4,       3,     24),
    "standard": Budget(900,    100,    120,  30,    40,   10,    48,      24,    144),
    "deep":     Budget(2000,   100,    480,  1500,  40,   60,    150,     80,    600),
}  # fmt: skip

# For an operator on rows, such as a softmax or a norm.
_TIME_SHARES: dict[Effort, TimeShares] = {
    "quick": TimeShares(small=0.6, dense=0.35, large=0.2, search=0.06),
    "standard": TimeShares(small=4.0, dense=1.0, large=1.5, search=0.12),
    "deep": TimeShares(small=60.0, dense=120.0, large=120.0, search=60.0),
}

# An operator's time is multiplied by the entry for its number of dimensions, or the last.
# Each further one multiplies the work in a case that crosses tiles in all of them.
_FACTORS: dict[Effort, tuple[float, ...]] = {
    "quick": (1, 1, 1, 2.5, 2.5, 3),
    "standard": (1, 1, 1, 2, 3, 8),
    "deep": (1, 1, 1, 2, 3),
}

# A float64 kernel seldom has tiles or branches of its own, and its reference is the slowest.
_FLOAT64_CORNERS, _FLOAT64_DENSE = 300, 24


def budget_for(effort: Effort, dtype: str, max_cases: int | None) -> Budget:
    budget = _BUDGETS[effort]
    if dtype == "float64" and effort == "standard":
        budget = replace(budget, corners=_FLOAT64_CORNERS, dense=_FLOAT64_DENSE)
    share = min((max_cases or math.inf) / sum(astuple(budget)), 1)
    return Budget(*(max(int(each * share), 1) for each in astuple(budget)))


def time_shares_for(effort: Effort, op: Operator, dtype: str) -> TimeShares:
    own, factors = dimensions(op), _FACTORS[effort]
    factor = factors[min(len(own.tiled + own.batch + own.short), len(factors) - 1)]
    seconds = TimeShares(*(each * factor for each in astuple(_TIME_SHARES[effort])))
    if effort == "standard" and (dtype == "float64" or _is_flat(op)):
        return replace(seconds, dense=seconds.dense / 2)
    return seconds


def _is_flat(op: Operator) -> bool:
    """Whether no axis means more than another, as in an activation or a sum of everything."""
    return not op.dimensions and not any(isinstance(each, Axis) for each in op.attributes)
