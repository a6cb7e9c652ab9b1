"""Plain cases for the probes of memory, in-place variants, shape functions and invalid calls."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice, product
from math import nan

from ...model.structure import Scope
from .. import attributes, layouts
from ..attributes import MAIN_SETTINGS
from ..extents import Form
from ..large import LARGE
from ..outline import Outline, plain
from .registry import named, scenario

_IN_PLACE = named("in_place", "An in-place variant reads what it has written, or ignores strides.")
_IN_PLACE_THRESHOLDS = named(
    "thresholds_in_place", "An in-place variant skips a write that it takes to change nothing."
)
_IN_PLACE_NAN = named("nan_inside_in_place", "An in-place variant overwrites a NaN.")

# One valid call is spoilt in many ways, so about this many invalid calls share one.
_INVALID_CALLS_PER_BASE = 12


def _with_each_setting(scope: Scope, forms: Iterable[Form], count: int) -> list[Outline]:
    """`count` outlines, which go round the forms and the main settings together."""
    pairs = zip(cycle(forms), cycle(attributes.settings(scope)[:MAIN_SETTINGS]))
    return [plain(form, pinned=pinned) for form, pinned in islice(pairs, count)]


@scenario("A kernel keeps a result, a pointer or a scratch buffer from one call to the next.")
def repeated_calls(scope: Scope, count: int) -> list[Outline]:
    forms = [Form(least=2), Form(1, least=3), Form(2, (1031,), most=3), Form(3, most=3)]
    return _with_each_setting(scope, [*forms, Form(1, (2 * LARGE + 5,), most=2)], count)


@scenario("A cache's key leaves out an attribute, the dtype or some of the elements.")
def after_a_similar_call(scope: Scope, count: int) -> list[Outline]:
    """Square shapes let an axis change while all else stays."""
    forms = [Form(2, (3, 3), least=3, most=3), Form(3, (4, 4), least=2, most=3), Form(least=3)]
    return _with_each_setting(scope, forms, min(count, len(forms)))


def in_place(scope: Scope, count: int) -> Iterator[Outline]:
    forms = [Form(2, least=2), Form(1, least=3), Form(3, least=2, most=3), Form(1, (1027,))]
    forms += [Form(2, (67, 130)), Form(1, (17,)), Form(2, (LARGE + 3,), most=2)]
    kinds = cycle([(), *((kind,) for kind in layouts.WRITABLE_KINDS), ("sliced", "permuted")])
    normal = (_IN_PLACE, "normal", ())
    thresholds = (_IN_PLACE_THRESHOLDS, "thresholds", ())
    with_nan = (_IN_PLACE_NAN, "thresholds", ((nan, "inside"),))
    values = cycle([normal, normal, thresholds] * 2 + [normal, normal, with_nan])
    for outline in _with_each_setting(scope, forms, count):
        name, family, plants = next(values)
        yield replace(outline, scenario=name, family=family, plants=plants, layouts=next(kinds))


@scenario("A shape function is wrong for some rank, symbol, broadcast or size of 0 or 1.")
def shape_function(scope: Scope, count: int) -> Iterator[Outline]:
    forms = [Form(2, least=2), Form(3, least=2), Form(1), Form(4), Form(2, least=2), Form(0)]
    forms += [Form(3, least=2), Form(6), Form(3, (0,)), Form(2), Form(3, least=2, broadcast=True)]
    yield from _with_each_setting(scope, forms, count)
    if count >= len(forms) // 2:
        for length, flags in product((0, 1), attributes.flags(scope)):
            form = Form(2, (length,), along=True, least=2)
            yield plain(form, pinned=attributes.settings(scope)[0] | flags)


@scenario("A call that misses validity by one step is let through, or refused in the wrong way.")
def invalid_call(scope: Scope, count: int, high_rank: bool) -> list[Outline]:
    """The valid calls from which about `count` invalid ones are made."""
    forms = [Form(2, least=2, most=4, broadcast=False), Form(1, least=3), Form(3, least=2, most=3)]
    forms += [Form(2, (0,), least=2), Form(2, (1031,), 0, least=2, most=3), Form(2, most=1)]
    bases = _with_each_setting(scope, forms, max(count // _INVALID_CALLS_PER_BASE, 2))
    # Each form comes once with every optional input and once with none.
    presence = [False, True] * (len(forms) // 2) + [True, False] * (len(forms) // 2)
    for at, optional in enumerate(presence[: len(bases)]):
        bases[at] = replace(bases[at], optional=optional)
    all_off, all_on = attributes.flags(scope)[0], attributes.flags(scope)[-1]
    bases[:2] = bases[0].pinning(all_off), bases[1].pinning(all_on)
    high = Form(5, least=2, most=2, broadcast=False)
    return bases + _with_each_setting(scope, [high], int(high_rank))
