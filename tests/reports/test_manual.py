import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from opconform.reports import manual
from opconform.spec import Clause, Input, Operator, Output, Real
from opconform.spec.ops import FAMILIES, OPERATORS

DOCS = Path(__file__).parents[2] / "docs" / "operators"


def test_the_pages_in_the_docs_are_current():
    stored = {path.name: path.read_text("utf-8") for path in DOCS.iterdir()}
    pages = manual.pages(FAMILIES)
    stale = [name for name in stored | pages if stored.get(name) != pages.get(name)]
    assert not stale, "Run: opconform spec --pages docs/operators"
    assert all(f"({name}.md)" in pages["README.md"] for name in OPERATORS)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("rms_norm", "weight [D]; floating or float32, differentiable"),
        ("attention", "mask [L, S] | [B, H, L, S]; bool, optional"),
        ("attention", "H a multiple of G, at least 1; the heads of queries"),
        ("attention", "neighbouring heads of queries. A kernel may refuse this by raising."),
        ("cross_entropy", "int64 or int32; indices into C, or ignore_index"),
        ("cross_entropy", "reduction default 'mean'; one of 'mean', 'sum', 'none'"),
        ("kl_div", "x [N, C]; floating, differentiable; <= 0"),
        ("rope", "F equal to f(D); D / 2"),
        ("adamw", "new_exp_avg [..., N]; written over exp_avg"),
        (
            "add_rms_norm",
            "add_rms_norm_grad(x, residual, weight, out_grad, summed_grad, eps=1e-06)",
        ),
        ("topk", "indices int64"),
    ],
)
def test_a_page_gives_the_dtypes_domains_and_rules_that_are_declared(name, said):
    assert said in " ".join(manual.as_text([OPERATORS[name]]).split())


def test_the_command_writes_pages_and_replaces_only_its_own(shell):
    examples = DOCS.parents[1] / "examples" / "operators"
    assert shell("spec", "--pages", "ops", "--spec", examples / "matmul.py").returncode == 0
    index = (shell.folder / "ops" / "README.md").read_text()
    assert index.count("(matmul.md)") == index.partition("## Your own")[2].count("matmul.md") == 1
    mine = shell.write("ops/README.md", "Mine.")
    assert (shell("spec", "--pages", "ops").returncode, mine.read_text()) == (2, "Mine.")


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
