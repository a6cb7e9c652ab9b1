"""The sizes that named dimensions may take, by the declaration's rules and a plug-in's ACCEPTS."""

import graphlib
import heapq
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ...spec import Dimension
from ...spec.calling import evaluate
from ...spec.validation import broken_rule
from ..model.structure import Scope

Sizes = dict[str, int]

_ANY_SIZE = range(1 << 40)

# The search for sizes that fit together gives up after so many for one dimension, or in all.
_TRIES_EACH, _TRIES = 200, 5000


def allowed(scope: Scope, name: str) -> Sequence[int] | None:
    """The sizes worth asking of a dimension, in rising order. None means any."""
    sizes = _possible(scope, name, {})
    longest = _rules(scope, name).longest
    if longest is not None:
        sizes = sizes[: bisect_left(sizes, longest + 1)] or sizes[:1]
    return None if sizes == _ANY_SIZE else sizes


def equal_to(scope: Scope, name: str) -> list[str]:
    """A dimension, and those that ACCEPTS says must equal it."""
    pairs = [(a, b) for a, b in scope.domain.accepts.items() if isinstance(b, str)]
    found = [name]
    for member in found:
        for pair in pairs:
            found += [other for other in pair if member in pair and other not in found]
    return found


def interdependent(scope: Scope) -> set[str]:
    """The dimensions that a rule of the declaration relates to another."""
    pairs = ((rules.name, other) for rules in scope.op.sizes for other in rules.needs)
    return {name for pair in pairs if pair[1] in scope.op.dimensions for name in pair}


def nearest(scope: Scope, name: str, wanted: int, known: Mapping[str, Any]) -> Iterator[int]:
    """The sizes that a dimension may take, the nearest first, with 0 only if it is wanted."""
    sizes = _possible(scope, name, known)
    if wanted:
        sizes = sizes[bisect_left(sizes, 1) :]
    at = bisect_left(sizes, wanted)
    below = (sizes[lower] for lower in reversed(range(at)))
    return iter(heapq.merge(sizes[at:], below, key=lambda size: abs(size - wanted)))


def fitted(
    scope: Scope,
    wanted: Sizes,
    attributes: Mapping[str, Any],
    first: str = "",
    exact: Collection[str] = (),
) -> Sizes:
    """The allowed sizes that are nearest to those wanted. Of equal dimensions, `first` decides.

    The `exact` ones stay as they are, if the others can move to suit them.
    If no sizes fit together, they keep to ACCEPTS alone, and the declaration refuses the call.
    """
    if not (scope.op.sizes or scope.domain.accepts):
        return wanted
    held = {
        member: wanted[name]
        for name in exact
        if name in wanted and wanted[name] in _possible(scope, name, {})
        for member in equal_to(scope, name)
    }
    wanted = wanted | {name: wanted[first] for name in equal_to(scope, first) if name in wanted}
    needs = {name: _rules(scope, name).needs for name in wanted}
    order = [name for name in graphlib.TopologicalSorter(needs).static_order() if name in wanted]

    def complete(chosen: Sizes, tries: Iterator[int]) -> Sizes | None:
        known = {**attributes, **chosen}
        if broken_rule(scope.op, known):
            return None
        name = next((name for name in order if name not in chosen), None)
        if name is None:
            return {name: chosen[name] for name in wanted}
        near = islice(nearest(scope, name, wanted[name], known), _TRIES_EACH)
        for size, _ in zip(near, tries, strict=False):
            if whole := complete(chosen | dict.fromkeys(equal_to(scope, name), size), tries):
                return whole
        return None

    found = (complete(start, iter(range(_TRIES))) for start in ([held, {}] if held else [{}]))
    return next(filter(None, found), None) or {
        name: next(nearest(scope, name, wanted.get(min(equal_to(scope, name)), size), {}), size)
        for name, size in wanted.items()
    }


def _rules(scope: Scope, name: str) -> Dimension:
    return next((rules for rules in scope.op.sizes if rules.name == name), None) or Dimension(name)


def _possible(scope: Scope, name: str, known: Mapping[str, Any]) -> Sequence[int]:
    """The sizes that ACCEPTS leaves, and those rules that can be worked out from what is known."""
    sizes: Sequence[int] = _ANY_SIZE
    for member in equal_to(scope, name):
        rules = _rules(scope, member)
        low, high, step, exact = (
            evaluate(rule, known)
            for rule in (rules.at_least, rules.at_most, rules.multiple_of, rules.equals)
        )
        for limit in (
            scope.domain.accepts.get(member),
            rules.among,
            range(max(low or 0, 0), len(_ANY_SIZE) if high is None else high + 1),
            None if step is None else _ANY_SIZE[::step] if step else (0,),
            None if exact is None else (exact,),
        ):
            if limit is not None and not isinstance(limit, str):
                sizes = _common(sizes, limit)
    return sizes


def _common(a: Sequence[int], b: Sequence[int]) -> Sequence[int]:
    """The sizes in both of two rising sequences, without listing a range."""
    if not (isinstance(a, range) and isinstance(b, range)):
        listed, other = (b, a) if isinstance(a, range) else (a, b)
        return tuple(size for size in listed if size in other)
    a = a[bisect_left(a, b.start) : bisect_left(a, b.stop)]
    # Whether a size is in b repeats within b.step entries of a, so the first two set the stride.
    shared = list(islice((at for at, size in enumerate(a[: 2 * b.step]) if size in b), 2))
    if len(shared) < 2:
        return tuple(a[at] for at in shared)
    return a[shared[0] :: shared[1] - shared[0]]
