"""What a run asks of the judging of each operator and dtype."""

from collections.abc import Collection
from dataclasses import dataclass

from ...spec.clauses import CHECKS, Check
from ..generate.budgets import Effort


@dataclass(frozen=True)
class Plan:
    """With `fail_fast`, judging stops at the first new core failure. `budget` is in seconds."""

    checks: Collection[Check] = CHECKS
    effort: Effort = "standard"
    seed: int = 0
    fail_fast: bool = False
    budget: float | None = None
