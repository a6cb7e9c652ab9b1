from dataclasses import replace

import pytest

from opconform.reports import junit, markdown, page, terminal
from opconform.reports.results import Coverage
from opconform.reports.tallies import Tally
from opconform.reports.verdict import Overview, exit_status, findings


@pytest.mark.parametrize(
    ("rows", "lenient", "strict"),
    [
        ([("pass", "core")], 0, 0),
        ([("pass", "core"), ("fail", "core")], 1, 1),
        ([("crash", "core")], 1, 1),
        ([("timeout", "core")], 1, 1),
        ([("pass", "core"), ("fail", "convention")], 0, 1),
        ([("pass", "core"), ("crash", "robust")], 0, 1),
        ([("known", "core")], 0, 0),
        ([("pass", "core"), ("unsupported", "core"), ("not_exercised", "core")], 0, 0),
        ([("unsupported", "core"), ("not_exercised", "core")], 2, 2),
        ([], 2, 2),
    ],
)
def test_exit_status_follows_the_levels(make, rows, lenient, strict):
    made = [make.row(status, level=level) for status, level in rows]
    for is_strict, status in ((False, lenient), (True, strict)):
        results = make.results(made, strict=is_strict)
        assert exit_status(results, is_strict) == status
        word = Overview.of(results).word
        assert (word == "FAIL", word == "NOTHING JUDGED") == (status == 1, status == 2)


@pytest.mark.parametrize(
    ("statuses", "label"),
    [
        (["pass", "pass"], "2/2 pass"),
        (["pass", "unsupported", "not_exercised"], "1/3 pass"),
        (["unsupported"], "unsupported"),
        (["unsupported", "not_exercised"], "not exercised"),
        (["pass", "known"], "1 known"),
        (["pass", "fail", "crash", "fail"], "2 fail, 1 crash"),
        ([], "-"),
    ],
)
def test_only_passes_are_labelled_as_passes(make, statuses, label):
    assert Tally.of(make.row(status) for status in statuses).label == label


def test_an_unfinished_run_is_not_a_pass(make):
    overview = Overview.of(make.results([make.row()], complete=False))
    assert overview.word == "INCOMPLETE"
    assert "so far" in overview.headline
    assert "incomplete" in overview.caveats[0]


def test_a_simulated_device_is_named_beside_its_pass(make):
    overview = Overview.of(make.results([make.row()], simulated=True))
    assert "simulated" in overview.headline
    assert "not on real hardware" in overview.caveats[0]


def test_an_implementation_that_was_not_judged_does_not_pass_with_the_others(make):
    overview = Overview.of(make.results([make.row(), make.row("unsupported", "other")]))
    assert (overview.word, overview.exit_status) == ("NO PASS", 2)
    assert overview.headline == "1 of 2 implementations passes core."


def covered(make, **by_dtype):
    rows = [make.row(dtype=dtype) for dtype in by_dtype]
    coverage = [Coverage(impl="mine", op="l1_norm", dtype=d, **own) for d, own in by_dtype.items()]
    return replace(make.results(rows), coverage=coverage)


REFUSED = {"refused": {"values": "it refused all"}}


@pytest.mark.parametrize(
    ("float32", "float64", "status", "said"),
    [
        ({}, {"missing": "nothing was compared"}, 2, "nothing was compared (in float64)"),
        (REFUSED, REFUSED, 2, "cannot pass: it refused all"),
        ({}, REFUSED, 0, "Gaps: it refused all (in float64)"),
        (REFUSED, {"refused": {"gradients": "no gradient came"}}, 2, "no gradient came"),
        ({"gaps": ["never varied p"]}, {"gaps": ["never varied p"]}, 0, "Gaps: never varied p"),
        ({"checks": ["shapes"]}, {"checks": ["shapes"]}, 0, "Gaps: checked only shapes"),
    ],
)
def test_every_report_gives_one_verdict_with_its_gaps(make, float32, float64, status, said):
    results = covered(make, float32=float32, float64=float64)
    overview = Overview.of(results)
    assert (overview.exit_status, overview.word) == (status, "NO PASS" if status else "PASS")
    assert said in terminal.summary(results, False).split("\n")[-1]
    for report in (page, markdown, junit):
        assert said in report.render(results, overview)
    assert ("<error" in junit.render(results, overview)) == bool(status)


def test_a_pass_at_core_names_what_fails_beyond_it(make):
    results = make.results([make.row(clause="l1_norm.nan")], [make.failure(level="robust")])
    overview = Overview.of(results)
    assert overview.word == "PASS"
    assert overview.headline == "mine passes core; fails robust."


def test_failures_with_one_cause_are_one_finding_and_core_comes_first(make):
    lead = make.failure(clause="l1_norm.value")
    echo = make.failure(clause="l1_norm.nan", finding=lead.id)
    mild = make.failure(clause="l1_norm.range", level="robust")
    known = make.failure(clause="l1_norm.layout", status="known")
    found = findings(make.results(failures=[known, mild, echo, lead]))
    assert [finding.failures for finding in found] == [[lead, echo], [mild], [known]]


def test_a_new_failure_is_not_hidden_behind_a_known_one(make):
    lead = make.failure(status="known")
    echo = make.failure(clause="l1_norm.nan", finding=lead.id)
    (finding,) = findings(make.results(failures=[lead, echo]))
    assert (finding.first, finding.known) == (echo, False)
