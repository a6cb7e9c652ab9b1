"""Arithmetic, comparisons and activations."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from .... import reference as formulas
from ....reference import (
    Tensor,
    clip,
    erf,
    exp,
    expm1,
    floor,
    log,
    maximum,
    minimum,
    quotient,
    rint,
    rsqrt,
    sqrt,
    where,
)
from ....reference.tensor import Operand, tensor
from ..program import TensorType
from .library import library
from .table import lowers


def _unary(function: Callable[[Any], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x)


def _binary(function: Callable[[Any, Any], Tensor]) -> Callable[[Operand, Operand], Tensor]:
    return lambda x, other: function(x, other)


def _logical(function: Callable[[Any, Any], Tensor]) -> Callable[[Operand, Operand], Tensor]:
    return lambda x, other: function(tensor(x) != 0, tensor(other) != 0)


def _on_integers(x: Any, other: Any = True) -> str | None:
    bits = any(getattr(each, "dtype", "bool") != "bool" for each in (x, other))
    return "works on the bits of integers, which no formula here does" if bits else None


for _name in ("sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "erf"):
    lowers(_name)(_unary(getattr(formulas, _name)))
for _name in ("sign", "floor"):
    lowers(_name)(_unary(getattr(formulas, _name)))
for _name in ("relu", "sigmoid", "tanh", "silu", "mish", "hardswish"):
    lowers(_name)(_unary(partial(library, _name)))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "mul"):
    lowers(_name)(_binary(getattr(operator, _name)))
for _name, _function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.ne)):
    lowers(f"logical_{_name}")(_logical(_function))
    lowers(f"bitwise_{_name}", refuses=_on_integers)(_logical(_function))

lowers("logical_not")(lambda x: x == 0)
lowers("bitwise_not", refuses=_on_integers)(lambda x: ~x)
lowers("isnan")(lambda x: x != x)
lowers("isinf")(lambda x: abs(x) == math.inf)
lowers("neg")(lambda x: -x)
lowers("abs")(lambda x: abs(x))
lowers("sgn")(lambda x: formulas.sign(x))
lowers("ceil")(lambda x: -floor(-x))
lowers("reciprocal")(lambda x: 1 / x)
lowers("exp2")(lambda x: 2.0**x)
lowers("log2")(lambda x: log(x) / math.log(2))
lowers("log10")(lambda x: log(x) / math.log(10))
lowers("tan")(lambda x: formulas.sin(x) / formulas.cos(x))
lowers("sinh")(lambda x: (expm1(x) - expm1(-x)) / 2)
lowers("cosh")(lambda x: (exp(x) + exp(-x)) / 2)
lowers("asinh")(lambda x: where(x < 0, -1.0, 1.0) * _asinh(where(x < 0, -x, x)))
lowers("acosh")(lambda x: log(x + sqrt(x * x - 1)))
lowers("atanh")(lambda x: (formulas.log1p(x) - formulas.log1p(-x)) / 2)
lowers("hypot")(lambda x, other: sqrt(x * x + other * other))
lowers("fmax")(lambda x, other: _past_nans(maximum, x, other))
lowers("fmin")(lambda x, other: _past_nans(minimum, x, other))
lowers("erfc")(lambda x: 1 - erf(x))
lowers("maximum")(_binary(maximum))
lowers("minimum")(_binary(minimum))
lowers("remainder")(_binary(lambda x, other: tensor(x) % other))
lowers("floor_divide")(_binary(operator.floordiv))
lowers("where")(lambda condition, x, other: where(condition, x, other))
lowers("masked_fill")(lambda x, mask, value: where(mask, value, x))


def _asinh(size: Tensor) -> Tensor:
    return log(size + sqrt(size * size + 1))


def _past_nans(pick: Callable[[Tensor, Tensor], Tensor], x: Tensor, other: Tensor) -> Tensor:
    return where(x != x, other, where(other != other, x, pick(x, other)))


def scaled(x: Any, factor: float) -> Any:
    """A factor of 1 is no step, and so costs no rounding."""
    return x if factor == 1 else x * factor


lowers("add")(lambda x, other, alpha=1: x + scaled(other, alpha))
lowers("sub")(lambda x, other, alpha=1: x - scaled(other, alpha))
lowers("rsub")(lambda x, other, alpha=1: other - scaled(x, alpha))


@lowers("trunc")
def truncated(x: Tensor) -> Tensor:
    return where(x < 0, -floor(-x), floor(x))


@lowers("round")
def _round(x: Tensor, decimals: int = 0) -> Tensor:
    return rint(x * 10.0**decimals) / 10.0**decimals if decimals else rint(x)


@lowers("div")
def _div(x: Tensor, other: Operand, result: TensorType, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return quotient(x, other)
    if rounding_mode == "floor":
        return x // other
    if result.floating:
        return truncated(quotient(x, other))
    return where(x * other < 0, -(-x // other), x // other)


@lowers("fmod")
def _fmod(x: Tensor, other: Operand, result: TensorType) -> Tensor:
    return x - _div(x, other, result, "trunc") * other


@lowers("pow")
def _pow(x: Any, exponent: Any) -> Tensor:
    """PyTorch computes these powers by products and roots, as any kernel would."""
    special: dict[float, Callable[[], Tensor]] = {
        1: lambda: x,
        2: lambda: x * x,
        3: lambda: x * x * x,
        0.5: lambda: sqrt(x),
        -0.5: lambda: rsqrt(x),
        -1: lambda: 1 / x,
    }
    if not isinstance(exponent, Tensor) and exponent in special:
        return special[exponent]()
    power: Tensor = tensor(x) ** exponent
    return power


@lowers("clamp", "clamp_min", "clamp_max")
def _clamp(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


lowers("hardtanh")(lambda x, min_val, max_val: clip(x, min_val, max_val))
lowers("leaky_relu")(
    lambda x, negative_slope: library("leaky_relu", x, negative_slope=negative_slope)
)
lowers("rrelu", refuses=lambda training: "draws random numbers" if training else None)(
    lambda x, lower, upper: library("leaky_relu", x, negative_slope=(lower + upper) / 2)
)
lowers("gelu")(lambda x, approximate: library("gelu", x, approximate=approximate))
lowers("hardsigmoid")(lambda x: clip(x / 6 + 0.5, 0, 1))
lowers("softplus")(
    lambda x, beta, threshold: library("softplus", x, beta=beta, threshold=threshold)
)
lowers("log_sigmoid")(lambda x: -library("softplus", -x, beta=1.0, threshold=math.inf))


@lowers("elu")
def _elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    inner = x if input_scale == 1 else where(x > 0, x, x * input_scale)
    out: Tensor = scaled(library("elu", inner, alpha=alpha), scale)
    return out


lowers("celu")(lambda x, alpha: _elu(x, alpha, 1, 1 / alpha))
