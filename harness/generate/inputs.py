"""Values that keep to what an input declares: indices, masks, quantised data and limited reals."""

import math
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import Axes, stored
from ...reports.recipes import EditRecord, RecipeRecord
from ...spec import Input, SpecError
from ...spec.attributes import Known
from ...spec.calling import call_by_name
from ...spec.dtypes import INTEGERS, STORAGE
from ...spec.signature import draw_index
from ..model.case import Array, Case, cast, dtype_name, numpy_dtype
from ..model.structure import Scope, arguments, slot_names

_DRAWN_SINGLY = 4096  # A larger tensor comes from a recipe.
_MASK_STYLES = ("random", "random", "left_padded", "right_padded", "first_block", "row_hidden")
_KEY_BLOCKS = (16, 32, 64, 128)
_IGNORED_SHARES = (0.0, 0.0, 0.25, 0.25, 0.75)
_USUAL_WIDTH = 2.0  # Of the range that a dense tensor fills, if it is limited on one side only.


def within(input: Input, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Real values moved into an input's domain. Those outside it are reflected at its ends."""
    if input.values is None:
        return values
    low, high = input.values.limits({})
    with np.errstate(all="ignore"):
        width = high - low
        if math.isfinite(width):
            folded = high - np.abs(np.abs(values - low) % (2 * width) - width)
        else:
            folded = np.where(values < low, 2 * low - values, 2 * high - values)
        folded = np.where(np.isfinite(folded), folded, 1.0).clip(low, high)
        values = np.where((low <= values) & (values <= high), values, folded)
        if input.values.sums_to_one and values.size:
            top = values.max(-1, keepdims=True)
            values = np.where((top > 0) & np.isfinite(top), values / top, 1.0)
            values = values / values.sum(-1, keepdims=True)
    return values


def recipe_within(input: Input, recipe: RecipeRecord) -> RecipeRecord:
    """The recipe or, if the input's values are limited, one that is uniform within the limits."""
    if input.values is None:
        return recipe
    low, high = input.values.limits({})
    if math.isinf(low):
        low = min(high, 1.0) - _USUAL_WIDTH
    high = min(high, max(low, -1.0) + _USUAL_WIDTH)
    # A pattern may need a constant here, such as a scale of 1 that keeps exact ties exact.
    edits = [e for e in recipe.edits if e.action == "set" and low <= float(e.value) <= high]
    edits += [EditRecord(action="normalise", value=1.0)] * input.values.sums_to_one
    return replace(recipe, distribution="uniform", low=low, high=high, edits=edits)


def conformed(scope: Scope, case: Case) -> Case:
    """The case with its inputs moved back into their domains, after a change of values or sizes."""
    changed, known = {}, arguments(scope.op, case)
    for input in scope.op.inputs:
        if input.values and (array := case.tensors.get(input.name)):
            wide = array.values.astype(np.float64)
            moved = (
                within(input, wide) if input.floating else wide.clip(*input.values.limits(known))
            )
            values = cast(moved, array.values.dtype)
            if not np.array_equal(values, array.values):
                changed[input.name] = replace(array, values=values)
    return case.with_tensors(**changed)


def is_opaque(scope: Scope, input: Input) -> bool:
    """Whether only its draw function knows what an input may hold, so that nothing may edit it."""
    return callable(input.indices) and not scope.op.validate_indices


def kept(scope: Scope) -> list[str]:
    """The inputs whose elements each need memory of their own: those updated, and opaque ones."""
    updated = [output.updates for output in scope.op.outputs if output.updates]
    return updated + [input.name for input in scope.op.inputs if is_opaque(scope, input)]


def drawn(
    scope: Scope, input: Input, dtype: str, axes: Axes, known: Known, random: Random
) -> Array:
    """Values for an input that does not hold real data."""
    shape = stored(axes)
    count = math.prod(shape)
    if callable(input.indices):
        return Array(_from_function(scope, input, dtype, shape, known, random), axes)
    if input.indices is not None:
        ignored = known.get(input.ignored or "")
        share = 0.0 if ignored is None else random.choice(_IGNORED_SHARES)
        entries = [
            ignored
            if share and random.random() < share
            else draw_index(random, known[input.indices])
            for _ in range(count)
        ]
        return Array(cast(entries, dtype).reshape(shape), axes)
    recipe = RecipeRecord(seed=random.getrandbits(32), shape=list(shape))
    if dtype in STORAGE:
        # Normal draws lie within 4 of 0, so the larger factor about fills the format's range.
        factor = random.choice((1.0, STORAGE[dtype].largest / 4))
        recipe = recipe_within(
            input, replace(recipe, edits=[EditRecord(action="multiply", value=factor)])
        )
    else:
        low, high = _integer_limits(input, dtype, known)
        if count <= _DRAWN_SINGLY and dtype != "bool":
            entries = [low + draw_index(random, high - low + 1) for _ in range(count)]
            return Array(cast(entries, dtype).reshape(shape), axes)
        edits = list(_masking(shape, random)) if dtype == "bool" and count > 1 else []
        recipe = replace(recipe, distribution="integers", low=low, high=high, edits=edits)
    array = Array.from_recipe(recipe, dtype)
    return array if count > _DRAWN_SINGLY and shape == axes else Array(array.values, axes)


def redrawn(scope: Scope, case: Case, input: Input, known: Known) -> Array:
    """What an input's draw function gives for the shapes that a case now has."""
    array = case.tensors[input.name]
    fresh = drawn(scope, input, dtype_name(array.values.dtype), array.axes, known, Random(0))
    return replace(fresh, layout=array.layout)


def _integer_limits(input: Input, dtype: str, known: Known) -> tuple[int, int]:
    """With no declared limits, int8's: wider integers would make any sum of them inexact."""
    least, most = INTEGERS[dtype]
    low, high = input.values.limits(known) if input.values else (-math.inf, math.inf)
    usual_low, usual_high = INTEGERS["int8"]
    low = max(low if math.isfinite(low) else min(usual_low, high), least)
    high = min(high if math.isfinite(high) else max(usual_high, low), most)
    return math.ceil(low), max(math.floor(high), math.ceil(low))


def _from_function(
    scope: Scope, input: Input, dtype: str, shape: tuple[int, ...], known: Known, random: Random
) -> NDArray[Any]:
    """A long axis stores only some entries, so the function sees its own dimensions that short."""
    assert callable(input.indices)
    own = dict(zip(slot_names(scope.op, input.name, len(shape)), shape, strict=True))
    try:
        entries = call_by_name(input.indices, {**known, **own, "random": random, "shape": shape})
        return np.array(entries, numpy_dtype(dtype)).reshape(shape)
    except Exception as error:
        raise SpecError(
            f"{scope.op.name} cannot draw {input.name} of shape {list(shape)}: {error}"
        ) from error


def _masking(shape: tuple[int, ...], random: Random) -> Iterator[EditRecord]:
    """Edits that turn random bits into a mask of the kinds that models use along the last axis."""
    *rows, length = shape
    every_row = [(0, size, 1) for size in rows]
    style = random.choice(_MASK_STYLES)
    cut = random.randrange(length)
    if style == "first_block":
        cut = max((block for block in _KEY_BLOCKS if block < length), default=cut)
    if style in ("left_padded", "first_block", "right_padded"):
        hidden = (cut + 1, length, 1) if style == "right_padded" else (0, cut, 1)
        yield EditRecord(action="set", value=1.0)
        yield EditRecord(action="set", value=0.0, region=[*every_row, hidden])
    else:  # One column stays visible, so that a row is seldom empty.
        yield EditRecord(action="set", value=1.0, region=[*every_row, (cut, cut + 1, 1)])
    if style == "row_hidden":
        row = [(at := random.randrange(size), at + 1, 1) for size in rows]
        yield EditRecord(action="set", value=0.0, region=[*row, (0, length, 1)])
