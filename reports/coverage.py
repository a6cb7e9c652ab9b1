"""How far an operator was exercised: in words, and joined across runs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from . import text
from .results import UNNAMED, Coverage, Results
from .tallies import grouped


def sizes(coverage: Coverage) -> str:
    """Each dimension's least and greatest size, and the case that was large on most axes."""
    spans = [
        f"{_dimension(name)} {least:,}" + f" to {most:,}" * (most != least)
        for name, (least, most) in sorted(coverage.sizes.items(), key=lambda d: d[0] == UNNAMED)
        if list(coverage.sizes) != [UNNAMED]  # Then the count of elements says it all.
    ]
    parts = [", ".join(spans), f"up to {text.count(coverage.elements, 'element')}"]
    long = [f"{_dimension(name)} {size:,}" for name, size in coverage.together.items() if size > 1]
    if len(long) > 1:
        parts.append(f"{' × '.join(long)} at once")
    return text.line("; ".join(filter(None, parts)), 600)


def _dimension(name: str) -> str:
    return "other axes" if name == UNNAMED else text.name(name)


def resolution(coverage: Coverage) -> str:
    """For each result, the smallest relative error that would have failed."""
    errors = coverage.resolution.items()
    return text.line(", ".join(f"{float(size):.2g} in {name}" for name, size in errors), 600)


def scenarios(results: Results) -> list[tuple[str, str, int, int]]:
    """Each scenario's name and sentence, the cases judged in it, and the failures that it found."""
    cases: Counter[str] = Counter()
    for each in results.coverage:
        cases.update(each.scenarios)
    found = Counter(failure.scenario for failure in results.failures)
    return [
        (name, results.scenarios.get(name, ""), cases[name], found[name]) for name in sorted(cases)
    ]


def joined(parts: Iterable[Coverage]) -> list[Coverage]:
    """One record for each implementation, operator and dtype, from runs of separate checks."""
    groups = grouped(parts, lambda each: (each.impl, each.op, each.dtype))
    return [reduce(_joined, group) for group in groups.values()]


def _joined(first: Coverage, second: Coverage) -> Coverage:
    if not first.checks or not second.checks:  # One of the runs lacked the operator or the dtype.
        return second if second.checks or (second.missing and not first.checks) else first
    wider = max(first, second, key=lambda each: each.elements)
    return replace(
        wider,
        checks=list(dict.fromkeys(first.checks + second.checks)),
        scenarios=dict(Counter(first.scenarios) | Counter(second.scenarios)),
        resolution=first.resolution | second.resolution,
        dropped=dict(Counter(first.dropped) | Counter(second.dropped)),
        refused=first.refused | second.refused,
        missing=first.missing or second.missing,
        gaps=list(dict.fromkeys(first.gaps + second.gaps)),
        reasons=list(dict.fromkeys(first.reasons + second.reasons)),
        limits=list(dict.fromkeys(first.limits + second.limits)),
    )
