"""Results as plain text, for a terminal or a CI log."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from ..spec.clauses import LEVELS, Level
from . import coverage, diagnostic, text
from .results import FAILING, Failure, Results
from .tallies import Tally, by_level, grouped, spoken
from .text import plain
from .verdict import Finding, Overview, Standing, notes

__all__ = ["failure", "plain", "summary"]

WIDTH = 100
KEY = "A row is one clause, check and dtype. A count such as 5/7 means two were not judged."
_IN_FULL = 10  # Findings past these get one line each.
_IN_A_LINE = 30  # Without --verbose, at most this many get such a line.
_GAPS = 8
_NOTES = 40

_STYLES = {
    **dict.fromkeys(("fail", "crash", "timeout", "core"), "1;31"),
    **dict.fromkeys(("known", "open", "convention", "robust"), "33"),
    **dict.fromkeys(("unsupported", "not_exercised", "quiet"), "2"),
    "pass": "32",
    "strong": "1",
}


@dataclass(frozen=True)
class Pen:
    color: bool

    def __call__(self, said: str, style: str | None) -> str:
        return f"\x1b[{_STYLES[style]}m{said}\x1b[0m" if self.color and style and said else said


def failure(
    failure: Failure, color: bool, others: Sequence[Failure] = (), verbose: bool = False
) -> str:
    """One failure, laid out like a compiler's diagnostic. `others` share its cause."""
    pen = Pen(color)
    status = failure.status if failure.status == "known" else failure.level
    lines = [
        pen(f"{failure.status.upper()} [{failure.level}]", status)
        + pen(f" {text.name(failure.impl)}: {text.name(failure.clause)}", "strong")
        + f" ({failure.check}, {text.name(failure.dtype)})"
    ]
    said = [
        ("clause", _wrapped(text.line(failure.sentence, 600), WIDTH - 13)),
        ("problem", _wrapped(diagnostic.problem(failure), WIDTH - 13)),
    ]
    # The gutter keeps a plug-in's text off the start of a line, where CI servers read commands.
    for label, fact in said + diagnostic.facts(failure, others, brief=not verbose):
        for at, part in enumerate(fact.split("\n")):
            gutter = pen(f"{'' if at else label:>10} |", "quiet")
            lines.append(f"{gutter} {pen(part, 'strong' if label == 'got' else None)}".rstrip())
    return "\n".join(lines)


def summary(results: Results, color: bool, verbose: bool = False) -> str:
    """The findings that fail the run in full, the others in a line each, and last the verdict.

    With `verbose`, every new finding is in full, and what was not judged is listed.
    """
    pen, overview = Pen(color), Overview.of(results)
    shown = [f for f in overview.findings if not f.known] if verbose else _in_full(overview)
    ids = {finding.first.id for finding in shown}
    blocks = [failure(finding.first, color, finding.others, verbose) for finding in shown]
    rest = [finding for finding in overview.findings if finding.first.id not in ids]
    blocks += [
        "\n".join(lines)
        for lines in (
            _index(rest, bool(shown), len(rest) if verbose else _IN_A_LINE, pen),
            _table(overview.standings, pen),
            _section("Reached", list(reached(overview.standings)) if verbose else [], pen),
            _section("Not judged", list(unjudged(overview.standings, _GAPS)) * verbose, pen),
            _section("Notes", bounded(notes(results), _NOTES), pen),
            _verdict(overview, pen, verbose),
        )
    ]
    return "\n\n".join(block for block in blocks if block)


def _in_full(overview: Overview) -> list[Finding]:
    """The gravest findings that fail the run, in turn from each implementation and operator."""
    ranks: dict[str, tuple[int, int]] = {}
    for standing in overview.standings:
        new = (
            finding
            for finding in standing.findings
            if not finding.known and standing.counts(finding.level)
        )
        for level, own in grouped(new, lambda finding: finding.level).items():
            rounds = zip_longest(*grouped(own, lambda finding: finding.first.op).values())
            for turn, finding in enumerate(filter(None, chain.from_iterable(rounds))):
                ranks[finding.first.id] = LEVELS.index(level), turn
    ranked = sorted(ranks, key=ranks.__getitem__)
    chosen = set(ranked[:_IN_FULL])
    return [finding for finding in overview.findings if finding.first.id in chosen]


