"""Grouping failures, so that one fault reads as one finding."""

from collections.abc import Iterable
from dataclasses import replace

from ...reports.results import Failure
from ...spec.clauses import CHECKS, LEVELS
from ...spec.dtypes import FORMATS
from ...spec.shapes import Equalities

# A group is led by the plainest statement of what is wrong.
_LEADING = ("stateless", "results_intact", "shape", "value", "gradient")


def grouped(failures: list[Failure], links: Iterable[tuple[str, str]]) -> list[Failure]:
    """Failures share a finding if they were linked, or differ only in dtype."""
    known = {each.id for each in failures if each.status == "known"}
    same = Equalities.of((a, b) for a, b in links if (a in known) == (b in known))
    firsts: dict[tuple[str, ...], str] = {}
    for each in failures:
        key = (each.impl, each.clause, each.check, each.function.name, str(each.id in known))
        same.add(firsts.setdefault(key, each.id), each.id)
    leaders: dict[object, str] = {}
    for each in sorted(failures, key=_precedence):
        leaders.setdefault(same.resolve(each.id), each.id)
    return [replace(each, finding=leaders[same.resolve(each.id)]) for each in failures]


def _precedence(failure: Failure) -> tuple[int, ...]:
    name = failure.clause.partition(".")[2]
    return (
        LEVELS.index(failure.level),
        failure.check == "gradients",
        _LEADING.index(name) if name in _LEADING else len(_LEADING),
        CHECKS.index(failure.check),
        failure.elements,
        list(FORMATS).index(failure.dtype),
    )
