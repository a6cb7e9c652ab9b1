"""hsigmoid_loss, as sums over the (sample, node) visits of a batch."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ....spec import validation
from ....spec.ops import OPERATORS
from ....spec.ops.hsigmoid_loss import LOGIT_LIMIT
from ....spec.shapes import Shape
from .base import Array, Equal, Kernel, Wrt

_CHUNK = 1 << 18  # Elements gathered at a time, so that no temporary is N·L·D long.


class Visits(NamedTuple):
    """`live` is [N, L]. The rest have an entry for each of its true elements."""

    live: Array
    samples: Array
    nodes: Array
    bits: Array

    def chunks(self, features: int) -> Iterator[slice]:
        step = max(_CHUNK // max(features, 1), 1)
        return (slice(start, start + step) for start in range(0, len(self.nodes), step))


class HsigmoidLoss(Kernel):
    op = OPERATORS["hsigmoid_loss"]

    def forward(
        self,
        x: Array,
        label: Array,
        w: Array,
        bias: Array = None,
        path: Array = None,
        code: Array = None,
        num_classes: int = 2,
        is_sparse: bool = False,
    ) -> tuple[Array, Array, Array]:
        tensors = {"x": x, "label": label, "w": w, "bias": bias, "path": path, "code": code}
        shapes = self.check(tensors, num_classes=num_classes, is_sparse=is_sparse)
        visits = self.visits(label, len(w), path, code, num_classes)
        logits = self.clip(self.logits(self.load(x), w, bias, visits))
        z, taken = np.zeros((2, *visits.live.shape), logits.dtype)
        z[visits.live], taken[visits.live] = logits, logits * visits.bits
        pre_out = self.softplus(z)
        out = self.total(pre_out, taken, visits.live)
        return self.store(out, x.dtype, shapes[0]), self.store(pre_out, x.dtype, shapes[1]), w

    def gradient(
        self,
        x: Array,
        label: Array,
        w: Array,
        out_grad: Array,
        bias: Array = None,
        path: Array = None,
        code: Array = None,
        num_classes: int = 2,
        is_sparse: bool = False,
        wrt: Wrt = None,
    ) -> tuple[Array, Array, Array]:
        return self.gradient_from_outputs(
            x, label, w, None, out_grad, bias, path, code, num_classes, is_sparse, wrt
        )

    def gradient_from_outputs(
        self,
        x: Array,
        label: Array,
        w: Array,
        pre_out: Array,
        out_grad: Array,
        bias: Array = None,
        path: Array = None,
        code: Array = None,
        num_classes: int = 2,
        is_sparse: bool = False,
        wrt: Wrt = None,
    ) -> tuple[Array, Array, Array]:
        tensors = {"x": x, "label": label, "w": w, "bias": bias, "path": path, "code": code}
        self.check(tensors | {"out_grad": out_grad}, num_classes=num_classes, is_sparse=is_sparse)
        visits = self.visits(label, len(w), path, code, num_classes)
        values = self.load(x)
        if pre_out is None:
            slopes = self.slopes(self.logits(values, w, bias, visits), visits.bits)
        else:
            slopes = 1 - 1 / np.exp(self.load(pre_out)[visits.live]) - visits.bits
        slopes = (slopes * self.load_grad(out_grad).reshape(-1)[visits.samples])[:, None]
        dx: Array = None
        dw: Array = None
        dbias: Array = None
        if self.wants("x", wrt):
            dx = np.zeros(x.shape, values.dtype)
            for at in visits.chunks(x.shape[1]):
                self.scatter(dx, visits.samples[at], slopes[at] * self.load(w[visits.nodes[at]]))
            dx = self.store(dx, x.dtype, x.shape)
        if self.wants("w", wrt):
            dw = np.zeros(w.shape, values.dtype)
            for at in visits.chunks(x.shape[1]):
                self.scatter(dw, visits.nodes[at], slopes[at] * values[visits.samples[at]])
            dw = self.store(dw, w.dtype, w.shape)
            dw = self.sparse(dw, visits.nodes) if is_sparse else dw
        if bias is not None and self.wants("bias", wrt):
            dbias = np.zeros((bias.size, 1), values.dtype)
            self.scatter(dbias, visits.nodes, slopes)
            dbias = self.store(dbias, bias.dtype, bias.shape)
        return dx, dw, dbias

    def shape(
        self,
        x: Shape,
        label: Shape,
        w: Shape,
        bias: Shape | None = None,
        path: Shape | None = None,
        code: Shape | None = None,
        num_classes: int = 2,
        equal: Equal = None,
    ) -> Any:
        shapes = {"x": x, "label": label, "w": w, "bias": bias, "path": path, "code": code}
        return self.rule(shapes, equal, num_classes=num_classes)

    def visits(self, label: Array, rows: int, path: Array, code: Array, num_classes: int) -> Visits:
        label = label.reshape(-1)
        self.check_indices(label, rows, path, num_classes)
        if path is None:
            live, nodes, bits = self.default_tree(label, int(num_classes))
        else:
            live, nodes, bits = self.live(path), path, self.bits(code)
        return Visits(live, np.nonzero(live)[0], nodes[live], bits[live].astype(np.int8))

    def check_indices(self, label: Array, rows: int, path: Array, num_classes: int) -> None:
        # The spec's check walks Python lists, so it gets only the samples that may offend.
        if path is None:
            values = {"label": label[(label < 0) | (label >= num_classes)].tolist()}
        else:
            suspect = (path >= rows).any(1)
            values = {"label": label[suspect].tolist(), "path": path[suspect].ravel().tolist()}
        validation.check_indices(self.op, {"w": (rows, 0)}, {"num_classes": num_classes}, values)

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        """Which columns are on each sample's path, their nodes and their bits."""
        codes = (label + num_classes)[:, None] >> np.arange((num_classes - 1).bit_length())
        return codes > 1, (codes >> 1) - 1, codes & 1

    def live(self, path: Array) -> Array:
        return np.logical_and.accumulate(path >= 0, axis=1)

    def bits(self, code: Array) -> Array:
        return code != 0

    def logits(self, values: Array, w: Array, bias: Array, visits: Visits) -> Array:
        logits = np.zeros(len(visits.nodes), values.dtype)
        for at in visits.chunks(values.shape[1]):
            terms = self.load(w[visits.nodes[at]])
            terms *= values[visits.samples[at]]
            logits[at] = self.sum(terms, 1)[:, 0]
        return logits if bias is None else logits + self.load(bias.reshape(-1)[visits.nodes])

    def clip(self, logits: Array) -> Array:
        return np.clip(logits, -LOGIT_LIMIT, LOGIT_LIMIT)

    def softplus(self, z: Array) -> Array:
        return np.log1p(np.exp(z))

    def total(self, pre_out: Array, taken: Array, live: Array) -> Array:
        """Each sample's loss. `taken` is bit · z."""
        return self.sum(pre_out - taken, 1)

    def slopes(self, logits: Array, bits: Array) -> Array:
        """sigmoid(z) - bit, in a form that does not cancel."""
        signs = 1 - 2 * bits
        return self.divide(signs, 1 + np.exp(-signs * self.clip(logits)))

    def scatter(self, table: Array, rows: Array, terms: Array) -> None:
        """Add each row of `terms` to the row of `table` that `rows` names."""
        width = table.shape[1]
        positions = rows[:, None] * width + np.arange(width)
        np.add.at(table.reshape(-1), positions.reshape(-1), terms.reshape(-1))

    def sparse(self, dw: Array, nodes: Array) -> Any:
        rows = np.unique(nodes)
        return rows, dw[rows]
