"""What the rows and their coverage add up to. The exit status and every report come from here.

A run passes if no clause that counts has failed and, for every operator and dtype that a plug-in
offers or the user asked for, values were compared on ordinary input, and gradients if it has them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..spec.clauses import CHECKS, LEVELS, Level
from . import text, wording
from .results import FAILING, Coverage, Failure, Implementation, Results, Row, Status
from .tallies import JUDGED, UNJUDGED, Tally, by_level, grouped

Outcome = Literal["fail", "open", "pass"]  # Open: too little was judged to say.

_PHRASES = 6  # Of one kind, in a verdict line.


def exit_status(results: Results, strict: bool) -> int:
    """1 if a core clause fails (any clause, if strict), 2 if there can be no pass, and else 0."""
    return Overview.of(results, strict).exit_status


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
class Unjudged:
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
    coverage: list[Coverage]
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
        if self.strict and self.limits:
            return "fail"
        return "pass" if self.complete and not self.missing else "open"

    @cached_property
    def missing(self) -> list[str]:
        """Why there can be no pass. A refused dtype is no reason, unless every dtype is refused."""
        reasons = [(each, each.missing) for each in self.coverage if each.missing]
        for dtypes in grouped(self.coverage, lambda each: each.op).values():
            working = [each for each in dtypes if "values" not in each.refused]
            for check, among in (("values", dtypes), ("gradients", working)):
                if all(check in each.refused for each in among):
                    reasons += [(each, each.refused[check]) for each in among if not each.missing]
        if reasons or self.tally.among(JUDGED):
            return list(self._phrases(reasons))
        return [": ".join(filter(None, ["nothing was judged", self.why_unjudged]))]

    @property
    def why_unjudged(self) -> str:
        return "; ".join(text.line(each.note, 160) for each in self.unjudged[:2])

    @property
    def limits(self) -> list[str]:
        """The rules on sizes outside which it raises."""
        stated = [(each, wording.rules([rule])) for each in self.coverage for rule in each.limits]
        return list(self._phrases(stated))

    @property
    def gaps(self) -> list[str]:
        """The lesser limits of what was judged, which a pass must state."""
        stated = [
            (each, gap) for each in self.coverage for gap in (*each.refused.values(), *each.gaps)
        ]
        stated += [
            (each, f"checked only {text.joined(each.checks)}")
            for each in self.coverage
            if 0 < len(each.checks) < len(CHECKS)
        ]
        return list(self._phrases(stated))

    @property
    def declarations(self) -> list[str]:
        """The lines by which the plug-in narrows its claim."""
        declared = self.implementation.declarations
        stated = [(each, line) for each in self.coverage for line in declared.get(each.op, ())]
        return list(self._phrases(stated))

    def _phrases(self, stated: Sequence[tuple[Coverage, str]]) -> Iterator[str]:
        """Each phrase once, with its operators and dtypes unless it holds for them all."""
        absent = set(self.absent)
        every = [each for each in self.coverage if each.op not in absent]
        for phrase, pairs in grouped(stated, lambda pair: pair[1]).items():
            ops = dict.fromkeys(each.op for each, _ in pairs)
            dtypes = dict.fromkeys(each.dtype for each, _ in pairs)
            where = []
            if {each.op for each in every} - ops.keys() and not all(op in phrase for op in ops):
                where.append(text.listing(map(text.name, ops), 3))
            others = {each.dtype for each in every if each.op in ops} - dtypes.keys()
            if others and not all(dtype in phrase for dtype in dtypes):
                where.append(f"in {text.listing(map(text.name, dtypes))}")
            yield text.line(phrase, 300) + (f" ({' '.join(where)})" if where else "")

    @cached_property
    def absent(self) -> list[str]:
        """The operators that it does not support at all."""
        rows = self.rows.items()
        return [op for op, own in rows if all(row.status == "unsupported" for row in own)]

    @property
    def unjudged(self) -> list[Unjudged]:
        """What was not judged in the other operators, the commonest reason first."""
        absent = set(self.absent) if self.tally.among(JUDGED) else set()
        rows = (r for op, rs in self.rows.items() if op not in absent for r in rs)
        groups = grouped((r for r in rows if r.status in UNJUDGED), lambda r: (r.status, r.note))
        found = [Unjudged(status, note, rows) for (status, note), rows in groups.items()]
        return sorted(found, key=lambda each: -len(each.rows))

    @property
    def skips(self) -> Counter[str]:
        """The cases that were dropped, or left out of rows that others decided, by reason."""
        skips: Counter[str] = Counter()
        for each in self.coverage:
            skips.update(each.dropped)
        for rows in self.rows.values():
            for row in rows:
                if row.skipped and row.status in JUDGED:
                    skips[row.note] += row.skipped
        return skips

    @property
    def cases(self) -> int:
        """Those judged. Format 1 has only its rows' counts, and a case counts in several rows."""
        cases = sum(count for each in self.coverage for count in each.scenarios.values())
        return cases or sum(row.cases for rows in self.rows.values() for row in rows)

    @property
    def skipped(self) -> int:
        return self.skips.total()

    @property
    def sentence(self) -> str:
        """Its verdict, to follow its name, with all that narrows a pass."""
        if self.complete and self.outcome == "open":
            return f"cannot pass: {_some(self.missing)}"
        if self.outcome == "pass":
            said = [_titled("Declared", self.declarations), self.reservations]
            return ". ".join(filter(None, [self.summary, self.extent, *said]))
        title = "Limits, which --strict counts as failures" if self.strict else "Limits"
        counted = [f.first for f in self.findings if not f.known and self.counts(f.level)]
        losses = [wording.precision(failure) for failure in counted]
        imprecise = f"Its errors are {losses[0]}" if len(set(losses)) == 1 and losses[0] else ""
        return ". ".join(filter(None, [self.summary, imprecise, _titled(title, self.limits)]))

    @property
    def extent(self) -> str:
        """Where it was judged, and how far."""
        reached = [each for each in self.coverage if each.elements]
        if not reached:
            return ""
        dtypes = text.joined(list(dict.fromkeys(text.name(each.dtype) for each in reached)))
        largest = text.count(max(each.elements for each in reached), "element")
        where = f"On {text.name(self.implementation.device)} in {dtypes}"
        return f"{where}: {text.count(self.cases, 'case')} of up to {largest}"

    @property
    def reservations(self) -> str:
        """Its limits and its gaps, or "" if it has none."""
        return ". ".join(filter(None, [_titled("Limits", self.limits), _titled("Gaps", self.gaps)]))

    @property
    def summary(self) -> str:
        """How it did at each level."""
        if not self.tally.among(JUDGED):
            return "was not judged on anything"
        failed = [level for level in LEVELS if self.levels[level].among(FAILING)]
        passed = [level for level in LEVELS if self.levels[level].status == "pass"]
        known = [level for level in LEVELS if self.levels[level].status == "known"]
        unjudged = [level for level in LEVELS if self.levels[level].status in UNJUDGED]
        parts = {
            "fails": failed,
            "passes" if self.complete and not self.missing else "has so far passed": passed,
            "has only known failures at": known,
            "was not judged at": unjudged,
        }
        ordered = sorted(parts.items(), key=lambda part: "core" not in part[1])
        sentence = "; ".join(f"{verb} {text.joined(levels)}" for verb, levels in ordered if levels)
        return sentence + " (on a simulated device)" * self.implementation.simulated


