"""What the user asked of a run. Nothing here imports PyTorch."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...reports.reasons import Gap
from ...spec.clauses import CHECKS, Check
from ...spec.standard import CLAUSES, REFUSALS
from ..model.options import Effort
from ..model.sources import Source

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


@dataclass(frozen=True)
class Entry:
    """One candidate and its spec files, unless a `gap` says why it has none.

    If it is `alone` in its run, a file that cannot be used is an error. Otherwise it only rules out
    a pass. `place` is its path within its folder.
    """

    source: Source
    specs: tuple[Path, ...]
    alone: bool
    gap: Gap | None = None
    place: str = ""


@dataclass(frozen=True)
class Errand:
    """What all the entries of a run share. Large tensors of failures are written to `files`.

    With `remembers`, a judge keeps its cases for the next candidate.
    """

    choices: Choices
    ops: Sequence[str] = ()
    workloads: Sequence[Path] = ()
    files: Path | None = None
    remembers: bool = False


# The clauses that a failure against a PyTorch reference can cite, in any release.
CLAUSE_NAMES = (*CLAUSES, *REFUSALS, "precision", "masked", "cancellation", "reference")
