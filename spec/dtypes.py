"""The dtypes of tensors: four floating-point formats for calls, and others for storage only."""

import math
from dataclasses import dataclass
from functools import cached_property

INDEX_DTYPE = "int64"


@dataclass(frozen=True)
class Format:
    """A binary format with `bits` significant bits and normal numbers from 2**min_exponent.

    One with a `limit` has no infinities: that is its largest number, and overflow gives NaN.
    """

    name: str
    bits: int
    min_exponent: int
    limit: float | None = None

    @cached_property
    def roundoff(self) -> float:
        """The unit roundoff u: the largest relative error of one rounding."""
        return 2.0**-self.bits

    @cached_property
    def tiny(self) -> float:
        """The smallest normal number."""
        return 2.0**self.min_exponent

    @cached_property
    def largest(self) -> float:
        return self.limit or math.ldexp(1 - self.roundoff, 2 - self.min_exponent)

    @cached_property
    def ordinary(self) -> tuple[float, float]:
        """The magnitudes within which any regrouping or rescaling of a formula is safe.

        That is the cube root of the normal range, except in float16, where it would leave nothing.
        """
        if self.name == "float16":
            return self.tiny, self.largest
        return self.tiny ** (1 / 3), self.largest ** (1 / 3)

    @cached_property
    def reach(self) -> float:
        """How many binades the ordinary range extends below 1."""
        return -math.log2(self.ordinary[0])

    def spacing(self, value: float) -> float:
        """One unit in the last place of `value`."""
        exponent = math.frexp(value)[1] if value else self.min_exponent
        return math.ldexp(1.0, max(exponent, self.min_exponent + 1) - self.bits)

    def round(self, value: float) -> float:
        """The nearest number of this format, ties to even."""
        overflow = math.nan if self.limit else math.inf
        if not math.isfinite(value):
            return value * overflow
        spacing = self.spacing(value)
        rounded = abs(round(value / spacing) * spacing)
        return math.copysign(rounded if rounded <= self.largest else overflow, value)


FORMATS = {
    format.name: format
    for format in (
        Format("float32", 24, -126),
        Format("float64", 53, -1022),
        Format("float16", 11, -14),
        Format("bfloat16", 8, -126),
    )
}

STORAGE = FORMATS | {
    format.name: format
    for format in (Format("float8_e4m3fn", 4, -6, limit=448.0), Format("float8_e5m2", 3, -14))
}

INTEGERS = {"bool": (0, 1)} | {
    f"int{bits}": (-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (8, 32, 64)
}
