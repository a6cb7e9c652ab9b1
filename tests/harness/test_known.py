import re
from pathlib import Path

import pytest

from opconform.harness import UsageError
from opconform.harness.model import catalog
from opconform.harness.triage import known

FIXTURE = Path(__file__).parent.parent / "fixtures/format-1/known.toml"
KINKED = """
    import numpy as np
    def hardtanh(x, t_min, t_max):
        return np.minimum(np.maximum(x, t_min), t_max)
    def hardtanh_grad(x, t_min, t_max, out_grad):
        return out_grad * ((t_min <= x) & (x <= t_max))
"""
ENTRY = '# ours\n[[known]]\nclause = "p_norm.nan"\ndtype = "float32"\nreason = "Later."\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "known.toml").write_bytes(text.encode(encoding))
    return known.read(tmp_path / "known.toml", catalog.load()).entries


def test_a_known_failure_stops_failing_others_still_do_and_a_mended_one_is_flagged(shell):
    shell.write("mine.py", KINKED)
    assert shell.quick("mine.py", "--strict", "--write-known", "known.toml").returncode == 1
    file = shell.folder / "known.toml"
    file.write_text(re.sub(r'reason = ".*"', r'reason = "On \\"purpose\\"."', file.read_text()))
    done = shell.quick("mine.py", "--strict", "--known", file, "--write-known", file)
    assert done.returncode == 0 and "now passes" not in done.stdout
    assert shell.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"
    assert {each.reason for each in known.read(file, catalog.load()).entries} == {'On "purpose".'}

    shell.write("mine.py", KINKED.replace("np.maximum", "np.fmax"))
    assert shell.quick("mine.py", "--known", file).returncode == 1
    shell.write("mine.py", KINKED.replace("<=", "<"))
    done = shell.quick("mine.py", "--strict", "--known", file)
    assert done.returncode == 0 and "hardtanh.grad_at_bounds now passes" in " ".join(
        done.stdout.split()
    )


def test_a_fault_that_only_its_witness_shows_is_known_and_not_a_pass(shell):
    shell.write("mine.py", KINKED)
    shell.quick("mine.py", "--write-known", "known.toml")
    rare = "return out_grad * ((t_min < x) & (x < t_max) | (x == 1) & (out_grad == 1))"
    shell.write("mine.py", re.sub("return out_grad.*", rare, KINKED))
    shell.quick("mine.py")
    assert shell.statuses()["hardtanh.grad_at_bounds", "gradients"] == "pass"
    shell.quick("mine.py", "--known", "known.toml")
    assert shell.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"


def test_writing_known_failures_overwrites_no_file_of_another_kind(shell):
    shell.write("mine.py", KINKED)
    assert shell.quick("mine.py", "--write-known", "mine.py").returncode == 2
    assert "def hardtanh" in (shell.folder / "mine.py").read_text()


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
        read(tmp_path, "format = 2\n" + ENTRY)


def test_the_format_1_sample_opens_whole_and_its_witnesses_still_fail(shell):
    entries = known.read(FIXTURE, catalog.load()).entries
    assert len(entries) == FIXTURE.read_text().count("[[known]]") > 1
    assert all(entry.witness for entry in entries)
    shell.write("mine.py", KINKED)
    done = shell.quick("mine.py", "--known", FIXTURE)
    assert "now passes" not in done.stdout
    assert shell.statuses()["hardtanh.grad_at_bounds", "gradients"] == "known"
