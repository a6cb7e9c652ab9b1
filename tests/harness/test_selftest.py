import re
from dataclasses import replace

from opconform.harness.cli.selftest import _print
from opconform.harness.run.selftest import Kernel, Outcome
from opconform.impls.selftest import FAULTS


def test_a_seeded_sample_of_faults_is_caught_with_no_false_alarm(shell):
    done = shell("selftest", "--sample", "40", "--seed", "1")
    assert done.returncode == 0, done.stdout
    assert "Caught 40 of 40" in done.stdout and "False alarms at core: 0" in done.stdout
    _, _, baseline, witness = re.search(r"^all +(.*)", done.stdout, re.MULTILINE)[1].split()
    assert int(baseline) < 40 and float(witness) <= 4


def test_a_miss_and_a_false_alarm_each_fail_the_self_test(capsys):
    fault = next(each for each in FAULTS.values() if each.level == "core")
    missed = Outcome(Kernel(fault.name, fault.op, "core"), baseline_fails=False)
    caught = replace(missed, clause="a.b", level="core", seeds=1, elements=1)
    blamed = replace(caught, kernel=Kernel("plain", fault.op))
    assert [_print(each, FAULTS, 1) for each in ([caught], [missed], [caught, blamed])] == [
        True,
        False,
        False,
    ]
    printed = capsys.readouterr().out
    assert f"MISSED {fault.name}" in printed and "FALSE ALARM plain" in printed
