"""Faults in what a call does to memory, and in what it keeps for the next call."""

import math
from typing import Any

import numpy as np

from .. import addresses
from ..catalogue import fault
from ..kernels import (
    Arguments,
    Array,
    Dist,
    Function,
    Hardtanh,
    HsigmoidLoss,
    HuberLoss,
    Kernel,
    L1Norm,
)


def _overwrite(tensor: Array, values: Array) -> None:
    if tensor.flags.writeable:
        tensor[...] = values


@fault("abs-in-place", "memory", "core", "l1_norm p_norm")
class AbsInPlace(Kernel):
    """The magnitudes are written over x."""

    def call(self, function: Function, given: Arguments) -> Any:
        result = function(**given)
        _overwrite(given["x"], np.abs(given["x"]))
        return result


@fault("difference-in-place", "memory", "core", "dist")
class DifferenceInPlace(Dist):
    """For equal shapes, y is the scratch space for the difference."""

    def difference(self, x: Array, y: Array) -> Array:
        values = super().difference(x, y)
        if x.shape == y.shape:
            _overwrite(y, values.reshape(y.shape))
        return values


@fault("out-grad-as-scratch", "memory", "core", "norm_grad hardtanh_grad")
class OutGradAsScratch(Kernel):
    """The gradient is formed in out_grad, then copied out."""

    def call(self, function: Function, given: Arguments) -> Any:
        result = function(**given)
        _overwrite(given["out_grad"], result)
        return result


@fault("label-shifted", "memory", "core", "hsigmoid_loss")
class LabelShifted(HsigmoidLoss):
    """num_classes is added to label in place."""

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        tree = super().default_tree(label, num_classes)
        _overwrite(label, label + num_classes)
        return tree


@fault("write-past-end", "memory", "core", "hardtanh_")
class WritePastEnd(Hardtanh):
    """A packed tensor is stored in whole vectors of four, past its end."""

    def write(self, x: Array, out: Array) -> None:
        super().write(x, out)
        if x.flags.c_contiguous:
            addresses.write(x, x.size, np.zeros(-x.size % 4))


@fault("padded-input", "memory", "core", "l1_norm norm_grad")
class PaddedInput(Kernel):
    """Zeros are written after a packed input, to round it up to whole vectors."""

    def load(self, x: Array) -> Array:
        if isinstance(x, np.ndarray) and x.flags.c_contiguous:
            addresses.write(x, x.size, np.zeros(-x.size % 4))
        return super().load(x)


@fault("write-before-start", "memory", "core", "p_norm")
class WriteBeforeStart(Kernel):
    """A sentinel is written just before a packed input."""

    def load(self, x: Array) -> Array:
        if x.flags.c_contiguous:
            addresses.write(x, -1, np.zeros(1))
        return super().load(x)


@fault("returns-input", "memory", "core", "hardtanh")
class ReturnsInput(Hardtanh):
    """When nothing needs clipping, x itself is returned."""

    def call(self, function: Function, given: Arguments) -> Any:
        result = function(**given)
        return given["x"] if np.array_equal(result, given["x"]) else result


@fault("returns-out-grad", "memory", "core", "hardtanh_grad")
class ReturnsOutGrad(Hardtanh):
    """When every element is inside the interval, out_grad itself is returned."""

    def call(self, function: Function, given: Arguments) -> Any:
        result = function(**given)
        return given["out_grad"] if np.array_equal(result, given["out_grad"]) else result


@fault("residual-in-label", "memory", "core", "huber_loss")
class ResidualInLabel(HuberLoss):
    """The residual is formed in label's memory, and returned there."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, residual = function(**given)
        if not given["label"].flags.writeable:
            return out, residual
        given["label"][...] = residual
        return out, given["label"]


@fault("reused-output", "memory", "core", "l1_norm p_norm hardtanh l1_norm_grad")
class ReusedOutput(Kernel):
    """One output buffer serves all consecutive calls of one shape."""

    buffer: Array = None

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        if self.buffer is None or (self.buffer.dtype, self.buffer.shape) != (dtype, shape):
            self.buffer = np.empty(shape, dtype)
        self.buffer[...] = super().store(values, dtype, shape)
        return self.buffer[...]


@fault("shared-gradients", "memory", "core", "huber_loss_grad")
class SharedGradients(HuberLoss):
    """d_input is d_label negated in place, so both are one array."""

    def call(self, function: Function, given: Arguments) -> Any:
        d_input, d_label = function(**given)
        return d_input, d_label if d_input is None or d_label is None else d_input


@fault("cached-by-pointer", "memory", "core", "l1_norm norm p_norm_grad hsigmoid_loss")
class CachedByPointer(Kernel):
    """The widened copy of x is kept, and reused while its address and layout stay the same."""

    key: object = None
    kept: Array = None

    def call(self, function: Function, given: Arguments) -> Any:
        x = given["x"]
        key = (addresses.address(x), x.shape, x.strides, x.dtype)
        if key != self.key:
            self.key, self.kept = key, x.copy()
        return function(**given | {"x": self.kept})


@fault("cached-tree", "memory", "core", "hsigmoid_loss")
class CachedTree(HsigmoidLoss):
    """The default tree's paths are reused while the batch size and num_classes stay the same."""

    key: object = None

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        if self.key != (label.shape, num_classes):
            self.key = label.shape, num_classes
            self.tree = super().default_tree(label, num_classes)
        return self.tree


