"""The numbers of elements at which indices and counts outgrow a narrow type."""

LARGE = 1 << 16  # A case of more elements than this counts as large.

# These lie well past their limits, so that whole blocks are affected, and end in a partial block.
OVER_2_24 = (1 << 24) + (1 << 17) + 3
OVER_2_31 = (1 << 31) + (1 << 17) + 3
