"""Kinds of value for a floating-point tensor, and the scenarios that hand them out."""

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from ..learning.integers import hidden_run
from ..learning.reals import Reals

# Multiples of the example's scale. exp overflows float32 at 89 and underflows at -104, and a
# float16 kernel owes float32's range only for inputs up to 1,024.
_LARGE, _HUGE, _FAR, _SMALL = 6.0, 64.0, 220.0, 2.0**-10
_FLOAT16_LIMIT = 1024.0
# Past float16's range, and well within that of bfloat16.
_VAST = 2.0**18
# How far a row's values grow from its start to its end.
_GROWTH = 16.0
_SPIKE, _SPIKE_SHARE = 24.0, 0.01
_PLACES = ("start", "middle", "end")

# From standard normal values and uniform ones, to values of about unit scale.
Kind = Callable[[Tensor, Tensor], Tensor]


def _rising(normal: Tensor, _: Tensor) -> Tensor:
    if not normal.ndim:
        return normal
    axis = max(range(normal.ndim), key=lambda at: (normal.shape[at], at))
    growth = _GROWTH ** torch.linspace(-0.5, 0.5, normal.shape[axis])
    return normal * growth.view(-1, *[1] * (normal.ndim - 1 - axis))


def _sloping(normal: Tensor, _: Tensor) -> Tensor:
    return normal + torch.linspace(-_LARGE, _LARGE, normal.shape[-1]) if normal.ndim else normal


def _sparse(normal: Tensor, uniform: Tensor) -> Tensor:
    """A few in each row, and its last, so that one lost term is a large share of a sum."""
    if not normal.ndim:
        return normal
    kept = uniform < 3 / normal.shape[-1]
    kept[..., -1] = True
    return (normal + normal.sign()) * kept


def _late_peak(normal: Tensor, _: Tensor) -> Tensor:
    peak = torch.zeros_like(normal)
    torch.atleast_1d(peak)[..., -1] = _FAR
    return normal + peak


def _by_row(uniform: Tensor) -> Tensor:
    return uniform[..., :1] if uniform.ndim > 1 else torch.ones(())


KINDS: dict[str, Kind] = {
    "normal": lambda normal, _: normal,
    "large": lambda normal, _: normal * _LARGE,
    "huge": lambda normal, _: normal * _HUGE,
    "small": lambda normal, _: normal * _SMALL,
    "positive": lambda normal, _: normal.abs() + 0.5,
    "negative": lambda normal, _: -normal.abs() - 0.5,
    "far_positive": lambda normal, _: (normal.abs() + 0.5) * _FAR,
    "far_negative": lambda normal, _: (normal.abs() + 0.5) * -_FAR,
    "rising": _rising,
    "sloping": _sloping,
    "late_peak": _late_peak,
    "vast": lambda normal, _: normal * _VAST,
    "minute": lambda normal, _: normal / _VAST,
    "sparse": _sparse,
    "spikes": lambda normal, uniform: normal * torch.where(uniform < _SPIKE_SHARE, _SPIKE, 1.0),
    "whole": lambda normal, _: (normal * 1.5).round(),
    "constant": lambda normal, _: torch.full_like(normal, 0.7),
    "zero_rows": lambda normal, uniform: normal * (_by_row(uniform) > 0.4),
    "row_scales": lambda normal, uniform: normal * _GROWTH ** (2 * _by_row(uniform) - 1.5),
}
MASKS = {f"masked_{place}{how}": at for how in ("", "_finite") for at, place in enumerate(_PLACES)}
# The example's own infinities, in many places, so that those of two tensors meet.
INFINITIES = "own_infinities"
NOT_FINITE = {"nan": math.nan, "infinity": math.inf}

