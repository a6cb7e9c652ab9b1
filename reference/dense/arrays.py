"""What the dense evaluator makes of each node, and the walk over the graph that makes it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..axes import lengths
from ..graph import ALL_OPERANDS, Needs, Node, ancestry
from ..marks import LARGE, SMALL
from ..precision import Precision

Array = NDArray[Any]
Index = tuple[slice, ...]
Made = TypeVar("Made")

# Elementwise work is done on this many elements at a time, so that temporaries stay in cache.
BLOCK = 1 << 14

MARKS = np.uint32


class Bounded(NamedTuple):
    """Arrays of one shape. None stands for no error, no mark, or no absent gradient.

    A sum also has `growth` and `size`, for the case that something is added to it.
    """

    value: Array
    error: Array | None = None
    marks: Array | None = None
    absent: Array | None = None
    growth: Array | None = None
    size: Array | None = None

    def mapped(self, function: Callable[[Array], Array]) -> "Bounded":
        value, *rest = self
        return Bounded(function(value), *(None if x is None else function(x) for x in rest))

    def spread(self, shape: tuple[int, ...]) -> "Bounded":
        same = self.value.shape == shape
        return self if same else Bounded(*self[:4]).mapped(lambda x: np.broadcast_to(x, shape))

    def marked(self, bit: int, where: Any) -> "Bounded":
        if not np.any(where):
            return self
        extra = np.broadcast_to(np.where(where, MARKS(bit), MARKS(0)), self.value.shape)
        return self._replace(marks=union(self.marks, extra))

    @property
    def errors(self) -> Any:
        """The errors, or the number 0 for none, which spares the work of an array of zeros."""
        return 0.0 if self.error is None else self.error


def all_finite(a: Array, b: Array) -> bool:
    """One quick pass over two arrays. It may say no if their products overflow."""
    if a.shape != b.shape:
        a, b = np.broadcast_arrays(a, b)
    return math.isfinite(np.vdot(a, b))


def union(*marks: Array | None) -> Array | None:
    found = None
    for each in marks:
        if each is not None:
            found = each if found is None else found | each
    return found


@dataclass
class Notes:
    """What a dense evaluation is given and what it learns, as in the scalar evaluator."""

    precision: Precision
    inputs: Mapping[str, Array]
    tighter: set[str] = field(default_factory=set)
    everywhere: int = 0
    summed: bool = False

    def observed(self, node: Node, x: Bounded) -> Bounded:
        """New values, marked where they are out of range and widened where they may underflow."""
        precision = self.precision.of(node.dtype)
        if precision.exact or node.fixed or not x.value.size:
            return x
        is_input = not node.operands
        low, high = precision.ordinary_input if is_input else precision.ordinary
        size = np.abs(x.value)
        if x.marks is not None and node.primitive.sums:
            marks = np.where(size >= low, x.marks & ~MARKS(SMALL), x.marks)
            x = x._replace(marks=marks if marks.any() else None)
        if not size.max() <= high and (large := (size > high) & (size < math.inf)).any():
            self.tighter.add("range")
            x = x.marked(LARGE, large)
        if not size.min() >= low and (small := (size < low) & (size > x.errors)).any():
            self.tighter.add("range")
            lost = precision.underflow and (low if is_input else precision.underflow)
            x = x.marked(SMALL, small)
            x = x._replace(error=x.errors + np.where(small, np.minimum(size, lost), 0.0))
        return x


def shape_of(node: Node) -> tuple[int, ...]:
    return lengths(node.axes)


def walked(
    targets: Sequence[Node], make: Callable[..., Made], needs: Needs = ALL_OPERANDS
) -> list[Made]:
    """`make(node, *operands)` for each node in turn, keeping each result only while needed."""
    steps = [(node, needs(node)) for node in ancestry(targets, needs=needs)]
    last_use = {operand: node for node, operands in steps for operand in operands}
    made: dict[Node, Made] = {}
    with np.errstate(all="ignore"):
        for node, operands in steps:
            made[node] = make(node, *[made[operand] for operand in operands])
            for operand in operands:
                if last_use[operand] is node and operand not in targets:
                    made.pop(operand, None)
    return [made[target] for target in targets]


def blocks(shape: tuple[int, ...]) -> Iterator[Index]:
    """Indices that cut a shape into runs of about BLOCK elements."""
    axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= BLOCK)
    step = BLOCK // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(at, at + 1) for at in outer), slice(start, start + step))


def part(x: Any, index: Index, shape: tuple[int, ...]) -> Any:
    """The part of an operand that broadcasts to one block of a result of this shape."""
    if not isinstance(x, np.ndarray) or not x.ndim:
        return x
    if x.shape == shape:
        return x[index]
    own = zip(index[len(shape) - x.ndim :], x.shape, strict=False)
    return x[tuple([each if size > 1 else slice(None) for each, size in own])]


def in_blocks(shape: tuple[int, ...], rule: Callable[..., Array], *operands: Any) -> Array:
    """An elementwise function of arrays and numbers, applied to one block at a time."""
    if math.prod(shape) <= 2 * BLOCK:
        return np.asarray(rule(*operands))
    whole = np.empty(shape)
    for index in blocks(shape):
        whole[index] = rule(*[part(x, index, shape) for x in operands])
    return whole


def blockwise(node: Node, rule: Callable[..., Bounded], *operands: Bounded) -> Bounded:
    """An elementwise rule, applied to one block at a time."""
    shape = shape_of(node)
    if math.prod(shape) <= 2 * BLOCK:
        return rule(*operands).mapped(lambda x: _fitted(x, shape))
    whole: list[Any] = [None] * len(Bounded._fields)
    for index in blocks(shape):
        made = rule(*[Bounded(*[part(each, index, shape) for each in x]) for x in operands])
        for at, block in enumerate(made):
            if block is not None:
                if whole[at] is None:
                    whole[at] = np.zeros(shape, block.dtype)
                whole[at][index] = block
    return Bounded(*whole)


def _fitted(x: Any, shape: tuple[int, ...]) -> Array:
    return np.asarray(x) if np.shape(x) == shape else np.broadcast_to(x, shape)
