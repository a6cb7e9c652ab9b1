import re
from dataclasses import replace

from opconform.harness.checks.accuracy import Excess
from opconform.harness.cli import scoreboard
from opconform.harness.run.selftest import Kernel, Outcome
from opconform.spec.ops import OPERATORS

# Each of these was reported against a public kernel library.
REPORTED = (
    "rope/narrow-frequency",
    "quantize/truncates",
    "quantize/ties-away",
    "cumsum/narrow-total",
    "topk/full-bucket",
    "gelu/tail-cancels",
    "hardtanh/grad-nan-by-position",
    "add_rms_norm/grad-residual-flow-dropped",
)


def test_a_seeded_sample_of_faults_is_caught(shell):
    done = shell("selftest", "--only", "wrong", "--sample", "16", "--seed", "1", "--jobs", "1")
    assert done.returncode == 0, done.stdout
    assert "Caught 16 of 16" in done.stdout and "False alarms at core: 0" in done.stdout
    _, _, baseline, witness = re.search(r"^all +(.*)", done.stdout, re.MULTILINE)[1].split()
    assert int(baseline) < 16 and float(witness) <= 8


def test_faults_reported_against_public_kernels_are_caught(shell):
    done = shell("selftest", "--jobs", "1", *(f"--only={name}" for name in REPORTED))
    assert done.returncode == 0, done.stdout
    assert f"Caught {len(REPORTED)} of {len(REPORTED)}" in done.stdout


def test_faults_that_one_scenario_exposes_are_caught(shell):
    names = ("grad-counter-wraps", "peel-added-twice", "hardtanh/grad-clipped-out-grad")
    names += ("attention/maximum-from-zero", "batch_norm/mean-not-stored", "amax/from-lowest")
    done = shell("selftest", "--jobs", "1", *(f"--only={name}" for name in names))
    assert done.returncode == 0 and "Caught 6 of 6" in done.stdout, done.stdout


def test_a_right_kernel_passes_and_its_accuracy_margins_are_shown(shell):
    done = shell("selftest", "--only", "rms_norm/starter", "--op", "rms_norm")
    assert done.returncode == 0, done.stdout
    margins = re.findall(r"(\d+\.\d\d) of (\d+\.\d\d)", done.stdout)
    assert len(margins) == 2 and all(0 < float(ratio) < float(limit) for ratio, limit in margins)


def test_a_selection_that_matches_nothing_is_refused(shell):
    done = shell("selftest", "--only", "right blind")
    assert done.returncode == 2 and "No kernel matches" in done.stderr


def test_every_word_of_a_selection_must_match():
    kernels, _ = scoreboard.chosen(list(OPERATORS), ["tiled blind softmax/"], None, 0)
    assert {(each.op, bool(each.level)) for each in kernels} == {("softmax", True)}


def test_misses_false_alarms_and_the_closest_ratios_are_named():
    missed = Outcome(Kernel("relu/capped", "relu", "core"))
    right = Outcome(Kernel("tiled", "softmax"), worst_whole=Excess(2.0, 10.0))
    blamed = replace(right, clause="softmax.value", level="core", worst_whole=Excess(1.5, 3.0))
    printed = "\n".join(scoreboard.paragraphs([missed, right, blamed], 1))
    assert missed.misses(1) and blamed.blames and not right.blames
    assert "MISSED relu/capped" in printed and "FALSE ALARM tiled on softmax.value" in printed
    assert "1.50 of 3.00" in printed
