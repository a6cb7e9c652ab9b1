"""An operator's declaration, for people and for programs."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..spec import Operator, Output
from ..spec.clauses import LEVELS
from ..spec.dtypes import INDEX_DTYPE
from . import markdown, text
from .schema import encode
from .terminal import WIDTH

FORMAT = 1

_LEVELS = {
    "core": "Core clauses: every correct kernel",
    "convention": "Convention clauses: the choices that mathematics leaves open",
    "robust": "Robust clauses: the whole range of the dtype",
}
_SHAPES = (
    "In a shape, a name is one dimension, ... is any axes (the same wherever it appears), "
    "#... is axes that broadcast, and | parts alternatives."
)


def describe(op: Operator) -> dict[str, Any]:
    """All that the declaration says as data. A shape that a function computes is None."""
    return {
        "name": op.name,
        "summary": op.summary,
        "formula": op.formula,
        "functions": _functions(op),
        "inputs": [
            {
                "name": input.name,
                "shape": input.shape,
                "dtype": "floating" if input.indices is None else INDEX_DTYPE,
                "optional": input.optional,
                "differentiable": input.name in op.differentiable,
                "doc": input.doc,
            }
            for input in op.inputs
        ],
        "attributes": [
            {"name": a.name, "default": a.default, "domain": a.domain, "doc": a.doc}
            for a in op.attributes
        ],
        "outputs": [
            {"name": o.name, "shape": None if callable(o.shape) else o.shape, "doc": o.doc}
            for o in op.outputs
        ],
        "errors": [
            {"name": r.name, "level": r.level, "message": r.message, "verbatim": r.verbatim}
            for r in op.refusals.values()
            if r.name in op.all_clauses
        ],
        "unspecified": [r.sentence for r in op.refusals.values() if r.level is None],
        "clauses": [
            {
                "name": f"{op.name}.{clause.name}",
                "level": clause.level,
                "checks": list(clause.checks),
                "sentence": clause.sentence,
                "erratum": op.errata.get(clause.name),
            }
            for clause in op.all_clauses.values()
        ],
        "legacy_names": dict(op.legacy_names),
        "ignored_attributes": dict(op.ignored_attributes),
    }


def as_json(ops: Sequence[Operator]) -> str:
    described = encode({"format": FORMAT, "operators": [describe(op) for op in ops]})
    return json.dumps(described, indent=2, allow_nan=False) + "\n"


def as_text(ops: Sequence[Operator]) -> str:
    return "\n\n\n".join("\n".join(_text(op)) for op in ops) + "\n"


def as_markdown(ops: Sequence[Operator]) -> str:
    return "\n\n".join("\n\n".join(_markdown(op)) for op in ops) + "\n"


@dataclass(frozen=True)
class _Section:
    """A table whose first `code` columns are code, and the rest prose."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    code: int = 1
    remark: str = ""


def _functions(op: Operator) -> list[str]:
    """The signatures of what a plug-in may define."""
    required = [input.name for input in op.inputs if not input.optional]
    optional = [f"{input.name}=None" for input in op.inputs if input.optional]
    optional += [f"{name}={default!r}" for name, default in op.defaults.items()]
    outputs = ", ".join(output.name for output in op.outputs)
    gradients = ", ".join(f"{name}_grad" for name in op.differentiable)
    shapes = ", ".join(f"{output.name}_shape" for output in op.outputs)
    functions = [
        ("", [], outputs),
        ("_grad", ["out_grad"], gradients),
        ("_shape", [], shapes),
        ("_", [], op.inputs[0].name if op.in_place else ""),
    ]
    return [
        f"{op.name}{suffix}({', '.join(required + extra + optional)}) -> {returns}"
        for suffix, extra, returns in functions
        if returns
    ]


def _shape(pattern: str) -> str:
    return " | ".join(
        f"[{', '.join(part.replace(',', ' ').split())}]" for part in pattern.split("|")
    )


def _output(output: Output) -> list[str]:
    return [output.name, "" if callable(output.shape) else _shape(output.shape), output.doc]


