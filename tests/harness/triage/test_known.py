import re
from pathlib import Path

import pytest

from opconform.harness import UsageError
from opconform.harness.model import catalog
from opconform.harness.triage import known

FIXTURES = Path(__file__).parents[2] / "fixtures"
KINKED = """
    import numpy as np
    MAX_ELEMENTS = 200
    def hardtanh(x, t_min, t_max):
        return np.minimum(np.maximum(x, t_min), t_max)
    def hardtanh_grad(x, t_min, t_max, out_grad):
        return out_grad * ((t_min <= x) & (x <= t_max))
"""
ENTRY = '# ours\n[[known]]\nclause = "p_norm.nan"\ndtype = "float32"\nreason = "Later."\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "known.toml").write_bytes(text.encode(encoding))
    return known.read(tmp_path / "known.toml", catalog.load()).entries


def test_a_known_failure_stops_failing_others_still_do_and_a_mended_one_is_flagged(inline):
    inline.write("mine.py", KINKED)
    assert inline.quick("mine.py", "--strict", "--write-known", "known.toml").returncode == 1
    file = inline.folder / "known.toml"
    file.write_text(re.sub(r'reason = ".*"', r'reason = "On \\"purpose\\"."', file.read_text()))
    done = inline.quick("mine.py", "--strict", "--known", file, "--write-known", file)
    assert done.returncode == 0 and "now passes" not in done.stdout
    assert inline.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"
    assert {each.reason for each in known.read(file, catalog.load()).entries} == {'On "purpose".'}

    inline.write("mine.py", KINKED.replace("np.maximum", "np.fmax"))
    assert inline.quick("mine.py", "--known", file).returncode == 1
    inline.write("mine.py", KINKED.replace("<=", "<"))
    done = inline.quick("mine.py", "--strict", "--known", file)
    assert done.returncode == 0 and "hardtanh.grad_at_bounds now passes" in " ".join(
        done.stdout.split()
    )


def test_a_fault_that_only_its_witness_shows_is_known_and_not_a_pass(inline):
    inline.write("mine.py", KINKED)
    inline.quick("mine.py", "--write-known", "known.toml")
    rare = "return out_grad * ((t_min < x) & (x < t_max) | (x == 1) & (out_grad == 1))"
    inline.write("mine.py", re.sub("return out_grad.*", rare, KINKED))
    inline.quick("mine.py")
    assert inline.statuses()["hardtanh.grad_at_bounds", "gradients"] == "pass"
    inline.quick("mine.py", "--known", "known.toml")
    assert inline.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"


FAULTS = {"values": "return x.sum() + 1", "crash": "os.abort()", "timeout": "time.sleep(600)"}


def known_and_new(inline, entry, first, second):
    """Runs a kernel with one fault on tensors of 2 or 3 elements, and another on large ones."""
    inline.write("known.toml", f'[[known]]\nclause = "l1_norm.value"\n{entry}')
    inline.write(
        "mine.py",
        f"""
        import os, time
        LAYOUTS = "contiguous"
        def l1_norm(x):
            if x.size in (2, 3) and 0.01 < abs(x).max() < 100: {FAULTS[first]}
            if 1000 < x.size < 60_000 and 0.01 < abs(x).max() < 100: {FAULTS.get(second, "pass")}
            return abs(x).sum()
        """,
    )
    return inline.quick("mine.py", "--check", "values", "--known", "known.toml", "--timeout", "5")


@pytest.mark.parametrize(
    ("first", "second"), [("values", "crash"), ("crash", "values"), ("timeout", "values")]
)
def test_an_entry_excuses_only_its_own_symptom(inline, first, second):
    done = known_and_new(inline, f'symptom = "{first}"\nreason = "Later."', first, second)
    failure = inline.failures()["l1_norm.value"]
    assert done.returncode == 1 and failure["symptom"] == second and failure["status"] != "known"
    assert f'has the symptom "{second}", which this entry does not excuse' in done.stdout


@pytest.mark.parametrize(("reason", "status"), [("Rounds badly.", 1), ("It segfaults.", 0)])
def test_an_entry_without_a_symptom_excuses_a_crash_only_if_it_says_so(inline, reason, status):
    assert known_and_new(inline, f'reason = "{reason}"', "crash", None).returncode == status


def test_writing_known_failures_overwrites_no_file_of_another_kind(inline):
    inline.write("mine.py", KINKED)
    assert inline.quick("mine.py", "--write-known", "mine.py").returncode == 2
    assert "def hardtanh" in (inline.folder / "mine.py").read_text()


@pytest.mark.parametrize(
    "variant",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.upper().replace("LATER", "Later"),
        lambda text: text.replace("[[known]]", "[[ Known ]]").replace('"p_', '" P_'),
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, variant):
    assert read(tmp_path, variant(ENTRY * 2)) == read(tmp_path, ENTRY * 2)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "p_norm.nan",
            "pnorm.nan",
            "line 8: no clause is called 'pnorm.nan'. Did you mean 'p_norm.nan'?",
        ),
        ("float32", "flaot32", "line 9: no dtype is called 'flaot32'. Did you mean 'float32'?"),
        ("reason", "reasn", "line 10: unknown key 'reasn'. Did you mean 'reason'?"),
        ('reason = "Later."', "", "line 7: this entry needs a reason"),
        ('"Later."', "Later", "line 10"),
        ('dtype = "float32"', "witness = '{}'", "line 9: the witness is damaged"),
        ("[[known]]", "[[knwon]]", "line 7: unknown name 'knwon'. Did you mean 'known'?"),
    ],
)
def test_a_typo_gets_its_line_and_the_nearest_name(tmp_path, old, new, said):
    with pytest.raises(UsageError) as caught:
        read(tmp_path, ENTRY + ENTRY.replace(old, new))
    assert said in str(caught.value)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(UsageError, match="Upgrade"):
        read(tmp_path, "format = 3\n" + ENTRY)


@pytest.mark.parametrize("format", [1, 2])
def test_a_stored_sample_opens_whole_and_its_witnesses_still_fail(inline, format):
    sample = FIXTURES / f"format-{format}/known.toml"
    entries = known.read(sample, catalog.load()).entries
    assert len(entries) == sample.read_text().count("[[known]]") > 1
    assert all(entry.witness for entry in entries)
    inline.write("mine.py", KINKED)
    done = inline.quick("mine.py", "--known", sample)
    assert "now passes" not in done.stdout
    assert inline.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"
