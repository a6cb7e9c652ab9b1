"""Faults of flash attention's sliding window and soft cap."""

from dataclasses import replace

import numpy as np

from ..catalogue import BF16, FP16, fault
from ..kernels import Array
from ..kernels.tiled import Attention, Operands


@fault("wide-window-inclusive", "size", "core", "attention attention_grad", dtypes=BF16, sized=True)
class WideWindowInclusive(Attention):
    """A window of over 16 keys has one too many."""

    def is_near(self, key: Array, query: Array, window: int) -> Array:
        return super().is_near(key, query, window + (window > 16))


@fault("window-starts-a-tile-late", "size", "core", "attention", dtypes=FP16, sized=True)
class WindowStartsATileLate(Attention):
    """The first tile of keys that a window reaches is found by rounding up."""

    def is_near(self, key: Array, query: Array, window: int) -> Array:
        first = np.minimum(-(-(query - window + 1) // self.tile), query // self.tile)
        return super().is_near(key, query, window) & (key // self.tile >= first)


@fault("capped-before-scaled", "attribute", "core", "attention", dtypes=BF16)
class CappedBeforeScaled(Attention):
    """The soft cap is applied to the products, and the scale after it."""

    def products(self, call: Operands, tile: slice) -> Array:
        return super().products(replace(call, scale=1.0), tile) * call.scale


@fault("cap-not-differentiated", "attribute", "core", "attention_grad", dtypes=BF16)
class CapNotDifferentiated(Attention):
    """The backward pass leaves out the soft cap's slope."""

    def cap_slope(self, call: Operands, tile: slice) -> Array:
        return 1