# For each scenario: the kind of the first input and of the others, and the fault that it exposes.
SCENARIOS: dict[str, tuple[str, str, str]] = {
    "normal_values": ("normal", "normal", "A wrong formula shows on values of either sign."),
    "large_values": ("large", "large", "A step saturates, or an error grows with the values."),
    "huge_values": ("huge", "normal", "An exponential or a square overflows on the way."),
    "sparse_values": ("sparse", "normal", "One term of a sum is lost or counted twice."),
    "small_values": ("small", "normal", "An epsilon is missing or misplaced."),
    "far_negative": ("far_negative", "positive", "A maximum starts from 0, or padding joins it."),
    "positive_values": ("positive", "positive", "Errors of one sign add up along a sum."),
    "whole_numbers": ("whole", "whole", "Zeros and exact ties go wrong."),
    "rising_values": ("rising", "rising", "A running maximum changes, and a sum is not rescaled."),
    "sloping_values": ("sloping", "normal", "One tile's mean stands for the whole row's."),
    "negative_values": ("negative", "positive", "Padding with zeros changes the result."),
    "zero_rows": ("zero_rows", "normal", "A row of zeros is divided by its own size."),
    "spikes": ("spikes", "spikes", "An outlier is clipped, or swamps the rest of its tile."),
    "constant_values": ("constant", "constant", "Rounding errors add up, or a variance is 0."),
    "far_positive": ("far_positive", "positive", "No maximum is subtracted."),
    "late_peak": ("late_peak", "normal", "The last element of a row outweighs all before it."),
    "vast_values": ("vast", "minute", "A step is taken in float16, whose range is too small."),
    "all_huge": ("huge", "huge", "A large score survives a mask that is finite."),
    "all_small": ("small", "small", "Small products vanish."),
    "row_scales": ("row_scales", "row_scales", "Rows share a scale that each should have alone."),
    "all_sparse": ("sparse", "sparse", "The last element of each row is lost."),
}


def assigned(scenario: str, inputs: Sequence[str], lead: int = 0) -> dict[str, str]:
    """A scenario's kind for each input, with that at `lead` taken for the first."""
    first, others, _ = SCENARIOS[scenario]
    return {name: others if at != lead % len(inputs) else first for at, name in enumerate(inputs)}


def drawn(
    known: Reals, kind: str, shape: Sequence[int], dtype: torch.dtype, generator: torch.Generator
) -> Tensor:
    """Values for one tensor. With no kind, they are like the example's."""
    if known.fixed:
        values = known.resampled(shape, generator)
    else:
        values = known.conformed(_free(known, kind, shape, dtype, generator))
    if kind in MASKS:
        low = torch.finfo(dtype).min if kind.endswith("finite") else -math.inf
        usual = values.masked_fill(values < low / 2, 0.0) if known.fixed else values
        return usual.masked_fill(hidden_run(shape, MASKS[kind]), low)
    for each in known.infinities if kind == INFINITIES else ():
        values = values.masked_fill(torch.rand(values.shape, generator=generator) < 1 / 3, each)
    if kind in NOT_FINITE:
        values.view(-1)[values.numel() // 2] = NOT_FINITE[kind]
    return values


def _free(
    known: Reals, kind: str, shape: Sequence[int], dtype: torch.dtype, generator: torch.Generator
) -> Tensor:
    wide = torch.float64 if dtype == torch.float64 else torch.float32
    normal = torch.randn(tuple(shape), generator=generator, dtype=wide)
    kind = {"vast": "large", "minute": "normal"}.get(kind, kind) if dtype == torch.float16 else kind
    if kind in KINDS:
        scale = 1.0 if kind == "whole" else known.scale
        values = KINDS[kind](normal, torch.rand(tuple(shape), generator=generator)) * scale
        limit = max(_FLOAT16_LIMIT, *map(abs, known.span))
        return values.clamp(-limit, limit) if dtype == torch.float16 else values
    if known.is_constant:
        return varied(known.pool[0].expand(shape), normal)
    return (known.resampled(shape, generator) * (1 + normal / 16)).clamp(*known.span)


def varied(constant: Tensor, normal: Tensor) -> Tensor:
    """A weight of all ones or zeros would hide a kernel that ignores it."""
    return torch.where(constant == 0, normal / 2, constant * (normal / 4).exp())


def outside(known: Mapping[str, Reals], tensors: Mapping[str, Tensor]) -> list[str]:
    """Those that hold values outside the example's range."""
    return [
        name
        for name, values in tensors.items()
        if name in known
        and not values.is_complex()
        and not torch.equal(values.double().clamp(*known[name].span), values.double())
    ]
