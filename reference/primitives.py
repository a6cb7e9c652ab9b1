"""The table of primitives: every step that a formula can take.

To add one, give it an entry here, a rule in scalar/ and a rule in dense/. A derivative is written
in primitives, from the gradient `g`, the result `out` and the operands.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from . import derivatives as rules
from . import shapes
from .graph import PRIMITIVES, DtypeRule, Primitive
from .scalar import bounded, elementwise, leaves, structure, sums
from .scalar.elementwise import each
from .tensor import apply, on_axes, spread

Rule = Callable[..., Any]

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _step(
    name: str,
    scalar: Rule,
    costs: str,
    *derivatives: Rule | None,
    dtype: DtypeRule = "real",
    **traits: Any,
) -> Primitive:
    """An elementwise primitive, whose operands broadcast."""
    charged = tuple(costs.split())
    return Primitive(name, shapes.elementwise, dtype, scalar, derivatives, charged, True, **traits)


def _view(name: str, shape: Rule, scalar: Rule, *derivatives: Rule | None) -> Primitive:
    """A primitive that rearranges its first operand's elements."""
    return Primitive(name, shape, "first", scalar, derivatives, selects=True)


def _sum(name: str, shape: Rule, scalar: Rule, *derivatives: Rule | None) -> Primitive:
    return Primitive(name, shape, "common", scalar, derivatives, sums=True)


def _leaf(name: str, scalar: Rule, fixed: bool = False) -> Primitive:
    return Primitive(name, shapes.given, "given", scalar, (), elementwise=fixed)


same = rules.unchanged

