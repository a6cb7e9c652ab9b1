"""Other values to try for a reference's plain arguments."""

from collections.abc import Iterator
from typing import Any

from .forms import Form, same

_AXIS_NAMES = ("dim", "axis")
# A number below this is a guard such as eps, which shows in a result only once it is far larger.
_GUARD = 1e-3
# An integer up to this is a count whose neighbours make sense. A larger one is halved and doubled.
_SMALL_COUNT = 8


def is_plain(value: Any) -> bool:
    """Whether an argument can be an attribute of an operator."""
    if type(value) is tuple:
        return all(type(each) is int for each in value)
    return value is None or type(value) in (bool, int, float, str)


def alternatives(form: Form, name: str) -> list[Any]:
    """Values that the reference accepts, and that make it compute something else."""
    usual = form.program(form.base)
    rank = next(iter(form.example.tensors.values())).ndim
    found = []
    for value in _candidates(name, form.example.scalars[name], rank):
        program = form.attempt(form.base, **{name: value})
        if program and len(program.outputs) == len(usual.outputs) and not same(program, usual):
            found.append(value)
    return found


def _candidates(name: str, value: Any, rank: int) -> Iterator[Any]:
    if type(value) is bool:
        yield not value
    elif type(value) is int and name in _AXIS_NAMES:
        yield from (axis for axis in range(-rank, rank) if axis != value)
    elif type(value) is int and value > 0:
        near = (value - 1, value + 1) if value <= _SMALL_COUNT else (value // 2, value * 2)
        yield from (each for each in near if each > 0)
    elif type(value) is float and abs(value) < _GUARD:
        yield 0.125 if value >= 0 else -0.125
    elif type(value) is float:
        # A fraction, such as a probability or a momentum, stays below 1.
        yield from (value * 0.625, (1 + value) / 2 if 0 < value < 1 else value * 1.75)
