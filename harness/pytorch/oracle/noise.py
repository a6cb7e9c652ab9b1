"""The rounding that a correct kernel may commit at each step, as noise on float64 values.

One rounding is imitated by really rounding, on a grid that is shifted at random for each step. So
equal values get equal noise, as they do in a kernel: ties stay ties, and errors add up along a
constant row. docs/pytorch.md gives the reason for each figure here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from .aten import VARIANCES, Kind, Step

# A float32 or float64 step counts as this many roundings. Right kernels regroup such work far more
# freely than they round to 16 bits: a chunked scan has 17 times the error of a recurrent one.
ROOM = 16
# The root mean square of one rounding's relative error, in units of the dtype's machine epsilon.
ROUNDING_RMS = 0.21
# A matrix unit truncates its sums, which adds this many roundings for each root of the depth.
_TRUNCATION = 4
# A running sum of n equal terms is off by about n roundings times this.
_REPEATED_TERMS = 1 / 4
# Data counts as repeated if, among so many of its non-zero elements, under this share differ.
_SAMPLE, _DISTINCT_SHARE = 256, 1 / 4
# TF32 cuts off all but 10 bits, which is a quarter of a rounding to bfloat16.
_TF32 = 1 / 4
# Hopper's fp8 sums: their relative error at any depth, and their bias for each term.
_FP8_ERROR, _FP8_BIAS = 1.3e-4, 1.2e-5
# The absolute error of CUDA's approximate functions. For pow it is relative.
_FAST_MATH = {"tanh": 2.0**-11, "gelu": 2.0**-11, "pow": 2.0**-16} | dict.fromkeys(
    ("log", "log2", "log10", "sin", "cos"), 2.0**-21
)
# These are commonly worked out as a difference from 1, such as tanh from 2 sigmoid(2x) - 1, so
# their error is absolute. The second kind multiplies that difference by its first operand.
_NEAR_ONE = (
    "celu",
    "elu",
    "erf",
    "erfc",
    "expm1",
    "log1p",
    "log_sigmoid_forward",
    "softplus",
    "tanh",
)
_GATED = ("gelu", "gelu_backward", "mish", "mish_backward", "silu_backward")
# These scale their argument first, and so round it.
_SCALED = ("cos", "exp", "exp2", "sigmoid", "sin")
# This many elements stay in a processor's cache.
_BLOCK = 1 << 15

# A dtype, and how many of its roundings.
Roundings = tuple[torch.dtype, float]


def unit(dtype: torch.dtype) -> float:
    """The relative error that storing a result in a dtype is allowed, as a root mean square."""
    real = dtype.to_real()
    return float(ROUNDING_RMS * torch.finfo(real).eps * (ROOM if real.itemsize >= 4 else 1))


@dataclass
class Noise:
    """`half` is the call's 16-bit dtype, if it has one, and `precision` the kernel's PRECISION.

    All noise is multiplied by `gain`. With `narrow_result`, an error of 16 bits in the operands of
    a product is lost in the result's own rounding, so even exact operands may be scaled first.
    """

    random: Random
    half: torch.dtype | None
    narrow_result: bool
    precision: frozenset[str]
    gain: float = 1.0

    def error(self, x: Tensor, roundings: Roundings, scale: float | None = None) -> Tensor:
        dtype, count = roundings
        if dtype == torch.float64:
            ratio = torch.finfo(dtype).eps / torch.finfo(torch.float32).eps
            dtype, count = torch.float32, count * ratio
        scale = scale or 1 + self.random.random()
        shifted = x * scale
        error = shifted.sub_(shifted.to(dtype)).nan_to_num_(0, 0, 0)
        return error.mul_(count * self.gain / scale)

    def add(self, x: Tensor, roundings: Roundings, unless_exact: bool = False) -> None:
        """Add noise in place."""
        scale = 1 + self.random.random()
        real = torch.view_as_real(x) if x.is_complex() else x
        is_blocked = real.numel() > _BLOCK and real.is_cpu and real.is_contiguous()
        for block in real.view(-1).split(_BLOCK) if is_blocked else (real,):
            error = self.error(block, roundings, scale)
            block.add_(error.mul_(block.to(roundings[0]) != block) if unless_exact else error)

    def stored(self, dtype: torch.dtype) -> Roundings:
        """What keeping an intermediate that the reference has in `dtype` may cost."""
        dtype = dtype.to_real()
        if dtype.itemsize == 2:
            return (torch.float32, ROOM) if "fused" in self.precision else (dtype, 1)
        declared = [getattr(torch, n) for n in ("bfloat16", "float16") if n in self.precision]
        return (declared[0], 1) if declared else (dtype, ROOM)

    def summed(self, step: Step, depth: int, operands: Sequence[Tensor]) -> list[Roundings]:
        """What a sum may lose in its accumulator. It falls on the operands and on the result."""
        dtype = torch.float64 if operands[0].dtype == torch.float64 else torch.float32
        count = math.sqrt(depth)
        found: list[Roundings] = []
        if step.kind is Kind.PRODUCT:
            count *= _TRUNCATION if self.half or self.precision else 1
            if "tf32" in self.precision and dtype == torch.float32 and not self.half:
                found.append((torch.bfloat16, _TF32))
            if "fp8-sums" in self.precision:
                lost = _FP8_ERROR + _FP8_BIAS * depth / 2
                found.append((torch.bfloat16, lost / unit(torch.bfloat16)))
        if depth > _SAMPLE and any(_is_repeated(each, step.name in VARIANCES) for each in operands):
            count += _REPEATED_TERMS * depth
        return [*found, (dtype, ROOM + count)]

    def narrowed(self, step: Step, dtype: torch.dtype, is_exact: bool) -> list[Roundings]:
        """The rounding to 16 bits that an operand or the result of a sum may get."""
        stored = self.stored(dtype)
        if stored[0].itemsize == 2:
            return [stored]
        if step.kind is Kind.PRODUCT and self.half and (self.narrow_result or not is_exact):
            return [] if "fused" in self.precision else [(self.half, 1)]
        return []

    def has_own_error(self, step: Step) -> bool:
        return step.name in (*_NEAR_ONE, *_GATED, *_SCALED, *_FAST_MATH)

    def function(self, step: Step, x: Tensor, result: Tensor, dtype: torch.dtype) -> None:
        """Add what an elementwise function of `x` may lose besides its result's rounding."""
        relative, absolute = 0.0, 0.0
        if step.name in _GATED or step.name in _NEAR_ONE:
            own, count = self.stored(dtype) if step.name in _GATED else (torch.float32, ROOM)
            absolute = ROUNDING_RMS * torch.finfo(dtype if dtype.itemsize > 4 else own).eps * count
        if step.name in _SCALED:
            relative = unit(torch.float64 if dtype.itemsize > 4 else torch.float32) / ROOM
        if "fast-math" in self.precision:
            absolute += _FAST_MATH.get(step.name, 0.0)
        if (absolute or relative) and x.shape == result.shape and not result.is_complex():
            size = result if step.name == "pow" else x if step.name in _GATED else 1.0
            moved = absolute * size + relative * x * (1 if step.name in ("sin", "cos") else result)
            result.add_((moved * self.signs(x)).nan_to_num_(0, 0, 0))

    def second_product(self, upstream: Tensor, dtype: torch.dtype, depth: int) -> Tensor:
        """For each row, how far flash attention's delta may be from its sum of `upstream`.

        It takes that from its result and the result's gradient, whose rounding is another's.
        Each of `upstream` is a sum of `depth` products, which a matrix unit truncates.
        """
        kept = self.half if self.half and self.narrow_result else dtype
        size = unit(kept) + _TF32 * unit(torch.bfloat16) * ("tf32" in self.precision)
        size = max(size, ROUNDING_RMS * torch.finfo(self.stored(dtype)[0]).eps)
        size += unit(torch.float32) / ROOM * _TRUNCATION * math.sqrt(depth) * (dtype.itemsize < 8)
        typical = upstream.nan_to_num(0, 0, 0).square().mean().sqrt()
        return self.signs(upstream.sum(-1, keepdim=True)) * (size * typical)

    def signs(self, x: Tensor) -> Tensor:
        """Numbers of unit size and either sign, equal wherever `x` is. They include the gain."""
        spread = self.random.uniform(1e3, 2e3)
        return torch.sin(x * spread + spread).mul_(math.sqrt(2) * self.gain)

    def one_pass(self, mean_square: Tensor, depth: int) -> Tensor:
        """The error of a variance that is taken as the mean square less the square of the mean."""
        count = 1 + math.sqrt(depth) / ROOM
        return mean_square * self.signs(mean_square) * (unit(torch.float32) / 4 * count)


def _is_repeated(tensor: Tensor, with_zeros: bool) -> bool:
    """Zeros add nothing to a sum, but in a variance each adds the same."""
    corner = torch.atleast_1d(tensor.detach())
    while corner.ndim > 1 and corner[0].numel() >= _SAMPLE:
        corner = corner[0]
    sample = [
        value for value in corner[:_SAMPLE].flatten()[:_SAMPLE].tolist() if value or with_zeros
    ]
    return len(set(sample)) < _DISTINCT_SHARE * len(sample)
