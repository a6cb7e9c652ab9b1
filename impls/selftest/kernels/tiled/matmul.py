"""matmul, as a loop over tiles of K."""

import numpy as np

from .....spec.ops import OPERATORS
from ....starters.kernels.common import summed_to
from ..base import Array
from .base import Tiled


class Matmul(Tiled):
    op = OPERATORS["matmul"]
    tile = 32

    def forward(self, a: Array, b: Array) -> Array:
        return self.store(self.product(self.load(a), self.load(b)), a.dtype)

    def gradient(self, a: Array, b: Array, out_grad: Array) -> tuple[Array, Array]:
        flow = self.load(out_grad)
        d_a = self.unbroadcast(self.product(flow, self.transposed(self.load(b))), a.shape)
        d_b = self.unbroadcast(self.product(self.transposed(self.load(a)), flow), b.shape)
        return self.store(d_a, a.dtype), self.store(d_b, b.dtype)

    def product(self, a: Array, b: Array) -> Array:
        total = a[..., :0] @ b[..., :0, :]
        for tile in self.tiles(a.shape[-1]):
            total = self.accumulate(total, self.dot(*self.fetch(a, b, tile)))
        return total

    def fetch(self, a: Array, b: Array, tile: slice) -> tuple[Array, Array]:
        return a[..., tile], b[..., tile, :]

    def transposed(self, matrices: Array) -> Array:
        return np.swapaxes(matrices, -1, -2)

    def unbroadcast(self, gradient: Array, shape: tuple[int, ...]) -> Array:
        return summed_to(shape, gradient)
