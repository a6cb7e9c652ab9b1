"""How many cases of each kind an effort buys, and how much of the reference's time."""

import math
from dataclasses import astuple, dataclass, replace
from typing import Literal

from ...spec import Operator
from .dimensions import dimensions

Effort = Literal["quick", "standard", "deep"]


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
class Allowance:
    """Seconds of the reference's time for each group of cases, and for one dense case.

    They are modelled from a formula's steps, not measured, so every machine gets the same cases.
    """

    small: float
    dense: float
    large: float
    search: float
    dense_case: float


_BUDGETS: dict[Effort, Budget] = {
    #                  corners further dense search large memory in_place shapes invalid
    "quick":    Budget(36,     10,     40,   4,     2,    1,     4,       3,     24),
    "standard": Budget(900,    100,    120,  60,    40,   10,    48,      24,    144),
    "deep":     Budget(2000,   100,    480,  1500,  40,   60,    150,     80,    600),
}  # fmt: skip

_ALLOWANCES: dict[Effort, Allowance] = {
    "quick": Allowance(small=1.0, dense=2.0, large=0.5, search=0.3, dense_case=0.12),
    "standard": Allowance(small=5.0, dense=7.0, large=3.0, search=1.5, dense_case=0.3),
    "deep": Allowance(small=60.0, dense=240.0, large=120.0, search=60.0, dense_case=2.0),
}

# An operator with at least this many dimensions, such as attention, gets three times as long.
_MANY_DIMENSIONS = 5


def budget_for(effort: Effort, dtype: str, max_cases: int | None) -> Budget:
    budget = _BUDGETS[effort]
    if dtype == "float64" and effort == "standard":  # Its reference is slow, and its kernels plain.
        budget = replace(budget, dense=_BUDGETS["quick"].dense)
    share = min((max_cases or math.inf) / sum(astuple(budget)), 1)
    return Budget(*(max(int(each * share), 1) for each in astuple(budget)))


def allowance_for(effort: Effort, op: Operator) -> Allowance:
    own = dimensions(op)
    factor = (
        3 if effort != "quick" and len(own.tiled + own.batch + own.short) >= _MANY_DIMENSIONS else 1
    )
    return Allowance(*(each * factor for each in astuple(_ALLOWANCES[effort])))
