"""The shapes of the buffers that a call gets, whether or not the call is valid."""

import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, cast

from ...spec import InvalidCallError, Operator, Output
from ...spec.calling import call_by_name
from ...spec.shapes import parse
from ...spec.validation import infer

Sizes = tuple[int, ...]
Shapes = Mapping[str, Sizes | None]


def output_sizes(
    op: Operator, shapes: Shapes, attributes: Mapping[str, Any]
) -> tuple[dict[str, Sizes | None], int]:
    """Each output's shape, and the number of elements to leave room for at least.

    An invalid call still has to reach the kernel, whose own refusal is what is judged. Its
    shapes are guesses, with room to spare for a kernel that answers by broadcasting.
    """
    try:
        exact = infer(op, shapes, attributes).outputs
    except InvalidCallError:
        present = [shape for shape in shapes.values() if shape is not None]
        guesses = {output.name: _guess(op, output, shapes, attributes) for output in op.outputs}
        return guesses, max(map(math.prod, [*present, _covering(present)]))
    names = (output.name for output in op.outputs)
    return dict(zip(names, cast(tuple[Sizes | None, ...], exact), strict=True)), 0


def _covering(shapes: list[Sizes]) -> Sizes:
    """What the shapes broadcast to, with the larger size where they cannot."""
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(max(set(sizes) - {1}, default=1) for sizes in columns)[::-1]


def _guess(
    op: Operator, output: Output, shapes: Shapes, attributes: Mapping[str, Any]
) -> Sizes | None:
    if callable(output.shape):
        try:
            return cast(Sizes | None, call_by_name(output.shape, {**shapes, **attributes}))
        except Exception:  # A shape rule is written for valid calls only.
            return shapes[op.inputs[0].name] or ()
    named: dict[object, int] = {}
    runs = []
    for input in op.inputs:
        if (shape := shapes[input.name]) is not None:
            for pattern in (p for p in input.patterns if p.admits(len(shape))):
                pairs, run = pattern.split(shape)
                named = {dim: int(size) for dim, size in pairs} | named
                runs.append(cast(Sizes, run))
    wanted = parse(output.shape)[0]
    before, after = (
        tuple(named.get(dim, 1) if isinstance(dim, str) else dim for dim in part)
        for part in (wanted.before, wanted.after)
    )
    return before + (_covering(runs) if wanted.run else ()) + after
