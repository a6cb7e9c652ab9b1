"""The steps at which a small change in a value makes a result jump, and the way that each went."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from torch import Tensor

from ..calls import is_real
from .aten import tensors_in

# Breaks an exact tie, and is far under any rounding error.
JITTER = 1e-13


@dataclass(frozen=True)
class Ranking:
    """A sort, a top-k or an argmax: the `indices` that it chose among `keys`, along `axis`.

    One of integers that asked to be stable has no ties, and keeps no keys.
    """

    keys: Tensor
    indices: Tensor
    axis: int
    is_ordered: bool


@dataclass
class Decisions:
    """One run's. With `random` it breaks ties at random, and keeps each way that it has `taken`.

    A run that is given those to `follow` goes the same ways. `forced` has the indices that a
    ranking must give, by its place among the `rankings`.
    """

    forced: Mapping[int, Tensor]
    random: Random | None = None
    follow: Sequence[tuple[str, list[Tensor]]] = ()
    taken: list[tuple[str, list[Tensor]]] = field(default_factory=list)
    rankings: list[Ranking] = field(default_factory=list)
    count: int = 0

    def made(self, name: str, outcome: list[Tensor]) -> None:
        """`outcome` says which way an operator went. One to follow is written over it."""
        if not outcome:
            return
        self.count += 1
        if self.random:
            self.taken.append((name, [each.clone() for each in outcome]))
        elif self.count <= len(self.follow):
            theirs, taken = self.follow[self.count - 1]
            if theirs != name or [x.shape for x in taken] != [x.shape for x in outcome]:
                self.follow = ()  # The two runs have parted, on a decision that Python made.
                return
            for own, each in zip(outcome, taken, strict=True):
                own.copy_(each)

    def ranked(self, func: Any, name: str, args: Any, kwargs: Any, results: list[Tensor]) -> None:
        """Record a ranking. Its results are written over if others are forced, or tie with them."""
        names = (each.name for each in func._schema.arguments)
        given, keys, indices = dict(zip(names, args, strict=False)) | kwargs, args[0], results[-1]
        axis = given.get("dim", None if name.startswith("arg") else -1)
        keys, axis = (keys.flatten(), 0) if axis is None or not keys.ndim else (keys, axis)
        if not keys.numel():
            return
        shape, is_ordered = list(keys.shape), given.get("sorted", True)
        shape[axis] = -1
        forced = self.forced.get(len(self.rankings))
        if forced is not None and forced.numel() == indices.numel():
            indices.copy_(forced.view(indices.shape))
        elif self.random and is_real(keys) and not given.get("stable"):
            moved = args[0] + jitter(args[0], self.random.getrandbits(32))
            chosen = [*tensors_in(func(moved, *args[1:], **kwargs))][-1]
            indices.copy_(chosen if is_ordered else chosen.flip(axis))
        self.made(name, [indices] if is_real(keys) else [])
        if len(results) > 1:
            results[0].copy_(keys.gather(axis, indices.reshape(shape)).view(results[0].shape))
        keys = keys.new_empty(0) if given.get("stable") and not is_real(keys) else keys.clone()
        self.rankings.append(Ranking(keys, indices.reshape(shape).clone(), axis, is_ordered))


def jitter(values: Tensor, seed: int) -> Tensor:
    """A tiny move for each float64 value, and a different one at each place."""
    generator = torch.Generator(values.device).manual_seed(seed)
    shares = torch.empty_like(values).uniform_(-JITTER, JITTER, generator=generator)
    return (values.abs().nan_to_num(0, 0) + JITTER) * shares
