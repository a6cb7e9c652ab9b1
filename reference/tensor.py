"""The syntax of formulas. A Tensor computes nothing: each operation adds a node to the graph."""

import math
from collections.abc import Sequence
from typing import Any, Union

from ..spec.dtypes import FORMATS
from . import axes as geometry
from . import shapes
from .axes import Axes
from .graph import BOOLEAN, BUILDER, INTEGER, PRIMITIVES, Node
from .shapes import Labels

Operand = Union["Tensor", float]
Over = int | Sequence[int] | None


class Tensor:
    """Works like a NumPy array: arithmetic, comparisons, `@`, broadcasting, basic indexing.

    A real attribute is a 0-d tensor that may also be tested with `if` and `float`.
    """

    __slots__ = ("node",)
    __array_ufunc__ = None

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def shape(self) -> tuple[int, ...]:
        return geometry.lengths(self.node.axes)

    @property
    def ndim(self) -> int:
        return len(self.node.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"Tensor({self.node.primitive.name}, shape={self.shape})"

    def __float__(self) -> float:
        if not self.node.fixed:
            raise TypeError(
                "a tensor cannot become a Python number or truth value, which would lose its error "
                "bound; use where, maximum, exp and the like from opconform.reference"
            )
        return BUILDER.get().known(self.node)

    def __bool__(self) -> bool:
        return bool(float(self))

    def __neg__(self) -> "Tensor":
        return apply("negate", self)

    def __abs__(self) -> "Tensor":
        return apply("abs", self)

    def __add__(self, other: Operand) -> "Tensor":
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self + -other

    def __rsub__(self, other: Operand) -> "Tensor":
        return -self + other

    def __mul__(self, other: Operand) -> "Tensor":
        return apply("multiply", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "Tensor":
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return apply("divide", other, self)

    def __floordiv__(self, other: Operand) -> "Tensor":
        if self.node.dtype == INTEGER == _own_dtype(other):
            return apply("floor_divide", self, other)
        return apply("floor", self / other)

    def __mod__(self, other: Operand) -> "Tensor":
        return self - self // other * other

    def __pow__(self, other: Operand) -> "Tensor":
        return apply("power", self, other)

    def __rpow__(self, other: Operand) -> "Tensor":
        return apply("power", other, self)

    def __matmul__(self, other: "Tensor") -> "Tensor":
        if other.ndim == 1:
            return dot(self, other)
        if self.ndim == 1:
            return dot(self[:, None], other, axis=-2)
        if self.shape[-1] != other.shape[-2]:
            raise ValueError(f"cannot multiply shapes {list(self.shape)} and {list(other.shape)}")
        batches = [tuple(range(2 - each.ndim, 0)) for each in (self, other)]
        result = (*max(batches, key=len), "m", "n")
        return contraction(self, (*batches[0], "m", "k"), other, (*batches[1], "k", "n"), result)

    def __lt__(self, other: Operand) -> "Tensor":
        return _compare("less", self, other)

    def __le__(self, other: Operand) -> "Tensor":
        return _compare("less_equal", self, other)

    def __gt__(self, other: Operand) -> "Tensor":
        return _compare("less", other, self)

    def __ge__(self, other: Operand) -> "Tensor":
        return _compare("less_equal", other, self)

    def __eq__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return _compare("equal", self, other)

    def __ne__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> "Tensor":
        return apply("not", self)

    def __and__(self, other: Operand) -> "Tensor":
        return apply("and", self, other)

    def __or__(self, other: Operand) -> "Tensor":
        return ~(~self & ~tensor(other))

    __rand__ = __and__
    __ror__ = __or__

    def __getitem__(self, key: Any) -> "Tensor":
        picks, axes = shapes.indexed(self.node.axes, key)
        cuts = any(picked is not None for picked in picks)
        return on_axes(apply("slice", self, picks=picks) if cuts else self, axes)

    def reshape(self, *shape: Any) -> "Tensor":
        return on_axes(self, shapes.reshaped(self.node.axes, shapes.listed(shape)))

    def transpose(self, *order: Any) -> "Tensor":
        """Permute the axes; by default, reverse them."""
        named = tuple(at % self.ndim for at in shapes.listed(order))
        return apply("transpose", self, order=named or tuple(reversed(range(self.ndim))))

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def sum(self, axis: Over = None, keepdim: bool = False, *, roundings: float = 1) -> "Tensor":
        """A sum in any order. `roundings` is what each term may cost, if more than one addition."""
        return self._reduced("sum", axis, keepdim, roundings=roundings, zeros=False)

    def mean(self, axis: Over = None, keepdim: bool = False) -> "Tensor":
        # A running mean rounds at every element, zeros included.
        terms = math.prod(self.shape[at] for at in shapes.chosen(self.ndim, axis))
        return self._reduced("sum", axis, keepdim, roundings=1, zeros=True) / terms

    def max(self, axis: Over = None, keepdim: bool = False) -> "Tensor":
        """The largest element, or NaN if there is one. Elements that tie share the gradient."""
        return self._reduced("max", axis, keepdim)

    def min(self, axis: Over = None, keepdim: bool = False) -> "Tensor":
        return -(-self).max(axis, keepdim)

    def _reduced(self, name: str, axis: Over, keepdim: bool, **params: Any) -> "Tensor":
        over = shapes.chosen(self.ndim, axis)
        result = apply(name, self, over=over, **params)
        kept = (x for at, x in enumerate(result.node.axes) if at not in over)
        return result if keepdim else on_axes(result, tuple(kept))


def leaf(name: str, dtype: str | None, axes: Axes = (), /, **params: Any) -> Tensor:
    """A node with no operands: an input, an attribute or numbers that the formula gives."""
    return Tensor(Node(PRIMITIVES[name], (), params, axes, dtype))


def tensor(operand: Operand, dtype: str | None = None) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    if not isinstance(operand, int | float):
        raise TypeError(f"expected a tensor or a number, but got {type(operand).__name__}")
    return leaf("number", dtype, value=float(operand))


def apply(name: str, *operands: Operand, dtype: str | None = None, **params: Any) -> Tensor:
    """Add one primitive to the graph. An operand that a kernel may first convert is rounded."""
    primitive = PRIMITIVES[name]
    rule, first = primitive.dtype, primitive.data
    if rule == "first":
        dtype = _own_dtype(operands[0])
    elif rule != "given":
        dtype = _common_dtype(operands[first:], real=rule == "real")
    nodes = [tensor(operand, dtype).node for operand in operands]
    if rule in ("common", "real"):
        for at in range(first, len(nodes)):
            if nodes[at].dtype not in (dtype, None, BOOLEAN):
                nodes[at] = apply("round_to", Tensor(nodes[at]), dtype=dtype, rounds=True).node
    axes = primitive.shape(*[node.axes for node in nodes], **params)
    result = BOOLEAN if rule == "boolean" else dtype
    return Tensor(Node(primitive, tuple(nodes), params, axes, result))


def _own_dtype(operand: Operand) -> str | None:
    if isinstance(operand, Tensor):
        return operand.node.dtype
    return INTEGER if isinstance(operand, int) else None


def _common_dtype(operands: Sequence[Operand], real: bool) -> str | None:
    """The narrowest floating-point dtype, to which a kernel may convert the other operands."""
    own = [each.node.dtype for each in operands if isinstance(each, Tensor)]
    if floats := [dtype for dtype in own if dtype in FORMATS]:
        return min(floats, key=lambda dtype: FORMATS[str(dtype)].bits)
    integral = all(_own_dtype(each) in (INTEGER, BOOLEAN) for each in operands)
    return INTEGER if integral and INTEGER in own and not real else None


def _compare(name: str, a: Operand, b: Operand) -> Tensor:
    """1 or 0, with error 1 where rounding could decide either way. A tie is a kink."""
    live = any(isinstance(each, Tensor) and each.node.live for each in (a, b))
    return apply(name, a, b, kinks=live and not BUILDER.get().written)


def on_axes(x: Tensor, axes: Axes) -> Tensor:
    """The same elements in the same order, on other axes."""
    return x if axes == x.node.axes else apply("reshape", x, axes=axes)


def spread(x: Tensor, axes: Axes) -> Tensor:
    """x repeated along the axes that it lacks."""
    axes = geometry.broadcast(axes, x.node.axes)
    return x if axes == x.node.axes else apply("broadcast", x, axes=axes)


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """a where the condition holds, else b. Where rounding could decide it, either is right."""
    # A value does not jump at a tie; only its gradient does.
    return apply("where", condition, a, b, kinks=BUILDER.get().differentiating)


def dot(a: Tensor, b: Tensor, axis: Over = -1, keepdim: bool = False) -> Tensor:
    """The sum of a·b along an axis, with broadcasting. Its products are not rounded to 16 bits."""
    rank = max(a.ndim, b.ndim)
    over = shapes.chosen(rank, axis)
    labels = [tuple(range(rank - each.ndim, rank)) for each in (a, b)]
    result = contraction(a, labels[0], b, labels[1], tuple(i for i in range(rank) if i not in over))
    kept = iter(result.node.axes)
    axes = tuple(1 if at in over else next(kept) for at in range(rank))
    return on_axes(result, axes) if keepdim else result


def contraction(a: Tensor, of_a: Labels, b: Tensor, of_b: Labels, result: Labels) -> Tensor:
    """The sum of products over the labels that the result lacks. An axis of size 1 broadcasts."""
    extents: dict[Any, geometry.Extent] = {}
    for label, extent in zip(of_a + of_b, a.node.axes + b.node.axes, strict=True):
        if extents.get(label, 1) == 1:
            extents[label] = extent
    summed = [label for label in extents if label not in result]

    def fitted(x: Tensor, labels: Labels) -> tuple[Tensor, Labels]:
        """With every summed axis at full length, and none that only broadcasts."""
        own = dict(zip(labels, x.node.axes, strict=True))
        kept = {k: n for k, n in own.items() if n != 1 or extents[k] == 1 or k in summed}
        kept = dict.fromkeys((label for label in summed if label not in own), 1) | kept
        full = tuple(extents[label] if n == 1 else n for label, n in kept.items())
        return spread(on_axes(x, tuple(kept.values())), full), tuple(kept)

    (a, of_a), (b, of_b) = fitted(a, of_a), fitted(b, of_b)
    return apply("contract", a, b, labels=(of_a, of_b, result))
