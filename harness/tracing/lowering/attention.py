"""Attention that a reference writes out as a product, a softmax and another product.

Kernels take those steps in another order, with other rounding errors. So such a program is
rewritten into the steps of the library's formula, which allow for both.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from ....reference import Tensor, exp, normalised, tolerating
from ....reference.ops.softmax import shifted, total
from ..program import Program, Step, Value
from .library import own_clauses_open
from .table import lowers

_PRODUCTS = ("mm", "bmm")
_RESHAPES = ("view", "_unsafe_view", "squeeze", "unsqueeze")
_MOVES = (*_RESHAPES, "alias", "clone", "_to_copy", "expand", "permute")

# Steps that are no ATen operator.
_POWERS, _WEIGHTED_MEAN, _EITHER = "softmax_powers", "weighted_mean", "either_form"


@lowers(_POWERS)
def _powers(x: Tensor, dim: int) -> Tensor:
    with own_clauses_open():
        return exp(shifted(x, dim)[1])


lowers(_WEIGHTED_MEAN)(lambda x, mat2: normalised(x @ mat2, total(x, -1)))
lowers(_EITHER, moves=True)(lambda x, other: tolerating("cancellation", x, other))


def with_flash_steps(program: Program) -> Program:
    """A kernel may divide by the softmax's sum last, and may scale the queries first."""
    attending = {n for n, step in program.steps.items() if _attends(program, step)}
    if not attending:
        return program
    steps: dict[int, Step] = {}
    numbers = count(max(program.steps) + 1)

    def added(first: Step, moves: Sequence[Step] = ()) -> Value:
        steps[number := next(numbers)] = first
        if not moves:
            return Value(number)
        return added(_applied(moves[0], Value(number)), moves[1:])

    for number, step in program.steps.items():
        if number in attending:
            softmax, *moves = _history(program, step)
            powers = added(replace(softmax, operator=_POWERS), moves)
            step = replace(_applied(step, powers), operator=_WEIGHTED_MEAN)
        elif _scales_product(program, step):
            product, *moves = _history(program, step)
            queries = product.arguments["x"]
            scaled = added(replace(_applied(step, queries), results=(program.type_of(queries),)))
            forms = {"x": added(step), "other": added(_applied(product, scaled), moves)}
            step = replace(step, operator=_EITHER, arguments=forms)
        steps[number] = step
    return replace(program, steps=steps)


def _applied(step: Step, x: Value) -> Step:
    return replace(step, arguments={**step.arguments, "x": x})


def _history(program: Program, step: Step) -> list[Step]:
    """The step that computed this one's first operand, and those that have moved it since."""
    found = [program.steps[step.arguments["x"].step]]
    while found[0].operator in _MOVES:
        found.insert(0, program.steps[found[0].arguments["x"].step])
    return found


def _scales_product(program: Program, step: Step) -> bool:
    return (
        step.operator in ("mul", "div")
        and isinstance(step.arguments["x"], Value)
        and isinstance(step.arguments["other"], int | float)
        and not step.arguments.get("rounding_mode")
        and _history(program, step)[0].operator in _PRODUCTS
        and all(each.results[0].floating for each in _history(program, step))
    )


def _attends(program: Program, step: Step) -> bool:
    """Whether a step is a product that sums over just the axis of a softmax."""
    if step.operator not in _PRODUCTS:
        return False
    softmax, *moves = _history(program, step)
    if softmax.operator != "_softmax" or not (shape := softmax.results[0].shape):
        return False
    axes = [softmax.arguments["dim"] % len(shape)]
    for move in moves:
        axes = [new for axis in axes for new in _moved_axis(move, shape, axis)]
        shape = move.results[0].shape
    return len(shape) - 1 in axes and all(move.results[0].floating for move in moves)


def _moved_axis(move: Step, before: Sequence[int], axis: int) -> Iterator[int]:
    """Where an axis is after a move, if it stays whole. One of size 1 may be in several places."""
    after = move.results[0].shape
    for at, size in enumerate(after):
        if move.operator == "permute":
            is_same = move.arguments["dims"][at] % len(before) == axis
        elif move.operator in _RESHAPES:
            is_same = math.prod(after[at:]) == math.prod(before[axis:])
        else:
            is_same = at - len(after) == axis - len(before)
        if is_same and size == before[axis]:
            yield at
