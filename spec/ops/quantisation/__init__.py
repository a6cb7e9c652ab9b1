"""Conversions to and from 8 bits, with a scale for the tensor, for each row or for each block."""

from ... import Between, Clause, Dimension, Integer

QUANTISED = ("int8", "float8_e4m3fn", "float8_e5m2")

SCALES = Between(2.0**-12, 2.0**6)

SCALE_SHAPES = " | M | M B"

BLOCK_SIZE = Integer(
    "block_size",
    128,
    low=1,
    high=1 << 31,
    notable=(2, 32),
    span=(1, 8),
    doc="the columns that share a scale, if scale is a matrix",
)

BLOCKS = Dimension(
    "B", equals=lambda N, block_size: -(-N // block_size), doc="N / block_size, rounded up"
)


def _granularity(name: str, rank: int, sentence: str) -> Clause:
    """A kernel may offer only some. With a 0-d scale, values come under the standard clauses."""
    return Clause(
        name,
        "core",
        sentence,
        checks=("values",) if rank else ("shapes",),
        when=lambda scale: len(scale) == rank,
        optional=True,
    )


GRANULARITIES = (
    _granularity("per_tensor", 0, "A 0-d scale serves every element."),
    _granularity("per_row", 1, "A vector of scales has one for each row."),
    _granularity(
        "per_block", 2, "A matrix of scales has one for each block of a row. The last may be short."
    ),
)
