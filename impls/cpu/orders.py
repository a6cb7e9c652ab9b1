"""Chooses the arithmetic for a norm of order p."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from .native import loops, p_norms, single_powers, terms
from .native.compiling import address
from .native.formats import CODES

_LARGEST_DEGREE = 8
_LONG_SLICE = 64  # From here on, the errors of terms from float32 lanes mostly cancel.
_KINDS = {
    0.0: (terms.NONZERO, terms.SIGN),
    1.0: (terms.ABSOLUTE, terms.SIGN),
    2.0: (terms.SQUARE, terms.LINEAR),
    **{float(p): (terms.WHOLE, terms.WHOLE_SLOPE) for p in range(3, _LARGEST_DEGREE + 1)},
    math.inf: (terms.LARGEST, terms.TIED),
    -math.inf: (terms.SMALLEST, terms.TIED),
}


def loop(kind: int, dtype: np.dtype[Any], paired: bool = False) -> int:
    return address(loops.specialised(kind, CODES[dtype.char], int(paired)))


def _halves(name: str, exact: Fraction) -> dict[str, float]:
    """An exponent as its first 40 bits and the rest, together beyond float64's precision."""
    mantissa, power = math.frexp(exact)
    high = math.ldexp(round(mantissa * 2**40), power - 40)
    return {f"{name}_high": high, f"{name}_low": float(exact - Fraction(high))}


@dataclass(frozen=True)
class Order:
    """A norm of x or, if `paired`, of x - y."""

    p: float
    dtype: np.dtype[Any]
    paired: bool
    long: bool

    @classmethod
    def of(cls, p: float, dtype: np.dtype[Any], length: int, paired: bool = False) -> "Order":
        """Orders beyond 2^±60 give what those limits give. No elements give what order 1 does."""
        p = float(p) if length else 1.0
        if abs(p) > 2.0**60:
            p = math.copysign(math.inf, p)
        p = p and math.copysign(max(abs(p), 2.0**-60), p)
        return cls(p, dtype, paired, length >= _LONG_SLICE)

    @property
    def kinds(self) -> tuple[int, int]:
        single = self.long and self.dtype.itemsize < 8 and 1 < self.p < single_powers.LARGEST_ORDER
        return _KINDS.get(
            self.p, (terms.SINGLE_POWER if single else terms.POWER, terms.POWER_SLOPE)
        )

    @property
    def cost(self) -> int:
        return 8 if self.kinds[1] == terms.POWER_SLOPE else 1 + self.paired

    @property
    def trusts_out(self) -> bool:
        """Whether the gradient may start from the rounded result, whose error p - 1 multiplies."""
        if math.isinf(self.p):
            return self.dtype.itemsize >= 4 or not self.paired
        return self.dtype.itemsize >= 4 and 0 < abs(self.p - 1) <= 4 and abs(self.p) >= 2.0**-4

    @lru_cache(maxsize=64)  # noqa: B019
    def fields(self, gradient: bool) -> dict[str, Any]:
        """The plan's fields for the arithmetic."""
        p, (reduce_kind, map_kind) = self.p, self.kinds
        wide = self.dtype.itemsize == 8
        fields: dict[str, Any] = {"paired": self.paired, "reduce_kind": -1, "map_kind": -1}
        if gradient:
            fields |= {"map_kind": map_kind, "map_loop": loop(map_kind, self.dtype, self.paired)}
        if gradient and map_kind == terms.SIGN:
            return fields
        fields["reduce_kind"] = reduce_kind
        fields["reduce_loop"] = loop(reduce_kind, self.dtype, self.paired)
        fields["measure"] = address(p_norms.measure)
        if p in (0, 1) or math.isinf(p):
            return fields | {"order_high": 1.0}
        exact = Fraction(p)
        fields |= _halves("order", exact) | _halves("root", 1 / exact) | _halves("slope", exact - 1)
        fields["degree"] = int(p) if p in _KINDS else 0
        fields["careful"] = not 2.0**-4 <= abs(p) <= 256
        # Low powers of float32 numbers, and their roots, stay far inside float64's range.
        if wide or not 1 <= abs(p) <= 4:
            reach = 900 * min(abs(p), 1)
            fields |= {"least": 2.0**-reach, "most": 2.0**reach}
            fields["any_loop"] = address(loops.any_loop)
        if reduce_kind == terms.SINGLE_POWER:
            fields |= {"least": 2.0 ** (64 - 126 * p), "most": 2.0 ** (127 * p)}
            fields["any_loop"] = address(loops.any_loop)
        return fields
