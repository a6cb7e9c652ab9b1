"""Results as Markdown that fits a pull-request comment."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from ..spec.clauses import LEVELS
from . import terminal, text
from .results import Results, Row
from .tallies import by_level
from .verdict import Finding, Overview, Standing, notes

LIMIT = 65_000  # In UTF-8 bytes, and so in characters however they are counted.

_MARKS = {
    **dict.fromkeys(("fail", "crash", "timeout"), "❌"),
    **dict.fromkeys(("known", "open"), "⚠️"),
    "pass": "✅",
}
# Whatever can start inline markup, a link or a table cell. An underscore inside a word cannot.
_MARKUP = re.compile(r"[`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|:(?=//)|(?<=www)\.|^[#>+-]")


def escape(said: str) -> str:
    """One safe line of prose, in which nothing is markup."""
    said = said.replace("&", "&amp;").replace("<", "&lt;").replace("\\", "&#92;")
    return _MARKUP.sub(r"\\\g<0>", said)


def code(said: str) -> str:
    """One safe line as code, where a forge makes no link and notifies nobody."""
    return f"<code>{escape(said)}</code>" if re.search(r"[`|<\\]|^$", said) else f"`{said}`"


def block(said: str) -> str:
    """Preformatted text. Unlike a fence, nothing inside can close it."""
    return "<pre>\n" + said.replace("&", "&amp;").replace("<", "&lt;") + "\n</pre>"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table, unpadded: padding would spend a comment's length on spaces."""
    return [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]


def render(results: Results, overview: Overview) -> str:
    """Each part has a share of the limit, and the findings get whatever the others leave."""
    standings = overview.standings
    mark = _MARKS[overview.outcome]
    verdicts = [f"- {code(standing.name)} {_sentence(standing)}" for standing in standings]
    head = [
        f"## {mark} opconform: {overview.word}",
        _within([f"> **{escape(caveat)}**  " for caveat in overview.caveats], 2000, "caveat"),
        _within(verdicts, 6000, "implementation"),
        overview.totals,
        _within(list(_table(standings)), 16_000, "table row"),
    ]
    tail = [
        _folded("Reached", list(terminal.reached(standings)), 6000),
        _folded("Not judged", list(terminal.unjudged(standings, 8)), 6000),
        _folded("Notes", notes(results), 3000),
        _folded("Runs", list(_runs(results)), 3000),
    ]
    room = LIMIT - sum(_size(part) + 2 for part in head + tail) - 500
    return "\n\n".join(filter(None, [*head, *_findings(overview.findings, room), *tail])) + "\n"


def _sentence(standing: Standing) -> str:
    """What follows the levels quotes the plug-in, so it is shown as code."""
    summary, sentence = standing.summary, standing.sentence
    if sentence == summary:
        return f"{summary}."
    lead = f"{summary}. " if sentence.startswith(summary) else ""
    return lead + code(sentence.removeprefix(lead))


def _size(said: str) -> int:
    return len(said.encode())


def _fitting(parts: Iterable[str], room: int) -> list[str]:
    kept = []
    for part in parts:
        room -= _size(part) + 2
        if room < 0:
            break
        kept.append(part)
    return kept


def _cut(amount: int, noun: str) -> str:
    return f"*Cut to fit a comment: {text.count(amount, noun)}. See report.html.*"


def _within(lines: Sequence[str], room: int, noun: str) -> str:
    kept = _fitting(lines, room)
    rest = len(lines) - len(kept)
    return "\n".join(kept + (["", _cut(rest, noun)] if rest else []))


def _details(title: str, body: str, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{title}</summary>\n\n{body}\n\n</details>"


def _folded(title: str, lines: Sequence[str], room: int) -> str:
    if not lines:
        return ""
    kept = len(_fitting(map(block, lines), room))
    rest = f"\n\n{_cut(len(lines) - kept, 'line')}" if kept < len(lines) else ""
    return _details(title, block("\n".join(lines[:kept])) + rest)


def _cells(standing: Standing, rows: Sequence[Row]) -> Iterator[str]:
    for level, tally in by_level(rows).items():
        yield f"{_MARKS.get(terminal.tone(standing, level, tally), '')} {tally.label}".strip()


def _table(standings: Sequence[Standing]) -> Iterator[str]:
    rows = []
    for standing in standings:
        absent = set(standing.absent)
        rows += [
            [code(standing.name), code(text.name(op)), *_cells(standing, own)]
            for op, own in standing.rows.items()
            if op not in absent
        ]
    if rows:
        yield from table(["implementation", "operator", *LEVELS], rows)
        yield f"\n{terminal.KEY}"


def _runs(results: Results) -> Iterator[str]:
    for run in results.runs:
        facts = ", ".join(f"{key} {said}" for key, said in (run.hardware | run.versions).items())
        judged = text.listing(map(text.name, run.implementations))
        settings = f"seed {run.seed}, effort {text.name(run.effort)}{', strict' * run.strict}"
        yield f"{judged}: {text.name(run.started)}, {settings}\n  {text.line(facts, 600)}"


def _title(finding: Finding) -> str:
    first = finding.first
    names = (html.escape(text.name(name)) for name in (first.impl, first.clause))
    known = " (known)" * finding.known
    return f"<b>{finding.level}{known}</b> " + " ".join(f"<code>{name}</code>" for name in names)


def _findings(findings: Sequence[Finding], room: int) -> Iterator[str]:
    """As many in full as fit, then as many as fit by name alone."""
    if not findings:
        return
    yield "### Findings"
    names = [f"- {f.level}{' (known)' * f.known} {code(text.line(f.first.id))}" for f in findings]
    reserve = min(sum(_size(name) + 2 for name in names), room // 4)
    details = (
        _details(_title(f), block(terminal.failure(f.first, False, f.others)), is_open=at < 3)
        for at, f in enumerate(findings)
    )
    full = _fitting(details, room - reserve)
    yield from full
    if rest := names[len(full) :]:
        yield f"*Cut to fit a comment: the details of {text.count(len(rest), 'finding')}.*"
        yield _within(rest, room - sum(_size(part) + 2 for part in full), "finding")
