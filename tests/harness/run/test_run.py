import shutil

from opconform.harness.model import sources

RIGHT = """
    import numpy as np

    def l1_norm(x):
        return np.abs(x).sum()

    def l1_norm_grad(x, out_grad):
        return np.sign(x) * out_grad
"""
WRONG = RIGHT.replace("np.abs(x)", "x")


def test_the_six_line_plug_in_passes_core_beside_a_users_own_spec_and_reference(shell):
    for name in ("spec.py", "reference.py", "harness.py", "reports.py", "random.py"):
        shell.write(name, "raise SystemExit('the wrong module')")
    shell.write("kernels/mine.py", RIGHT)
    done = shell("run", "kernels/mine.py", "--dtype", "float32", "--effort", "quick")
    assert done.returncode == 0
    statuses = shell.statuses()
    for row in (("value", "values"), ("gradient", "gradients"), ("large", "gradients")):
        assert statuses[f"l1_norm.{row[0]}", row[1]] == "pass"
    assert (
        statuses["dist.value", "values"] == statuses["l1_norm.in_place", "memory"] == "unsupported"
    )
    assert not shell.failures("core")
    assert not (shell.folder / ".hypothesis").exists()


def test_a_missing_abs_is_one_finding_on_one_element_and_replays_until_mended(here):
    here.write("mine.py", WRONG)
    done = here("run", "mine.py", "--effort", "quick", "--check", "values")
    assert done.returncode == 1
    failures = [each for each in here.results()["failures"] if each["symptom"] == "values"]
    assert len(failures) > 2
    assert {each["finding"] for each in failures} == {"mine-l1_norm.value-values-float32"}
    failure = here.failures()["l1_norm.value"]
    assert failure["case"]["tensors"]["x"]["preview"] == [-1.0]
    assert failure["replay"] in done.stdout
    replay = failure["replay"].split()[1:]
    assert here(*replay).returncode == 1
    here.write("other.py", RIGHT)
    assert here(*replay, "other.py").returncode == 0
    here.write("mine.py", RIGHT)
    assert here(*replay).returncode == 0
    here.write("mine.py", "def l1_norm(x): raise NotImplementedError")
    assert here(*replay).returncode == 2


def test_a_copied_project_replays_its_own_plug_in(here):
    here.write("first/mine.py", WRONG + "    MAX_CASES = 10")
    here.quick("first/mine.py", "--check", "values", "--out", "first/out")
    shutil.copytree(here.folder / "first", here.folder / "second")
    here.write("second/mine.py", RIGHT)
    stored = "out/failures/mine-l1_norm.value-values-float32.json"
    assert [here("replay", f"{each}/{stored}").returncode for each in ("first", "second")] == [
        1,
        0,
    ]


def test_a_convention_fails_only_a_strict_run(here):
    here.write("mine.py", RIGHT.replace("np.sign(x)", "np.copysign(np.ones_like(x), x)"))
    assert here.quick("mine.py", "--check", "gradients").returncode == 0
    assert here.quick("mine.py", "--check", "gradients", "--strict").returncode == 1
    assert here.statuses()["l1_norm.grad_at_zero", "gradients"] == "fail"


def test_a_seed_repeats_a_run_and_checks_do_not_affect_each_other(here):
    here.write("mine.py", WRONG)
    here.quick("mine.py", "--seed", "7", "--out", "all")
    here.quick("mine.py", "--seed", "7", "--check", "values", "--out", "one", CI="1")
    rows = [row for row in here.results("all")["results"] if row["check"] == "values"]
    assert rows == here.results("one")["results"]


def test_files_with_one_stem_run_side_by_side(here):
    here.write("old/mine.py", WRONG)
    here.write("new/mine.py", RIGHT)
    assert here.quick("old/mine.py", "new/mine.py", "--check", "values").returncode == 1
    assert {each["impl"] for each in here.results()["failures"] if each["level"] == "core"} == {
        "old-mine"
    }


def test_entry_points_are_listed_and_run(inline, monkeypatch):
    inline.write("site/packaged.py", RIGHT)
    inline.write("site/packaged-1.dist-info/METADATA", "Name: packaged\nVersion: 1\n")
    inline.write(
        "site/packaged-1.dist-info/entry_points.txt",
        "[opconform.implementations]\nshipped = packaged\nbroken = absent_module\n",
    )
    site = {"PYTHONPATH": str(inline.folder / "site")}
    monkeypatch.syspath_prepend(site["PYTHONPATH"])
    monkeypatch.setattr(sources, "BUILT_IN", {})  # Listing them would import every framework.
    assert inline.quick("shipped", "--check", "values", **site).returncode == 0
    lines = {line.split()[0]: line for line in inline("list", **site).stdout.splitlines() if line}
    assert "yes" in lines["shipped"] and "l1_norm" in lines["shipped"]
    assert "No module named 'absent_module'" in lines["broken"]
