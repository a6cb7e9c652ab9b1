"""The dense evaluator: the same graph on NumPy and BLAS in float64, for tensors of real size.

Tests hold its values and bounds equal to the scalar evaluator's. It differs in three ways. An
element with an infinite bound keeps its value. In float64 a sum is also charged for NumPy's own
rounding. And where float64 overflows, or infinities meet in an unusual way, it gives up sooner.
"""

from .evaluator import DenseEvaluator
from .noise import variances
from .plain import evaluate
from .rules import plain_values

__all__ = ["DenseEvaluator", "evaluate", "plain_values", "variances"]
