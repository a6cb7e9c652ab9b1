"""Grouping failures, so that one fault reads as one finding."""

from collections.abc import Iterable
from dataclasses import replace

from ...reports import wording
from ...reports.reasons import Hint
from ...reports.results import Failure
from ...spec.clauses import CHECKS, LEVELS
from ...spec.dtypes import FORMATS
from ...spec.shapes import Equalities

# A group is led by the plainest statement of what is wrong.
_LEADING = ("stateless", "results_intact", "shape", "value", "gradient", "inputs_intact")


def grouped(failures: list[Failure], links: Iterable[tuple[str, str]]) -> list[Failure]:
    """Failures share a finding if they are linked, differ only in dtype, or one line mends them."""
    known = {each.id for each in failures if each.status == "known"}
    # Neither a known failure nor a loss of precision may hide a fault in its finding.
    kinds = {each.id: (each.id in known, _constant(each) == "PRECISION") for each in failures}
    same = Equalities.of((a, b) for a, b in links if kinds.get(a) == kinds.get(b))
    firsts: dict[tuple[str, ...], str] = {}
    for each in failures:
        key: tuple[str, ...]
        key = (each.impl, each.clause, each.check, each.function.name, str(kinds[each.id]))
        same.add(firsts.setdefault(key, each.id), each.id)
        if cause := _constant(each) or each.symptom * (each.symptom == "error_message"):
            key = (each.impl, each.op, cause, str(kinds[each.id]))
            same.add(firsts.setdefault(key, each.id), each.id)
    leaders: dict[object, str] = {}
    for each in sorted(failures, key=_precedence):
        leaders.setdefault(same.resolve(each.id), each.id)
    groups: dict[object, list[Failure]] = {}
    for each in failures:
        groups.setdefault(same.resolve(each.id), []).append(each)
    found = []
    for each in failures:
        group = same.resolve(each.id)
        if _constant(each) in ("OVERWRITES", "PRECISION"):
            each = wording.with_hint(each, _for_all(each, groups[group]))
        found.append(replace(each, finding=leaders[group]))
    return found


def _constant(failure: Failure) -> str:
    return failure.remedy.name if failure.remedy else ""


def _for_all(failure: Failure, group: list[Failure]) -> Hint:
    """One line must name every buffer, or every loss. "fused" is a promise, which all must keep."""
    assert failure.remedy
    alike = (each.remedy for each in group if _constant(each) == failure.remedy.name)
    lists = [hint.value for hint in alike if hint and isinstance(hint.value, list | tuple)]
    names = dict.fromkeys(name for each in lists for name in each)
    kept = [name for name in names if name != "fused" or all(name in each for each in lists)]
    return Hint(failure.remedy.name, kept)


def _precedence(failure: Failure) -> tuple[int | str, ...]:
    name = failure.clause.partition(".")[2]
    return (
        LEVELS.index(failure.level),
        failure.check == "gradients",
        _LEADING.index(name) if name in _LEADING else len(_LEADING),
        CHECKS.index(failure.check),
        failure.elements,
        [*FORMATS, failure.dtype].index(failure.dtype),
        failure.id,  # So that the order in which the parts of a run finish decides nothing.
    )
