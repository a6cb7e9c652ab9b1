"""Reasons, hints and conditions in words, and a verdict as a line of JSON."""

import json
from dataclasses import replace

import pytest

from opconform.reports import json_line, junit, terminal, wording
from opconform.reports.publish import publish
from opconform.reports.reasons import Condition, Gap, Hint, Reason, SizeRule
from opconform.reports.results import CaseRecord, Coverage, LayoutRecord, TensorRecord
from opconform.reports.storage import load_results
from opconform.reports.verdict import Overview

TAIL = [SizeRule("x_1", "over", 128), SizeRule("x_1", "no_multiple", 128)]


def test_every_reason_has_its_own_words():
    cause = Gap(Reason.UNREACHED)
    said = [wording.gap(Gap(each, ("a", "b"), 3, 2.0, each.name, cause)) for each in Reason]
    assert not [phrase for phrase in said if set("{}[]") & set(phrase)]
    assert wording.gap(Gap(Reason.BUDGET, seconds=2)) == "the budget of 2 s cut the last cases"


@pytest.mark.parametrize(
    ("hint", "line"),
    [
        (Hint("ACCEPTS", [SizeRule("B", "at_most", 65_535)]), 'ACCEPTS = {"B": range(1, 65536)}'),
        (
            Hint("ACCEPTS", [SizeRule("D", "power_of_two"), SizeRule("D", "at_most", 256)]),
            'ACCEPTS = {"D": [2**n for n in range(9)]}',
        ),
        (Hint("ACCEPTS", [SizeRule("L", "equal", other="S")]), 'ACCEPTS = {"L": "S"}'),
        (Hint("OVERWRITES", ["x"]), 'OVERWRITES = ("x",)'),
        (Hint("PRECISION", []), "PRECISION = ()"),
        (Hint("VALUES", {"k": (-1, 0.5)}), 'VALUES = {"k": lambda k: k.clamp(-1, 0.5)}'),
    ],
)
def test_a_hint_is_the_line_to_add(hint, line):
    assert wording.declaration(hint) == line


def test_a_condition_states_only_what_was_established():
    whole = Condition(sizes=TAIL, values=[], example="passes")
    said = "when x_1 is over 128 and no multiple of it, for any values; the example passes"
    assert wording.condition(whole) == said
    assert wording.condition(Condition()) == ""


def test_typed_records_and_unusual_tensors_are_stored_and_shown(make, tmp_path):
    layout = LayoutRecord(strides=[2], offset=1)
    tensors = {
        "z": TensorRecord(dtype="complex64", shape=[1], bits="00" * 8, preview=[1.0, -2.0]),
        "w": TensorRecord(
            dtype="float8_e4m3fnuz", shape=[99], bits="", preview=[0.5], file="w.pt", layout=layout
        ),
    }
    failure = make.failure(
        case=CaseRecord(tensors=tensors, attributes={}),
        condition=Condition(sizes=TAIL, configuration=make.hostile),
        extra={"seed": 3},
    )
    failure = wording.with_hint(failure, Hint("ACCEPTS", TAIL[:1]))
    coverage = Coverage(impl="mine", op="l1_norm", dtype="float32", limits=TAIL[:1])
    coverage = wording.with_gaps(coverage, [Gap(Reason.EXAMPLE_TOO_LARGE), Gap(Reason.FAIL_FAST)])
    stored = publish(replace(make.results(failures=[failure]), coverage=[coverage]), tmp_path)
    assert (
        load_results(tmp_path / "results.json") == stored and "--skip-example" in coverage.missing
    )
    shown = terminal.failure(failure, color=False)
    assert "[1-2j]" in shown and "float8_e4m3fnuz[99] [0.5, ... 98 more]" in shown


def test_a_devices_error_is_its_first_line(make):
    got = "RuntimeError: CUDA error: invalid argument\nFor debugging consider passing more"
    shown = terminal.failure(make.failure(symptom="raised", got=got), color=False)
    assert "invalid argument" in shown and "For debugging" not in shown


def test_the_json_line_has_what_it_takes_to_mend_the_kernel(make):
    failure = make.failure(condition=Condition(sizes=TAIL))
    line = json.loads(json_line.render(make.results(failures=[failure])))
    assert list(line) == ["name", "verdict", "findings", "limits", "gaps", "seconds"]
    assert line["verdict"] == "fail" and "x = float32[1] [-1.0]" in line["findings"][0]["input"]
    assert line["findings"][0]["fails"] == "when x_1 is over 128 and no multiple of it"
    for row, verdict in (("pass", "pass"), ("not_exercised", "not_judged")):
        assert json.loads(json_line.render(make.results([make.row(row)])))["verdict"] == verdict


def test_the_json_line_stays_short_however_much_a_kernel_says(make):
    noise = "語" * 9000
    said = {"symptom": "raised", "summary": noise, "got": noise, "log": noise}
    failures = [make.failure(clause=f"l1_norm.c{at}", **said) for at in range(40)]
    line = json_line.render(make.results(failures=failures))
    assert len(line.encode()) < 2048 and "\n" not in line
    assert len(json.loads(line)["findings"]) + json.loads(line)["more_findings"] == 40


@pytest.mark.parametrize("strict", [False, True])
def test_a_limit_fails_only_a_strict_run_in_every_report(make, strict):
    limits = [SizeRule("N", "at_most", 8192)]
    coverage = Coverage(impl="mine", op="l1_norm", dtype="float32", limits=limits)
    results = replace(make.results([make.row()], strict=strict), coverage=[coverage])
    overview = Overview.of(results)
    assert overview.exit_status == strict and "N is at most 8,192" in overview.headline
    assert ("<failure" in junit.render(results, overview)) == strict
