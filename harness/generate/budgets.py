"""How many cases of each kind an effort buys."""

import math
from dataclasses import astuple, dataclass
from typing import Literal

Effort = Literal["quick", "standard", "deep"]


@dataclass(frozen=True)
class Budget:
    """How many cases of each kind."""

    corners: int
    drawn: int
    large: int
    memory: int
    in_place: int
    shapes: int
    invalid: int

    def scaled(self, share: float) -> "Budget":
        return Budget(*(max(int(each * share), 1) for each in astuple(self)))


_BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(corners=36, drawn=4, large=2, memory=1, in_place=4, shapes=3, invalid=24),
    "standard": Budget(
        corners=900, drawn=60, large=40, memory=10, in_place=48, shapes=24, invalid=144
    ),
    "deep": Budget(
        corners=2000, drawn=1500, large=40, memory=60, in_place=150, shapes=80, invalid=600
    ),
}

# Kernels for 16-bit floats seldom have code of their own for each shape, so they get fewer cases.
_NARROW_SHARE = 0.23
FULL_WIDTH = ("float32", "float64")


def budget_for(effort: Effort, dtype: str, max_cases: int | None) -> Budget:
    budget = _BUDGETS[effort]
    if dtype not in FULL_WIDTH and effort != "deep":
        budget = budget.scaled(_NARROW_SHARE if effort == "standard" else 0.5)
    share = (max_cases or math.inf) / sum(astuple(budget))
    return budget.scaled(share) if share < 1 else budget