def _sections(op: Operator) -> Iterator[_Section]:
    inputs = [
        [
            input.name,
            _shape(input.shape),
            ", ".join(
                ["floating-point" if input.indices is None else INDEX_DTYPE]
                + ["optional"] * input.optional
                + ["differentiable"] * (input.name in op.differentiable)
            ),
            input.doc,
        ]
        for input in op.inputs
    ]
    yield _Section("Inputs", ["name", "shape", "kind", "meaning"], inputs, 2, _SHAPES)
    attributes = [[a.name, repr(a.default), a.domain, a.doc] for a in op.attributes]
    yield _Section("Attributes", ["name", "default", "domain", "meaning"], attributes, 2)
    yield _Section("Outputs", ["name", "shape", "meaning"], list(map(_output, op.outputs)), 2)
    for level in LEVELS:
        clauses = [
            [f"{op.name}.{clause.name}", ", ".join(clause.checks), clause.sentence]
            for clause in op.all_clauses.values()
            if clause.level == level
        ]
        yield _Section(_LEVELS[level], ["clause", "checks", "sentence"], clauses)
    described = describe(op)
    errors = [
        [f"{op.name}.{e['name']}", f"{'this' if e['verbatim'] else 'any'} wording", e["message"]]
        for e in described["errors"]
    ]
    remark = "A refused call raises ValueError, with the call's values in place of the braces. "
    remark += " ".join(described["unspecified"])
    yield _Section("Errors", ["clause", "asks for", "message"], errors, 1, remark)
    errata = [[f"{op.name}.{name}", erratum] for name, erratum in op.errata.items()]
    yield _Section("Errata", ["clause", "where upstream departs from it"], errata)
    legacy = [[old, new, ""] for old, new in op.legacy_names.items()]
    legacy += [[name, "", "accepted and ignored"] for name in op.ignored_attributes]
    yield _Section("Legacy names", ["name", "stands for", "meaning"], legacy, 2)


def _filled(section: _Section) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows, without the columns that are empty throughout."""
    kept = [at for at in range(len(section.headings)) if any(row[at] for row in section.rows)]
    return [section.headings[at] for at in kept], [[row[at] for at in kept] for row in section.rows]


def _text(op: Operator) -> Iterator[str]:
    def wrapped(said: str, first: str = "", rest: str = "") -> str:
        return textwrap.fill(
            text.visible(said),
            WIDTH,
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )

    yield f"{op.name}\n{'=' * len(op.name)}"
    if op.summary:
        yield wrapped(" ".join(op.summary.split()))
    if op.formula:
        yield "\nFormula"
        yield from (f"  {text.visible(line)}" for line in op.formula.split("\n"))
    yield "\nFunctions"
    yield from (wrapped(function, "  ", "      ") for function in _functions(op))
    for section in _sections(op):
        if not section.rows:
            continue
        yield f"\n{section.title}"
        width = max(len(row[0]) for row in section.rows)
        for name, *cells in section.rows:
            if section.code == 1:
                yield f"  {name}" + "".join(f" ({tag})" for tag in cells[:-1])
                yield wrapped(cells[-1], "      ", "      ")
            else:
                cells[0] = "default " * (section.headings[1] == "default") + cells[0]
                said = "; ".join(filter(None, cells))
                yield wrapped(said, f"  {name:<{width}}  ", " " * (width + 4)) or f"  {name}"
        if section.remark:
            yield wrapped(section.remark, "  ", "  ")


def _markdown(op: Operator) -> Iterator[str]:
    def prose(said: str) -> str:
        return markdown.escape(text.visible(" ".join(said.split())))

    yield f"# {prose(op.name)}"
    yield f"<!-- Generated by `opconform spec {op.name} --format markdown`. -->"
    if op.summary:
        yield prose(op.summary)
    if op.formula:
        yield "## Formula"
        yield "\n".join(f"    {text.visible(line)}" for line in op.formula.split("\n"))
    yield "## Functions"
    yield "A plug-in defines any of these, and names only the parameters that it needs."
    yield "\n".join(f"    {text.visible(function)}" for function in _functions(op))
    for section in _sections(op):
        if not section.rows:
            continue
        headings, rows = _filled(section)
        is_code = [section.headings.index(heading) < section.code for heading in headings]
        cells = [
            [
                markdown.code(text.visible(cell)) if cell and code else prose(cell)
                for cell, code in zip(row, is_code, strict=True)
            ]
            for row in rows
        ]
        yield f"## {section.title}"
        yield "\n".join(markdown.table(headings, cells))
        if section.remark:
            yield prose(section.remark)
