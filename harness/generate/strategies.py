"""Hypothesis strategies for an operator's valid calls: shapes, attributes, values and layouts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any, get_args

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from numpy.typing import NDArray

from ...spec import Axis, Input, Operator, Real
from ...spec.dtypes import FORMATS, Format
from ...spec.ops import OPERATORS
from ..model.case import Array, Case, Layout, cast, dtype_name
from ..model.domain import Domain, Layouts
from ..model.errors import UsageError
from ..model.structure import Scope
from ..worker.declarations import read_accepts
from . import attributes, inputs
from .compose import compose, with_accepted_layouts
from .dimensions import Sizes, axis_names, dimensions, run_length
from .extents import Form
from .layouts import consistent
from .outline import Outline
from .patterns import PATTERNS
from .scenarios import SEARCH
from .scenarios.sweeps import alternative_dtypes
from .values import ANCHORED, SCALABLE

# Hypothesis draws each element of a tensor this small. A larger one comes from a seed.
_ELEMENTS_DRAWN = 12

# The sizes of a case multiply to at most this, so that no example is slow.
_MOST_SMALL, _MOST_IN_PLANE, _MOST_DENSE = 600, 1 << 12, 1 << 17

_SPECIAL_VALUES = (math.nan, math.inf, -math.inf, 0.0, -0.0)

_booleans, _seldom = st.booleans(), st.sampled_from((False, False, True))
_seeds, _few = st.integers(0, 2**32), st.integers(1, 4)

small_sizes = st.integers(1, 6)

# No whole tile is a rare choice, but the simplest, so that a counterexample can shrink to it.
tile_edges = st.builds(
    lambda tile, tiles, offset: max(tile * tiles + offset, 1),
    st.sampled_from((16, 32, 64)),
    st.sampled_from((0, 1, 1, 1, 2, 2, 3, 3)),
    st.integers(-3, 3),
)


def valid_calls(
    op: str | Operator,
    dtype: str = "float32",
    *,
    accepts: Mapping[str, Sequence[int] | str] | None = None,
    layouts: Layouts = "any",
    finite: bool = True,
    cotangents: bool = False,
) -> st.SearchStrategy[dict[str, Any]]:
    """A strategy for keyword arguments that the operator accepts, with NumPy arrays for tensors.

    `accepts` and `layouts` narrow it, as a plug-in's ACCEPTS and LAYOUTS do. With `finite`, values
    are of moderate size. Without it they span the dtype, NaN and infinities included.
    With `cotangents` there is an `out_grad` too. An optional input that is left out is None.
    """
    if isinstance(op, str) and op not in OPERATORS:
        raise ValueError(f"no operator is called {op!r}; use one of {', '.join(OPERATORS)}")
    if dtype not in FORMATS:
        raise ValueError(f"dtype is {dtype!r}, but must be one of {', '.join(FORMATS)}")
    if layouts not in (kinds := get_args(Layouts)):
        raise ValueError(f"layouts is {layouts!r}, but must be one of {', '.join(kinds)}")
    operator = OPERATORS[op] if isinstance(op, str) else op
    try:
        sizes = read_accepts("accepts", accepts or {}, [operator])
    except UsageError as error:
        raise ValueError(str(error)) from None
    scope = replace(Scope.whole(operator), domain=Domain(sizes, layouts))

    def arguments(case: Case) -> dict[str, Any]:
        tensors = case.tensors if cotangents else case.inputs
        absent = dict.fromkeys(input.name for input in operator.inputs)
        return {**absent, **{k: _view(array) for k, array in tensors.items()}, **case.attributes}

    return cases(scope, dtype, finite).map(arguments)


def _view(array: Array) -> NDArray[Any]:
    """The tensor as a NumPy array with its layout's strides, in a buffer of its own."""
    values = array.expanded().values
    if array.layout is None or not values.size:
        return values
    strides, offset, length = array.layout.place(array.shape)
    size, buffer = values.itemsize, bytearray(length * values.itemsize)
    view = np.ndarray(array.shape, values.dtype, buffer, offset * size, [s * size for s in strides])
    view[...] = values
    view.flags.writeable = not array.layout.readonly
    return view


