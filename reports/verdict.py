"""What the rows add up to: the exit status, and the roll-ups that every report shares."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from ..spec.clauses import LEVELS, Level
from . import text
from .results import FAILING, Failure, Implementation, Results, Row, Status

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

JUDGED: tuple[Status, ...] = (*FAILING, "known", "pass")
UNJUDGED: tuple[Status, ...] = ("not_exercised", "unsupported")
RowKey = tuple[str, str, str]
Outcome = Literal["fail", "open", "pass"]  # Open: too little was judged to say.


def exit_status(results: Results, strict: bool) -> int:
    """1 if a core clause fails (any clause, if strict), 2 if nothing was judged, and else 0."""
    rows = results.results
    if any(row.status in FAILING and (strict or row.level == "core") for row in rows):
        return 1
    return 0 if any(row.status in JUDGED for row in rows) else 2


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


@dataclass(frozen=True)
class Finding:
    """Failures that share a cause. `first` is the one to read."""

    first: Failure
    others: list[Failure]

    @property
    def failures(self) -> list[Failure]:
        return [self.first, *self.others]

    @property
    def known(self) -> bool:
        return self.first.status == "known"

    @property
    def level(self) -> Level:
        return self.first.level


def findings(results: Results) -> list[Finding]:
    """Core first and known ones last, and otherwise by implementation and operator."""
    place = {implementation.name: at for at, implementation in enumerate(results.implementations)}
    ops = {op: at for at, op in enumerate(operators(results))}

    def gravity(failure: Failure) -> tuple[bool, int]:
        return failure.status == "known", LEVELS.index(failure.level)

    found = []
    for group in grouped(results.failures, lambda f: (f.impl, f.finding)).values():
        first, *others = sorted(group, key=lambda f: (gravity(f), f.id != f.finding))
        found.append(Finding(first, others))
    return sorted(
        found, key=lambda f: (gravity(f.first), place.get(f.first.impl, 0), ops.get(f.first.op, 0))
    )


def operators(results: Results) -> list[str]:
    return list(dict.fromkeys(row.op for row in results.results))


@dataclass(frozen=True)
class Gap:
    """Rows that went unjudged for one reason."""

    status: Status
    note: str
    rows: list[Row]

    @property
    def subject(self) -> str:
        clauses = {row.clause for row in self.rows}
        if len(clauses) <= 3:
            return text.listing(text.name(row.clause) for row in self.rows)
        ops = text.listing(text.name(row.op) for row in self.rows)
        return f"{text.count(len(clauses), 'clause')} of {ops}"


@dataclass(frozen=True)
class Standing:
    """One implementation's part of the results."""

    implementation: Implementation
    rows: dict[str, list[Row]]  # By operator.
    levels: dict[Level, Tally]
    tally: Tally
    findings: list[Finding]
    strict: bool
    complete: bool

    @property
    def name(self) -> str:
        return text.name(self.implementation.name)

    def counts(self, level: Level) -> bool:
        """Whether a failure at this level fails the run."""
        return self.strict or level == "core"

    @property
    def outcome(self) -> Outcome:
        if any(self.counts(level) and self.levels[level].among(FAILING) for level in LEVELS):
            return "fail"
        return "pass" if self.complete and self.levels["core"].counts["pass"] else "open"

    @property
    def absent(self) -> list[str]:
        """The operators that it does not support at all."""
        return [
            op for op, rows in self.rows.items() if all(r.status == "unsupported" for r in rows)
        ]

    @property
    def gaps(self) -> list[Gap]:
        """What was not judged in the other operators, the largest gap first."""
        absent = set(self.absent)
        rows = (r for op, rs in self.rows.items() if op not in absent for r in rs)
        groups = grouped((r for r in rows if r.status in UNJUDGED), lambda r: (r.status, r.note))
        gaps = [Gap(status, note, rows) for (status, note), rows in groups.items()]
        return sorted(gaps, key=lambda gap: -len(gap.rows))

    @property
    def skips(self) -> Counter[str]:
        """The cases left out of rows that were judged on others, by reason."""
        skips: Counter[str] = Counter()
        for rows in self.rows.values():
            for row in rows:
                if row.skipped and row.status in JUDGED:
                    skips[row.note] += row.skipped
        return skips

    @property
    def skipped(self) -> int:
        return self.skips.total()

    @property
    def sentence(self) -> str:
        """Its verdict, to follow its name."""
        if not self.tally.among(JUDGED):
            return "was not judged on anything"
        failed = [level for level in LEVELS if self.levels[level].among(FAILING)]
        passed = [level for level in LEVELS if self.levels[level].status == "pass"]
        known = [level for level in LEVELS if self.levels[level].status == "known"]
        unjudged = [level for level in LEVELS if not self.levels[level].among(JUDGED)]
        parts = {
            "fails": failed,
            "passes" if self.complete else "has so far passed": passed,
            "has only known failures at": known,
            "was not judged at": unjudged,
        }
        ordered = sorted(parts.items(), key=lambda part: "core" not in part[1])
        sentence = "; ".join(f"{verb} {_joined(levels)}" for verb, levels in ordered if levels)
        return sentence + " (on a simulated device)" * self.implementation.simulated


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


