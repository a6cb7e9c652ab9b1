"""Other right ways to compute the first seven operators."""

import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..catalogue import FULL, HALF, Variant, combined
from ..kernels import (
    PLAIN,
    Arguments,
    Array,
    Function,
    Hardtanh,
    HsigmoidLoss,
    HuberLoss,
    Kernel,
    Norm,
    Orders,
)


class Native(Kernel):
    """The data's own precision, or float32 for 16 bits. Gradients reuse the forward outputs."""

    reuses_outputs = True

    def working(self, dtype: Any) -> Any:
        return np.float64 if dtype == np.float64 else np.float32


class Unscaled(Orders):
    def scale(self, sizes: Array, p: float, axis: int) -> Array:
        return sizes.dtype.type(1)


class Recomputing(Kernel):
    reuses_outputs = False


class Sequential(Kernel):
    def sum(self, terms: Array, axis: int) -> Array:
        if not terms.size:
            return super().sum(terms, axis)
        return np.take(np.cumsum(terms, axis), [-1], axis)


class Reversed(Sequential):
    def sum(self, terms: Array, axis: int) -> Array:
        return super().sum(np.flip(terms, axis), axis)


class ReversedScatter(HsigmoidLoss):
    def scatter(self, table: Array, rows: Array, terms: Array) -> None:
        super().scatter(table, rows[::-1], terms[::-1])


class Pairwise(Kernel):
    def sum(self, terms: Array, axis: int) -> Array:
        terms = np.moveaxis(terms, axis, 0)
        while len(terms) > 1:
            half = len(terms) // 2
            folded = terms[half:].copy(order="K")
            folded[:half] += terms[:half]
            terms = folded
        return np.moveaxis(super().sum(terms, 0), 0, axis)


class Lanes(Sequential):
    def sum(self, terms: Array, axis: int) -> Array:
        terms = np.moveaxis(terms, axis, 0)
        blocks = len(terms) // 8
        lanes = terms[: 8 * blocks].reshape(blocks, 8, *terms.shape[1:]).sum(0)
        return np.moveaxis(super().sum(np.concatenate([lanes, terms[8 * blocks :]]), 0), 0, axis)


class FromEpsilon(Sequential):
    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        start = np.full_like(values.sum(axis, keepdims=True), epsilon)
        return np.sqrt(self.sum(np.concatenate([start, values * values], axis), axis))


class FromBias(HsigmoidLoss):
    def logits(self, values: Array, w: Array, bias: Array, visits: Any) -> Array:
        if bias is None or not values.size:
            return super().logits(values, w, bias, visits)
        terms = values[visits.samples] * self.load(w[visits.nodes])
        terms[:, 0] += self.load(bias.reshape(-1)[visits.nodes])
        return np.cumsum(terms, 1)[:, -1]


class Rescaled(Kernel):
    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        scale = np.abs(values).max(axis, keepdims=True, initial=epsilon**0.5)
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1)
        return scale * np.sqrt(self.sum((values / scale) ** 2, axis) + epsilon / scale / scale)


class RescaledSum(Kernel):
    def sum(self, terms: Array, axis: int) -> Array:
        scale = np.abs(terms).max(axis, keepdims=True, initial=0)
        scale = np.where(np.isfinite(scale) & (scale > 0), np.frexp(scale)[1], 0)
        return np.ldexp(super().sum(np.ldexp(terms, -scale), axis), scale)


class UnitProjection(Norm):
    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        values /= length
        return (grads - values * self.sum(values * grads, axis)) / length


class Hypot(Kernel):
    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        length = np.hypot.reduce(values, axis, keepdims=True, initial=epsilon**0.5)
        # hypot(inf, NaN) is inf.
        return np.where(np.isnan(values).any(axis, keepdims=True), np.nan, length)


class Reciprocals(Kernel):
    def divide(self, a: Array, b: Array) -> Array:
        return a * (1 / b)