def cases(scope: Scope, dtype: str, finite: bool = False) -> st.SearchStrategy[Case]:
    """Valid cases with cotangents: tiny ones, dense ones beside a tile's edge, and long ones."""
    # Making a strategy takes longer than drawing from one, so these are made once.
    shaped = st.one_of(_tiny(scope, finite), _dense(scope, finite), _long(finite))
    dtypes = st.sampled_from([{}, {}, *alternative_dtypes(scope, dtype)])
    pinned = settings(scope)

    @st.composite
    def valid_case(draw: st.DrawFn) -> Case:
        outline = draw(shaped)
        outline = replace(
            outline,
            scenario=SEARCH,
            pinned=pinned(draw, outline.form),
            optional=draw(_booleans),
            dtypes=draw(dtypes),
        )
        case = compose(scope, dtype, outline, Random(draw(_seeds))) or reject()
        if not outline.pattern and draw(_booleans):
            case = _with_drawn_elements(draw, scope, case, finite)
        return _with_layouts(draw, scope, case) if draw(_seldom) else case

    return valid_case()


def sizes(scope: Scope, tiled: st.SearchStrategy[int], most: int) -> st.SearchStrategy[Sizes]:
    """A size for each dimension. Those that kernels cut into tiles come from `tiled`."""

    def within_most(drawn: dict[str, int]) -> Sizes:
        while math.prod(drawn.values()) > most:
            drawn[max(drawn, key=drawn.__getitem__)] //= 2
        return drawn

    ranks = dict.fromkeys(dimensions(scope.op, extra) for extra in (0, -1, 1, 2, 3))
    each = (dict.fromkeys(r.tiled, tiled) | dict.fromkeys(r.batch + r.short, _few) for r in ranks)
    return st.one_of(*map(st.fixed_dictionaries, each)).map(within_most)


def settings(scope: Scope) -> Callable[[st.DrawFn, Form], attributes.Setting]:
    """What draws values for attributes. Those that follow from the shapes are left to the case."""
    main = st.sampled_from(attributes.settings(scope))
    flags = st.sampled_from(attributes.flags(scope))
    free = [each for each in scope.op.attributes if each.name in scope.free]
    reals = {each.name: _reals(each) for each in free if isinstance(each, Real) and each.span != ()}

    def setting(draw: st.DrawFn, form: Form) -> attributes.Setting:
        drawn = draw(main) | draw(flags)
        drawn |= {name: draw(values) for name, values in reals.items() if draw(_booleans)}
        for axis in free if form.sizes and not form.broadcast else ():
            if isinstance(axis, Axis):
                input = next(i for i in scope.op.inputs if axis.of in (None, i.name))
                rank = max(len(axis_names(input, run_length(form.sizes))), 1)
                drawn[axis.name] = draw(st.integers(-rank, rank - 1))
        return drawn

    return setting


def _reals(attribute: Real) -> st.SearchStrategy[float]:
    """Values that float32 holds exactly, in the attribute's span or else of moderate size."""
    low, high = attribute.span or (max(attribute.low, -64.0), min(attribute.high, 64.0))
    single = FORMATS["float32"]

    def usable(value: float) -> float:
        rounded = single.round(value)
        is_ordinary = not rounded or abs(rounded) > single.ordinary[0]
        return rounded if is_ordinary and attribute.admits(rounded) else attribute.default

    return st.floats(low, high).map(usable) if low <= high else st.just(attribute.default)


def _tiny(scope: Scope, finite: bool) -> st.SearchStrategy[Outline]:
    each = small_sizes if finite else st.one_of(small_sizes, st.integers(0, 2))
    forms = st.builds(Form, sizes=sizes(scope, each, _MOST_SMALL), broadcast=st.booleans())
    return _outlines(forms, st.just("periodic"), finite)


def _long(finite: bool) -> st.SearchStrategy[Outline]:
    forms = st.builds(
        Form,
        rank=st.integers(1, 4),
        lengths=st.tuples(st.one_of(st.integers(1, 5000), tile_edges)),
        slot=st.integers(0, 5),
        along=st.booleans(),
        most=st.integers(1, 3),
    )
    return _outlines(forms, st.sampled_from(("periodic", "sparse", "window")), finite)


