"""The report, diff and spec commands."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from opconform.harness.cli import diff, report, spec
from opconform.harness.model.errors import UsageError
from opconform.reports.publish import publish
from opconform.reports.storage import load_results
from opconform.spec.ops import OPERATORS

APP = typer.Typer()
for command in (report.report, diff.diff, spec.spec):
    APP.command()(command)


def invoke(*arguments):
    return CliRunner().invoke(APP, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def runs(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish(make.results([make.row()]), Path("green"))
    publish(make.results(failures=[make.failure()]), Path("red"))


def test_report_merges_files_and_folders_and_replays_from_the_new_one():
    done = invoke("report", "green/results.json", "red", "--out", "both")
    assert done.exit_code == 0
    assert "FAIL: 1 of 2 implementations fails core: mine@red." in done.output
    (failure,) = load_results(Path("both/results.json")).failures
    assert failure.replay == f"opconform replay both/failures/{failure.id}.json"


def test_report_can_rewrite_the_folder_that_it_reads():
    before = {path: path.read_bytes() for path in Path("red").rglob("*.*")}
    invoke("report", "red", "--out", "red")
    assert {path: path.read_bytes() for path in Path("red").rglob("*.*")} == before


@pytest.mark.parametrize(
    ("old", "new", "status"), [("green", "red", 1), ("red", "green", 0), ("red", "red", 0)]
)
def test_diff_exits_1_on_a_regression_alone(old, new, status):
    assert invoke("diff", old, new).exit_code == status


def test_neither_report_nor_diff_runs_what_a_file_names(make):
    Path("trap.py").write_text("open('sprung', 'w')")
    failure = make.failure(source="trap.py", module="trap", specs=["trap.py"], replay="sh trap")
    results = make.results(failures=[failure])
    implementation = replace(results.implementations[0], source="trap.py")
    publish(replace(results, implementations=[implementation]), Path("foreign"))
    invoke("diff", "green", "foreign")
    assert "sh trap" not in invoke("report", "foreign").output
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["report", "absent.json"], "Cannot read absent.json"),
        (["report", "green/report.md"], "is not JSON"),
        (["report", "green", "--out", "green/report.md"], "Cannot write to"),
        (["diff", "green", "red/junit.xml"], "is not JSON"),
        (["diff", "green", "other"], "no row in common"),
        (["spec", "pnorm"], "Did you mean 'p_norm'?"),
        (["spec", "--json", "--format", "text"], "contradicts"),
    ],
)
def test_a_wrong_call_names_its_cause(make, arguments, said):
    publish(make.results([make.row(clause="dist.value")]), Path("other"))
    with pytest.raises(UsageError) as caught:
        invoke(*arguments)
    assert said in str(caught.value)
    assert not Path("conformance").exists()


def test_spec_gives_every_operator_or_one_by_either_name():
    everything = json.loads(invoke("spec", "--json").output)["operators"]
    assert [op["name"] for op in everything] == list(OPERATORS)
    assert invoke("spec", "brelu").output == invoke("spec", "hardtanh").output
    assert invoke("spec", "dist", "--format", "markdown").output.startswith("# dist\n")


def test_spec_renders_a_user_s_own_operator():
    declaration = Path(__file__).parents[2] / "examples" / "operators" / "softmax.py"
    assert "softmax.gradient" in invoke("spec", "softmax", "--spec", declaration).output
