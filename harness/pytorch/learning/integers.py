"""What an integer tensor is for, read from the example and the reference, and valid values for it.

Offsets and counts divide an axis into segments. An index or a length has a limit, which is a size
or a product of two, such as pages times page size. It is found where the reference starts to refuse
a value, or to ignore any more of it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from random import Random
from typing import Literal

import torch
from torch import Tensor

from ..calls import Sizes, Tensors, axis_name
from ..memory import identical
from .guard import Guard

# How values are laid out. "least" and "most" give one segment everything, or every index one value.
Arrangement = Literal["random", "even", "least", "most", "empty", "tiles", "marked"]
ARRANGEMENTS: tuple[Arrangement, ...] = ("random", "tiles", "least", "most", "empty", "marked")

_POSITIONS = (torch.int16, torch.int32, torch.int64)
_TILES = (16, 32, 64, 128)
_MARKED_SHARE = 0.25
# So few values may be in order, or distinct, by chance.
_CHANCE = 3


@dataclass(frozen=True, eq=False)
class Integers:
    """`limit` names the sizes whose product bounds an index or a length, or that segments fill.

    With `cumulative`, it holds running totals of its lengths, from 0. Plain data is drawn from the
    example's `pool`, and so is anything whose limit was not found. An index may be `distinct`
    throughout or in each row, be `ordered`, and hold `markers` such as -100 that stand for none.
    """

    role: Literal["segments", "index", "length", "data"]
    pool: Tensor
    limit: tuple[str, ...] = ()
    cumulative: bool = False
    distinct: Literal["", "rows", "all", "if possible"] = ""
    ordered: Literal["", "sorted", "consecutive"] = ""
    markers: tuple[int, ...] = ()

    def bound(self, sizes: Sizes) -> int:
        return math.prod(sizes[name] for name in self.limit)

    def needs(self, shape: Sequence[int]) -> int:
        """The least limit at which there are enough distinct values."""
        if self.distinct in ("rows", "if possible") or self.ordered == "consecutive":
            return shape[-1] if shape and (len(shape) > 1 or self.ordered) else 1
        return math.prod(shape) if self.distinct else 1

    def lengths(self, values: Tensor) -> Tensor:
        return values.diff() if self.cumulative else values

    def neutral(self, shape: Sequence[int], sizes: Sizes, value: int | None = None) -> Tensor:
        """Values that are valid at almost any sizes, or else `value` throughout."""
        if self.role == "segments" or self.pool.dtype not in _POSITIONS:
            return self.draw(shape, sizes, "even", Random(0))
        value = int(self.pool.min().clamp(0, 1)) if value is None else value
        return torch.arange(shape[0]) * value if self.cumulative else torch.full(shape, value)

    def draw(self, shape: Sequence[int], sizes: Sizes, how: Arrangement, random: Random) -> Tensor:
        generator = torch.Generator().manual_seed(random.getrandbits(32))
        count, bound = math.prod(shape) - self.cumulative, self.bound(sizes)
        if self.role == "index":
            return self._indices(shape, bound, how, generator)
        if self.role == "segments":
            values = torch.tensor(_segments(bound, count, how, random), dtype=torch.int64)
        elif self.role == "length":
            values = torch.tensor([_length(bound, how, random) for _ in range(count)])
        elif self.pool.dtype == torch.bool:
            return _mask(shape, float(self.pool.float().mean()), how, random, generator)
        else:
            values = self.pool[torch.randint(len(self.pool), (count,), generator=generator)]
            if how in ("least", "most") and self.pool.dtype.is_signed | (values.itemsize == 1):
                extreme = self.pool.min() if how == "least" else self.pool.max()
                values[torch.rand(count, generator=generator) < 0.5] = extreme
        values = torch.cat([values.new_zeros(1), values.cumsum(0)]) if self.cumulative else values
        return values.reshape(shape)

    def _indices(
        self, shape: Sequence[int], bound: int, how: Arrangement, generator: Tensor
    ) -> Tensor:
        count, width = math.prod(shape), shape[-1] if shape else 1
        rows = count // width
        if self.ordered == "consecutive":
            first = torch.randint(max(bound - width, 0) + 1, (rows, 1), generator=generator)
            values = first * (how != "least") + torch.arange(width)
        elif self.distinct in ("all", "if possible") and count <= bound:
            values = torch.randperm(bound, generator=generator)[:count]
            values = {"least": torch.arange(count), "most": bound - 1 - torch.arange(count)}.get(
                how, values
            )
        elif self.distinct and len(shape) > 1 and width <= bound:
            values = torch.rand(rows if how != "least" else 1, bound, generator=generator)
            values = values.topk(width).indices.expand(rows, width).clone()
        elif how in ("least", "most"):
            values = torch.full((count,), 0 if how == "least" else bound - 1)
        else:
            values = torch.randint(bound, (count,), generator=generator)
        values = values.reshape(rows, width)
        values = values.sort().values if self.ordered == "sorted" else values
        if self.markers and (how == "marked" or (how != "even" and self.pool.min() < 0)):
            is_marked = torch.rand(rows, width, generator=generator) < _MARKED_SHARE
            if len(shape) > 1:  # Padding fills the end of a row.
                is_marked = is_marked.sort().values
            is_marked[-1, -1], is_marked[0, 0] = True, False
            values = values.masked_fill(is_marked, self.markers[count % len(self.markers)])
        return values.reshape(shape)


def _segments(total: int, count: int, how: Arrangement, random: Random) -> list[int]:
    """Lengths that add up to `total`."""
    if how == "even":
        return [(total + at) // count for at in range(count)]
    if how in ("least", "most"):  # Single tokens beside one long segment, or that segment alone.
        lengths = [int(how == "least" and total >= count)] * count
        lengths[random.randrange(count)] += total - sum(lengths)
        return lengths
    if how == "tiles":
        cuts = [min(_length(total, how, random), total) for _ in range(count - 1)]
    elif total >= count:
        cuts = random.sample(range(1, total), count - 1)
    else:
        cuts = [random.randint(0, total) for _ in range(count - 1)]
    if how == "empty" and cuts:
        cuts[0] = random.choice([0, total, cuts[-1]])
    edges = [0, *sorted(cuts), total]
    return [stop - start for start, stop in pairwise(edges)]


def _length(most: int, how: Arrangement, random: Random) -> int:
    if how == "tiles" and (tiles := [tile for tile in _TILES if tile <= most]):
        tile = random.choice(tiles)
        return min(tile * random.randint(1, most // tile) + random.choice((-1, 0, 0, 1)), most)
    return {"least": 1, "most": most}.get(how) or random.randint(1, most)


def hidden_run(shape: Sequence[int], place: int) -> Tensor:
    """True for most of each row, at its start, middle or end, and never for all of it."""
    width = shape[-1] if shape else 1
    length = width * 3 // 4 if width > 1 else 0
    start = (width - length) * place // 2
    columns = torch.arange(width)
    return ((columns >= start) & (columns < start + length)).expand(shape or (1,)).reshape(shape)


def _mask(
    shape: Sequence[int], density: float, how: Arrangement, random: Random, generator: Tensor
) -> Tensor:
    """Either value may be the one that hides, so each row has both, and runs of both are tried."""
    if not shape or shape[-1] == 1:
        return torch.full(shape, density >= 0.5)
    runs = {"least": 0, "tiles": 1, "most": 2, "empty": 0, "marked": random.randint(1, 2)}
    if how in runs:
        return (hidden_run(shape, runs[how]) ^ (how in ("least", "tiles", "most"))).clone()
    values = torch.rand(shape, generator=generator) < min(max(density, 0.1), 0.9)
    is_uniform = values.all(-1) | ~values.any(-1)
    values[..., random.randrange(shape[-1])] ^= is_uniform
    return values


def from_example(name: str, values: Tensor, others: Tensors) -> Integers:
    """All that the example alone shows: whether this divides an axis, and if it is cumulative."""
    pool = values.flatten()
    if values.ndim != 1 or values.dtype not in _POSITIONS or not len(pool) or pool.min() < 0:
        return Integers("data", pool if len(pool) else pool.new_zeros(1))
    is_rising = bool(len(pool) > 1 and pool[0] == 0 < pool[-1] and (pool.diff() >= 0).all())
    total = int(pool[-1] if is_rising else pool.sum())
    axes = [
        (axis > 0, axis_name(other, axis))
        for other, tensor in others.items()
        for axis, size in enumerate(tensor.shape)
        if size == total > 1 and other != name
    ]
    # Sorted indices rise too, but by steps of 0 or 1.
    cumulative = is_rising and (int(pool.diff().max()) > 1 or bool(axes))
    if axes:
        # Offsets of queries and of keys may have one total. Each takes the likelier name.
        limit = min(axes, key=lambda axis: (axis[0], axis[1][0] not in name.split("_")))[1]
        return Integers("segments", pool.diff() if cumulative else pool, (limit,), cumulative)
    return Integers("data", pool.diff() if cumulative else pool, cumulative=cumulative)


def with_limit(
    name: str,
    known: Integers,
    example: Tensor,
    sizes: Sizes,
    given: Sizes,
    probe: Callable[[int], Guard | None],
    writes: bool,
) -> Integers:
    """An index or a length, if the reference shows a limit. `probe` fills it with one value.

    If the reference `writes` to an argument, any index may say where.
    """
    if known.role != "data" or known.pool.dtype not in _POSITIONS or not (seen := probe(1)):
        return known
    compared = seen.compared[name]
    valid = known.pool[known.pool >= 0]
    valid = valid[~torch.isin(valid, torch.tensor([n for n in compared if n > 1 << 7] or [-1]))]

    def same(a: int, b: int) -> bool:
        first, second = probe(a), probe(b)
        if not (first and second):
            return False
        pairs = zip(first.results.values(), second.results.values(), strict=True)
        return all(identical(*pair) for pair in pairs)

    def is_edge(value: int) -> bool:
        is_last = not probe(value + 1) or (same(value, value + 1) and same(value, 2 * value + 1))
        return value > 0 and bool(probe(value)) and is_last and not same(value - 1, value)

    for limit in _limits(sizes, given, int(valid.max()) if len(valid) else 0):
        found = replace(known, limit=limit)
        bound, own = found.bound(sizes), found.bound(given)
        # It is compared with each expert's number, and with no more.
        is_named = compared >= set(range(bound)) and bound not in compared
        if not known.cumulative and (valid < own).all() and (is_named or is_edge(bound - 1)):
            markers = tuple(n for n in sorted(compared) if not 0 <= n < bound and probe(n))
            # A loop in Python reads an index as a number, and assigns to that place.
            is_written = writes or name in seen.scattering or {"copy", "select"} <= seen.operators
            return _as_index(replace(found, markers=markers), example, is_written)
        if is_edge(bound) and example.numel() == max(example.shape, default=1):
            return replace(found, role="length")
    return known


def _limits(sizes: Sizes, given: Sizes, most: int) -> Iterator[tuple[str, ...]]:
    """Sizes and products of two that the example does not exceed. Equal ones are one."""
    names = list({(given[name], sizes[name]): name for name in reversed(list(sizes))}.values())
    for limit in (*((name,) for name in names), *combinations(names, 2)):
        if all(given[name] > 1 for name in limit) and math.prod(given[k] for k in limit) >= most:
            yield limit


def _as_index(found: Integers, example: Tensor, is_written: bool) -> Integers:
    rows = example.reshape(-1, example.shape[-1] if example.ndim else 1)
    steps, kept = rows.diff(), rows[rows >= 0]
    in_rows = rows.sort().values
    distinct: Literal["", "rows", "all", "if possible"] = ""
    if len(kept.unique()) == len(kept) and (is_written or len(kept) > 1):
        distinct = "all" if is_written else "if possible"
    elif example.ndim > 1 and rows.shape[1] > 1:
        distinct = "" if ((in_rows.diff() == 0) & (in_rows[:, 1:] >= 0)).any() else "rows"
    ordered: Literal["", "sorted", "consecutive"] = ""
    if steps.numel() >= _CHANCE and (steps >= 0).all() and steps.any():
        is_table = example.ndim > 1 and distinct in ("all", "if possible") and len(rows) > 1
        ordered = (
            "" if is_table or is_written else "consecutive" if (steps == 1).all() else "sorted"
        )
    return replace(found, role="index", distinct=distinct, ordered=ordered)
