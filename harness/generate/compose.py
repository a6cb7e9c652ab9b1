"""From an outline to a valid case."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from ..model.case import Array, Case, Layout
from ..model.domain import Layouts
from ..model.structure import Scope, refusal_of
from . import dense, inputs, layouts, small
from .dimensions import halved
from .frame import Frame, draw_frame
from .outline import Outline

_ATTEMPTS = 12  # Draws for a valid call, before an outline is given up.

# A frame that is being made smaller is estimated again once it is within this factor of fitting.
_NEAR = 4

# A case that a convention governs says nothing of the mathematics, so one in this many is kept.
_CONVENTIONAL_ONE_IN = 6


def compose(scope: Scope, dtype: str, outline: Outline, random: Random) -> Case | None:
    """A valid case with its cotangents, or None if the declaration admits no such case."""
    if outline.pattern:
        frame = valid_frame(scope, dtype, outline, random)
        return filled(frame, random) if frame else None
    rng = np.random.default_rng(random.getrandbits(24))
    passed_over = None
    for _ in range(_ATTEMPTS):
        frame = draw_frame(scope, dtype, outline, random)
        case = small.call(frame, random, rng)
        if refusal_of(scope.op, case):
            continue
        is_wanted = not frame.is_conventional or 0 in outline.form.lengths
        if not is_wanted and random.randrange(_CONVENTIONAL_ONE_IN):
            passed_over = frame, case
        elif placed := _completed(frame, case, random, rng):
            return placed
    # The outline itself may ask for a setting that a convention governs.
    return passed_over and _completed(*passed_over, random, rng)


def _completed(frame: Frame, case: Case, random: Random, rng: np.random.Generator) -> Case | None:
    return _laid_out(frame, small.with_cotangents(frame, case, random, rng), random)


def valid_frame(scope: Scope, dtype: str, outline: Outline, random: Random) -> Frame | None:
    """A frame whose shapes the operator accepts: if one can be found, at level core."""
    found = None
    for _ in range(_ATTEMPTS):
        frame = draw_frame(scope, dtype, outline, random)
        if not refusal_of(scope.op, Case(dtype, {}, frame.attributes, symbols=frame.shapes)):
            if found or not frame.is_conventional:  # Little is left to draw, so two tries will do.
                return frame
            found = frame
    return found


def cut_to_fit(frame: Frame, seed: str, excess: Callable[[Frame], float]) -> Frame:
    """A dense frame, made smaller until its `excess` of cost is at most 1, or it cannot be."""
    outline, sizes = frame.outline, frame.outline.form.sizes
    while (ratio := excess(frame)) > 1 and (smaller := halved(sizes, outline.kept)):
        # An estimate is slow, so take the cost to follow the product of the sizes until it is near.
        near, sizes = _NEAR * math.prod(sizes.values()) / ratio, smaller
        while math.prod(sizes.values()) > near and (smaller := halved(sizes, outline.kept)):
            sizes = smaller
        outline = replace(outline, form=replace(outline.form, sizes=sizes))
        frame = valid_frame(frame.scope, frame.dtype, outline, Random(seed)) or frame
    return frame


def smallest(frame: Frame) -> Frame:
    """A dense frame with next to no elements, if the operator accepts one."""
    form = replace(frame.outline.form, sizes=dict.fromkeys(frame.outline.form.sizes, 2))
    outline = replace(frame.outline, form=form)
    return valid_frame(frame.scope, frame.dtype, outline, Random(0)) or frame


def filled(frame: Frame, random: Random) -> Case | None:
    """A dense case. None if the operator refuses the indices that were drawn for it."""
    case = dense.call(frame, random)
    return None if refusal_of(frame.scope.op, case) else _laid_out(frame, case, random)


def _laid_out(frame: Frame, case: Case, random: Random) -> Case | None:
    scope, kinds = frame.scope, frame.outline.layouts
    if not kinds:
        return case
    kept = inputs.kept(scope)
    if kinds == ("shared",):
        placed = layouts.sharing(case, tuple(n for n in scope.op.floating if n not in kept), random)
    else:
        placed = layouts.laid_out(case, kinds, frame.outline.layout_target, random, kept)
    return placed and with_accepted_layouts(scope, placed)


def with_accepted_layouts(scope: Scope, case: Case) -> Case | None:
    """The case with each layout changed as little as the plug-in's LAYOUTS ask, if it is valid."""
    arrays = {name: _accepted(array, scope.domain.layouts) for name, array in case.tensors.items()}
    repeats = any(
        a.layout and (a.layout.shares or 0 in a.layout.steps) for a in case.tensors.values()
    )
    changed = replace(case, tensors=arrays, random_data=case.random_data and not repeats)
    placed = changed if scope.domain.layouts == "any" else layouts.consistent(changed)
    return placed if placed and not refusal_of(scope.op, placed) else None


def _accepted(array: Array, accepted: Layouts) -> Array:
    layout, plain = array.layout, Layout.plain(len(array.axes))
    if layout is None or accepted == "any" or not array.axes:
        return array
    if accepted == "contiguous":
        layout = replace(layout, order=plain.order, steps=plain.steps, gap=0)
    else:
        last = plain.order[-1]
        order = (*(axis for axis in layout.order if axis != last), last)
        layout = replace(layout, order=order, steps=(*layout.steps[:-1], 1))
    return replace(array, layout=None if layout == plain else layout)
