"""Faults in strides, offsets and alignment, and in writing in place."""

from typing import Any

import numpy as np

from .. import addresses
from ..catalogue import fault
from ..kernels import Arguments, Array, Dist, Function, Hardtanh, HsigmoidLoss, Kernel, L1Norm
from .steps import Aware


def _peeled(x: Array) -> int:
    """How many elements of a long packed tensor come before the first 32-byte boundary."""
    if x.size < 64 or not x.flags.c_contiguous:
        return 0
    return int(-addresses.address(x) % 32 // x.itemsize)


@fault("shared-strides", "layout", "core", "dist huber_loss_grad")
class SharedStrides(Kernel):
    """Operands of one shape are both read with the first one's strides."""

    def call(self, function: Function, given: Arguments) -> Any:
        first, second = (input.name for input in self.op.inputs)
        a, b = given[first], given[second]
        if (a.shape, a.dtype) == (b.shape, b.dtype):
            given = given | {second: addresses.read(b, a.strides)}
        return function(**given)


@fault("same-pointer-shortcut", "layout", "core", "dist")
class SamePointerShortcut(Dist):
    """Operands with one address and shape count as equal, even a matrix and its transpose."""

    def difference(self, x: Array, y: Array) -> Array:
        x, y = np.asarray(x), np.asarray(y)
        same = x.shape == y.shape and addresses.address(x) == addresses.address(y)
        return super().difference(x, x if same else y)


@fault("inverse-permutation", "layout", "core", "hardtanh")
class InversePermutation(Kernel):
    """Axes are sorted by stride, and put back by the same permutation, not by its inverse."""

    def load(self, x: Array) -> Array:
        values = super().load(x)
        if x.ndim < 3 or x.flags.c_contiguous:
            return values
        order = np.argsort([-abs(stride) for stride in x.strides], kind="stable")
        return np.ascontiguousarray(values.transpose(order).transpose(order)).reshape(x.shape)


@fault("outer-axes-merged", "layout", "core", "p_norm_grad")
class OuterAxesMerged(Kernel):
    """From rank 4 on, the first two axes are merged without a look at their strides."""

    def load(self, x: Array) -> Array:
        if x.ndim >= 4 and x.shape[1] > 1:
            x = addresses.read(x, (x.strides[1] * x.shape[1], *x.strides[1:]))
        return super().load(x)


@fault("expanded-axis-once", "layout", "core", "p_norm")
class ExpandedAxisOnce(Aware):
    """A reduced axis of stride 0 is read once, and the sum is not multiplied by its length."""

    def sum(self, terms: Array, axis: int) -> Array:
        x, total = self.given["x"], super().sum(terms, axis)
        return total / x.shape[axis] if x.shape == terms.shape and not x.strides[axis] else total


@fault("staging-buffer", "layout", "core", "l1_norm norm_grad", sized=True)
class StagingBuffer(Kernel):
    """A strided input is packed 8,192 elements at a time, always from its start."""

    def load(self, x: Array) -> Array:
        values = super().load(x)
        if x.flags.c_contiguous or x.size <= 8192:
            return values
        return np.resize(values.reshape(-1)[:8192], values.shape)


@fault("peel-added-twice", "layout", "core", "l1_norm", sized=True)
class PeelAddedTwice(Aware):
    """Elements before the first aligned address are added, then added again by the main loop."""

    def sum(self, terms: Array, axis: int) -> Array:
        return super().sum(terms, axis) + terms[: _peeled(self.given["x"])].sum()


@fault("peel-unwritten", "layout", "core", "hardtanh_", sized=True)
class PeelUnwritten(Hardtanh):
    """Stores begin at the first aligned address."""

    def write(self, x: Array, out: Array) -> None:
        if peeled := _peeled(x):
            x, out = x.reshape(-1)[peeled:], out.reshape(-1)[peeled:]
        super().write(x, out)


@fault("gaps-clipped", "memory", "core", "hardtanh_")
class GapsClipped(Aware, Hardtanh):
    """Rows with a pitch are clipped as one run, the gaps between them included."""

    def write(self, x: Array, out: Array) -> None:
        super().write(x, out)
        if x.ndim == 2 and x.size and x.strides[1] == x.itemsize < x.strides[0]:
            memory, start = addresses.surroundings(x)
            run = memory[start : start + (len(x) - 1) * x.strides[0] // x.itemsize + x.shape[1]]
            self.clip(run, self.given["t_min"], self.given["t_max"])


@fault("accumulator-in-x", "memory", "convention", "l1_norm_")
class AccumulatorInX(L1Norm):
    """The first element is the accumulator, and keeps its sign."""

    def magnitude(self, values: Array) -> Array:
        super().magnitude(values[1:])
        return values


@fault("flattened-copy", "layout", "convention", "l1_norm_")
class FlattenedCopy(L1Norm):
    """The sum is stored through a reshape, which copies a view that it cannot flatten."""

    def first(self, x: Array) -> Array:
        return x.reshape(-1)[0, ...]


@fault("label-stride", "layout", "core", "hsigmoid_loss_grad")
class LabelStride(Aware, HsigmoidLoss):
    """A label of shape [N, 1] is read as packed, although it may be a column of a table."""

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        if self.given["label"].ndim == 2:
            label = addresses.read(label, (label.itemsize,)) % num_classes
        return super().default_tree(label, num_classes)


@fault("dw-in-w-order", "layout", "core", "hsigmoid_loss_grad")
class DwInWOrder(HsigmoidLoss):
    """w's gradient is allocated in w's memory order, and filled in C order."""

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dw, dbias = function(**given)
        if isinstance(dw, np.ndarray) and given["w"].flags.f_contiguous:
            dw = dw.reshape(-1).reshape(dw.shape, order="F")
        return dx, dw, dbias
