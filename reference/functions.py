"""The elementwise functions that formulas are made of, and those that say how a value is judged."""

from collections.abc import Callable

from ..spec.dtypes import FORMATS, INTEGERS, STORAGE, Format
from . import marks
from .graph import BOOLEAN, BUILDER, INTEGER
from .tensor import Operand, Tensor, apply, leaf, spread, tensor


def sqrt(x: Operand) -> Tensor:
    return apply("sqrt", x)


def rsqrt(x: Operand) -> Tensor:
    return apply("rsqrt", x)


def exp(x: Operand) -> Tensor:
    return apply("exp", x)


def expm1(x: Operand) -> Tensor:
    return apply("expm1", x)


def log(x: Operand) -> Tensor:
    return apply("log", x)


def log1p(x: Operand) -> Tensor:
    return apply("log1p", x)


def sin(x: Operand) -> Tensor:
    return apply("sin", x)


def cos(x: Operand) -> Tensor:
    return apply("cos", x)


def tanh(x: Operand) -> Tensor:
    return apply("tanh", x)


def erf(x: Operand) -> Tensor:
    return apply("erf", x)


def sigmoid(z: Operand) -> Tensor:
    """1 / (1 + exp(-z)), to an absolute accuracy."""
    return apply("sigmoid", z)


def softplus(z: Operand) -> Tensor:
    """log(1 + exp z), to an absolute accuracy. Where exp z overflows, the range is not ordinary."""
    return apply("softplus", z)


def sign(x: Operand) -> Tensor:
    return apply("sign", x)


def floor(x: Operand) -> Tensor:
    return apply("floor", x)


def rint(x: Operand) -> Tensor:
    """The nearest whole number, ties to even."""
    return apply("rint", x)


def maximum(a: Operand, b: Operand) -> Tensor:
    """The larger of each pair, or NaN if either is. A tie shares the gradient."""
    return apply("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    return -maximum(-a, -b)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    """min(max(x, low), high). At either bound, x gets no gradient."""
    return apply("clip", x, low, high)


def difference(a: Tensor, b: Tensor) -> Tensor:
    """a - b as one IEEE subtraction that every kernel makes: exact if the dtype holds it exactly.

    So its ties are real ties, inf - inf is NaN, and it is judged only if it is normal or zero.
    """
    return apply("difference", a, b)


def quotient(a: Operand, b: Operand) -> Tensor:
    """a / b as one division, which is exact if b is a power of two. So its ties are real ties."""
    return apply("quotient", a, b)


def normalised(x: Operand, total: Tensor) -> Tensor:
    """x / total, where a kernel's total is at least 1 however inexact, as a softmax's is.

    So large 16-bit scores, which leave the total uncertain, still give a finite result.
    """
    return apply("normalised", x, total)


def cast(x: Operand, dtype: str, saturate: bool = False) -> Tensor:
    """x rounded to a dtype, ties to even. Out of range it is unjudged, or else it saturates."""
    if dtype == "bool":
        return tensor(x) != 0
    if dtype not in STORAGE and dtype not in INTEGERS:
        raise ValueError(f"no dtype is called {dtype!r}; use one of {[*STORAGE, *INTEGERS]}")
    own = INTEGER if dtype in INTEGERS else dtype if dtype in FORMATS else None
    result = apply("cast", x, dtype=own, to=dtype, saturate=saturate)
    result.node.live &= own != INTEGER
    return result


def round_to(x: Operand, dtype: str) -> Tensor:
    """x, which a kernel may store in this floating-point dtype. In float16 it may overflow."""
    x, format = tensor(x), _format(dtype)
    own = FORMATS.get(x.node.dtype or "", BUILDER.get().format)
    rounds = x.node.dtype == INTEGER or format.bits < own.bits
    if not rounds and dtype != "float16":
        return x
    return apply("round_to", x, dtype=dtype, rounds=rounds)


def promote(x: Operand, dtype: str) -> Tensor:
    """x, such that steps on it alone must keep at least the precision of this dtype."""
    node = tensor(x).node
    own = FORMATS.get(node.dtype or "", BUILDER.get().format)
    wider = max(_format(dtype), own, key=lambda format: format.bits).name
    if not node.operands and node.fixed:
        return leaf(node.primitive.name, wider, **node.params)
    rounds = node.dtype not in (*FORMATS, None, BOOLEAN)
    return apply("round_to" if rounds else "retype", Tensor(node), dtype=wider, rounds=rounds)


def _format(dtype: str) -> Format:
    if dtype not in FORMATS:
        raise ValueError(f"{dtype!r} is not one of {', '.join(FORMATS)}")
    return FORMATS[dtype]


def constant(x: Tensor, gradient_to: Tensor | None = None) -> Tensor:
    """x's values with no gradient, or with the gradient passed unchanged to another tensor."""
    return apply("detach", x, 0.0 if gradient_to is None else gradient_to)


def with_gradient(out: Tensor, x: Tensor, rule: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """out, a function of x alone, for which `rule(out_grad, out)` gives the gradient of x."""
    return apply("with_gradient", out, x, rule=rule)


def cite(clause: str, x: Tensor, where: Operand = 1) -> Tensor:
    """x, with the elements where a condition may hold, and all they go into, under a clause."""
    return apply("mark", x, where, bit=BUILDER.get().bit(clause))


def unjudged(x: Tensor, where: Operand) -> Tensor:
    """x, with the elements where a condition may hold, and all they go into, left open."""
    return apply("mark", x, where, bit=marks.UNJUDGED)


def unspecified(condition: Operand) -> None:
    """Leave the whole call unjudged if the condition may hold anywhere."""
    BUILDER.get().open_if.append(tensor(condition).node)


def tolerating(clause: str, x: Tensor, form: Tensor) -> Tensor:
    """x, which below a robust clause may be as inexact as another form of the same value."""
    if clause not in (tolerated := BUILDER.get().tolerated):
        tolerated.append(clause)
    return apply("tolerating", x, spread(form, x.node.axes), clause=clause)
