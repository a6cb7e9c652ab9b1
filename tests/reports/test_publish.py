import shlex
import shutil
import sys

import pytest

from opconform.reports import changes, terminal
from opconform.reports.merge import merge
from opconform.reports.publish import publish
from opconform.reports.storage import FormatError, load_failure, load_results


def files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


REPORTS = {"results.json", "report.html", "report.md", "junit.xml"}


def test_a_run_is_written_as_four_reports_and_two_files_a_failure(make, tmp_path):
    out = tmp_path / "new folder" / "out"
    results = publish(make.results(failures=[make.failure(id="it")]), out)
    (failure,) = results.failures
    assert files(out) == REPORTS | {"failures/it.json", "failures/it.py"}
    assert failure.script == "failures/it.py"
    assert shlex.split(failure.replay) == ["opconform", "replay", str(out / "failures/it.json")]
    assert load_results(out / "results.json") == results
    assert load_failure(out / "failures/it.json") == failure


def test_reports_are_a_pure_function_of_the_results_file(make, tmp_path):
    publish(make.wide(1), tmp_path / "a")
    publish(load_results(tmp_path / "a/results.json"), tmp_path / "b")
    assert files(tmp_path / "a") == files(tmp_path / "b")
    for name in files(tmp_path / "a"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_a_script_goes_beside_its_failure_whatever_path_was_stored(make, tmp_path):
    results = make.results(failures=[make.failure(id="it", script="../elsewhere.py")])
    assert publish(results, tmp_path / "out").failures[0].script == "failures/it.py"
    assert files(tmp_path) == {
        f"out/{name}" for name in REPORTS | {"failures/it.json", "failures/it.py"}
    }


def test_stale_failures_go_and_whatever_someone_else_wrote_stays(make, tmp_path):
    failures = [make.failure(id=id, clause=f"l1_norm.{id}") for id in ("stale", "edited")]
    publish(make.results(failures=failures), tmp_path)
    folder = tmp_path / "failures"
    shutil.copy(folder / "stale.json", folder / "copy.json")
    shutil.copy(folder / "stale.py", folder / "copy.py")
    for path in (folder / "edited.py", folder / "edited.json"):
        path.write_text(path.read_text().replace("formula", "FORMULA"))
    (tmp_path / "notes.txt").write_text("mine")
    publish(make.results([make.row()]), tmp_path)
    kept = {f"failures/{stem}.{suffix}" for stem in ("copy", "edited") for suffix in ("json", "py")}
    assert files(tmp_path) == REPORTS | kept | {"notes.txt"}


def test_a_damaged_previous_run_deletes_nothing(make, tmp_path):
    publish(make.results(failures=[make.failure(id="it")]), tmp_path)
    (tmp_path / "results.json").write_text("{")
    publish(make.results([make.row()]), tmp_path)
    assert files(tmp_path) == REPORTS | {"failures/it.json", "failures/it.py"}


def test_an_id_cannot_lead_out_of_the_folder(make, tmp_path):
    with pytest.raises(FormatError, match="not a plain file name"):
        publish(make.results(failures=[make.failure(id="../../escaped")]), tmp_path / "out")
    assert not files(tmp_path)


def test_four_times_the_results_take_four_times_the_work(make, tmp_path):
    def calls(results, directory):
        made = 0

        def count(frame, event, argument):
            nonlocal made
            made += 1

        sys.setprofile(count)
        try:
            publish(results, directory)
            loaded = load_results(directory / "results.json")
            terminal.summary(merge([("a", loaded)]), color=False)
            changes.compare(loaded, loaded)
        finally:
            sys.setprofile(None)
        return made

    small = make.wide(1, failing=0.02)
    publish(small, tmp_path / "compiles the templates")
    assert calls(make.wide(4, failing=0.02), tmp_path / "large") < 6 * calls(
        small, tmp_path / "small"
    )


def test_the_results_survive_a_report_that_cannot_be_written(make, tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(OSError, match=r"report\.html"):
        publish(make.results([make.row()]), tmp_path)
    assert load_results(tmp_path / "results.json").results == [make.row()]
