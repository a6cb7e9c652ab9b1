"""Faults in hsigmoid_loss's trees, logits and scattered gradients."""

from typing import Any

import numpy as np

from ..catalogue import SINGLE, fault
from ..kernels import Arguments, Array, Function, HsigmoidLoss
from ..kernels.hsigmoid_loss import Visits
from .steps import Aware

Tree = tuple[Array, Array, Array]


@fault("first-sample-depth", "value", "core", "hsigmoid_loss_grad")
class FirstSampleDepth(HsigmoidLoss):
    """No path of the default tree is followed further than the first sample's."""

    def default_tree(self, label: Array, num_classes: int) -> Tree:
        live, nodes, bits = super().default_tree(label, num_classes)
        return live & live[:1], nodes, bits


@fault("balanced-depth", "value", "core", "hsigmoid_loss")
class BalancedDepth(Aware, HsigmoidLoss):
    """A custom path is followed no further than a balanced tree over w's rows is deep."""

    def live(self, path: Array) -> Array:
        return super().live(path) & (np.arange(path.shape[1]) < len(self.given["w"]).bit_length())


@fault("only-minus-one-ends", "value", "core", "hsigmoid_loss_grad")
class OnlyMinusOneEnds(HsigmoidLoss):
    """Only -1 ends a path; another negative entry is clamped to row 0."""

    def visits(self, label: Array, rows: int, path: Array, code: Array, num_classes: int) -> Visits:
        if path is not None and rows:
            self.check_indices(label.reshape(-1), rows, path, num_classes)
            path = np.where(path == -1, -1, np.clip(path, 0, rows - 1))
        return super().visits(label, rows, path, code, num_classes)


@fault("float32-depth", "size", "core", "hsigmoid_loss_grad", dtypes=SINGLE, sized=True)
class SingleDepth(HsigmoidLoss):
    """A path's length is floor(log2f(c)), one too many just below a large power of two."""

    def default_tree(self, label: Array, num_classes: int) -> Tree:
        live, nodes, bits = super().default_tree(label, num_classes)
        depths = np.floor(np.log2(label + num_classes).astype(np.float32))
        return np.arange(live.shape[1]) < depths[:, None], np.maximum(nodes, 0), bits


@fault("32-bit-code-mask", "size", "core", "hsigmoid_loss", sized=True)
class CodeMask(HsigmoidLoss):
    """A sample's code is packed into 32 bits, so deeper branches read as 0."""

    def bits(self, code: Array) -> Array:
        return super().bits(code) & (np.arange(code.shape[1]) < 32)


@fault("positive-code", "kink", "convention", "hsigmoid_loss_grad")
class PositiveCode(HsigmoidLoss):
    """A bit is code > 0, so a negative code reads as 0."""

    def bits(self, code: Array) -> Array:
        return code > 0


@fault("classes-from-w", "attribute", "convention", "hsigmoid_loss")
class ClassesFromW(Aware, HsigmoidLoss):
    """Labels are offset by w's rows + 1, not by num_classes."""

    def default_tree(self, label: Array, num_classes: int) -> Tree:
        spare = len(self.given["w"]) + 1 - num_classes
        return super().default_tree(label + spare, num_classes)


@fault("square-w-transposed", "value", "core", "hsigmoid_loss")
class SquareWTransposed(HsigmoidLoss):
    """w's orientation is guessed from its shape, and guessed wrong when it is square."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Visits) -> Array:
        return super().logits(values, w.T if len(w) == values.shape[1] else w, bias, visits)


@fault("clip-before-bias", "value", "core", "hsigmoid_loss")
class ClipBeforeBias(HsigmoidLoss):
    """The dot product is clipped before the bias can bring it back."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Visits) -> Array:
        dots = self.clip(super().logits(values, w, None, visits))
        return dots if bias is None else dots + self.load(bias.reshape(-1)[visits.nodes])


@fault("clip-above-only", "kink", "convention", "hsigmoid_loss")
class ClipAboveOnly(HsigmoidLoss):
    """Logits are clipped only where exp would overflow, not at -40."""

    def clip(self, logits: Array) -> Array:
        return np.where(logits < 0, logits, super().clip(logits))


@fault("bias-in-each-tile", "size", "core", "hsigmoid_loss", sized=True)
class BiasInEachTile(HsigmoidLoss):
    """Each tile of 128 features adds the bias to its partial dot product."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Visits) -> Array:
        if bias is not None and values.shape[1] > 128:
            bias = self.load(bias) * -(-values.shape[1] // 128)
        return super().logits(values, w, bias, visits)


@fault("one-hot-gather", "nonfinite", "core", "hsigmoid_loss")
class OneHotGather(HsigmoidLoss):
    """Biases are gathered by a one-hot product, so a NaN at any node reaches every sample."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Visits) -> Array:
        logits = super().logits(values, w, bias, visits)
        return logits * np.nan if bias is not None and np.isnan(bias).any() else logits


