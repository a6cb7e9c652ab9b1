import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from opconform.reports import manual
from opconform.spec import Clause, Input, Operator, Output, Real
from opconform.spec.ops import OPERATORS

DOCS = Path(__file__).parents[2] / "docs" / "operators"


@pytest.mark.parametrize("name", OPERATORS)
def test_the_operator_s_page_is_current(name):
    mend = f"opconform spec {name} --format markdown > docs/operators/{name}.md"
    assert (DOCS / f"{name}.md").read_text("utf-8") == manual.as_markdown([OPERATORS[name]]), mend


def test_no_page_outlives_its_operator():
    assert {path.stem for path in DOCS.iterdir()} == set(OPERATORS)


@pytest.mark.parametrize("op", OPERATORS.values(), ids=OPERATORS)
def test_every_form_has_every_clause_erratum_and_message(op):
    tokens = MarkdownIt("commonmark").enable("table").parse(manual.as_markdown([op]))
    rendered = " ".join("".join(c.content for c in token.children or ()) for token in tokens)
    forms = [
        " ".join(manual.as_text([op]).split()),
        rendered,
        json.dumps(json.loads(manual.as_json([op])), ensure_ascii=False).replace('\\"', '"'),
    ]
    said = [f"{op.name}.{name}" for name in op.all_clauses]
    said += [clause.sentence for clause in op.all_clauses.values()]
    said += [*op.errata.values(), *(r.message for r in op.refusals.values() if r.verbatim)]
    for form in forms:
        assert [sentence for sentence in said if sentence not in form] == []


def test_a_bare_declaration_with_awkward_text_renders():
    op = Operator(
        "mine",
        inputs=[Input("x", "N | N 1")],
        outputs=[Output("out", "N")],
        attributes=[Real("limit", float("inf"))],
        clauses=[Clause("odd", "core", "|x| <b> *never*\n\x1b[2J")],
    )
    assert json.loads(manual.as_json([op]))["operators"][0]["attributes"][0]["default"] == "inf"
    assert "\x1b" not in manual.as_text([op])
    html = MarkdownIt("commonmark").enable("table").render(manual.as_markdown([op]))
    assert "<td>|x| &lt;b&gt; *never* \\x1b[2J</td>" in html
    assert "<code>[N] | [N, 1]</code>" in html
