"""A module's constructor arguments, whose integers follow the sizes of a case."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple


class Weight(NamedTuple):
    """A weight of the example's module. `start` has its first values, as seed 0 initialises it."""

    path: str
    shape: tuple[int, ...]
    start: tuple[float, ...]


@dataclass(frozen=True)
class Construction:
    """How to build a module for a call, and hand it the call's weights.

    `arguments` are the example's for the constructor, pickled. Each of `numbers` is one of their
    integers, or an input, an axis and the factor that give it.
    `positional` names the arguments of `forward`. `small` are the integers of a module that is
    cheap to build, and with `random_constants` it draws tensors that are no weights.
    """

    arguments: bytes
    numbers: tuple[int | tuple[str, int, Fraction], ...]
    positional: tuple[str, ...]
    weights: Mapping[str, Weight]
    small: tuple[int, ...]
    random_constants: bool

    def numbers_for(self, shapes: Mapping[str, Sequence[int]]) -> tuple[int, ...]:
        return tuple(
            n if isinstance(n, int) else int(shapes[n[0]][n[1]] * n[2]) for n in self.numbers
        )


def integers_of(arguments: Any) -> tuple[int, ...]:
    if isinstance(arguments, list | tuple):
        return tuple(number for each in arguments for number in integers_of(each))
    return (arguments,) if type(arguments) is int else ()


def with_integers(arguments: Any, numbers: Sequence[int]) -> Any:
    """The same arguments, with these numbers in place of `integers_of` them."""

    def replaced(item: Any, supply: Iterator[int]) -> Any:
        if isinstance(item, list | tuple):
            items = [replaced(each, supply) for each in item]
            return items if isinstance(item, list) else tuple(items)
        return next(supply) if type(item) is int else item

    return replaced(arguments, iter(numbers))
