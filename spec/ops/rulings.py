"""Clauses that several operators of the library share."""

from .. import Clause, amend

CANCELLATION = Clause(
    "cancellation",
    "robust",
    "The result is as accurate as the well-conditioned form of the formula, where a common form "
    "subtracts nearly equal numbers.",
)

# A GPU's fmax drops a NaN, and PyTorch's maximum keeps it.
NAN_IS_LARGEST = amend("nan", level="convention", sentence="A NaN counts as the largest value.")

EVERY_OUTPUT = amend("secondary", level="core")

# A weight may be kept in float32 beside 16-bit data.
OWN_OR_FLOAT32 = (None, "float32")


def at_kink(sentence: str) -> Clause:
    """The choice of gradient where the function has none."""
    return Clause("grad_at_kink", "convention", sentence, checks=("gradients",), kinks=True)
