"""What the user asked of a run. Nothing here imports PyTorch."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ...spec.clauses import CHECKS, Check
from ..model.options import Effort

SizeMode = Literal["varied", "tied", "given"]

# At quick effort, no case starts later than this many seconds after the examples, by default.
QUICK_BUDGET = 20.0


@dataclass(frozen=True)
class Choices:
    """The flags of `opconform run` that bear on a PyTorch reference."""

    effort: Effort = "quick"
    seed: int = 0
    checks: Collection[Check] = CHECKS
    strict: bool = False
    timeout: float = 30.0
    budget: float | None = None
    fail_fast: bool = False
    sizes: SizeMode = "varied"
    shapes: Sequence[Mapping[str, int]] = ()
    skip_example: bool = False
    dtypes: Sequence[str] = ()
    precision: frozenset[str] = frozenset()
    device: str | None = None

    @property
    def seconds(self) -> float | None:
        return QUICK_BUDGET if self.budget is None and self.effort == "quick" else self.budget
