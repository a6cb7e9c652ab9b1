"""Operators that exponentiate a row, in which -inf masks an element."""

from ... import Clause, amend
from ..rulings import CANCELLATION

MASKING = (
    amend(
        "infinity",
        sentence="An element of -inf is masked, and adds nothing to its row. A row with +inf is "
        "unspecified.",
    ),
    Clause(
        "masked_row",
        "convention",
        "A row of nothing but -inf has a sum of 0: its softmax is NaN, and its logsumexp -inf.",
    ),
    CANCELLATION,
)
