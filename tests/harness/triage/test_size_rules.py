"""The searches for a limit and for a failure's condition, on predicates in place of kernels."""

import random
import subprocess
import sys

import pytest

from opconform.harness.triage.conditions import find_condition
from opconform.harness.triage.limits import find_limit
from opconform.reports import wording
from opconform.reports.reasons import SizeRule

EXAMPLE = {"M": 64, "N": 4096, "K": 64}


def counted(predicate):
    def ask(sizes):
        ask.calls += 1
        return bool(predicate(**sizes))

    ask.calls = 0
    return ask


@pytest.mark.parametrize(
    ("rule", "raised", "calls"),
    [
        (SizeRule("N", "at_most", 8192), {"M": 1, "N": 70_001, "K": 2}, 12),
        (SizeRule("M", "at_most", 65_535), {"M": 65_537, "N": 3, "K": 2}, 12),
        (SizeRule("N", "at_most", 20_011), {"M": 1, "N": 131_072, "K": 2}, 24),
        (SizeRule("N", "multiple", 16), {"M": 3, "N": 5001, "K": 2}, 18),
        (SizeRule("K", "multiple", 2), {"M": 3, "N": 5, "K": 7}, 18),
        (SizeRule("N", "power_of_two"), {"M": 3, "N": 100, "K": 2}, 12),
        (SizeRule("K", "equal", other="M"), {"M": 3, "N": 100, "K": 5}, 12),
    ],
)
def test_a_limit_is_found_exactly_and_in_few_calls(rule, raised, calls):
    raises = counted(lambda **sizes: not rule.holds(sizes))
    assert find_limit(raised, [EXAMPLE], raises) == rule
    assert raises.calls <= calls


def test_of_two_limits_that_one_call_breaks_one_is_found():
    raises = counted(lambda M, N, K: M % 16 or N % 16)
    found = find_limit({"M": 3, "N": 5, "K": 7}, [EXAMPLE], raises)
    assert found in (SizeRule("M", "multiple", 16), SizeRule("N", "multiple", 16))


@pytest.mark.parametrize(
    ("raises", "raised"),
    [
        (lambda M, N, K: N == 5001, {"M": 1, "N": 5001, "K": 1}),
        (lambda M, N, K: N % 128 == 1, {"M": 1, "N": 129, "K": 1}),
        (lambda M, N, K: N == 1, {"M": 1, "N": 1, "K": 1}),
        (lambda M, N, K: M * N > 1 << 20, {"M": 2, "N": 1 << 20, "K": 1}),
        (lambda M, N, K: True, {"M": 2, "N": 1 << 20, "K": 1}),
    ],
)
def test_an_exception_that_no_one_rule_explains_is_no_limit(raises, raised):
    assert find_limit(raised, [EXAMPLE], counted(raises)) is None


def test_nothing_is_stated_if_no_call_can_be_made():
    assert find_limit({"M": 1, "N": 70_001, "K": 2}, [EXAMPLE], lambda sizes: None) is None
    assert find_condition({"M": 1, "N": 129}, lambda sizes: None) is None


@pytest.mark.parametrize(
    ("fails", "shrunk", "said"),
    [
        (lambda M, N: N > 128 and N % 128, (1, 129), "N is over 128 and no multiple of it"),
        (lambda M, N: N > 1024, (1, 1025), "N is over 1,024"),
        (lambda M, N: N > 100, (3, 777), "N is over 100"),
        (lambda M, N: N % 32, (1, 1), "N is no multiple of 32"),
        (lambda M, N: N % 64 == 0, (1, 64), "N is a multiple of 64"),
        (lambda M, N: N == 17, (1, 17), "N is 17"),
        (lambda M, N: N == 1, (1, 1), "N is 1"),
        (lambda M, N: N == 0, (1, 0), "N is 0"),
        (lambda M, N: N < 8, (1, 1), "N is at most 7"),
        (lambda M, N: M > 1 and N > 64, (2, 65), "M is over 1, and N is over 64"),
        (lambda M, N: M == N, (1, 1), "N is equal to M"),
        (lambda M, N: M != N, (1, 2), "M is different from N"),
        (lambda M, N: M != N, (2, 1), "N is different from M"),
        (lambda M, N: True, (1, 1), ""),
    ],
)
def test_a_condition_is_the_one_that_the_failure_has(fails, shrunk, said):
    ask = counted(fails)
    rules = find_condition(dict(zip("MN", shrunk, strict=True)), ask)
    assert wording.rules(rules) == said
    assert ask.calls <= 36
    draw = random.Random(0)
    for _ in range(500):
        sizes = {name: draw.randrange(1, 1 << draw.randrange(1, 12)) for name in "MN"}
        assert all(rule.holds(sizes) for rule in rules) == bool(fails(**sizes))


@pytest.mark.parametrize(
    ("fails", "shrunk"),
    [(lambda M, N: M * N > 4096, (1, 4097)), (lambda M, N: N > 1 and N % 16 == 1, (1, 17))],
)
def test_no_condition_is_stated_where_the_rules_cannot_express_it(fails, shrunk):
    assert find_condition(dict(zip("MN", shrunk, strict=True)), counted(fails)) is None


def test_the_searches_and_the_terminal_report_import_nothing_heavy():
    names = "harness.triage.conditions", "harness.triage.findings", "reports.terminal"
    code = f"import sys, {', '.join(f'opconform.{name}' for name in names)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"hypothesis", "numba", "jinja2", "opconform.reference"} & set(loaded)
