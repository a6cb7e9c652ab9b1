"""The activations, and the two curves from which most of them are made."""

from ... import Tensor, constant, exp, log, log1p, tolerating, where
from ... import tanh as _tanh  # In this package `tanh` becomes the module of that operator.
from ..forms import single


def _folded(z: Tensor) -> tuple[Tensor, Tensor]:
    """Where z is negative, and exp(-|z|), written so that it has a derivative at 0."""
    negative = constant(z) < 0
    return negative, exp(where(negative, z, -z))


def logistic(z: Tensor, other_form: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-z)) with no overflow. A kernel may use (1 + tanh(z/2)) / 2 instead."""
    negative, small = _folded(z)
    if other_form is None:
        other_form = 0.5 + 0.5 * _tanh(0.5 * single(z))
    return tolerating("cancellation", where(negative, small, 1) / (1 + small), other_form)


def log1p_exp(z: Tensor) -> Tensor:
    """log(1 + exp z) with no overflow. A kernel may add the 1 itself, and so lose the tail."""
    negative, small = _folded(z)
    return where(negative, 0, z) + tolerating("cancellation", log1p(small), log(1 + single(small)))
