import re

from opconform.reports import terminal
from opconform.reports.results import CaseRecord, Function, LayoutRecord, StretchRecord


def test_a_failure_shows_its_clause_input_numbers_and_replay(make):
    replay = "opconform replay " + "deep/" * 40 + "failure.json"
    failure = make.failure(
        function=Function(name="p_norm", parameters={"X": "x", "porder": "porder"}),
        case=CaseRecord(tensors={"x": make.tensor([[0.1, -2]])}, attributes={"porder": "inf"}),
        worst=make.mismatch(8, 100).worst,
        intermittent="failed 2 of 5 calls",
        replay=replay,
    )
    lines = [line.strip() for line in terminal.failure(failure, False, verbose=True).split("\n")]
    assert lines == [
        "FAIL [core] mine: l1_norm.value (values, float32)",
        "clause | The result is the formula's.",
        "problem | out is -1, and should be 1",
        "call | p_norm(X, porder=inf)",
        "input | x = float32[1, 2] [[0.1, -2.0]]",
        "expected | out = 1.0",
        "got | out = -1.0",
        "bound | 1e-06",
        "error | 1.68e+07 ULPs, 2e+06 times the bound",
        "flaky | failed 2 of 5 calls",
        "worst | 100.0 for 8.0 on another case (7.72e+08 ULPs, 9.2e+07 times the bound)",
        f"replay | {replay}",
    ]


def test_a_large_or_strided_input_shows_how_it_is_made(make):
    layout = LayoutRecord(
        strides=[-2], offset=8, readonly=True, order=[0], steps=[-2], gap=0, shift=0
    )
    stretch = StretchRecord(length=70_000, period=1, positions=[69_999])
    x = make.tensor([0, 3], shape=[70_000], stretches=[stretch], layout=layout)
    shown = terminal.failure(make.failure(case=CaseRecord(tensors={"x": x}, attributes={})), False)
    assert "x = zeros(70000); x[69999] = 3.0  # float32" in shown
    assert "element strides [-2], offset 8, read-only" in shown


def test_a_finding_appears_once_with_what_shares_it(make):
    lead = make.failure()
    echoes = [
        make.failure(clause="l1_norm.nan", dtype=d, finding=lead.id) for d in ("float32", "float64")
    ]
    shown = terminal.summary(make.results(failures=[*echoes, lead]), color=False)
    assert shown.count("FAIL [core]") == 1
    assert "also | l1_norm.nan in float32, float64" in shown


def test_a_green_run_of_several_operators_is_a_table_and_a_verdict(make):
    lines = terminal.summary(make.wide(1, failing=0), color=False).split("\n")
    assert len(lines) <= 12
    assert lines[-1] == "PASS: impl0 passes core, convention and robust."


def test_a_failure_at_a_level_that_does_not_count_gets_a_line_unless_more_is_asked_for(make):
    mild = make.failure(clause="l1_norm.range", level="robust", hint="VALIDATES = False")
    results = make.results(failures=[make.failure(), mild])
    brief = terminal.summary(results, False)
    assert "FAIL [core]" in brief and "FAIL [robust]" not in brief
    (line,) = [line for line in brief.split("\n") if mild.id in line]
    assert line.endswith("add: VALIDATES = False")
    assert "FAIL [robust]" in terminal.summary(results, False, verbose=True)
    assert "FAIL [robust]" in terminal.summary(make.results(failures=[mild], strict=True), False)


def test_a_hundred_findings_fit_a_few_screens_and_every_implementation_has_one_in_full(make):
    results = make.wide(5)
    leads = [failure for failure in results.failures if failure.id == failure.finding]
    shown = terminal.summary(results, color=False)
    in_full = re.findall(r"^FAIL \[(\w+)\] (\w+): (\S+) \((\w+), (\w+)\)", shown, re.MULTILINE)
    ids = {"-".join(parts[1:]) for parts in in_full}
    assert len(leads) > 100
    named = sum(lead.id in ids or lead.id in shown for lead in leads)
    assert f"and {len(leads) - named} more in results.json" in shown
    assert {parts[:2] for parts in in_full} == {("core", f"impl{n}") for n in range(5)}
    assert shown.count("\n") < 220


def test_what_was_not_judged_is_said_with_its_reason(make):
    rows = [
        make.row(skipped=4),
        make.row("not_exercised", clause="l1_norm.large", note="MAX_ELEMENTS is 10"),
        make.row("unsupported", clause="dist.value"),
    ]
    shown = terminal.summary(make.results(rows, notes=["memory was short"]), False, verbose=True)
    assert "mine: unsupported: dist" in shown
    assert "1 row not exercised (l1_norm.large): MAX_ELEMENTS is 10" in shown
    assert "4 cases skipped" in shown
    assert "memory was short" in shown
    assert "1 pass, 1 not exercised" in shown


def test_colour_adds_nothing_but_colour(make):
    results = make.wide(2, failing=0.02)
    coloured, plain = (terminal.summary(results, color) for color in (True, False))
    assert coloured != plain
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == plain
