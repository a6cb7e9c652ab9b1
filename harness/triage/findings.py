"""Grouping failures, so that one fault reads as one finding."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from ...reports.results import Failure
from ...spec.clauses import CHECKS, LEVELS
from ...spec.dtypes import FORMATS
from ...spec.shapes import Equalities

# A group is led by the plainest statement of what is wrong.
_LEADING = ("stateless", "results_intact", "shape", "value", "gradient", "inputs_intact")


def grouped(failures: list[Failure], links: Iterable[tuple[str, str]]) -> list[Failure]:
    """Failures share a finding if they are linked, differ only in dtype, or one line mends them."""
    known = {each.id for each in failures if each.status == "known"}
    same = Equalities.of((a, b) for a, b in links if (a in known) == (b in known))
    firsts: dict[tuple[str, ...], str] = {}
    for each in failures:
        key: tuple[str, ...]
        key = (each.impl, each.clause, each.check, each.function.name, str(each.id in known))
        same.add(firsts.setdefault(key, each.id), each.id)
        if cause := _constant(each) or each.symptom * (each.symptom == "error_message"):
            key = (each.impl, each.op, cause, str(each.id in known))
            same.add(firsts.setdefault(key, each.id), each.id)
    leaders: dict[object, str] = {}
    for each in sorted(failures, key=_precedence):
        leaders.setdefault(same.resolve(each.id), each.id)
    overwritten: dict[object, dict[str, None]] = {}
    for each in failures:
        if _constant(each) == "OVERWRITES":
            names = dict.fromkeys(ast.literal_eval(each.hint.partition("= ")[2]))
            overwritten.setdefault(same.resolve(each.id), {}).update(names)
    found = []
    for each in failures:
        group, hint = same.resolve(each.id), each.hint
        if _constant(each) == "OVERWRITES":  # One line must name every buffer.
            hint = f"OVERWRITES = {tuple(overwritten[group])!r}".replace("'", '"')
        found.append(replace(each, finding=leaders[group], hint=hint))
    return found


def _constant(failure: Failure) -> str:
    return failure.hint.partition(" ")[0]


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
