"""A trace as plain data: the ATen operators that a reference runs on one set of shapes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...spec.dtypes import FORMATS

# Steps that are no ATen operator: an argument, and a tensor that the reference holds.
INPUT = "input"
CONSTANT = "constant"
# `x` with `values` written at the flat `positions`: how a write through a view is recorded.
OVERWRITE = "overwrite"
# `values` with the gradient of `x`: how a write under no_grad is recorded.
UNSEEN_WRITE = "unseen_write"


class InvalidSizesError(Exception):
    """The reference refuses a call, which is therefore not a valid one."""


class TooLongError(InvalidSizesError):
    """The reference loops over a dimension, and at this size it takes too many steps to follow."""


class UntraceableError(Exception):
    """The reference does something that no formula can stand for."""


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def floating(self) -> bool:
        return "float" in self.dtype


@dataclass(frozen=True)
class Value:
    """Result number `item` of step number `step`."""

    step: int
    item: int = 0


@dataclass(frozen=True)
class Step:
    """One operator, with its arguments by their names in ATen's schema, where `self` is `x`.

    `place` is the reference's line that ran it. No gradient flows through a `detached` step.
    """

    operator: str
    arguments: Mapping[str, Any]
    results: tuple[TensorType, ...]
    place: str = ""
    detached: bool = False

    @property
    def operands(self) -> Iterator[Value]:
        for argument in self.arguments.values():
            items = argument if isinstance(argument, tuple) else (argument,)
            yield from (item for item in items if isinstance(item, Value))


@dataclass(frozen=True)
class Program:
    """`steps` has those that the outputs depend on, in order, under their numbers.

    With `returns_view`, an output shares memory with an input.
    """

    steps: Mapping[int, Step]
    outputs: tuple[Value, ...]
    returns_view: bool = False

    def type_of(self, value: Value) -> TensorType:
        return self.steps[value.step].results[value.item]

    @property
    def results(self) -> tuple[TensorType, ...]:
        return tuple(map(self.type_of, self.outputs))

    @property
    def inputs(self) -> dict[str, Value]:
        """The arguments that the outputs depend on."""
        return {s.arguments["name"]: Value(n) for n, s in self.steps.items() if s.operator == INPUT}

    @property
    def largest(self) -> int:
        """The number of elements in the largest tensor."""
        return max(result.size for step in self.steps.values() for result in step.results)

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(step.operator for step in self.steps.values())


@dataclass(frozen=True)
class Call:
    """What a trace depends on. An optional tensor that is absent is not listed."""

    tensors: tuple[tuple[str, TensorType], ...]
    scalars: tuple[tuple[str, Any], ...]

    @property
    def dtype(self) -> str:
        """The narrowest of the floating-point tensors' dtypes."""
        dtypes = [each.dtype for _, each in self.tensors if each.dtype in FORMATS]
        if not dtypes:
            raise UntraceableError(f"it needs a tensor argument of one of {', '.join(FORMATS)}")
        return min(dtypes, key=lambda dtype: FORMATS[dtype].bits)

    def in_dtype(self, dtype: str) -> "Call":
        """The call in another dtype. Tensors with a dtype of their own keep it."""
        own = self.dtype
        tensors = [(k, t._replace(dtype=dtype) if t.dtype == own else t) for k, t in self.tensors]
        return Call(tuple(tensors), self.scalars)

    def __str__(self) -> str:
        tensors = [f"{name} of shape {list(each.shape)}" for name, each in self.tensors]
        return ", ".join([*tensors, *(f"{name}={value!r}" for name, value in self.scalars)])
