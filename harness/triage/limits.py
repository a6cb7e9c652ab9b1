"""The one rule on sizes that explains why a call raised, with its exact edge.

A call may cost a compilation, so round sizes are tried first: a limit such as 8,192 or 65,535
takes about ten calls.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from ...reports.reasons import SizeRule, Sizes

# The answer for some sizes. None if there is no such valid call, or no time is left.
Question = Callable[[Sizes], bool | None]

# The widths, as of a head, that kernels are commonly built for.
_WIDTHS = (16, 32, 64, 80, 96, 128, 192, 256)


def remembering(question: Question, known: Sequence[tuple[Sizes, bool]]) -> Question:
    """The same question, asked at most once for any sizes."""
    answers: dict[object, bool | None] = {frozenset(s.items()): answer for s, answer in known}

    def ask(sizes: Sizes) -> bool | None:
        if (key := frozenset(sizes.items())) not in answers:
            answers[key] = question(sizes)
        return answers[key]

    return ask


def roundest(low: int, high: int) -> int:
    """The multiple of the greatest power of two from `low` to `high`, both included."""
    shift = max(((low - 1) ^ high).bit_length() - 1, 0)
    return high >> shift << shift


def primes(number: int) -> list[int]:
    """The small prime factors, which are all that a tile's size has."""
    return [prime for prime in (2, 3, 5, 7) if number % prime == 0]


def find_limit(raised: Sizes, returned: Sequence[Sizes], raises: Question) -> SizeRule | None:
    """A rule that every call in `returned` meets and `raised` breaks, if further calls bear it out.

    It is "at_most", "multiple", "power_of_two", "one_of" or "equal". `returned` has the example
    first, if there is one. `raises` must make the same call as `raised` in all but its sizes. If
    that breaks two rules, one is found: ask again about a call that meets it and still raises.
    """
    returned = [each for each in returned if each.keys() >= raised.keys() and all(each.values())]
    if not returned or not all(raised.values()):
        return None
    returned = [{name: each[name] for name in raised} for each in returned]
    raises = remembering(raises, [(raised, True)])
    for name, context, good in _culprits(raised, returned, raises):
        for rule in _rules(name, context, good, raised, returned, raises):
            if not rule.holds(raised) and all(map(rule.holds, returned)):
                return rule
    return None


def _culprits(
    raised: Sizes, returned: Sequence[Sizes], raises: Question
) -> Iterator[tuple[str, Sizes, int]]:
    """A dimension, a call that raises, and a size of that dimension at which the call does not."""
    seen = {name: sorted({each[name] for each in returned}) for name in raised}
    # The size that is furthest past all those that worked is the likeliest.
    suspects = sorted(raised, key=lambda name: seen[name][-1] / raised[name])
    for name in suspects:
        goods = [raised[other] for other in _twins(name, returned)]
        goods += [seen[name][-1 if raised[name] > seen[name][-1] else 0]]
        for good in goods:
            if raises({**raised, name: good}) is False:
                yield name, raised, good
                break
    first = returned[0]
    for name in (name for name in suspects if raised[name] != first[name]):
        if raises(context := {**first, name: raised[name]}) and raises(first) is False:
            yield name, context, first[name]


def _twins(name: str, returned: Sequence[Sizes]) -> list[str]:
    """The dimensions that equalled this one in every call that returned."""
    others = (other for other in returned[0] if other != name)
    return [other for other in others if all(each[other] == each[name] for each in returned)]


def _rules(
    name: str, context: Sizes, good: int, raised: Sizes, returned: Sequence[Sizes], raises: Question
) -> Iterator[SizeRule]:
    bad, seen = context[name], {good, *(each[name] for each in returned)}

    def at(size: int) -> bool | None:
        return raises({**context, name: size})

    for other in _twins(name, returned):
        is_mended = context[other] == good and raises({**context, other: bad}) is False
        if is_mended and at(2 * good) and raises({**context, name: 2 * bad, other: bad}):
            yield SizeRule(name, "equal", other=other)
    step = math.gcd(*seen)
    round_above = step << (bad // step).bit_length()
    if bad > max(seen) and at(round_above) is not False and (edge := _edge(good, bad, at)):
        # A limit on a product of sizes would move with the other dimensions.
        others = [each for each in (raised, *returned) if {**each, name: bad} != context]
        doubled = {other: 2 * size for other, size in context.items()}
        other_call = min(others, key=lambda each: math.prod(each.values()), default=doubled)
        if at(2 * edge + 1) is not False and not (
            raises({**other_call, name: edge}) or raises({**other_call, name: edge + 1}) is False
        ):
            yield SizeRule(name, "at_most", edge)
    if all(size.bit_count() == 1 for size in seen) and bad.bit_count() > 1:
        unit = good // 4 if good >= 4 and at(4 * good) else good
        if at(3 * unit) and at(2 * unit) is False and at(4 * unit) is False:
            yield SizeRule(name, "power_of_two")
            return
    if bad % step:
        for prime in primes(step):
            while step % prime == 0 and at(step // prime * (prime + 1)) is False:
                step //= prime
        if step > 1 and at(3 * step) is False and at(3 * step + 1) and at(4 * step - 1):
            yield SizeRule(name, "multiple", step)
    beside = [at(size) for size in (good - 1, good + 1, good + 2, 3 * good + 1) if size not in seen]
    if good > 2 and False not in beside and beside.count(True) > 1:
        sizes = seen | {size for size in _WIDTHS if at(size) is False}
        yield SizeRule(name, "one_of", sizes=tuple(sorted(sizes)))


def _edge(good: int, bad: int, raises: Callable[[int], bool | None]) -> int | None:
    """The greatest size that does not raise. Most limits are a power of two, or one short of it."""
    guesses = 2
    while bad - good > 1:
        size = roundest(good + 1, bad - 1)
        if size.bit_count() > 1 and guesses:
            size = good + 1 if guesses == 2 else bad - 1
            guesses -= 1
        answer = raises(size)
        if answer is None:  # The operator may take only some sizes, and round ones if any.
            answer = raises(size := roundest(good + 1, bad - 1))
        if answer is None:
            return None
        good, bad = (good, size) if answer else (size, bad)
    return good
