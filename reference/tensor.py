"""The tensor that formulas are written over. It carries error bounds, and a tape for gradients."""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import count, repeat
from typing import Any, Union

from . import axes as geometry
from . import bounded, grid, views
from .arithmetic import CURRENT, KINK
from .axes import Axes
from .bounded import ZERO, Number
from .grid import ABSENT, Grid

Operand = Union["Tensor", float]
Pullback = Callable[["Tensor"], "Tensor"]
_Back = Callable[["Tensor", "Tensor"], "Tensor"]
Over = int | Sequence[int] | None

_serials = count()


class Tensor:
    """Works like a NumPy array: arithmetic, comparisons, `@`, broadcasting, basic indexing.

    A real attribute is a 0-d tensor that is `fixed`: it may also be tested with `if` and `float`.
    """

    __slots__ = ("additions", "fixed", "grid", "live", "parents", "serial")
    __array_ufunc__ = None

    def __init__(
        self,
        values: Grid,
        parents: Sequence[tuple["Tensor", Pullback]] = (),
        *,
        live: bool = False,
        fixed: bool = False,
        additions: list[Number] | None = None,
    ) -> None:
        self.grid = values
        self.additions = additions  # Of a sum: see bounded.started.
        self.fixed = fixed
        self.parents = [edge for edge in parents if edge[0].live]
        self.live: bool = live or bool(self.parents)
        self.serial = next(_serials)

    @property
    def shape(self) -> tuple[int, ...]:
        return geometry.lengths(self.grid.axes)

    @property
    def ndim(self) -> int:
        return len(self.grid.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, stored={[value for value, _ in self.grid.data[:8]]})"

    def __float__(self) -> float:
        if not self.fixed:
            raise TypeError(
                "a tensor cannot become a Python number or truth value, which would lose its error "
                "bound; use where, maximum, exp and the like from opconform.reference"
            )
        return float(self.grid.data[0][0])

    def __bool__(self) -> bool:
        return bool(float(self))

    def __neg__(self) -> "Tensor":
        result = step(bounded.negate, (self,), (), lambda g, _: -g, new=False)
        result.additions = self.additions
        return result

    def __abs__(self) -> "Tensor":
        def back(g: Tensor, _: Tensor) -> Tensor:
            return where(self > 0, g, where(self < 0, -g, absent()))

        return step(bounded.absolute, (self,), (), back, new=False)

    def __add__(self, other: Operand) -> "Tensor":
        other = tensor(other)
        result = step(bounded.add, (self, other), ("add",), lambda g, _: g, lambda g, _: g)
        for total, start in ((self, other), (other, self)):
            if total.additions:
                grids = [result.grid, Grid(total.grid.axes, total.additions), start.grid]
                result.grid = grid.elementwise(bounded.started, grids, new=False)
        return result

    def __sub__(self, other: Operand) -> "Tensor":
        return self + -other

    def __rsub__(self, other: Operand) -> "Tensor":
        return -self + other

    def __mul__(self, other: Operand) -> "Tensor":
        backs = (lambda g, _: g * other, lambda g, _: g * self)
        return step(bounded.multiply, (self, other), ("multiply",), *backs)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "Tensor":
        backs = (lambda g, _: g / other, lambda g, out: -(g * out) / other)
        return step(bounded.divide, (self, other), ("divide",), *backs)

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return tensor(other) / self

    def __pow__(self, other: Operand) -> "Tensor":
        def by_exponent(g: Tensor, out: Tensor) -> Tensor:
            return g * out * step(bounded.log, (self,), ("log",))

        backs = (lambda g, _: g * other * self ** (other - 1), by_exponent)
        return step(bounded.power, (self, other), ("pow", "argument"), *backs)

    def __rpow__(self, other: Operand) -> "Tensor":
        return tensor(other) ** self

    def __matmul__(self, other: "Tensor") -> "Tensor":
        if other.ndim == 1:
            return dot(self, other)
        if self.ndim == 1:
            return dot(self[:, None], other, axis=-2)
        if self.shape[-1] != other.shape[-2]:
            raise ValueError(f"cannot multiply shapes {list(self.shape)} and {list(other.shape)}")
        return dot(self[..., None], other[..., None, :, :], axis=-2)

    def __lt__(self, other: Operand) -> "Tensor":
        return _compare(operator.lt, self, other)

    def __le__(self, other: Operand) -> "Tensor":
        return _compare(operator.le, self, other)

    def __gt__(self, other: Operand) -> "Tensor":
        return _compare(operator.gt, self, other)

    def __ge__(self, other: Operand) -> "Tensor":
        return _compare(operator.ge, self, other)

    def __eq__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return _compare(operator.eq, self, other)

    def __ne__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return _compare(operator.ne, self, other)

    def __invert__(self) -> "Tensor":
        return step(lambda a: (float(not a[0]), a[1]), (self,), (), new=False)

    def __and__(self, other: "Tensor") -> "Tensor":
        def both(a: Number, b: Number) -> Number:
            return ZERO if ZERO in (a, b) else (float(bool(a[0] and b[0])), max(a[1], b[1]))

        return step(both, (self, other), (), new=False)

    def __or__(self, other: "Tensor") -> "Tensor":
        return ~(~self & ~other)

    def __getitem__(self, key: Any) -> "Tensor":
        return self._view(*views.indexed(self.grid.axes, key))

    def reshape(self, *shape: Any) -> "Tensor":
        axes = views.reshaped(self.grid.axes, views.listed(shape))
        return self._renamed(axes)

    def transpose(self, *order: Any) -> "Tensor":
        """Permute the axes; by default, reverse them."""
        return self._view(*views.transposed(self.grid.axes, views.listed(order)))

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def sum(self, axis: Over = None, keepdim: bool = False, *, roundings: float = 1) -> "Tensor":
        """A sum in any order. `roundings` is what each term may cost, if more than one addition."""
        return self._summed(axis, keepdim, roundings, zeros=False)

    def mean(self, axis: Over = None, keepdim: bool = False) -> "Tensor":
        # A running mean rounds at every element, zeros included.
        terms = math.prod(self.shape[at] for at in views.chosen(self.ndim, axis))
        return self._summed(axis, keepdim, 1, zeros=True) / terms

    def max(self, axis: Over = None, keepdim: bool = False) -> "Tensor":
        """The largest element, or NaN if there is one. Elements that tie share the gradient."""
        over = views.chosen(self.ndim, axis)
        values = self.grid
        axes, groups, counts = grid.grouped(values, over)
        groups = [[at for at, n in zip(g, counts or repeat(1), strict=False) if n] for g in groups]
        counts = counts and [n for n in counts if n]
        tops = [bounded.largest(*(values.data[at] for at in group)) for group in groups]

        def back(g: Tensor) -> Tensor:
            shares, kinks = [ZERO] * len(values.data), [False] * len(values.data)
            for group, top in zip(groups, tops, strict=True):
                floor = max(((v - e) for v, e in (values.data[at] for at in group)), default=0.0)
                rivals = [
                    (at, n)
                    for at, n in zip(group, counts or repeat(1), strict=False)
                    if not sum(values.data[at]) < floor
                ]
                ties = sum(n for _, n in rivals)
                certain = ties == 1 or all(values.data[at] == (top[0], 0) for at, _ in rivals)
                for at, _ in rivals:
                    shares[at] = CURRENT.get().literal(ties) if certain else bounded.UNKNOWN
                    kinks[at] = ties > 1
            divisor = Tensor(Grid(values.axes, shares).marked(CURRENT.get().bit(KINK), kinks))
            flowing = Tensor(Grid(values.axes, [(float(s != ZERO), 0.0) for s in shares]))
            return where(flowing, g / divisor, absent())

        top = Tensor(Grid(axes, tops, grid.group_marks(values, groups)), [(self, back)])
        return top._kept(over, keepdim)

    def min(self, axis: Over = None, keepdim: bool = False) -> "Tensor":
        return -(-self).max(axis, keepdim)

    def _summed(self, axis: Over, keepdim: bool, roundings: float, zeros: bool) -> "Tensor":
        over = views.chosen(self.ndim, axis)
        axes, groups, counts = grid.grouped(self.grid, over)
        values, additions = grid.summed(self.grid, axes, groups, repeat(counts), roundings, zeros)
        edge: tuple[Tensor, Pullback] = (self, lambda g: Tensor(g.grid.spread(self.grid.axes)))
        return Tensor(values, [edge], additions=additions)._kept(over, keepdim)

    def _kept(self, over: tuple[int, ...], keepdim: bool) -> "Tensor":
        axes = self.grid.axes
        return self._renamed(tuple(x for at, x in enumerate(axes) if keepdim or at not in over))

    def _renamed(self, axes: Axes) -> "Tensor":
        values = Grid(axes, self.grid.data, self.grid.marks)
        return Tensor(
            values, [(self, lambda g: g._renamed(self.grid.axes))], additions=self.additions
        )

    def _view(self, axes: Axes, index: list[int]) -> "Tensor":
        if index == list(range(len(self.grid.data))):
            return self._renamed(axes)

        def back(g: Tensor) -> Tensor:
            inverse = [-1] * len(self.grid.data)
            for at, source in enumerate(index):
                inverse[source] = at
            return Tensor(g.grid.gathered(self.grid.axes, inverse))

        return Tensor(self.grid.gathered(axes, index), [(self, back)])