@dataclass(frozen=True)
class Overview:
    """A whole results file, rolled up."""

    standings: list[Standing]
    findings: list[Finding]
    tally: Tally
    complete: bool
    cases: int

    @classmethod
    def of(cls, results: Results) -> "Overview":
        found = findings(results)
        rows = grouped(results.results, lambda row: row.impl)
        owned = grouped(found, lambda finding: finding.first.impl)
        strict = {name for run in results.runs if run.strict for name in run.implementations}
        cut = {name for run in results.runs if not run.complete for name in run.implementations}
        standings = [
            Standing(
                implementation,
                grouped(own := rows.get(implementation.name, []), lambda row: row.op),
                by_level(own),
                Tally.of(own),
                owned.get(implementation.name, []),
                strict=implementation.name in strict,
                complete=implementation.name not in cut,
            )
            for implementation in results.implementations
        ]
        complete = all(run.complete for run in results.runs)
        cases = sum(row.cases for row in results.results)
        return cls(standings, found, Tally.of(results.results), complete, cases)

    @property
    def outcome(self) -> Outcome:
        outcomes = {standing.outcome for standing in self.standings}
        if "fail" in outcomes:
            return "fail"
        return "pass" if self.complete and outcomes == {"pass"} else "open"

    @property
    def word(self) -> str:
        if self.outcome != "open":
            return self.outcome.upper()
        if not self.complete:
            return "INCOMPLETE"
        return "NO FAILURE" if self.tally.among(JUDGED) else "NOTHING JUDGED"

    @property
    def headline(self) -> str:
        """One sentence that says why the verdict is what it is."""
        if len(self.standings) == 1:
            return f"{self.standings[0].name} {self.standings[0].sentence}."
        failing = [standing for standing in self.standings if standing.outcome == "fail"]
        total = text.count(len(self.standings), "implementation")
        if failing:
            at_core = all(standing.levels["core"].among(FAILING) for standing in failing)
            verb = "fails" if len(failing) == 1 else "fail"
            names = text.listing(standing.name for standing in failing)
            return f"{len(failing)} of {total} {verb}{' core' * at_core}: {names}."
        passing = sum(standing.outcome == "pass" for standing in self.standings)
        known = any(standing.levels["core"].counts["known"] for standing in self.standings)
        every = "Both implementations" if passing == 2 else f"All {total}"
        extent = every if self.outcome == "pass" else f"{passing} of {total}"
        verb = "passes" if passing == 1 else "pass"
        return f"{extent} {verb} core{', apart from known failures' * known}."

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before trusting the verdict."""
        names = [standing.name for standing in self.standings if not standing.complete]
        whose = f" of {text.listing(names)}" if 0 < len(names) < len(self.standings) else ""
        cut = [f"The run{whose} is incomplete: it stopped before everything was judged."]
        return cut * (not self.complete) + [
            f"{standing.name} ran on a simulated device, not on real hardware."
            for standing in self.standings
            if standing.implementation.simulated
        ]

    @property
    def totals(self) -> str:
        levels = Counter(finding.level for finding in self.findings if not finding.known)
        split = ", ".join(f"{levels[level]} {level}" for level in LEVELS if levels[level])
        split = f"({split})" if len(levels) > 1 else f"at {''.join(levels)}"
        found = f"{text.count(levels.total(), 'finding')} {split}. " if levels else ""
        rows = f"{text.count(self.tally.total, 'row')}: {self.tally.breakdown or 'none'}"
        return f"{found}{rows}. {text.count(self.cases, 'case')} judged."


def notes(results: Results) -> list[str]:
    """What the runs and the plug-ins' loading had to say, each thing once."""
    said = [text.line(note, 500) for run in results.runs for note in run.notes]
    for implementation in results.implementations:
        name = text.name(implementation.name)
        said += [f"{name}: {text.line(note, 500)}" for note in implementation.notes]
    return list(dict.fromkeys(said))