def _some(phrases: Sequence[str]) -> str:
    rest = len(phrases) - _PHRASES
    return "; ".join(phrases if rest <= 1 else [*phrases[:_PHRASES], f"{rest} more in report.html"])


def _titled(title: str, phrases: Sequence[str]) -> str:
    return f"{title}: {_some(phrases)}" if phrases else ""


@dataclass(frozen=True)
class Overview:
    """A whole results file, rolled up."""

    standings: list[Standing]
    findings: list[Finding]
    tally: Tally
    complete: bool
    cases: int

    @classmethod
    def of(cls, results: Results, strict: bool | None = None) -> "Overview":
        """By default, each implementation is held as strictly as its run held it."""
        found = findings(results)
        rows = grouped(results.results, lambda row: row.impl)
        owned = grouped(found, lambda finding: finding.first.impl)
        coverage = grouped(results.coverage, lambda each: each.impl)
        held = {name for run in results.runs if run.strict for name in run.implementations}
        cut = {name for run in results.runs if not run.complete for name in run.implementations}
        standings = [
            Standing(
                implementation,
                grouped(own := rows.get(implementation.name, []), lambda row: row.op),
                by_level(own),
                Tally.of(own),
                owned.get(implementation.name, []),
                coverage.get(implementation.name, []),
                strict=implementation.name in held if strict is None else strict,
                complete=implementation.name not in cut,
            )
            for implementation in results.implementations
        ]
        complete = all(run.complete for run in results.runs)
        cases = sum(standing.cases for standing in standings)
        offered = [rows for s in standings for op, rows in s.rows.items() if op not in s.absent]
        tally = Tally.of(row for rows in offered or [results.results] for row in rows)
        return cls(standings, found, tally, complete, cases)

    @property
    def outcome(self) -> Outcome:
        outcomes = {standing.outcome for standing in self.standings}
        if "fail" in outcomes:
            return "fail"
        return "pass" if self.complete and outcomes == {"pass"} else "open"

    @property
    def exit_status(self) -> int:
        return {"pass": 0, "fail": 1, "open": 2}[self.outcome]

    @property
    def word(self) -> str:
        if self.outcome != "open":
            return self.outcome.upper()
        if not self.complete:
            return "INCOMPLETE"
        return "NO PASS" if self.tally.among(JUDGED) else "NOTHING JUDGED"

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
        narrowed = any(each.reservations or each.declarations for each in self.standings)
        limits = ", within the limits stated for each" * (narrowed and bool(passing))
        return f"{extent} {verb} core{', apart from known failures' * known}{limits}."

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
        skipped = sum(standing.skipped for standing in self.standings)
        left = f", {skipped:,} skipped" * bool(skipped)
        return f"{found}{rows}. {text.count(self.cases, 'case')} judged{left}."


def notes(results: Results) -> list[str]:
    """What the runs and the plug-ins' loading had to say, each thing once."""
    said = [text.line(note, 500) for run in results.runs for note in run.notes]
    for implementation in results.implementations:
        name = text.name(implementation.name)
        said += [f"{name}: {text.line(note, 500)}" for note in implementation.notes]
    return list(dict.fromkeys(said))
