"""Facts about one element, as bits. Each passes on to the elements that are computed from it."""

KINK = 1 << 0  # It follows from a comparison that was a tie, or could have gone either way.
SMALL = 1 << 1  # It follows from a value below the ordinary range, which no sum has outweighed.
LARGE = 1 << 2  # It follows from a value above the ordinary range.
UNJUDGED = 1 << 3  # The spec leaves it open.
NON_FINITE = 1 << 4  # It follows from an infinite or NaN input.
JUMP = 1 << 5  # It follows from a discontinuity that rounding could cross.

OUT_OF_RANGE = SMALL | LARGE

# A kernel may work out both sides of a `where` and blend them, so these come from either side.
FROM_EITHER_BRANCH = LARGE | UNJUDGED | NON_FINITE

# The clauses that a formula cites take the bits from this one up.
FIRST_CLAUSE = 1 << 6