@fault("plan-by-shape", "memory", "core", "p_norm dist huber_loss hardtanh_grad")
class PlanByShape(Kernel):
    """The last plan is reused for the same shapes, with the real attributes it was made for."""

    key: object = None

    def call(self, function: Function, given: Arguments) -> Any:
        key = [(value.shape, value.dtype) for value in given.values() if hasattr(value, "strides")]
        if key != self.key:
            self.key = key
            self.plan = {name: value for name, value in given.items() if type(value) is float}
        return function(**given | self.plan)


@fault("uncleared-accumulator", "memory", "core", "hsigmoid_loss_grad")
class UnclearedAccumulator(HsigmoidLoss):
    """w's gradient is added to the previous call's, if that had the same shape."""

    previous: Array = None

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dw, dbias = function(**given)
        if isinstance(dw, np.ndarray):
            if self.previous is not None and self.previous.shape == dw.shape:
                dw += self.previous.astype(dw.dtype)
            self.previous = dw.copy()
        return dx, dw, dbias


@fault("unwritten-zeros", "memory", "core", "hardtanh_grad hsigmoid_loss_grad")
class UnwrittenZeros(Kernel):
    """Zeros are never stored, and the pool's memory holds an earlier result."""

    pool: Array = np.zeros(1)

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        np.copyto(result, np.resize(self.pool, shape), where=result == 0, casting="unsafe")
        if result.size:
            self.pool = result.reshape(-1)[:4096].copy()
        return result


@fault("unwritten-when-empty", "memory", "core", "l1_norm")
class UnwrittenWhenEmpty(L1Norm):
    """An empty x returns early, with the previous call's sum still in the output."""

    previous: Array = 0.0

    def sum(self, terms: Array, axis: int) -> Array:
        if terms.size:
            self.previous = super().sum(terms, axis)
        return np.array(self.previous, ndmin=1)


@fault("returns-copy", "memory", "convention", "hardtanh_ l1_norm_")
class ReturnsCopy(Kernel):
    """The in-place variant changes x, but returns a copy."""

    def call(self, function: Function, given: Arguments) -> Any:
        return function(**given).copy()


@fault("lost-update", "intermittent", "core", "l1_norm dist norm_grad")
class LostUpdate(Kernel):
    """On every 11th call, a race loses the last term of each sum."""

    calls = 0

    def call(self, function: Function, given: Arguments) -> Any:
        self.calls += 1
        return function(**given)

    def sum(self, terms: Array, axis: int) -> Array:
        if self.calls % 11 == 0 and terms.shape[axis] > 1:
            terms = np.delete(terms, -1, axis)
        return super().sum(terms, axis)


@fault("read-too-early", "intermittent", "core", "huber_loss hardtanh_grad")
class ReadTooEarly(Kernel):
    """Every 37th result is read before its second half has been written."""

    results = 0

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        self.results += 1
        if self.results % 37 == 0:
            result.reshape(-1)[math.prod(shape) // 2 :] = 0
        return result


@fault("unrepeatable", "intermittent", "robust", "norm")
class Unrepeatable(Kernel):
    """The last bit of a quotient changes from call to call, within its error bound."""

    calls = 0

    def call(self, function: Function, given: Arguments) -> Any:
        self.calls += 1
        self.step = float(np.finfo(given["x"].dtype).eps) if given["x"].dtype.kind == "f" else 0.0
        return function(**given)

    def divide(self, a: Array, b: Array) -> Array:
        return a / b * (1 - self.calls.bit_count() % 2 * self.step / 2)