# fmt: off
_TABLE = (
    _leaf("input", leaves.input_),
    _leaf("attribute", leaves.attribute, fixed=True),
    _leaf("number", leaves.number, fixed=True),
    _leaf("numbers", leaves.numbers),
    _leaf("absent", leaves.absent, fixed=True),

    # Arithmetic.
    _step("negate", elementwise.negate, "", lambda g, out, x: -g, dtype="common", selects=True),
    _step("add", elementwise.add, "add", same, same, dtype="common", selects=True, sums=True),
    _step("multiply", each(bounded.multiply), "multiply",
          lambda g, out, a, b: g * b, lambda g, out, a, b: g * a, dtype="common"),
    _step("divide", each(bounded.divide), "divide",
          lambda g, out, a, b: g / b, lambda g, out, a, b: -(g * out) / b),
    _step("power", each(bounded.power), "pow argument pow_exponent",
          rules.of_base, lambda g, out, x, y: g * out * apply("log", x)),
    _step("difference", elementwise.difference, "add", same, lambda g, out, a, b: -g, sums=True),
    _step("quotient", each(bounded.quotient), "divide",
          lambda g, out, a, b: g / b, lambda g, out, a, b: -(g * out) / b),
    _step("normalised", each(bounded.normalised), "divide",
          lambda g, out, a, b: apply("normalised", g, b),
          lambda g, out, a, b: apply("normalised", -(g * out), b)),
    _step("floor_divide", each(bounded.floor_divide), "", None, None, dtype="common"),

    # Functions.
    _step("sqrt", each(bounded.sqrt), "sqrt", lambda g, out, x: g / (2 * out)),
    _step("rsqrt", each(bounded.rsqrt), "sqrt", lambda g, out, x: -0.5 * g * (out / x)),
    _step("exp", each(bounded.exp), "exp argument", lambda g, out, x: g * out),
    _step("expm1", each(bounded.expm1), "exp argument", lambda g, out, x: g * (out + 1)),
    _step("log", each(bounded.log), "log log_floor", lambda g, out, x: g / x),
    _step("log1p", each(bounded.log1p), "log log_floor", lambda g, out, x: g / (1 + x)),
    _step("sin", each(bounded.sin), "sin angle sin_floor", lambda g, out, x: g * apply("cos", x)),
    _step("cos", each(bounded.cos), "sin angle sin_floor", lambda g, out, x: -g * apply("sin", x)),
    _step("tanh", each(bounded.tanh), "tanh", lambda g, out, x: g * (1 - out * out)),
    _step("erf", each(bounded.erf), "erf",
          lambda g, out, x: g * _ERF_SLOPE * apply("exp", -(x * x))),
    _step("sigmoid", each(bounded.sigmoid), "softplus", lambda g, out, z: g * out * (1 - out)),
    _step("softplus", elementwise.softplus, "softplus", lambda g, out, z: g * apply("sigmoid", z)),

    # Selection and logic, which round nothing.
    _step("abs", each(bounded.absolute), "", rules.of_abs, dtype="common"),
    _step("sign", each(bounded.sign), "", None, dtype="common"),
    _step("maximum", each(bounded.largest), "", lambda g, out, a, b: rules.of_larger(g, a, b),
          lambda g, out, a, b: rules.of_larger(g, b, a), dtype="common"),
    _step("clip", each(bounded.clip), "", *rules.OF_CLIP, dtype="common"),
    _step("where", elementwise.where, "", *rules.OF_WHERE, dtype="common", selects=True, data=1),
    _step("less", elementwise.comparison(operator.lt), "", None, None, dtype="boolean"),
    _step("less_equal", elementwise.comparison(operator.le), "", None, None, dtype="boolean"),
    _step("equal", elementwise.comparison(operator.eq), "", None, None, dtype="boolean"),
    _step("not", each(bounded.negation), "", None, dtype="boolean"),
    _step("and", each(bounded.conjunction), "", None, None, dtype="boolean"),

    # Rounding: `round_to` is what a kernel may do, and the others are what it must.
    _step("floor", each(bounded.floor), "", None),
    _step("rint", each(bounded.rint), "", None),
    _step("cast", elementwise.cast, "", same, dtype="given"),
    _step("round_to", elementwise.round_to, "", rules.of_round_to, dtype="given", selects=True),

    # Steps that change no value, and say how it is differentiated or judged.
    _step("retype", elementwise.first, "", same, dtype="given", selects=True),
    _step("detach", elementwise.first, "", None, same, dtype="first"),
    _step("gate", elementwise.gate, "", same, None, dtype="first", selects=True),
    _step("mark", elementwise.mark, "", same, None, dtype="first", selects=True),
    _step("inherit", elementwise.inherit, "", same, None, dtype="first"),
    _step("tolerating", elementwise.tolerating, "", *rules.OF_TOLERATING, dtype="first"),
    Primitive("with_gradient", shapes.like_first, "first", elementwise.first,
              (None, lambda g, out, *_, rule: rule(g, out))),
    Primitive("tied", shapes.like_first, "first", elementwise.first, (None, None)),

    # Rearrangement.
    _view("reshape", shapes.given, structure.reshape,
          lambda g, out, x, axes: on_axes(g, x.node.axes)),
    _view("broadcast", shapes.given, structure.broadcast, same),
    _view("transpose", shapes.transposed, structure.transpose, rules.of_transpose),
    _view("slice", shapes.sliced, structure.slice_,
          lambda g, out, x, picks: apply(
              "unslice", g, rules.absent(), picks=picks, axes=x.node.axes)),
    _view("unslice", shapes.given, structure.unslice,
          lambda g, out, x, _, picks, axes: apply("slice", g, picks=picks), None),
    _view("windows", shapes.windowed, structure.windows,
          lambda g, out, x, **window: apply("fold", g, axes=x.node.axes, **window)),
    _view("gather", shapes.gathered, structure.gather,
          lambda g, out, x, index, axis: apply("scatter", g, index, axis=axis, axes=x.node.axes),
          None),
    Primitive("concatenate", shapes.concatenated, "common", structure.concatenate,
              rules.OF_CONCATENATE, selects=True),
    Primitive("argsort", shapes.sorted_, "given", structure.argsort, (None,)),
    Primitive("per_row", shapes.given, "given", structure.per_row, (None,)),

    # Reductions.
    _sum("sum", shapes.reduced, sums.sum_, lambda g, out, x, **_: spread(g, x.node.axes)),
    _sum("cumsum", shapes.scanned, sums.cumsum, rules.of_cumsum),
    _sum("contract", shapes.contracted, sums.contract, *rules.OF_CONTRACT),
    _sum("fold", shapes.given, sums.fold,
         lambda g, out, x, axes, **window: apply("windows", g, **window)),
    Primitive("scatter", shapes.given, "first", sums.scatter,
              (lambda g, out, x, index, axis, axes: apply("gather", g, index, axis=axis), None),
              sums=True),
    _sum("max", shapes.reduced, sums.max_, rules.of_max),
    Primitive("ties", shapes.like_first, "first", sums.ties, (None,)),
)
# fmt: on

PRIMITIVES.update((primitive.name, primitive) for primitive in _TABLE)