def unjudged(standings: Sequence[Standing], most: int) -> Iterator[str]:
    """What each implementation was not judged on, with at most `most` reasons for a status."""
    for standing in standings:
        if absent := standing.absent:
            yield f"{standing.name}: unsupported: {text.listing(map(text.name, absent))}"
        for status, gaps in grouped(standing.unjudged, lambda gap: gap.status).items():
            rows = text.count(sum(len(gap.rows) for gap in gaps), "row")
            reasons = [text.line(gap.note, 160) or "no reason given" for gap in gaps[:most]]
            if len(gaps) == 1:
                said = f" ({gaps[0].subject}): {reasons[0]}"
            else:
                counted = [
                    f"{why} ({len(gap.rows)})" for why, gap in zip(reasons, gaps, strict=False)
                ]
                said = ": " + "; ".join(counted + ["others in report.html"] * (len(gaps) > most))
            yield f"{standing.name}: {rows} {spoken(status)}{said}"
        for reason, cases in standing.skips.most_common(most):
            why = text.line(reason, 160) or "no reason given"
            yield f"{standing.name}: {text.count(cases, 'case')} skipped: {why}"


def reached(standings: Sequence[Standing]) -> Iterator[str]:
    """For each operator and dtype, the sizes that were judged and the errors that would show."""
    for standing in standings:
        for each in standing.coverage:
            if each.elements:
                seen = f"; would see errors of {coverage.resolution(each)}" * bool(each.resolution)
                who = f"{standing.name}: {text.name(each.op)} in {text.name(each.dtype)}"
                yield f"{who}: {coverage.sizes(each)}{seen}"


def tone(standing: Standing, level: Level, tally: Tally) -> str:
    """How a cell is coloured. A failure that does not fail the run is only a warning."""
    is_mild = tally.among(FAILING) and not standing.counts(level)
    return "open" if is_mild else tally.status or ""


def bounded(lines: Sequence[str], most: int) -> list[str]:
    rest = len(lines) - most
    return list(lines) if rest <= 0 else [*lines[:most], f"and {rest:,} more in results.json"]


def _wrapped(said: str, width: int) -> str:
    return textwrap.fill(said, width, break_long_words=False, break_on_hyphens=False)


def _index(findings: Sequence[Finding], more: bool, most: int, pen: Pen) -> Iterator[str]:
    """A line for each finding, under the id that replays it."""
    for known, group in grouped(findings, lambda finding: finding.known).items():
        noun = "known finding" if known else "more finding" if more else "finding"
        rest = "" if known else ". --verbose shows them in full"
        yield pen(f"{text.count(len(group), noun)}, stored as failures/ID.json{rest}", "strong")
        yield from (f"  {line}" for line in bounded([_entry(each, pen) for each in group], most))


def _entry(finding: Finding, pen: Pen) -> str:
    first = finding.first
    level = pen(f"{finding.level:<10}", "known" if finding.known else finding.level)
    shared = f" (+{len(finding.others)})" if finding.others else ""
    said = " ".join(
        filter(None, [text.clip(diagnostic.problem(first), 120), diagnostic.hint(first)])
    )
    return f"{level} {text.line(first.id)}{shared}: {said}"


def _table(standings: Sequence[Standing], pen: Pen) -> Iterator[str]:
    cells: list[list[tuple[str, str | None]]] = []
    for standing in standings:
        absent = set(standing.absent)
        for op, rows in standing.rows.items():
            if op not in absent:
                levels = by_level(rows).items()
                tallies = [(tally.label, tone(standing, level, tally)) for level, tally in levels]
                cells.append([(standing.name, None), (text.name(op), None), *tallies])
    if len(cells) < 2:
        return
    cells.insert(0, [(title, "strong") for title in ("implementation", "operator", *LEVELS)])
    widths = [max(len(said) for said, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            pen(said, style) + " " * (width - len(said))
            for (said, style), width in zip(row, widths, strict=True)
        )
        yield "| " + " | ".join(padded) + " |"
    yield pen(KEY, "quiet")


def _section(title: str, lines: Sequence[str], pen: Pen) -> Iterator[str]:
    if lines:
        yield pen(title, "strong")
        yield from (f"  - {line}" for line in lines)


def _verdict(overview: Overview, pen: Pen, verbose: bool) -> Iterator[str]:
    if len(overview.standings) > 1:
        for standing in overview.standings:
            yield f"  - {pen(standing.name, standing.outcome)} {standing.sentence}."
    if verbose or len(overview.findings) > 1:
        yield overview.totals
    yield from (pen(f"Note: {caveat}", "open") for caveat in overview.caveats)
    yield f"{pen(overview.word, overview.outcome)}: {overview.headline}"
