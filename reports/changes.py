"""What broke and what was fixed between two results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..spec.clauses import LEVELS
from . import terminal, text
from .results import FAILING, Results, Row
from .tallies import JUDGED, RowKey, grouped, key, spoken
from .verdict import Overview

Kind = Literal["broke", "newly failing", "lost", "fixed", "hidden", "gained", "changed"]

REGRESSIONS: tuple[Kind, ...] = ("broke", "newly failing", "lost")
_SECTIONS: dict[Kind, tuple[str, str]] = {
    "broke": ("Broke", "fail"),
    "newly failing": ("Failing, and not judged before", "fail"),
    "lost": ("Passed before, and no longer judged", "fail"),
    "fixed": ("Fixed", "pass"),
    "hidden": ("Failed before, and no longer judged", "open"),
    "gained": ("Passing, and not judged before", "pass"),
    "changed": ("Other changes", "strong"),
}
_IN_FULL = 5
_QUIET_LINES = 30  # For each kind of change that is neither a regression nor a fix.


@dataclass(frozen=True)
class Change:
    kind: Kind
    row: Row
    was: str
    now: str


@dataclass(frozen=True)
class Diff:
    """`compared` rows are in both results. `remarks` say what could not be compared, or fairly."""

    changes: list[Change]
    compared: int
    remarks: list[str]

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.kind in REGRESSIONS]


def compare(old: Results, new: Results) -> Diff:
    """Implementations pair up by name, or else because each side has just one."""
    olds, news = ([i.name for i in side.implementations] for side in (old, new))
    common = set(olds) & set(news)
    pairs = [(olds[0], news[0])] if len(olds) == len(news) == 1 else []
    pairs = pairs or [(name, name) for name in olds if name in common]
    before, after = (grouped(side.results, lambda row: row.impl) for side in (old, new))
    cut = {name for run in new.runs if not run.complete for name in run.implementations}
    changes, compared, left_out = [], 0, 0
    for old_name, new_name in pairs:
        was: dict[RowKey, Row] = {key(row): row for row in before.get(old_name, [])}
        now: dict[RowKey, Row] = {key(row): row for row in after.get(new_name, [])}
        compared += len(was.keys() & now.keys())
        for place, row in (was | now).items():
            first, second = (
                side[place].status if place in side else "absent" for side in (was, now)
            )
            if second == "absent" and new_name not in cut:
                left_out += 1  # The new run was not asked for it.
            elif kind := _kind(first, second):
                changes.append(Change(kind, row, first, second))

    remarks = [f"{text.name(a)} is compared with {text.name(b)}." for a, b in pairs if a != b]
    if left_out:
        remarks.append(f"Not compared: {text.count(left_out, 'row')} that the new run left out.")
    for age, names, paired in (("old", olds, dict(pairs)), ("new", news, {b for _, b in pairs})):
        if alone := [text.name(name) for name in names if name not in paired]:
            remarks.append(f"Not compared: {text.listing(alone)}, in the {age} results only.")
    for age, side in (("Old", old), ("New", new)):
        remarks += [f"{age} results: {caveat}" for caveat in Overview.of(side).caveats]
    if {(run.seed, run.effort) for run in old.runs} != {(run.seed, run.effort) for run in new.runs}:
        remarks.append("The seeds or efforts differ, so a change may come from other cases.")
    return Diff(changes, compared, remarks)


def _kind(was: str, now: str) -> Kind | None:
    if was == now:
        return None
    if was == "pass":
        return "broke" if now in JUDGED else "lost"
    if was in JUDGED:
        return "fixed" if now == "pass" else "changed" if now in JUDGED else "hidden"
    if now in JUDGED:
        return "newly failing" if now in FAILING else "gained" if now == "pass" else "changed"
    return None


def render(comparison: Diff, new: Results, color: bool) -> str:
    pen = terminal.Pen(color)
    kinds = grouped(comparison.changes, lambda change: change.kind)
    regressed = {c.row.failure for c in comparison.regressions if c.now in JUDGED}
    blocks: list[str] = []
    for finding in Overview.of(new).findings:
        failures = [failure for failure in finding.failures if failure.id in regressed]
        if failures and len(blocks) < _IN_FULL:
            blocks.append(terminal.failure(failures[0], color, failures[1:]))
    for kind, (title, style) in _SECTIONS.items():
        if lines := list(_lines(kinds.get(kind, []))):
            if kind not in (*REGRESSIONS, "fixed"):
                lines = terminal.bounded(lines, _QUIET_LINES)
            heading = pen(f"{title}: {text.count(len(kinds[kind]), 'row')}", style)
            blocks.append("\n".join([heading, *(f"  {line}" for line in lines)]))
    worse, better = len(comparison.regressions), len(kinds.get("fixed", []))
    word = pen("REGRESSION", "fail") if worse else pen("NO REGRESSION", "pass")
    compared = text.count(comparison.compared, "row")
    verdict = f"{word}: {worse:,} worse and {better:,} fixed, with {compared} in both results."
    return "\n\n".join([*blocks, "\n".join([*(f"Note: {r}" for r in comparison.remarks), verdict])])


def _lines(changes: Sequence[Change]) -> Iterator[str]:
    ordered = sorted(changes, key=lambda change: LEVELS.index(change.row.level))
    for group in grouped(ordered, lambda c: (c.row.impl, c.row.clause, c.was, c.now)).values():
        first, row = group[0], group[0].row
        checks = grouped((change.row for change in group), lambda row: row.check)
        where = "; ".join(
            f"{check} in {text.listing(text.name(row.dtype) for row in rows)}"
            for check, rows in checks.items()
        )
        subject = f"{row.level:<10} {text.name(row.impl)}: {text.name(row.clause)}"
        yield f"{subject} ({where}): {spoken(first.was)} -> {spoken(first.now)}"