class ReciprocalPowers(Orders):
    def power(self, bases: Array, exponent: Array) -> Array:
        powers = super().power(bases, abs(exponent))
        return 1 / powers if exponent < 0 else powers

    def steepness(self, sizes: Array, norm: Array, order: Array) -> Array:
        return self.power(sizes.copy(), order - 1) * self.power(norm.copy(), 1 - order)


class ReciprocalProjection(Norm):
    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        inverse = 1 / length
        along = self.sum(values * grads, axis) * inverse * inverse
        return grads * inverse - values * inverse * along


class ExpLog(Orders):
    def power(self, bases: Array, exponent: Array) -> Array:
        return np.exp(exponent * np.log(bases))


class PlainSoftplus(HsigmoidLoss):
    def softplus(self, z: Array) -> Array:
        return np.log(1 + np.exp(z))

    def total(self, pre_out: Array, taken: Array, live: Array) -> Array:
        return self.sum(pre_out, 1) - self.sum(taken, 1)


class StableSoftplus(HsigmoidLoss):
    def softplus(self, z: Array) -> Array:
        return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))

    def slopes(self, logits: Array, bits: Array) -> Array:
        return 0.5 + 0.5 * np.tanh(0.5 * self.clip(logits)) - bits


class BranchlessHuber(HuberLoss):
    def loss(self, sizes: Array, delta: float) -> Array:
        inner = np.minimum(sizes, delta)
        return 0.5 * inner * inner + np.where(sizes > delta, delta * (sizes - inner), 0)


class ExpandedHuber(HuberLoss):
    def loss(self, sizes: Array, delta: float) -> Array:
        return np.where(sizes < delta, sizes * sizes / 2, delta * sizes - delta * delta / 2)


class RightDerivative(Kernel):
    def sign(self, values: Array) -> Array:
        return 1 - 2 * (values < 0).view(np.int8)


class OtherKinks(Orders):
    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        return (tied & (np.cumsum(tied, axis) == 1)).astype(dtype)

    def flatten_kinks(self, slopes: Array, sizes: Array, norm: Array) -> None:
        """Whatever the formula gives at a zero stays, NaN and infinity included."""

    def empty(self, sizes: Array, p: float, axis: int) -> Array:
        return super().empty(sizes, p, axis) + (np.inf if p < 0 else 0)


class ClosedInterval(Hardtanh):
    def clip(self, values: Array, low: float, high: float) -> Array:
        return np.maximum(np.minimum(values, high), low)

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return (low <= values) & (values <= high)


class TextbookTree(StableSoftplus):
    def clip(self, logits: Array) -> Array:
        return logits

    def total(self, pre_out: Array, taken: Array, live: Array) -> Array:
        return self.sum(np.where(live, pre_out - taken, 0), 1)

    def sparse(self, dw: Array, nodes: Array) -> Any:
        return dw


class OwnErrors(Kernel):
    def call(self, function: Function, given: Arguments) -> Any:
        try:
            return function(**given)
        except ValueError:
            raise RuntimeError("bad arguments") from None


class Terse(Kernel):
    """Only the first output, and every gradient whatever `wrt` asks for."""

    def call(self, function: Function, given: Arguments) -> Any:
        result = super().call(function, given)
        return result[0] if function.__name__ == "forward" and type(result) is tuple else result

    def wants(self, name: str, wrt: Any) -> bool:
        return True


class OddResults(Kernel):
    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        if not shape:
            return result[()]
        view = np.zeros((*shape[::-1], 2), dtype)[..., 1].T[::-1]
        view[...] = result
        view.flags.writeable = False
        return view


