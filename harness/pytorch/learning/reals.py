"""What a floating-point tensor may hold: the example's values, and what they have in common."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..memory import identical
from ..oracle.shadow import MASKED

# The most values that are kept of one tensor of the example.
_POOL = 1 << 16
# A tensor with at most this many distinct values, each of them repeated, is a mask or a code.
_FEW_VALUES = 4
# How closely the example must keep a property that holds only to within rounding.
_CLOSE = 0.02
# So few elements may have a property by chance.
_CHANCE = 8
# The ranges that are tried in turn, for a tensor on which the reference is not always finite.
POSITIVE, NEGATIVE, FRACTION = (0.0, math.inf), (-math.inf, 0.0), (0.0, 1.0)
DOMAINS = ((-math.inf, math.inf), POSITIVE, (-1.0, 1.0), (1.0, math.inf), FRACTION)


def _halves(x: Tensor) -> Tensor:
    half = x[..., : (x.shape[-1] + 1) // 2]
    return torch.cat([half, half], -1)[..., : x.shape[-1]]


def _pairs(x: Tensor) -> Tensor:
    return x[..., ::2].repeat_interleave(2, -1)[..., : x.shape[-1]]


def _shares(x: Tensor) -> Tensor:
    size = x.abs() + torch.finfo(x.dtype).tiny
    return size / size.sum(-1, keepdim=True)


def _symmetric(x: Tensor) -> Tensor:
    return x.triu() + x.triu(1).mT if x.shape[-1] == x.shape[-2] else x


# Properties that a kernel may rely on, each with its least rank. Each function imposes one, and
# so leaves an example that has it as it is.
PROPERTIES: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {
    "equal halves": (1, _halves),
    "equal pairs": (1, _pairs),
    "sorted": (1, lambda x: x.sort().values),
    "lower triangular": (2, torch.tril),
    "upper triangular": (2, torch.triu),
    "symmetric": (2, _symmetric),
    "unit rows": (1, lambda x: torch.nn.functional.normalize(x, dim=-1)),
    "probabilities": (1, _shares),
    "log probabilities": (1, lambda x: x.log_softmax(-1)),
}


@dataclass(frozen=True, eq=False)
class Reals:
    """`pool` has values of the example, and `scale` their root mean square.

    A tensor that is `fixed` takes only those values. Others stay within `domain`, and keep the
    example's `properties`. In one that is `maskable`, -inf hides an element from a softmax.
    `infinities` are those that the example holds among its other values.
    """

    pool: Tensor
    scale: float
    fixed: bool
    properties: tuple[str, ...]
    domain: tuple[float, float] = DOMAINS[0]
    maskable: bool = False
    infinities: tuple[float, ...] = ()

    @classmethod
    def of(cls, example: Tensor) -> "Reals":
        corner = example.detach()
        while corner.ndim > 2 and corner.numel() > _POOL:
            corner = corner[0]
        corner = corner[: max(_POOL // corner[0].numel(), 2)] if corner.ndim > 1 else corner
        corner = corner.cpu().to(torch.complex64 if example.is_complex() else torch.float32)
        pool = example.detach().flatten() if example.numel() <= _POOL else corner.flatten()[:_POOL]
        pool = pool.cpu().to(torch.promote_types(corner.dtype, torch.float32))
        pool = pool[~pool.isnan()]
        pool = pool if len(pool) else pool.new_ones(1)
        if example.is_complex():
            return cls(pool, 1.0, True, ())
        ordinary = pool[pool.isfinite() & (pool > MASKED)]
        scale = float(ordinary.double().square().mean().sqrt().nan_to_num()) or 1.0
        kinds = len(pool.unique())
        is_mask = 1 < kinds <= min(_FEW_VALUES, len(pool) // _FEW_VALUES)
        is_telling = corner.numel() >= _CHANCE and kinds > 1 and corner.shape[-1] > 1
        properties = [
            name
            for name, (rank, impose) in PROPERTIES.items()
            if is_telling and corner.ndim >= rank and _keeps(corner, impose, name, scale)
        ]
        kept = pool if is_mask or not len(ordinary) else ordinary
        infinities = tuple(pool[pool.isinf()].unique().tolist())
        return cls(kept, scale, is_mask, tuple(properties), infinities=infinities)

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest of the example's values."""
        real = self.pool.real
        return float(real.min()), float(real.max())

    @property
    def is_constant(self) -> bool:
        return not self.pool.is_complex() and self.span[0] == self.span[1]

    def resampled(self, shape: Sequence[int], generator: torch.Generator) -> Tensor:
        return self.pool[torch.randint(len(self.pool), tuple(shape), generator=generator)]

    def conformed(self, values: Tensor) -> Tensor:
        """Values folded into the domain, with the example's properties."""
        low, high = self.domain
        if high == 0:
            values = -values.abs()
        elif high < math.inf:
            inside = (values.abs() if low == 0 else values) / (1 + values.abs())
            values = torch.where((values > low) & (values < high), values, inside.clamp(max=0.99))
        elif low > -math.inf:
            values = torch.where(values >= low, values, low + values.abs())
        if low == 0:
            values = values.masked_fill(values == 0, min(self.scale, 0.5))
        for name in self.properties:
            values = PROPERTIES[name][1](values)
        return values


def _keeps(corner: Tensor, impose: Callable[[Tensor], Tensor], name: str, scale: float) -> bool:
    if name == "symmetric" and corner.shape[-1] != corner.shape[-2]:
        return False
    imposed = impose(corner)
    if name in ("unit rows", "probabilities", "log probabilities"):
        return bool((imposed - corner).abs().mean() <= _CLOSE * scale / 4) and corner.ndim > 1
    return identical(imposed, corner)
