"""Wrong trees, formulas and gradients for hsigmoid_loss."""

from typing import Any

import numpy as np

from ..catalogue import fault
from ..kernels import Arguments, Array, Function, HsigmoidLoss

BOTH = "hsigmoid_loss hsigmoid_loss_grad"


@fault("bias-ignored", "value", "core", "hsigmoid_loss_grad")
class BiasIgnored(HsigmoidLoss):
    """The backward pass recomputes the logits without the bias."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Any) -> Array:
        return super().logits(values, w, None, visits)


@fault("inverted-code", "value", "core", "hsigmoid_loss")
class InvertedCode(HsigmoidLoss):
    """A custom tree's bit 1 stands for sigmoid(-z)."""

    def bits(self, code: Array) -> Array:
        return code == 0


@fault("code-low-bit", "kink", "convention", "hsigmoid_loss")
class CodeLowBit(HsigmoidLoss):
    """Only the lowest bit of a code is read."""

    def bits(self, code: Array) -> Array:
        return code & 1


@fault("node-zero-ends-path", "value", "core", BOTH)
class NodeZeroEndsPath(HsigmoidLoss):
    """A path ends at the first entry that is not positive."""

    def live(self, path: Array) -> Array:
        return super().live(path - 1)


@fault("path-resumes", "value", "core", "hsigmoid_loss_grad")
class PathResumes(HsigmoidLoss):
    """A negative entry is skipped, and the path goes on after it."""

    def check_indices(self, label: Array, rows: int, path: Array, num_classes: int) -> None:
        super().check_indices(label, rows, path, num_classes)
        self.rows = rows

    def live(self, path: Array) -> Array:
        return (path >= 0) & (path < self.rows)


@fault("length-at-power-of-two", "value", "core", BOTH)
class LengthAtPowerOfTwo(HsigmoidLoss):
    """The path's length is ceil(log2 c) - 1, one short when c is a power of two."""

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        _, nodes, bits = super().default_tree(label, num_classes)
        return super().default_tree(label - 1, num_classes)[0], nodes, bits


@fault("no-padding", "kink", "convention", "hsigmoid_loss")
class NoPadding(HsigmoidLoss):
    """Unused columns add nothing to the loss, instead of ln 2."""

    def total(self, pre_out: Array, taken: Array, live: Array) -> Array:
        return super().total(pre_out * live, taken, live)


@fault("clip-at-50", "kink", "convention", "hsigmoid_loss")
class ClipAt50(HsigmoidLoss):
    """Logits are clipped to ±50."""

    def clip(self, logits: Array) -> Array:
        return np.clip(logits, -50, 50)


@fault("clip-at-20", "value", "core", "hsigmoid_loss")
class ClipAt20(HsigmoidLoss):
    """Logits are clipped to ±20."""

    def clip(self, logits: Array) -> Array:
        return np.clip(logits, -20, 20)


@fault("lost-nan", "nonfinite", "core", "hsigmoid_loss")
class LostNan(HsigmoidLoss):
    """The clip's hardware max turns a NaN logit into -40."""

    def clip(self, logits: Array) -> Array:
        return np.fmin(np.fmax(logits, -40), 40)


@fault("early-softplus-cutoff", "precision", "core", "hsigmoid_loss")
class EarlyCutoff(HsigmoidLoss):
    """softplus(z) is taken to be z from 8 on."""

    def softplus(self, z: Array) -> Array:
        return np.where(z > 8, z, super().softplus(z))


@fault("logits-as-pre-out", "value", "convention", "hsigmoid_loss")
class LogitsAsPreOut(HsigmoidLoss):
    """pre_out holds the logits, not their softplus."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, pre_out, w_out = function(**given)
        return out, np.log(np.expm1(pre_out)), w_out


@fault("respects-clip", "kink", "convention", "hsigmoid_loss_grad")
class RespectsClip(HsigmoidLoss):
    """The gradient is 0 where the logit was clipped."""

    def slopes(self, logits: Array, bits: Array) -> Array:
        return super().slopes(logits, bits) * (np.abs(logits) <= 40)


@fault("sigmoid-table", "precision", "core", "hsigmoid_loss_grad")
class SigmoidTable(HsigmoidLoss):
    """The sigmoid comes from a table with steps of 1/512."""

    def slopes(self, logits: Array, bits: Array) -> Array:
        return super().slopes(np.rint(logits * 512) / 512, bits)


@fault("colliding-updates", "value", "core", "hsigmoid_loss_grad")
class CollidingUpdates(HsigmoidLoss):
    """Updates use an indexed +=, so of several to one row only the last counts."""

    def scatter(self, table: Array, rows: Array, terms: Array) -> None:
        table[rows] += terms


@fault("sparse-drops-root", "value", "core", "hsigmoid_loss_grad")
class SparseDropsRoot(HsigmoidLoss):
    """The sparse gradient keeps only positive rows, and so loses row 0."""

    def sparse(self, dw: Array, nodes: Array) -> Any:
        return super().sparse(dw, nodes[nodes > 0])


@fault("sparse-row-order", "value", "core", "hsigmoid_loss_grad")
class SparseRowOrder(HsigmoidLoss):
    """The sparse gradient's rows are sorted, but its values are in order of first visit."""

    def sparse(self, dw: Array, nodes: Array) -> Any:
        rows, firsts = np.unique(nodes, return_index=True)
        return rows, dw[nodes[np.sort(firsts)]]


@fault("sparse-mean", "value", "core", "hsigmoid_loss_grad")
class SparseMean(HsigmoidLoss):
    """The sparse gradient averages the visits to a row, instead of summing them."""

    def sparse(self, dw: Array, nodes: Array) -> Any:
        rows, counts = np.unique(nodes, return_counts=True)
        return rows, dw[rows] / counts[:, None].astype(dw.dtype)


@fault("bias-needs-w", "value", "core", "hsigmoid_loss_grad")
class BiasNeedsW(HsigmoidLoss):
    """The bias gradient is filled in w's loop, and stays zero when w's is not asked for."""

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dw, dbias = function(**given)
        return dx, dw, np.zeros_like(dbias) if dw is None and dbias is not None else dbias