class StoredTerms(Kernel):
    """Each term is rounded to the data's dtype before a float32 sum, as unfused kernels do.

    One that float16 cannot hold is left as it is. Letting it overflow is the fault float16-squares.
    """

    def stored(self, values: Array) -> Array:
        rounded = values.astype(self.storage).astype(values.dtype)
        return np.where(np.isinf(rounded), values, rounded)

    def check(self, tensors: Mapping[str, Array], **attributes: Any) -> tuple[Any, ...]:
        shapes = super().check(tensors, **attributes)
        self.storage = tensors[self.op.floating[0]].dtype
        return shapes

    def magnitude(self, values: Array) -> Array:
        return super().magnitude(self.stored(values))

    def sum(self, terms: Array, axis: int) -> Array:
        return super().sum(self.stored(terms), axis)


def _build(swaps: tuple[type[Kernel], ...], ops: str, dtypes: tuple[str, ...]) -> object:
    return SimpleNamespace(DTYPES=dtypes, **combined(ops.split(), swaps))


def _variant(
    name: str, summary: str, ops: str, *swaps: type[Kernel], dtypes: tuple[str, ...] = FULL
) -> Variant:
    return Variant(name, summary, ops.split(), functools.partial(_build, swaps, ops, dtypes))


# A plug-in defines the operators that its swaps change.
_ALL = " ".join(kernel.op.name for kernel in PLAIN)
_ROOTS = "p_norm dist norm"
_SUMS = f"l1_norm {_ROOTS} hsigmoid_loss"

# fmt: off
VARIANTS = (
    _variant("plain", "Wider arithmetic and every convention: right at all levels.",
             _ALL, dtypes=FULL + HALF),
    _variant("native", "The formulas in the data's precision, with gradients from the outputs.",
             _ALL, Native, Unscaled, dtypes=FULL + HALF),
    _variant("sequential", "Running sums, from the first term to the last.",
             f"l1_norm {_ROOTS}", Sequential, Native, Unscaled),
    _variant("reversed", "Running sums, from the last term to the first.",
             _SUMS, Reversed, ReversedScatter, Recomputing, Native, Unscaled),
    _variant("seeded", "Running sums that start from epsilon, or from the bias.",
             "norm hsigmoid_loss", FromEpsilon, FromBias, Recomputing, Native),
    _variant("pairwise", "Sums folded in halves, and Huber's line expanded.",
             f"{_SUMS} huber_loss", Pairwise, ExpandedHuber, Native, Unscaled),
    _variant("lanes", "Sums in eight lanes with a scalar tail, and Huber without a branch.",
             f"l1_norm {_ROOTS} huber_loss", Lanes, BranchlessHuber, Native, Unscaled),
    _variant("rescaled", "Norms and sums scaled by their largest term, and a stable softplus.",
             _SUMS, Rescaled, RescaledSum, UnitProjection, StableSoftplus, Recomputing, Native),
    _variant("hypot", "Euclidean lengths by a running hypot.",
             _ROOTS, Hypot, UnitProjection, Native),
    _variant("reciprocals", "Every division and negative power through a reciprocal.",
             _ROOTS, Reciprocals, ReciprocalPowers, ReciprocalProjection, Native, Unscaled),
    _variant("exp-log", "Powers as exp(p · log x).",
             "p_norm dist", ExpLog, Native, Unscaled),
    _variant("plain-softplus", "log(1 + exp z), with the sigmoid recovered from pre_out.",
             "hsigmoid_loss", PlainSoftplus, Sequential, Native, Unscaled),
    _variant("other-conventions", "Other choices at kinks, ties, clips, padding and refusals.",
             _ALL, RightDerivative, OtherKinks, ClosedInterval, TextbookTree, OwnErrors,
             Recomputing, Native, Unscaled),
    _variant("odd-results", "NumPy scalars, read-only strided results and no secondary outputs.",
             _ALL, OddResults, Terse),
    _variant("stored-terms", "16-bit differences and terms, summed in float32.",
             f"{_SUMS} huber_loss", StoredTerms, Recomputing, Native, Unscaled, dtypes=HALF),
)
# fmt: on
