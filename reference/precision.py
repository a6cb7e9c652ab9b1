"""The precision model: what a correct kernel may lose at each step.

docs/bounds.md gives the reason for each figure here. No check knows any of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from ..spec.dtypes import FORMATS, Format
from .graph import BOOLEAN, INTEGER

# What each step may lose, in units of u times its result.
ALLOWANCES = {
    "add": 1,
    "multiply": 1,
    "divide": 5,
    "sqrt": 4,
    "pow": 8,
    "exp": 6,
    "log": 6,
    "sin": 8,
    "tanh": 10,
    "erf": 32,
    "softplus": 4,  # Absolute, times 1 + |z|. The sigmoid's too.
    "argument": 2,  # For each unit of |x| in exp(x), and of |y ln x| in x**y.
}

# The errors of CUDA's approximate functions, where they exceed those above. Floors are absolute.
# __powf(x, y) is exp2(y · __log2f(x)), so it loses the logarithm's floor for each unit of |y|.
FAST_MATH = {
    "log_floor": 2.0**-21.41,
    "pow_exponent": 2.0**-21.41,
    "sin_floor": 2.0**-21.19,
    "tanh": 2.0**-11,
}

# The dtypes to which a plug-in may declare that it rounds everything, the more precise first.
NARROWINGS = ("float16", "bfloat16")

# Hopper keeps 13 bits after the point as it adds fp8 products, and cuts off the rest.
FP8_SUM_ERROR = 2.0**-13

# What that typically loses for each term: the errors measured on an H100 with fast accumulation,
# at depths of 1,024 and 8,192, are 0.5 to 1.1 times what this gives. Without, the matrix unit hands
# its sum on after each FP8_BLOCK terms.
FP8_SUM_NOISE = 2.0**-16
FP8_BLOCK = 128

# TF32 keeps 10 bits after the point, and hardware may cut the rest off without rounding.
TF32_ERROR = 2.0**-10

# A result fails beyond this many times its derived bound. There is no other slack.
SLACK = 2

# At level robust, a sum of any length is held to the bound of this many terms.
ROBUST_TERMS = 1000

# A 16-bit sum of this many terms, which is past a matrix unit's smallest tile, may be split. Its
# partial sums may then be stored this many times over.
SPLIT_TERMS = 17
SPLIT_ROUNDINGS = 2

# If no input is larger, a float16 kernel owes float32's range for its intermediates.
FLOAT16_INPUT_LIMIT = 1024.0

# A softmax's total that is more uncertain than this factor may overflow or vanish in a kernel.
TOTAL_UNCERTAINTY = 4096.0

# The root mean square of one rounding's relative error, in units of u.
ROUNDING_RMS = 0.42

_SINGLE = FORMATS["float32"]
_OWN_ROUNDOFF = FORMATS["float64"].roundoff
_RATIONAL = (("add",), ("multiply",), ("divide",))


@dataclass(frozen=True)
class Precision:
    """The model for the steps whose tensors are stored in `format`.

    `declared` is the plug-in's PRECISION, and `strict` the robust clauses that are held to.
    `within_limit` says that no input exceeds FLOAT16_INPUT_LIMIT. Steps on integers and truth
    values are `exact`.
    """

    format: Format
    declared: frozenset[str] = frozenset()
    strict: frozenset[str] = frozenset()
    within_limit: bool = True
    exact: bool = False

    def of(self, dtype: str | None) -> "Precision":
        """The model for a node of this dtype."""
        if (found := self._by_dtype.get(dtype)) is None:
            format = FORMATS.get(dtype or "", self.format)
            exact = dtype in (BOOLEAN, INTEGER)
            found = Precision(format, self.declared, self.strict, self.within_limit, exact)
            self._by_dtype[dtype] = found
        return found

    @cached_property
    def _by_dtype(self) -> dict[str | None, "Precision"]:
        return {}

    @cached_property
    def narrow(self) -> bool:
        return self.format.bits < _SINGLE.bits

    @cached_property
    def accumulator(self) -> Format:
        """The format in which steps are computed and sums are kept."""
        return _SINGLE if self.narrow else self.format

    @cached_property
    def storage(self) -> Format:
        """The format that an intermediate may be rounded to."""
        return self.accumulator if "fused" in self.declared else self.format

    @cached_property
    def stored(self) -> float:
        """The relative error of storing an intermediate, beyond that of computing it."""
        return 0.0 if self.exact or self.storage == self.accumulator else self.storage.roundoff

    @cached_property
    def rates(self) -> dict[str, float]:
        """Each allowance as a share. A 16-bit step is done in float32 or to 1 ulp, then stored."""
        unit = self.accumulator.roundoff
        rates = {
            name: units * unit + min(units, 2) * (self.stored + _OWN_ROUNDOFF)
            for name, units in ALLOWANCES.items()
        }
        rates |= {"constant": rates["multiply"], "angle": ALLOWANCES["argument"] * unit}
        rates |= {
            "sum": FP8_SUM_ERROR if self.fp8_sums else unit,
            "product": unit + _OWN_ROUNDOFF + self.truncated,
        }
        if "range" in self.strict:
            # Far from 1, an exponent rounded to 16 bits would leave no digit of a power right.
            rates |= {"constant": unit, "argument": rates["angle"]}
        for name, rate in FAST_MATH.items():
            rates[name] = rates.get(name, 0.0) + rate * self.fast_math
        return dict.fromkeys(rates, 0.0) if self.exact else rates

    @cached_property
    def fast_math(self) -> bool:
        return "fast-math" in self.declared and self.accumulator == _SINGLE

    @cached_property
    def fp8_sums(self) -> bool:
        """The caller leaves this out of `declared` unless some input is an 8-bit float."""
        return "fp8-sums" in self.declared

    @cached_property
    def truncated(self) -> float:
        """What a product in a contraction loses if both operands are cut to TF32."""
        cuts = "tf32" in self.declared and self.format == _SINGLE
        return (1 + TF32_ERROR) ** 2 - 1 if cuts else 0.0

    def charges(self, costs: Sequence[str], fixed: bool) -> list[float]:
        """The rates of one step. Arithmetic on attributes, such as 1/p, is rounded once."""
        return [self.rates[c] for c in (("constant",) if fixed and costs in _RATIONAL else costs)]

    @cached_property
    def most_terms(self) -> float:
        """How many additions a sum is charged for, at most."""
        return ROBUST_TERMS if "long_sum" in self.strict else math.inf

    @cached_property
    def split(self) -> float:
        """What a long sum may lose by storing partial sums, as a share of its terms' magnitudes."""
        return 0.0 if "long_sum" in self.strict else SPLIT_ROUNDINGS * self.stored

    @cached_property
    def owed(self) -> Format:
        """The format whose largest number intermediates may reach."""
        is_wider = self.within_limit and self.format.name == "float16"
        return self.accumulator if is_wider else self.format

    @cached_property
    def ordinary(self) -> tuple[float, float]:
        """The magnitudes between which an intermediate is of ordinary range."""
        return self.format.ordinary[0], self.owed.ordinary[1]

    @cached_property
    def ordinary_input(self) -> tuple[float, float]:
        low, high = self.ordinary
        return low, high if self.owed == self.format else FLOAT16_INPUT_LIMIT

    @cached_property
    def underflow(self) -> float:
        """The most that an intermediate below the ordinary range may lose.

        In float16 that is a subnormal's last place. Elsewhere, regrouping may lose all of it.
        """
        if "range" in self.strict:
            return 0.0
        gradual = self.format.name == "float16" and not self.fast_math
        return self.format.spacing(0.0) if gradual else self.ordinary[0]

    def literal(self, value: float) -> float:
        """The error of a number written in a formula, which a kernel may round to storage."""
        if self.exact or value != value or self.storage.round(value) == value:
            return 0.0
        return abs(value) * self.rates["constant"]

    def attribute(self, value: float) -> float:
        """The error of a real attribute, which below level robust may arrive as a float32."""
        error = self.literal(value)
        if error and "range" not in self.strict:
            error = max(error, min(abs(self.storage.round(value) - value), abs(value)))
        if self.narrows(value) and "attribute_precision" not in self.strict:
            error = max(abs(value) * _SINGLE.roundoff, abs(_SINGLE.round(value) - value))
        return error

    def narrows(self, value: float) -> bool:
        """Whether passing an attribute as a float32 would cost the data some precision."""
        return self.format.bits > _SINGLE.bits and _SINGLE.round(value) != value

    def is_ordinary_attribute(self, value: float) -> bool:
        """An epsilon such as 1e-10 counts as ordinary in float16 too, as callers leave it there."""
        size = abs(value)
        return self.accumulator.ordinary[0] <= size <= self.format.ordinary[1] or size in (
            0,
            math.inf,
        )

    def noise(self, cost: str) -> float:
        """The typical relative error of a step. A function's is about a third of its allowance."""
        computed = max(ALLOWANCES[cost] / 3, 1) * self.accumulator.roundoff
        approximated = FAST_MATH.get(cost, 0.0) * self.fast_math
        return 0.0 if self.exact else ROUNDING_RMS * math.hypot(computed, self.stored, approximated)


def narrowed(dtype: str, declared: frozenset[str]) -> str:
    """The dtype whose kernels a tensor's is held to: its own, or a coarser one that is declared."""
    choices = [dtype, *(name for name in NARROWINGS if name in declared)]
    return min(choices, key=lambda name: FORMATS[name].bits) if dtype in FORMATS else dtype


@cache
def precision_for(
    dtype: str,
    declared: frozenset[str] = frozenset(),
    strict: frozenset[str] = frozenset(),
    within_limit: bool = True,
) -> Precision:
    return Precision(FORMATS[dtype], declared, strict, within_limit)
