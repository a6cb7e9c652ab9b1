"""The values of a dense case of real size, each tensor from a recipe."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from random import Random

import numpy as np

from ...reference.axes import lengths
from ...reports.recipes import EditRecord, RecipeRecord
from ...spec import Input
from ...spec.dtypes import FORMATS
from ..model.case import Array, Case
from . import inputs
from .frame import Frame, axis_along
from .patterns import PATTERNS, Operand, Texture


def call(frame: Frame, random: Random) -> Case:
    """The frame's inputs and cotangents, with values in its outline's pattern."""
    pattern = PATTERNS[frame.outline.pattern or "normal"]
    tensors = {
        i.name: inputs.drawn(
            frame.scope, i, frame.dtypes[i.name], frame.shapes[i.name], frame.arguments, random
        )
        for i in frame.inputs
        if i.name not in frame.floating
    }
    indices = dict(tensors)
    for input, operand in _operands(frame):
        recipe = _recipe(pattern, operand.shape, random)
        edits = [*pattern.edits(operand)] if pattern.edits else []
        if frame.outline.pattern == "masked_runs" and operand.leads:
            edits += _unmasking(operand, indices)
        recipe = inputs.recipe_within(input, replace(recipe, edits=edits))
        tensors[input.name] = Array.from_recipe(recipe, frame.dtypes[input.name])
    case = frame.case({input.name: tensors[input.name] for input in frame.inputs})
    cotangents = {
        name: Array.from_recipe(_recipe(pattern, lengths(axes), random), dtype)
        for name, axes, dtype in frame.cotangents(case)
    }
    return replace(case.with_tensors(**cotangents), random_data=pattern.is_random)


def _recipe(pattern: Texture, shape: tuple[int, ...], random: Random) -> RecipeRecord:
    return RecipeRecord(
        seed=random.getrandbits(32),
        shape=list(shape),
        distribution=pattern.distribution,
        low=pattern.low,
        high=pattern.high,
    )


def _operands(frame: Frame) -> Iterator[tuple[Input, Operand]]:
    is_led = False
    for input in frame.inputs:
        if input.name in frame.floating:
            shape = frame.shapes[input.name]
            axis = axis_along(frame.outline, input, len(shape))
            leads = axis is not None and not is_led
            is_led |= leads
            yield input, Operand(shape, axis, leads, FORMATS[frame.dtypes[input.name]])


def _unmasking(operand: Operand, indices: Mapping[str, Array]) -> Iterator[EditRecord]:
    """Where an integer input picks one element of each row, as a label does, that one is finite."""
    rows = tuple(size for at, size in enumerate(operand.shape) if at != operand.axis)
    for array in indices.values():
        for row in np.ndindex(rows) if array.shape == rows else ():
            if 0 <= (picked := int(array.values[row])) < operand.length:
                index = [*row[: operand.axis], picked, *row[operand.axis :]]
                yield EditRecord(action="set", value=0.5, region=[(i, i + 1, 1) for i in index])
