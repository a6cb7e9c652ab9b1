"""opconform replay on failures that a release stored. The samples are never regenerated."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[2] / "fixtures"
SCALE = "function/failures/mine-scale.gradient-gradients-float32"


@pytest.fixture
def stored(inline, monkeypatch):
    """A project with failures in one of the formats, moved from where they were found."""
    pytest.importorskip("torch")

    def stored(version):
        shutil.copytree(FIXTURES / f"format-{version}/pytorch", inline.folder, dirs_exist_ok=True)
        return inline

    monkeypatch.setattr(sys, "path", [*sys.path])
    return stored


def mend(file, wrong, right):
    assert wrong in file.read_text()
    file.write_text(file.read_text().replace(wrong, right))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("folder", "file", "wrong", "right"),
    [
        ("function", "mine.py", " + (w - w.detach())", ""),
        ("model", "candidate.py", "weight.T", "weight.T + self.linear.bias"),
    ],
    ids=["function", "model"],
)
def test_a_stored_failure_remains_until_it_is_mended(stored, version, folder, file, wrong, right):
    project = stored(version)
    (failure,) = project.folder.glob(f"{folder}/failures/*.json")
    done = project("replay", failure)
    assert done.returncode == 1 and "The failure remains" in done.stdout, done.stderr
    mend(project.folder / file, wrong, right)
    done = project("replay", failure)
    assert done.returncode == 0 and "The failure is gone" in done.stdout, done.stderr


@pytest.mark.parametrize("version", [2, 3])
def test_an_assertions_stored_failure_remains_until_it_is_mended(stored, shell, version):
    stored(version)
    (failure,) = shell.folder.glob("asserted/summed-*/failures/*.json")
    # A pickle of format 2 imports the kernel's module by name.
    environment = {"PYTHONPATH": str(shell.folder)} if version == 2 else {}
    assert shell("replay", failure, **environment).returncode == 1
    mend(shell.folder / "kernels.py", ".sum(", ".mean(")
    assert shell("replay", failure, **environment).returncode == 0


def test_modules_that_were_pickled_beside_a_failure_replay(stored):
    project = stored(2)
    done = project("replay", *project.folder.glob("asserted/Sequential-*/failures/*.json"))
    assert done.returncode == 1 and "Sequential.value" in done.stdout, done.stderr


def test_a_stored_script_still_runs(stored, monkeypatch, capsys):
    stored(2)
    monkeypatch.setattr(sys, "argv", ["script", "--here"])
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(f"{SCALE}.py.txt", run_name="__main__")
    assert ending.value.code == 1 and "scale.gradient" in capsys.readouterr().out


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_known_failure_still_excuses_its_fault(stored, version):
    project = stored(version)
    if version == 2:  # That release judged the gradient of an input that required none.
        mend(project.folder / "reference.py", "randn(8)", "randn(8, requires_grad=True)")
    mend(project.folder / "mine.py", "def ", "MAX_CASES = 8\ndef ")
    done = project.quick("mine.py", "--spec", "reference.py", "--known", "known.toml")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "scale.gradient" in project.failures("core")


def test_a_failure_of_a_declared_operator_replays_in_format_3(here):
    done = here("replay", FIXTURES / "format-3/failures/sample-matmul.value-values-float32.json")
    assert done.returncode == 1 and "format-3/sample.py" in done.stdout, done.stderr


@pytest.mark.parametrize("count", [2, 3])
def test_several_failures_at_once_are_refused_by_name(inline, count):
    failures = sorted(FIXTURES.glob("format-1/failures/*.json"))[:count]
    done = inline("replay", *failures)
    assert done.returncode == 2
    assert f"replay takes one failure, and {failures[1]} is a second" in done.stderr
