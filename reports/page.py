"""Results as one HTML page that needs no network, and no script except to filter and copy."""

import base64
import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ..spec.clauses import LEVELS, Level
from . import coverage, diagnostic, pictures, tensors, text, verdict
from .results import FAILING, Failure, Mismatch, Results, Row, TensorRecord
from .storage import stored_shape
from .tallies import JUDGED, UNJUDGED, Tally, grouped, spoken
from .verdict import Finding, Overview, Standing

_TEMPLATES = Path(__file__).with_name("templates")
_ORDER = {status: at for at, status in enumerate((*FAILING, "known", *UNJUDGED, "pass"))}
_DIFFED = 1200  # Characters of a message. Matching takes quadratic time.
_WRONG_ROWS = 6

MARKS: dict[str, str] = {
    **{str(status): "✕" for status in FAILING},
    "known": "!",
    "pass": "✓",
    "unsupported": "⊘",
    "not_exercised": "○",
    "open": "?",
}
_KEY = {
    "pass": ("pass", "all pass"),
    "partial": ("pass", "pass, but some were not judged"),
    "fail": ("fail", "fail, crash or time out"),
    "fail mild": ("fail", "fail outside core, which needs --strict to count"),
    "known": ("known", "known failures"),
    "unsupported": ("unsupported", "unsupported"),
    "not_exercised": ("not_exercised", "not exercised"),
}
MEANINGS = {
    "core": "the mathematics, which every correct kernel gets right",
    "convention": "the choices that mathematics leaves open, as a drop-in kernel makes them",
    "robust": "accuracy across the whole range of the dtype",
}


def render(results: Results, overview: Overview) -> str:
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
    supported = {row.op for row in results.results if row.status != "unsupported"}
    ops = [op for op in verdict.operators(results) if op in supported]
    columns = [_column(at, standing, ops) for at, standing in enumerate(overview.standings)]
    cells = (cell for c in columns for levels in c.cells.values() for cell in levels.values())
    styles = {cell.style for cell in cells}
    return _template().render(
        results=results,
        overview=overview,
        ops=ops,
        absent=[op for op in verdict.operators(results) if op not in supported],
        columns=columns,
        key=[(style, *said) for style, said in _KEY.items() if style in styles],
        filters=_filters(overview.findings),
        charts=list(pictures.growth(results)),
        notes=verdict.notes(results),
        scenarios=coverage.scenarios(results),
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
        f"style-src {_digest(style)}; script-src {_digest(script)}",
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "name": text.name,
        "line": text.line,
        "log": text.log,
        "amount": text.amount,
        "counted": text.count,
        "spoken": spoken,
    }
    environment.globals |= {
        "LEVELS": LEVELS,
        "MARKS": MARKS,
        "MEANINGS": MEANINGS,
        "diagnostic": diagnostic,
        "pictures": pictures,
        "tensors": tensors,
        "coverage": coverage,
        "tensor_grid": _tensor_grid,
        "result_grids": _result_grids,
        "wrong_elements": _wrong_elements,
        "message_diff": _message_diff,
        "evidence": _evidence,
        "facets": _facets,
    }
    return environment.get_template("page.html.jinja")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@dataclass(frozen=True)
class _Cell:
    """One implementation, operator and level: a square of the matrix, and the panel it opens."""

    anchor: str
    tally: Tally
    clauses: dict[str, list[Row]]  # The worst first.
    counts: bool  # Whether a failure here fails the run.

    @property
    def style(self) -> str:
        if self.tally.among(FAILING):
            return "fail" if self.counts else "fail mild"
        is_partial = self.tally.status == "pass" and self.tally.among(UNJUDGED)
        return "partial" if is_partial else str(self.tally.status)

    @property
    def figure(self) -> str:
        """The label, where there is room only for a mark and a number."""
        tally = self.tally
        if tally.status == "pass":
            return str(tally.counts["pass"]) + f"/{tally.total}" * (self.style == "partial")
        return str(tally.among(FAILING) or tally.counts["known"] or "")


@dataclass(frozen=True)
class _Column:
    standing: Standing
    cells: dict[str, dict[Level, _Cell]]  # By operator, and only where there are rows.


def _column(number: int, standing: Standing, ops: Sequence[str]) -> _Column:
    cells: dict[str, dict[Level, _Cell]] = {}
    for at, op in enumerate(ops):
        levels = grouped(standing.rows.get(op, []), lambda row: row.level)
        cells[op] = {}
        for level in LEVELS:
            if rows := levels.get(level):
                clauses = grouped(rows, lambda row: row.clause).items()
                ranked = sorted(clauses, key=lambda c: min(_ORDER[row.status] for row in c[1]))
                # A colon is in no failure's id, so the two kinds of anchor cannot collide.
                cells[op][level] = _Cell(
                    f"{level}:{number}:{at}", Tally.of(rows), dict(ranked), standing.counts(level)
                )
    return _Column(standing, cells)


