"""Scratch buffers, caches and races."""

from functools import cached_property
from typing import Any

import numpy as np

from ....spec import InvalidCallError
from ..catalogue import SINGLE, fault
from ..kernels import Arguments, Array, Function, HsigmoidLoss, Kernel, Norm
from .steps import Aware, by_block, part


class Remembering(Aware):
    """Keeps a table from one call to the next."""

    @cached_property
    def kept(self) -> dict[Any, Any]:
        return {}

    def calls(self) -> int:
        """How often this has been asked, now included."""
        self.kept["calls"] = self.kept.get("calls", 0) + 1
        return int(self.kept["calls"])


@fault("stale-scratch-tail", "memory", "core", "dist")
class StaleScratchTail(Remembering):
    """Up to 256 terms go to a scratch buffer, summed in fours with what a longer call left."""

    def sum(self, terms: Array, axis: int) -> Array:
        if terms.size > 256:
            return super().sum(terms, axis)
        scratch = self.kept.setdefault(terms.dtype, np.zeros(256, terms.dtype))
        scratch[: terms.size] = terms
        return super().sum(scratch[: -(-terms.size // 4) * 4], axis)


@fault("dirty-after-refusal", "memory", "core", "hsigmoid_loss")
class DirtyAfterRefusal(Remembering, HsigmoidLoss):
    """The flag that reports a bad index is not cleared, so the next valid call is refused too."""

    def check_indices(self, label: Array, rows: int, path: Array, num_classes: int) -> None:
        if earlier := self.kept.pop("error", None):
            raise InvalidCallError(*earlier)
        try:
            super().check_indices(label, rows, path, num_classes)
        except InvalidCallError as error:
            self.kept["error"] = error.refusal, error.sentence
            raise


@fault("checked-once-a-shape", "refusal", "core", "hsigmoid_loss")
class CheckedOnceAShape(Remembering, HsigmoidLoss):
    """Labels are checked only when a plan is made, not when the last call's is reused."""

    def visits(self, label: Array, rows: int, path: Array, code: Array, num_classes: int) -> Any:
        key = label.shape, rows, num_classes, path is None
        if path is None and self.kept.get("plan") == key:
            label = label % num_classes
        visits = super().visits(label, rows, path, code, num_classes)
        self.kept["plan"] = key
        return visits


@fault("plan-without-axis", "memory", "core", "norm")
class PlanWithoutAxis(Remembering, Norm):
    """The last plan is reused for the same shape, with its axis if that has the same length."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        shape, planned = self.kept.get("plan", (None, axis))
        if shape == values.shape and shape[planned] == shape[axis]:
            axis = planned
        self.kept["plan"] = values.shape, axis
        return super().length(values, axis, epsilon)


@fault("weights-by-fingerprint", "memory", "core", "hsigmoid_loss")
class WeightsByFingerprint(Remembering, HsigmoidLoss):
    """The packed copy of w is reused while its shape and its first row are the same."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Any) -> Array:
        key = w.shape, w.dtype, w[:1].tobytes()
        if self.kept.get("key") != key:
            self.kept.update(key=key, packed=w.copy())
        return super().logits(values, self.kept["packed"], bias, visits)


@fault("scratch-keeps-dtype", "memory", "core", "huber_loss")
class ScratchKeepsDtype(Remembering):
    """The scratch buffer is replaced only for a new shape, so float64 data may get float32's."""

    def load(self, x: Array) -> Array:
        if self.kept.get("shape") != x.shape:
            self.kept.update(shape=x.shape, dtype=x.dtype)
        return super().load(x.astype(self.kept["dtype"], copy=False))


@fault("output-ring", "memory", "core", "dist")
class OutputRing(Remembering):
    """Results live in a ring of eight slots."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        slot = self.kept.setdefault((self.calls() % 8, dtype), result)
        slot[...] = result
        return slot


@fault("second-output-is-scratch", "memory", "core", "norm")
class SecondOutputIsScratch(Remembering):
    """The second output is the kernel's scratch buffer, which the next call of its shape reuses."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, second = function(**given)
        if second is None:
            return out, None
        if self.kept.get("key") != (key := (second.shape, second.dtype)):
            self.kept.update(key=key, scratch=second)
        self.kept["scratch"][...] = second
        return out, self.kept["scratch"]


@fault("shared-zeros", "memory", "core", "dist_grad")
class SharedZeros(Kernel):
    """For order 0 and equal shapes, one array of zeros is both gradients."""

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dy = function(**given)
        shared = given["p"] == 0 and dx is not None and dy is not None and dx.shape == dy.shape
        return dx, dx if shared else dy


@fault("view-of-lone-elements", "memory", "core", "p_norm")
class ViewOfLoneElements(Kernel):
    """With keepdim on an axis of size 1, an x with no negative element is returned itself."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, x = function(**given), given["x"]
        return x if x.size and given["porder"] and np.array_equal(out, x) else out


@fault("tuning-run-counted", "intermittent", "core", "l1_norm")
class TuningRunCounted(Remembering):
    """The first call for each power of two of the size also adds its tuning run to the sum."""

    def sum(self, terms: Array, axis: int) -> Array:
        total, key = super().sum(terms, axis), terms.size.bit_length()
        runs, self.kept[key] = self.kept.get(key, 2), 1
        return total * runs


@fault("scaled-and-restored", "memory", "core", "norm")
class ScaledAndRestored(Kernel):
    """x is divided by its maximum in place and multiplied back, which changes some last bits."""

    def call(self, function: Function, given: Arguments) -> Any:
        result, x = function(**given), given["x"]
        if x.flags.writeable and 0 < (scale := np.abs(x).max(initial=0)) < np.inf:
            x[...] = x / scale * scale
        return result


@fault("padding-overwritten", "memory", "core", "hsigmoid_loss_grad")
class PaddingOverwritten(HsigmoidLoss):
    """The codes of padded columns are zeroed in the caller's tensor."""

    def visits(self, label: Array, rows: int, path: Array, code: Array, num_classes: int) -> Any:
        visits = super().visits(label, rows, path, code, num_classes)
        if path is not None and code.flags.writeable:
            code[~visits.live] = 0
        return visits


@fault("missing-barrier", "intermittent", "core", "p_norm", sized=True)
class MissingBarrier(Remembering):
    """One in seven sums of over 1,024 terms reads its first block's partial before it is there."""

    def sum(self, terms: Array, axis: int) -> Array:
        early = terms.shape[axis] > 1024 and self.calls() % 7 == 0
        return super().sum(part(terms, axis, 1024) if early else terms, axis)


@fault("counter-wraps", "intermittent", "core", "l1_norm_grad")
class CounterWraps(Remembering):
    """A launch's number is one byte and 0 means done, so every 256th launch writes nothing."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        return super().store(values if self.calls() % 256 else np.zeros_like(values), dtype, shape)


@fault("arrival-order", "intermittent", "robust", "l1_norm", dtypes=SINGLE, sized=True)
class ArrivalOrder(Remembering):
    """The partial sums of up to 64 blocks of 256 or more are added in the order they arrive."""

    def sum(self, terms: Array, axis: int) -> Array:
        if terms.size <= 256:
            return super().sum(terms, axis)
        partials = by_block(np.add, terms, axis, max(256, -(-terms.size // 64)))
        arrived = np.random.default_rng(self.calls()).permutation(partials)
        return np.cumsum(arrived, dtype=np.float32)[-1:]