def tensor(operand: Operand) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    if not isinstance(operand, int | float):
        raise TypeError(f"expected a tensor or a number, but got {type(operand).__name__}")
    return Tensor(Grid((), [CURRENT.get().literal(operand)]), fixed=True)


def absent() -> Tensor:
    return Tensor(Grid((), [ABSENT]), fixed=True)


def summed_to(gradient: Tensor, target: Tensor) -> Tensor:
    """Sum a gradient over the axes along which `target` was broadcast."""
    axes = target.grid.axes
    if gradient.grid.axes == axes:
        return gradient
    gradient = Tensor(gradient.grid.spread(geometry.broadcast(gradient.grid.axes, axes)))
    padded = (1,) * (gradient.ndim - len(axes)) + axes
    over = [at for at, axis in enumerate(gradient.grid.axes) if axis != padded[at]]
    return gradient.sum(over, keepdim=True)._renamed(axes)


def step(
    rule: Callable[..., Number],
    operands: Sequence[Operand],
    costs: Sequence[str],
    *backs: _Back,
    new: bool = True,
) -> Tensor:
    """One elementwise step. Each of `backs` takes (gradient, result) to one operand's gradient."""
    tensors = [tensor(operand) for operand in operands]
    rates = CURRENT.get().rates
    fixed = all(each.fixed for each in tensors)
    if fixed and costs in (("add",), ("multiply",), ("divide",)):
        costs = ("constant",)  # Such as 1/p: worked out on the host, and rounded once.
    values = grid.elementwise(
        rule, [each.grid for each in tensors], *(rates[c] for c in costs), new=new and not fixed
    )

    def pullback(source: Tensor, back: _Back) -> Pullback:
        def pull(g: Tensor) -> Tensor:
            flow = back(g, Tensor(values)).grid
            data = [a if a is ABSENT else b for a, b in zip(g.grid.data, flow.data, strict=True)]
            return summed_to(Tensor(Grid(flow.axes, data, flow.marks)), source)

        return pull

    pairs = zip(tensors, backs, strict=False)
    edges = [(each, pullback(each, back)) for each, back in pairs if each.live]
    return Tensor(values, edges, fixed=fixed)


