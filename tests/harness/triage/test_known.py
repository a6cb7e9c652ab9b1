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
CHECKS = ("--check", "values,gradients")
ENTRY = '# ours\n[[known]]\nclause = "p_norm.nan"\ndtype = "float32"\nreason = "Later."\n'

CLAUSES = {name: each.operator.all_clauses for name, each in catalog.load().items()}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "known.toml").write_bytes(text.encode(encoding))
    return known.read(tmp_path / "known.toml", CLAUSES).entries


def test_a_known_failure_stops_failing_others_still_do_and_a_mended_one_is_flagged(here):
    here.write("mine.py", KINKED)
    assert here.quick("mine.py", *CHECKS, "--strict", "--write-known", "known.toml").returncode == 1
    file = here.folder / "known.toml"
    file.write_text(re.sub(r'reason = ".*"', r'reason = "On \\"purpose\\"."', file.read_text()))
    done = here.quick("mine.py", *CHECKS, "--strict", "--known", file, "--write-known", file)
    assert done.returncode == 0 and "now passes" not in done.stdout
    assert here.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"
    assert {each.reason for each in known.read(file, CLAUSES).entries} == {'On "purpose".'}

    here.write("mine.py", KINKED.replace("np.maximum", "np.fmax"))
    assert here.quick("mine.py", *CHECKS, "--known", file).returncode == 1
    here.write("mine.py", KINKED.replace("<=", "<"))
    done = here.quick("mine.py", *CHECKS, "--strict", "--known", file)
    assert done.returncode == 0 and "hardtanh.grad_at_bounds now passes" in " ".join(
        done.stdout.split()
    )


def test_a_fault_that_only_its_witness_shows_is_known_and_not_a_pass(here):
    here.write("mine.py", KINKED)
    here.quick("mine.py", *CHECKS, "--write-known", "known.toml")
    stored = here.failures()["hardtanh.grad_at_bounds"]["case"]["tensors"]
    rare = " and ".join(
        f"{name}.tobytes().hex() == {each['bits']!r}" for name, each in stored.items()
    )
    rare = f"return out_grad * ((t_min < x) & (x < t_max) | ({rare}))"
    here.write("mine.py", re.sub("return out_grad.*", rare, KINKED))
    here.quick("mine.py", *CHECKS)
    assert here.statuses()["hardtanh.grad_at_bounds", "gradients"] == "pass"
    here.quick("mine.py", *CHECKS, "--known", "known.toml")
    assert here.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"


FAULTS = {"values": "return x.sum() + 1", "crash": "os.abort()", "timeout": "time.sleep(600)"}


def known_and_new(inline, entry, first, second):
    """Runs a kernel with one fault on its first few small tensors, and another on large ones."""
    inline.write("known.toml", f'[[known]]\nclause = "l1_norm.value"\n{entry}')
    inline.write(
        "mine.py",
        f"""
        import os, time
        def is_early():
            with open("faults", "a") as log:
                return log.write("x") and log.tell() <= {3 if first == "crash" else 1}
        LAYOUTS = "contiguous"
        def l1_norm(x):
            is_ordinary = x.size > 1 and 0.01 < abs(x).min() <= abs(x).max() < 100
            if is_ordinary and x.size < 1000 and is_early(): {FAULTS[first]}
            if 1000 < x.size < 60_000 and 0.01 < abs(x).max() < 100: {FAULTS[second]}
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
    assert failure["other_symptoms"] == [first]
    assert f'has the symptom "{second}", which this entry does not excuse' in done.stdout


@pytest.mark.parametrize("reason", ["wrong rounding in preprocessing", "It segfaults.", "Hangs."])
def test_an_entry_without_a_symptom_excuses_no_crash_or_hang_whatever_its_reason(reason):
    assert set(filter(known.Entry("l1_norm.value", reason).excuses, FAULTS)) == {"values"}


def test_a_crash_that_an_entry_does_not_excuse_is_told_what_to_add(inline):
    inline.write("mine.py", "import os\nMAX_CASES = 5\ndef l1_norm(x): os._exit(3)")
    inline.write("known.toml", '[[known]]\nclause = "l1_norm.value"\nreason = "The process exits."')
    done = inline.quick("mine.py", "--check", "values", "--known", "known.toml")
    assert done.returncode == 1 and 'write: symptom = "crash"' in done.stdout


def test_writing_known_failures_overwrites_no_file_of_another_kind(here):
    here.write("mine.py", KINKED)
    assert here.quick("mine.py", *CHECKS, "--write-known", "mine.py").returncode == 2
    assert "def hardtanh" in (here.folder / "mine.py").read_text()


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
def test_a_stored_sample_opens_whole_and_its_witnesses_still_fail(here, format):
    sample = FIXTURES / f"format-{format}/known.toml"
    entries = known.read(sample, CLAUSES).entries
    assert len(entries) == sample.read_text().count("[[known]]") > 0
    assert all(entry.witness for entry in entries)
    here.write("mine.py", KINKED)
    done = here.quick("mine.py", *CHECKS, "--known", sample)
    assert "now passes" not in done.stdout
    assert here.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"
