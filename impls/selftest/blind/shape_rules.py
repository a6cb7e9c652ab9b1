"""Faults in shape functions, and in the shapes, dtypes and empty cases of results."""

from typing import Any

import numpy as np

from ..catalogue import HALF, fault
from ..kernels import Arguments, Array, Function, Kernel, Norm


@fault("axis-found-by-size", "shape", "core", "p_norm_shape")
class AxisFoundBySize(Kernel):
    """The reduced dimension is removed by value, so an equal one before it goes instead."""

    def call(self, function: Function, given: Arguments) -> Any:
        shape, x = function(**given), list(given["x"])
        if not x or given["keepdim"] or given["asvector"]:
            return shape
        x.remove(x[given["axis"]])
        return tuple(x)


@fault("empty-axis-kept", "shape", "core", "p_norm_shape")
class EmptyAxisKept(Kernel):
    """keepdim gives min(size, 1), so an empty axis stays empty."""

    def call(self, function: Function, given: Arguments) -> Any:
        shape = function(**given)
        if not given["keepdim"]:
            return shape
        return tuple(0 if old == 0 else new for old, new in zip(given["x"], shape, strict=True))


@fault("first-constraint-only", "shape", "core", "huber_loss_shape")
class FirstConstraintOnly(Kernel):
    """The loop over dimensions ends once it has recorded a constraint."""

    def call(self, function: Function, given: Arguments) -> Any:
        pairs: list[Any] = []
        shapes = function(**given | {"equal": lambda *pair: pairs.append(pair)})
        if pairs and given["equal"]:
            given["equal"](*pairs[0])
        return shapes


@fault("symbols-cannot-broadcast", "shape", "core", "dist_shape")
class SymbolsCannotBroadcast(Kernel):
    """Dimensions are compared with !=, so a symbol is refused against anything but itself or 1."""

    def call(self, function: Function, given: Arguments) -> Any:
        shape = function(**given)
        for a, b in zip(reversed(given["x"]), reversed(given["y"]), strict=False):
            if a != b and 1 not in (a, b):
                raise ValueError(f"{a} and {b} cannot broadcast")
        return shape


@fault("width-of-classes", "shape", "convention", "hsigmoid_loss_shape")
class WidthOfClasses(Kernel):
    """pre_out's width is bit_length(num_classes), one too many for a power of two."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, pre_out, w_out = function(**given)
        if given["path"] is None:
            pre_out = pre_out[0], int(given["num_classes"]).bit_length()
        return out, pre_out, w_out


@fault("bias-gradient-column", "shape", "core", "hsigmoid_loss_grad")
class BiasGradientColumn(Kernel):
    """The bias gradient is a column even for a flat bias."""

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dw, dbias = function(**given)
        return dx, dw, None if dbias is None else dbias.reshape(dbias.size, 1)


@fault("empty-gradients-broadcast", "shape", "core", "dist_grad")
class EmptyGradientsBroadcast(Kernel):
    """An empty difference returns early, with gradients of the broadcast shape."""

    def call(self, function: Function, given: Arguments) -> Any:
        grads = function(**given)
        shape = np.broadcast_shapes(given["x"].shape, given["y"].shape)
        if 0 not in shape:
            return grads
        return tuple(None if grad is None else np.zeros(shape, grad.dtype) for grad in grads)


@fault("empty-length-zero", "shape", "convention", "norm")
class EmptyLengthZero(Norm):
    """An empty axis returns early, with a length of 0 and not sqrt(epsilon)."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        return super().length(values, axis, epsilon if values.size else 0.0)


@fault("wide-residual", "shape", "convention", "huber_loss", dtypes=HALF)
class WideResidual(Kernel):
    """For 16-bit data the residual is returned in float32, as it was computed."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, residual = function(**given)
        return out, residual.astype(np.float32)