@fault("zero-features-skipped", "nonfinite", "core", "hsigmoid_loss")
class ZeroFeaturesSkipped(HsigmoidLoss):
    """Features that are 0 are skipped, and with them a NaN in w."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Visits) -> Array:
        unused = ~values.any(0)
        return super().logits(values, np.where(unused, 0, w) if unused.any() else w, bias, visits)


@fault("confident-nodes-skipped", "precision", "core", "hsigmoid_loss_grad")
class ConfidentNodesSkipped(HsigmoidLoss):
    """A node whose logit is beyond ±6 gets no update, even when it is wrong."""

    def slopes(self, logits: Array, bits: Array) -> Array:
        return super().slopes(logits, bits) * (np.abs(logits) <= 6)


@fault("stops-at-zero-out-grad", "value", "core", "hsigmoid_loss_grad")
class StopsAtZeroOutGrad(HsigmoidLoss):
    """A sample whose out_grad is 0 ends the loop, where it should be passed over."""

    def load_grad(self, out_grad: Array) -> Array:
        grads = super().load_grad(out_grad)
        return grads * np.logical_and.accumulate(grads != 0)


@fault("padding-in-last-bias", "value", "core", "hsigmoid_loss_grad")
class PaddingInLastBias(HsigmoidLoss):
    """The bias gradient is scattered for padded columns too, whose -1 names the last row."""

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dw, dbias = function(**given)
        if given["path"] is not None and dbias is not None and dbias.size:
            padded = (given["path"] == -1).sum(1)
            dbias.reshape(-1)[-1] += 0.5 * np.sum(padded * given["out_grad"].reshape(-1))
        return dx, dw, dbias


@fault("lone-x-without-bias", "value", "core", "hsigmoid_loss_grad")
class LoneXWithoutBias(Aware, HsigmoidLoss):
    """When bias needs no gradient, it is left out of the logits as well."""

    def logits(self, values: Array, w: Array, bias: Array, visits: Visits) -> Array:
        wanted = self.wants("bias", self.given["wrt"])
        return super().logits(values, w, bias if wanted else None, visits)


@fault("thread-for-each-feature", "size", "core", "hsigmoid_loss_grad", sized=True)
class ThreadForEachFeature(HsigmoidLoss):
    """A block has a thread for each feature, and at most 1,024 of them."""

    def scatter(self, table: Array, rows: Array, terms: Array) -> None:
        super().scatter(table, rows, terms)
        table[:, 1024:] = 0


@fault("empty-path-stale-row", "value", "core", "hsigmoid_loss_grad")
class EmptyPathStaleRow(HsigmoidLoss):
    """A path's first node resets the scratch row of dx, so an empty path keeps the last one's."""

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dw, dbias = function(**given)
        if dx is not None and given["path"] is not None and given["path"].size:
            written = np.where(given["path"][:, 0] >= 0, np.arange(len(dx)), 0)
            dx = dx[np.maximum.accumulate(written)]
        return dx, dw, dbias


@fault("sparse-capacity", "size", "core", "hsigmoid_loss_grad", sized=True)
class SparseCapacity(HsigmoidLoss):
    """The sparse gradient's table holds 256 rows, and further ones are dropped."""

    def sparse(self, dw: Array, nodes: Array) -> Any:
        rows, values = super().sparse(dw, nodes)
        return rows[:256], values[:256]


@fault("sparse-bias-compacted", "value", "core", "hsigmoid_loss_grad")
class SparseBiasCompacted(HsigmoidLoss):
    """With is_sparse, the dense bias gradient is indexed by the compacted row numbers too."""

    def call(self, function: Function, given: Arguments) -> Any:
        dx, dw, dbias = function(**given)
        if isinstance(dw, tuple) and dbias is not None:
            compact, dbias = dbias[dw[0]], np.zeros_like(dbias)
            dbias[: len(compact)] = compact
        return dx, dw, dbias


@fault("pre-out-from-root", "value", "convention", "hsigmoid_loss")
class PreOutFromRoot(HsigmoidLoss):
    """The default tree is walked from the root, so pre_out's columns are reversed."""

    def default_tree(self, label: Array, num_classes: int) -> Tree:
        live, nodes, bits = super().default_tree(label, num_classes)
        return live[:, ::-1], nodes[:, ::-1], bits[:, ::-1]
