"""The rules on sizes that a failure needs.

Each dimension is varied alone. The simplest rules that fit every answer so far choose the next
size to try, the one likeliest to refute them, until none is left. Then the dimensions are varied
together, which refutes rules that held only because the other sizes stood still.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice

from ...reports.reasons import SizeRule, Sizes
from .limits import Question, primes, remembering, roundest

# A multiple of every usual tile, and the least size that stands for "any large size".
_WHOLE_TILES = 1024

# The most sizes tried along one dimension. Two bisections and a tile's size take about 30.
_MOST_TRIES = 48

# How far past its own size each dimension is moved, when they are all varied together.
_MOVES = (2, 7)


def find_condition(failing: Sizes, fails: Question) -> list[SizeRule] | None:
    """Rules that the sizes met in every call that failed, and broke in every call that passed.

    The list is empty if every size tried failed. It is None if no such rules were found, or no
    other size could be tried. `failing` should be shrunk, and `fails` must make the same call in
    all but its sizes. A dimension takes about 4 calls if it does not matter, and 10 if it does.
    """
    answers: list[tuple[Sizes, bool]] = [(failing, True)]

    def recorded(sizes: Sizes) -> bool | None:
        if (answer := fails(sizes)) is not None:
            answers.append((sizes, answer))
        return answer

    ask = remembering(recorded, answers)
    rules = _equalities(failing, ask)
    for name in [name for name in failing if all(rule.dimension != name for rule in rules)]:
        own = _along(name, failing, rules, ask)
        if own is None:
            return None
        rules += own
    for move in _MOVES:
        if ask(moved := _moved(failing, rules, move)) is None:
            ask(moved := _nearest_seen(failing, [sizes for sizes, answer in answers if answer]))
        for rule in list(rules):
            if (broken := _breaking(rule, moved, rules)) and ask(broken):
                rules.remove(rule)
    fits = all(answer == all(rule.holds(sizes) for rule in rules) for sizes, answer in answers)
    return rules if fits and len(answers) > 1 else None


def _equalities(failing: Sizes, ask: Question) -> list[SizeRule]:
    """Pairs of equal dimensions that pass if one grows, and fail again if both do."""
    rules: list[SizeRule] = []
    for at, (name, size) in enumerate(failing.items()):
        for other in islice(failing, at):
            if failing[other] != size or any(rule.dimension in (name, other) for rule in rules):
                continue
            grown = _resized(failing, name, size + 1, rules)
            if ask(grown) is False and ask(_resized(grown, other, size + 1, rules)):
                rules.append(SizeRule(name, "equal", other=other))
    return rules


def _resized(sizes: Sizes, name: str, size: int, rules: Sequence[SizeRule]) -> Sizes:
    """The sizes with one changed, and with it those that must equal it."""
    twins = [rule.dimension for rule in rules if (rule.relation, rule.other) == ("equal", name)]
    return {**sizes, **dict.fromkeys([name, *twins], size)}


def _along(
    name: str, failing: Sizes, earlier: Sequence[SizeRule], ask: Question
) -> list[SizeRule] | None:
    """The rules for one dimension, while the others keep their sizes."""
    seen: dict[int, bool | None] = {failing[name]: True}

    def is_mutual(rule: SizeRule) -> bool:
        """Two sizes must differ only if it also passes when the other one is moved to match."""
        return not rule.other or ask({**failing, rule.other: failing[name]}) is False

    while len(seen) < _MOST_TRIES:
        fits = [fit for each in _patterns(name, failing, seen) if (fit := _fit(name, each, seen))]
        fits.sort(key=lambda fit: len(fit[0]))
        if not (best := next((fit for fit in fits if all(map(is_mutual, fit[0]))), None)):
            return None
        rules, tests = best
        size = next((size for size in tests if size > 0 and size not in seen), None)
        if size is None:
            return rules
        sizes = _resized(failing, name, size, earlier)
        seen[size] = ask(sizes) if all(rule.holds(sizes) for rule in earlier) else None
    return None


# A rule that is no bound, if any; whether a size meets it; and the sizes that would refute it.
_Pattern = tuple[SizeRule | None, Callable[[int], bool], list[int]]


def _patterns(name: str, failing: Sizes, seen: Mapping[int, bool | None]) -> Iterator[_Pattern]:
    def pattern(rule: SizeRule, tests: list[int]) -> _Pattern:
        return rule, lambda size: rule.holds({**failing, name: size}), tests

    def around(step: int) -> list[int]:
        """Past the size that failed: multiples of a step, of its fractions, and one short."""
        start = (failing[name] // step + 1) * step
        fractions = (start + step // prime for prime in primes(step))
        return [start, start + step, *fractions, start + step - 1]

    yield None, lambda size: True, []
    failed = [size for size, answer in seen.items() if answer]
    passed = [size for size, answer in seen.items() if answer is False and size > min(failed)]
    if (step := math.gcd(*failed)) > 1:
        yield pattern(SizeRule(name, "multiple", step), around(step))
    if (step := math.gcd(*passed)) > 1:
        yield pattern(SizeRule(name, "no_multiple", step), around(step))
    if len(failed) > 1:
        yield pattern(SizeRule(name, "power_of_two"), [3 * failing[name]])
    for other in (other for other in failing if other != name):
        yield pattern(SizeRule(name, "different", other=other), [failing[other]])


def _fit(
    name: str, pattern: _Pattern, seen: Mapping[int, bool | None]
) -> tuple[list[SizeRule], list[int]] | None:
    """A pattern with the bounds that make it fit the answers, and the sizes that would test it."""
    rule, meets, tests = pattern
    failed = sorted(size for size, answer in seen.items() if answer)
    passed = [size for size, answer in seen.items() if answer is False and meets(size)]
    least, most = failed[0], failed[-1]
    if not all(map(meets, failed)) or any(least < size < most for size in passed):
        return None

    def first(start: int, step: int = 1) -> int:
        """The nearest size that meets the pattern, or 0 if none is near."""
        return next(filter(meets, islice(count(start, step), _WHOLE_TILES)), 0)

    def between(low: int, high: int) -> list[int]:
        middle = roundest(low + 1, high - 1)
        return [size for size in (first(middle), first(middle, -1)) if low < size < high]

    below = max((size for size in passed if size < least), default=None)
    above = min((size for size in passed if size > most), default=None)
    previous = max(first(least - 1, -1), 0)
    whole = max(_WHOLE_TILES, 1 << least.bit_length())
    rules = []
    if below is None:
        tests = [previous if len(failed) == 1 else 0, first(1), *tests]
    else:
        rules.append(SizeRule(name, "over", roundest(max(previous, below), least - 1)))
        tests = [*tests, first(below + 1) if below.bit_count() == 1 else 0, *between(below, least)]
        if len(failed) == 1 or seen.get(previous) is False:
            tests.insert(0, previous)
        tests += [first(least - 2, -1), first(least * 2 // 3, -1)]  # The edge may be one tile's.
    if above is None:
        # If so large a call cannot be made, a smaller multiple of most tiles stands in for it.
        large = whole if seen.get(whole, True) is not None else max(whole // 16, 2 * least)
        tests += [first(least + 1), 1 << least.bit_length(), large, first(large + 1 + large // 8)]
    else:
        rules.append(SizeRule(name, "at_most", most))
        # A failure that comes back in each tile would show a whole number of tiles further on.
        tests += [first(least + 1), 2 * least, least + whole, *between(most, above)]
        tests += [first(most + 2), first(most * 3 // 2 + 1)]
    if least == most and above is not None and (below is not None or least <= 1):
        return [SizeRule(name, "exactly", least)], tests
    return rules + ([rule] if rule else []), tests


def _moved(failing: Sizes, rules: Sequence[SizeRule], move: int) -> Sizes:
    """Other sizes that meet the rules, with every dimension changed that may be."""
    sizes = failing
    for at, name in enumerate(failing):
        start = failing[name] + move + at
        tried = (_resized(sizes, name, n, rules) for n in range(start, start + _WHOLE_TILES))
        sizes = next((each for each in tried if all(rule.holds(each) for rule in rules)), sizes)
    return sizes


def _nearest_seen(failing: Sizes, failed: Sequence[Sizes]) -> Sizes:
    """For an operator that takes only some sizes: each at the least other size that failed."""
    others = {name: {each[name] for each in failed} - {size} for name, size in failing.items()}
    return {name: min(others[name], default=size) for name, size in failing.items()}


def _breaking(rule: SizeRule, sizes: Sizes, rules: Sequence[SizeRule]) -> Sizes | None:
    """The sizes, changed to break this rule and no other."""
    own, others = sizes[rule.dimension], [each for each in rules if each != rule]
    near = (rule.size, rule.size - 1, rule.size + 1, 2 * rule.size, own + 1, sizes.get(rule.other))
    tried = (_resized(sizes, rule.dimension, size, others) for size in near if size and size > 0)
    return next((s for s in tried if not rule.holds(s) and all(r.holds(s) for r in others)), None)
