import pytest

from opconform.reports.changes import compare, render


@pytest.mark.parametrize(
    ("was", "now", "kind", "regresses"),
    [
        ("pass", "pass", None, False),
        ("fail", "fail", None, False),
        ("unsupported", "not_exercised", None, False),
        ("pass", "fail", "broke", True),
        ("pass", "timeout", "broke", True),
        ("pass", "known", "broke", True),
        ("pass", "unsupported", "lost", True),
        ("pass", "not_exercised", "lost", True),
        ("unsupported", "crash", "newly failing", True),
        ("fail", "pass", "fixed", False),
        ("known", "pass", "fixed", False),
        ("fail", "unsupported", "hidden", False),
        ("unsupported", "pass", "gained", False),
        ("fail", "known", "changed", False),
        ("fail", "crash", "changed", False),
    ],
)
def test_each_change_of_status_has_one_meaning(make, was, now, kind, regresses):
    comparison = compare(*(make.results([make.row(s, level="robust")]) for s in (was, now)))
    assert [change.kind for change in comparison.changes] == [kind] * bool(kind)
    assert bool(comparison.regressions) == regresses


def test_a_row_left_out_is_a_regression_only_if_the_run_stopped_early(make):
    old = make.results([make.row(), make.row(clause="dist.value")])
    narrower = compare(old, make.results([make.row()]))
    assert not narrower.regressions
    assert narrower.remarks == ["Not compared: 1 row that the new run left out."]
    assert compare(old, make.results([make.row()], complete=False)).regressions


def test_lone_implementations_are_compared_whatever_their_names(make):
    comparison = compare(make.results([make.row(impl="a")]), make.results([make.row("fail", "b")]))
    assert comparison.regressions
    assert comparison.remarks == ["a is compared with b."]


def test_an_implementation_on_one_side_and_another_seed_are_remarked_on(make):
    new = make.results([make.row(), make.row("fail", "extra")], seed=1)
    comparison = compare(make.results([make.row()]), new)
    assert not comparison.changes
    assert comparison.remarks[0] == "Not compared: extra, in the new results only."
    assert "seeds or efforts differ" in comparison.remarks[1]


def test_what_broke_is_shown_with_its_input(make):
    old = make.results([make.row()], [make.failure(clause="dist.nan")])
    new = make.results([make.row(clause="dist.nan")], [make.failure()])
    shown = render(compare(old, new), new, color=False)
    assert "x = float32[1] [-1.0]" in shown
    assert (
        "Broke: 1 row\n  core       mine: l1_norm.value (values in float32): pass -> fail" in shown
    )
    assert "Fixed: 1 row\n  core       mine: dist.nan (values in float32): fail -> pass" in shown
    assert shown.endswith("REGRESSION: 1 worse and 1 fixed, with 2 rows in both results.")
