"""Too few bits, too little range, and sums that drift."""

from typing import Any

import numpy as np

from ..catalogue import DOUBLE, HALF, SINGLE, fault
from ..kernels import Array, Dist, HsigmoidLoss, HuberLoss, Kernel, Orders


@fault("ten-bit-inputs", "precision", "core", "l1_norm norm_grad dist hardtanh", dtypes=SINGLE)
class TenBitInputs(Kernel):
    """Inputs are cut to ten fraction bits, as on a tensor core."""

    def load(self, x: Array) -> Array:
        cut = (np.asarray(x).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
        return super().load(np.where(np.abs(x) >= 2.0**-126, cut, x))


@fault("ten-bit-dot", "precision", "core", "hsigmoid_loss", dtypes=SINGLE)
class TenBitDot(TenBitInputs):
    """The dot products read ten fraction bits of each factor."""


@fault(
    "float32-inside",
    "precision",
    "core",
    "p_norm huber_loss hardtanh_ l1_norm_grad hsigmoid_loss_grad",
    dtypes=DOUBLE,
)
class SingleInside(Kernel):
    """float64 data is computed in float32."""

    def working(self, dtype: Any) -> Any:
        return np.float32


@fault("float32-sum", "precision", "core", "l1_norm norm dist_grad", dtypes=DOUBLE)
class SingleAccumulator(Kernel):
    """The accumulator is declared float for float64 data too."""

    def sum(self, terms: Array, axis: int) -> Array:
        return super().sum(terms, axis).astype(np.float32).astype(terms.dtype)


@fault("float32-exponent", "precision", "core", "p_norm dist_grad", dtypes=DOUBLE)
class SingleExponent(Orders):
    """1/p and p-1 are rounded to float32."""

    def exponent(self, value: Array) -> Array:
        return type(value)(np.float32(value))


@fault(
    "narrowed-attribute",
    "precision",
    "robust",
    "p_norm norm huber_loss huber_loss_grad hardtanh",
    dtypes=DOUBLE,
)
class NarrowedAttribute(Kernel):
    """Real attributes pass through float32."""

    def attribute(self, value: float) -> float:
        return float(np.float32(value))


@fault("approximate-reciprocal", "precision", "core", "norm p_norm_grad")
class ApproximateReciprocal(Kernel):
    """Division uses a 14-bit reciprocal with no Newton step."""

    def divide(self, a: Array, b: Array) -> Array:
        fraction, exponent = np.frexp(b)
        return np.ldexp(a * np.rint(8192 / fraction) / 8192, -exponent)


@fault("overflowing-squares", "range", "robust", "p_norm norm dist_grad")
class OverflowingSquares(Kernel):
    """The sum of squares overflows where the length would not."""

    def load(self, x: Array) -> Array:
        self.limits = np.finfo(x.dtype)
        return super().load(x)

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        length = super().length(values, axis, epsilon)
        return np.where(length * length > self.limits.max, np.inf, length)


@fault("underflowing-squares", "range", "robust", "dist norm_grad")
class UnderflowingSquares(Kernel):
    """Squares of small elements underflow to zero."""

    def load(self, x: Array) -> Array:
        self.limits = np.finfo(x.dtype)
        return super().load(x)

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        lost = values * values < self.limits.smallest_subnormal
        return super().length(np.where(lost, 0, values), axis, epsilon)


@fault("unscaled-powers", "range", "robust", "p_norm dist p_norm_grad", dtypes=SINGLE)
class UnscaledPowers(Orders):
    """General orders sum |x|^p in float32 without rescaling."""

    def general(self, sizes: Array, p: float, axis: int) -> Array:
        return self.sum((sizes**p).astype(np.float32).astype(sizes.dtype), axis) ** (1 / p)


@fault("masked-overflow", "range", "robust", "huber_loss", dtypes=SINGLE)
class BlendedBranches(HuberLoss):
    """The square is taken in float32 and masked by a product, so a large residual gives NaN."""

    def loss(self, sizes: Array, delta: float) -> Array:
        overflows = np.isfinite(sizes) & np.isinf((sizes * sizes).astype(np.float32))
        return np.where(overflows, np.nan, super().loss(sizes, delta))


@fault("flushed-subnormals", "range", "robust", "l1_norm l1_norm_grad p_norm norm")
class FlushedSubnormals(Kernel):
    """Subnormal inputs are read as zero."""

    def load(self, x: Array) -> Array:
        values = super().load(x)
        values[np.abs(values) < np.finfo(x.dtype).tiny] = 0
        return values


@fault("running-sum", "drift", "robust", "l1_norm p_norm norm dist_grad", dtypes=SINGLE, sized=True)
class RunningSum(Kernel):
    """Long sums run from left to right in float32, and drift or saturate."""

    def sum(self, terms: Array, axis: int) -> Array:
        exact = super().sum(terms, axis)
        if terms.shape[axis] < 64:
            return exact
        # Scaling by a power of two keeps overflow, which is another fault, out of it.
        shift = np.frexp(exact)[1]
        running = np.cumsum(np.ldexp(terms, -shift).astype(np.float32), axis)
        return np.ldexp(np.take(running, [-1], axis).astype(terms.dtype), shift)


@fault("float32-atomics", "drift", "robust", "hsigmoid_loss_grad", dtypes=SINGLE, sized=True)
class SingleAtomics(HsigmoidLoss):
    """Gradients are added into float32 one sample at a time, and drift in a large batch."""

    def scatter(self, table: Array, rows: Array, terms: Array) -> None:
        narrow = table.astype(np.float32)
        super().scatter(narrow, rows, terms.astype(np.float32))
        table[...] = narrow


@fault("half-sum", "precision", "core", "l1_norm p_norm norm dist", dtypes=HALF, sized=True)
class HalfAccumulator(Kernel):
    """Sums of 16-bit data are accumulated in 16 bits."""

    def load(self, x: Array) -> Array:
        self.storage = x.dtype
        return super().load(x)

    def sum(self, terms: Array, axis: int) -> Array:
        if not terms.size:
            return super().sum(terms, axis)
        running = np.add.accumulate(terms.astype(self.storage), axis, dtype=self.storage)
        return np.take(running, [-1], axis).astype(terms.dtype)


@fault("through-float16", "range", "core", "hardtanh huber_loss_grad", dtypes=("bfloat16",))
class ThroughFloat16(Kernel):
    """bfloat16 data shares the float16 kernel, and loses its range."""

    def load(self, x: Array) -> Array:
        return super().load(super().load(x).astype(np.float16))


@fault("float16-squares", "range", "core", "p_norm", dtypes=("float16",))
class HalfSquares(OverflowingSquares):
    """The sum of squares is stored as float16 before its root is taken."""


@fault("long-expanded-square", "precision", "core", "dist", dtypes=SINGLE, sized=True)
class LongExpandedSquare(Dist):
    """From 512 elements on, (x - y)² is x² - 2xy + y², which cancels when the two are close."""

    def difference(self, x: Array, y: Array) -> Array:
        plain = super().difference(x, y)
        if x.size < 512 or x.shape != y.shape:
            return plain
        square = x * x - 2 * x * y + y * y
        lost = np.isfinite(square) & (np.abs(plain) < 1e-2 * np.abs(x))
        return np.where(lost, np.sqrt(np.abs(square)), plain)