def _evidence(row: Row) -> str:
    """What a row's verdict rests on."""
    if row.status not in JUDGED:
        return text.line(row.note)
    cases = text.count(row.cases, "case")
    parts = [f"{row.failed:,} of {cases}" if row.failed else cases]
    if row.worst_share is not None and math.isfinite(float(row.worst_share)):
        share = text.amount(row.worst_share)
        parts.append("exact" if share == "0" else f"worst {share} × bound")
    if row.skipped:
        parts.append(f"{row.skipped:,} skipped")
    return ", ".join(parts) + (f": {text.line(row.note)}" if row.note else "")


def _facets(finding: Finding) -> dict[str, list[str]]:
    """The values by which each filter finds a finding."""
    found = {
        "implementation": [text.name(finding.first.impl)],
        "operator": [text.name(failure.op) for failure in finding.failures],
        "level": [str(failure.level) for failure in finding.failures],
        "check": [str(failure.check) for failure in finding.failures],
        "dtype": [text.name(failure.dtype) for failure in finding.failures],
        "status": [str(failure.status) for failure in finding.failures],
    }
    return {facet: list(dict.fromkeys(values)) for facet, values in found.items()}


def _filters(findings: Sequence[Finding]) -> dict[str, list[str]]:
    """The filters that have something to choose between."""
    options: dict[str, dict[str, None]] = {}
    for finding in findings:
        for facet, values in _facets(finding).items():
            options.setdefault(facet, {}).update(dict.fromkeys(values))
    return {facet: list(values) for facet, values in options.items() if len(values) > 1}


@dataclass(frozen=True)
class _Grid:
    """Entries, each with a style, in rows along the last axis. `rest` are not shown."""

    rows: list[list[tuple[str, str]]]
    rest: int = 0


def _rows(entries: Sequence[tuple[str, str]], shape: Sequence[int]) -> list[list[tuple[str, str]]]:
    width = max(shape[-1], 1) if shape else 1
    return [list(entries[at : at + width]) for at in range(0, len(entries), width)]


def _tensor_grid(tensor: TensorRecord) -> _Grid:
    shape = stored_shape(tensor)
    entries = [(entry, "") for entry in tensors.entries(tensor, 64)]
    return _Grid(_rows(entries, shape), max(math.prod(shape) - len(entries), 0))


def _result_grids(mismatch: Mismatch, dtype: str) -> tuple[_Grid, _Grid] | None:
    """Expected and got in full, if the failure holds every element."""
    elements = mismatch.elements
    if len(elements) != math.prod(mismatch.shape) or len(elements) > 64:
        return None
    expected, got = [], []
    for element in elements:
        wanted, found = diagnostic.pair(element, mismatch.dtype or dtype)
        is_judged = element.wrong or float(element.bound) != math.inf
        expected.append((wanted, "wanted" * element.wrong) if is_judged else ("any", "unjudged"))
        got.append((found, "wrong" * element.wrong if is_judged else "unjudged"))
    return _Grid(_rows(expected, mismatch.shape)), _Grid(_rows(got, mismatch.shape))


def _wrong_elements(mismatch: Mismatch, dtype: str) -> Iterator[Sequence[str]]:
    """The worst element and the first few others: place, expected, got, bound, ULPs and share."""
    others = [e for e in mismatch.elements if e.wrong and e.index != mismatch.worst.index]
    for element in [mismatch.worst, *others][:_WRONG_ROWS]:
        sizes = (element.bound, element.ulps, element.share)
        is_distance = bool(diagnostic.error(element))
        yield (
            diagnostic.place(mismatch, element),
            *diagnostic.pair(element, mismatch.dtype or dtype),
            *(text.amount(size) if is_distance else "–" for size in sizes),
        )


def _message_diff(failure: Failure) -> list[list[tuple[str, bool]]]:
    """Expected and got as runs of text, each marked if the other lacks it."""
    sides = [text.plain(said, _DIFFED) for said in (failure.expected, failure.got)]
    if failure.symptom not in ("error_message", "shape"):
        return [[(side, False)] for side in sides]
    old, new = (re.findall(r"\w+\s*|\S\s*|\s+", side) for side in sides)
    matcher = SequenceMatcher(None, [*map(str.strip, old)], [*map(str.strip, new)], autojunk=False)
    steps = matcher.get_opcodes()
    return [
        [("".join(old[a:b]), tag != "equal") for tag, a, b, _, _ in steps if a < b],
        [("".join(new[a:b]), tag != "equal") for tag, _, _, a, b in steps if a < b],
    ]
