"""Sums of exponentials in one pass, for softmax and cross-entropy.

A state is (top, total, extra): the largest logit so far, Σ exp(logit - top), and whatever else the
operator adds up beside them. A batch finds its own top first, so an element costs one `exp`.
"""

from typing import NamedTuple

import numpy as np

from .backends import device, exp, mapped, reduced
from .kernel import Function, Value
from .precision import Precision
from .steps import Fold


class Extra(NamedTuple):
    """A sum whose terms are relative to the top.

    `term(top, values)` is one element's, and `add(a, b)` joins two with the same top.
    `rebase(a, old, new)` makes one relative to a higher top.
    """

    zero: Value
    term: Function
    add: Function
    rebase: Function


NO_EXTRA = Extra(
    (), device(lambda top, values: ()), device(lambda a, b: ()), device(lambda a, old, new: ())
)

only_value = device(lambda args, row, value: value)
first_value = device(lambda args, row, values: values[0])
_larger = device(lambda args, a, b: a if a > b else b)
_largest = reduced(_larger)


def exponential_sum(precision: Precision, logit: Function, extra: Extra = NO_EXTRA) -> Fold:
    """The fold. `logit` is `only_value` or `first_value`, which says where an element has it."""
    real, scalar = precision.real, precision.scalar
    zero, extra_term, add_extras, rebase = extra
    # With a finite top, a batch of masked logits adds exp(-inf) = 0, where -inf would give NaN.
    lowest = np.finfo(real).min

    @device
    def term(args: Value, top: Value, values: Value) -> Value:
        return scalar(exp(logit(args, top, values) - top)), extra_term(scalar(top), values)

    logits, terms = mapped(logit), mapped(term)
    add = reduced(device(lambda args, a, b: (a[0] + b[0], add_extras(a[1], b[1]))))

    @device
    def batch(args: Value, row: Value, items: Value) -> Value:
        top = _larger(args, _largest(args, logits(args, row, items)), lowest)
        total, extras = add(args, terms(args, top, items))
        return scalar(top), total, extras

    @device
    def merge(args: Value, a: Value, b: Value) -> Value:
        high, low = (a, b) if a[0] > b[0] else (b, a)
        total = high[1] + low[1] * scalar(exp(real(low[0] - high[0])))
        return high[0], total, add_extras(high[2], rebase(low[2], low[0], high[0]))

    return Fold((scalar(lowest), scalar(0), zero), batch, merge, batched=True)
