from xml.etree import ElementTree

import pytest

from opconform.reports import junit
from opconform.reports.verdict import Overview


def parsed(results):
    return ElementTree.fromstring(junit.render(results, Overview.of(results)))


@pytest.mark.parametrize(
    ("status", "level", "strict", "tags"),
    [
        ("pass", "core", False, []),
        ("fail", "core", False, ["failure"]),
        ("crash", "core", False, ["error"]),
        ("timeout", "core", False, ["error"]),
        ("fail", "convention", False, ["skipped"]),
        ("fail", "convention", True, ["failure"]),
        ("known", "core", True, ["skipped"]),
        ("unsupported", "core", True, ["skipped"]),
        ("not_exercised", "core", True, ["skipped"]),
    ],
)
def test_a_test_is_red_just_where_the_exit_status_is(make, status, level, strict, tags):
    root = parsed(make.results([make.row(status, level=level)], strict=strict))
    assert [child.tag for child in root.find("testsuite/testcase")] == tags


def test_counts_add_up_and_a_failure_carries_its_diagnostic(make):
    rows = [make.row(clause="dist.value"), make.row("unsupported", clause="dist.nan")]
    root = parsed(make.results(rows, [make.failure()]))
    assert [root.get(n) for n in ("tests", "failures", "errors")] == ["3", "1", "0"]
    assert [suite.get("skipped") for suite in root] == ["1", "0"]
    assert [suite.get("tests") for suite in root] == ["2", "1"]
    assert "x = float32[1] [-1.0]" in root.find(".//failure").text


def test_the_root_has_only_attributes_that_the_usual_schema_allows(make):
    root = parsed(make.results([make.row(), make.row("unsupported", clause="dist.nan")]))
    assert set(root.attrib) <= {"name", "time", "tests", "failures", "disabled", "errors"}


def test_a_run_that_stopped_early_or_judged_nothing_is_an_error(make):
    assert "incomplete" in parsed(make.results([make.row()], complete=False)).find(".//error").get(
        "message"
    )
    assert parsed(make.results([make.row("unsupported")])).get("errors") == "1"