def _outlines(
    forms: st.SearchStrategy[Form], fills: st.SearchStrategy[str], finite: bool
) -> st.SearchStrategy[Outline]:
    moderate = st.sampled_from([*SCALABLE, "thresholds"])
    if finite:
        return st.builds(Outline, forms, family=st.sampled_from(list(SCALABLE)), scale=st.just(0.0))
    plant = st.tuples(
        st.sampled_from(_SPECIAL_VALUES), st.sampled_from(("first", "inside", "last"))
    )
    return st.builds(
        Outline,
        forms,
        fill=fills,
        family=st.one_of(moderate, moderate.map(str), st.sampled_from(list(ANCHORED))),
        scale=st.integers(-9, 9).map(lambda step: 0.9 * (step / 9) ** 3),
        plants=st.sampled_from((0, 0, 0, 0, 1)).flatmap(lambda n: st.tuples(*[plant] * n)),
    )


def _dense(scope: Scope, finite: bool) -> st.SearchStrategy[Outline]:
    patterns = [name for name, each in PATTERNS.items() if each.is_finite or not finite]
    most = _MOST_DENSE if len(dimensions(scope.op).tiled) > 2 else _MOST_IN_PLANE

    def outline(pattern: str, drawn: Sizes, along: int, broadcast: bool) -> Outline:
        name = list(drawn)[-along % len(drawn)] if drawn else None
        return Outline(Form(sizes=drawn, broadcast=broadcast), pattern=pattern, along=name)

    drawn = sizes(scope, tile_edges, most)
    return st.builds(outline, st.sampled_from(patterns), drawn, _few, _booleans)


@cache
def elements(format: Format, finite: bool) -> st.SearchStrategy[float]:
    """Numbers of moderate size or, unless `finite`, any that the format holds."""
    moderate = st.integers(-(2**24), 2**24).map(lambda steps: steps / 2**21)
    whole = st.integers(-8, 8).map(float)
    wide = st.floats(-format.largest, format.largest)
    return st.one_of(whole, moderate) if finite else st.one_of(whole, moderate, wide)


def _with_drawn_elements(draw: st.DrawFn, scope: Scope, case: Case, finite: bool) -> Case:
    declared: dict[str, Input] = {input.name: input for input in scope.op.inputs}
    for name, array in case.inputs.items():
        count, dtype = array.values.size, dtype_name(array.values.dtype)
        if name in scope.op.floating and count <= _ELEMENTS_DRAWN:
            each = elements(FORMATS[dtype], finite)
            drawn = np.array(draw(st.lists(each, min_size=count, max_size=count)), np.float64)
            values = cast(inputs.within(declared[name], drawn.reshape(array.values.shape)), dtype)
            case = replace(
                case.with_tensors(**{name: replace(array, values=values)}), random_data=False
            )
    return case


@cache
def layouts(rank: int) -> st.SearchStrategy[Layout | None]:
    """Axes in any order, each with a step that may skip, reverse or repeat; gaps; an offset."""
    return st.none() | st.builds(
        Layout,
        order=st.permutations(range(rank)).map(tuple),
        steps=st.tuples(*[st.sampled_from((1, 1, 1, 1, 2, -1, 3, -2, 0))] * rank),
        gap=st.sampled_from((0, 0, 1, 3, 8)),
        shift=st.sampled_from((0, 0, 1, 2, 5)),
        readonly=st.sampled_from((False, False, False, True)),
    )


def _with_layouts(draw: st.DrawFn, scope: Scope, case: Case) -> Case:
    arrays = {}
    for name, array in case.tensors.items():
        layout = draw(layouts(rank := len(array.axes)))
        if layout and (array.recipe or name in inputs.kept(scope)):  # These keep their own values.
            layout = replace(layout, steps=tuple(s or 1 for s in layout.steps), readonly=False)
        arrays[name] = replace(array, layout=None if layout == Layout.plain(rank) else layout)
    placed = consistent(case.with_tensors(**arrays))
    return (placed and with_accepted_layouts(scope, placed)) or case
