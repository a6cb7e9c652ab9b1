"""Grouping rows, and counting them by status."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..spec.clauses import LEVELS, Level
from .results import FAILING, Row, Status

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

JUDGED: tuple[Status, ...] = (*FAILING, "known", "pass")
UNJUDGED: tuple[Status, ...] = ("not_exercised", "unsupported")
RowKey = tuple[str, str, str]


def key(row: Row) -> RowKey:
    """What tells a row from the others of its implementation."""
    return row.clause, row.check, row.dtype


def grouped(items: Iterable[Item], by: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return dict(groups)


def spoken(status: str) -> str:
    return status.replace("_", " ")


@dataclass(frozen=True)
class Tally:
    """How many rows have each status."""

    counts: Counter[Status]

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Tally":
        return cls(Counter(row.status for row in rows))

    def among(self, statuses: Iterable[Status]) -> int:
        return sum(self.counts[status] for status in statuses)

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def status(self) -> Status | None:
        """The status that speaks for all. A pass may leave rows unjudged, which `label` shows."""
        return next((status for status in (*JUDGED, *UNJUDGED) if self.counts[status]), None)

    @property
    def label(self) -> str:
        if self.status is None:
            return "-"
        if self.status == "pass":
            return f"{self.counts['pass']}/{self.total} pass"
        bad = [f"{self.counts[s]} {s}" for s in (*FAILING, "known") if self.counts[s]]
        return ", ".join(bad) or spoken(self.status)

    @property
    def breakdown(self) -> str:
        present = [status for status in (*JUDGED, *UNJUDGED) if self.counts[status]]
        return ", ".join(f"{self.counts[status]:,} {spoken(status)}" for status in present)


def by_level(rows: Sequence[Row]) -> dict[Level, Tally]:
    return {level: Tally.of(row for row in rows if row.level == level) for level in LEVELS}