def _compare(holds: Callable[[Any, Any], bool], a: Tensor, other: Operand) -> Tensor:
    """1 or 0, with error 1 where rounding could decide either way. A tie is a kink."""
    b = tensor(other)
    left, right = grid.aligned([a.grid, b.grid])
    pairs = list(zip(left.data, right.data, strict=True))
    data = [
        (float(holds(x[0], y[0])), 1.0 if (x[1] or y[1]) and bounded.overlap(x, y) else 0.0)
        for x, y in pairs
    ]
    values = Grid(left.axes, data, grid.union([left.marks, right.marks]))
    if (a.live or b.live) and not CURRENT.get().written:
        ties = (x[0] == y[0] or doubt for (x, y), (_, doubt) in zip(pairs, data, strict=True))
        values = values.marked(CURRENT.get().bit(KINK), ties)
    return Tensor(values, fixed=a.fixed and b.fixed)


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """a where the condition holds, else b. Where rounding could decide it, either is right."""
    test, first, second = tensor(condition), tensor(a), tensor(b)
    flags, left, right = grid.aligned([test.grid, first.grid, second.grid])
    marks = None
    if flags.marks or left.marks or right.marks:
        # A value does not jump at a tie; only its gradient does.
        arithmetic = CURRENT.get()
        keep = -1 if arithmetic.differentiating else ~arithmetic.bit(KINK)
        columns = (each.marks or repeat(0) for each in (flags, left, right))
        marks = [
            own & keep | (x | y if doubt else x if flag else y)
            for (flag, doubt), own, x, y in zip(flags.data, *columns, strict=False)
        ]
    data = list(map(bounded.choose, flags.data, left.data, right.data))
    edges: list[tuple[Tensor, Pullback]] = [
        (first, lambda g: summed_to(where(test, g, absent()), first)),
        (second, lambda g: summed_to(where(test, absent(), g), second)),
    ]
    fixed = test.fixed and first.fixed and second.fixed
    return Tensor(Grid(flags.axes, data, marks), edges, fixed=fixed)


def dot(a: Tensor, b: Tensor, axis: Over = -1, keepdim: bool = False) -> Tensor:
    """The sum of a·b along an axis, with broadcasting.

    No kernel rescales a dot product, so a case is judged only if the dtype holds its terms.
    """

    def terms(x: Tensor, y: Tensor) -> Grid:
        arithmetic = CURRENT.get()
        values = grid.elementwise(bounded.multiply, [x.grid, y.grid], arithmetic.rates["multiply"])
        if not arithmetic.ordinary:
            pairs = zip(values.data, geometry.counts(values.axes) or repeat(1), strict=False)
            reach = sum(abs(v) * n for (v, _), n in pairs if abs(v) < math.inf)
            fits = reach <= arithmetic.accumulator.largest
            arithmetic.representable &= fits and all(map(arithmetic.holds, values.data))
        return values

    edges: list[tuple[Tensor, Pullback]] = [
        (a, lambda g: summed_to(Tensor(terms(g, b)), a)),
        (b, lambda g: summed_to(Tensor(terms(g, a)), b)),
    ]
    return Tensor(terms(a, b), edges).sum(axis, keepdim)
