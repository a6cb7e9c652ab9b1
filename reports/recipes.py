"""A large dense tensor as a few numbers, from which it is rebuilt bit for bit.

NumPy guarantees PCG64's stream of words, but not its distributions. So the words become values
here, by integer arithmetic and single IEEE operations, which give the same bits on any machine.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int, int]  # The start, stop and step of a slice.

_WORDS_AT_ONCE = 1 << 15  # So many stay in the processor's cache.


@dataclass(frozen=True, kw_only=True)
class EditRecord:
    """A change to the `region` of a tensor, which has a span for each axis, or none for all of it.

    "copy" fills the region with `value` times the elements in `source`. "normalise" scales each
    row of the last axis so that it sums to `value`.
    """

    action: Literal["multiply", "add", "set", "copy", "normalise"]
    value: float | Literal["nan", "inf", "-inf"]
    region: list[Span] = field(default_factory=list)
    source: list[Span] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class RecipeRecord:
    """Random values of this `shape`, edited in order, rounded to the tensor's dtype, and then cut.

    "normal" is bell-shaped with mean 0 and variance 1. "uniform" runs from `low` up to `high`, and
    "integers" includes both. `kept` has, for each axis, the spans that shrinking left, or the one
    index at which it dropped the axis. `checksum` is the CRC-32 of the result's bytes.
    """

    seed: int
    shape: list[int]
    distribution: Literal["normal", "uniform", "integers"] = "normal"
    low: float = 0.0
    high: float = 1.0
    edits: list[EditRecord] = field(default_factory=list)
    kept: list[list[Span] | int] | None = None
    checksum: int | None = None


def rebuild(recipe: RecipeRecord, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The tensor. Raises ValueError if the recipe does not give the bits that were recorded."""
    values = _drawn(recipe)
    try:
        with np.errstate(all="ignore"):
            for edit in recipe.edits:
                _apply(edit, values)
            if dtype.itemsize < 4:  # Some casts pass through float32, so all are made to.
                values = values.astype(np.float32)
            values = values.astype(dtype, copy=False)
        for axis, kept in reversed(list(enumerate(recipe.kept or []))):
            values = np.asarray(values.take(_positions(kept), axis))
    except IndexError as error:
        raise ValueError(f"a recipe does not fit its shape {recipe.shape}: {error}") from None
    if recipe.checksum not in (None, checksum(values)):
        raise ValueError("a recipe does not rebuild the tensor that its checksum was taken from")
    return values


def checksum(values: NDArray[Any]) -> int:
    words = np.ascontiguousarray(values).view(f"u{values.itemsize}")
    return zlib.crc32(words.astype(f"<u{values.itemsize}", copy=False).ravel().data)


def taken(recipe: RecipeRecord, indices: int | Sequence[int], axis: int) -> RecipeRecord:
    """The recipe for `numpy.take(tensor, indices, axis)`."""
    kept = list(recipe.kept or [[(0, size, 1)] for size in recipe.shape])
    source_axis = [at for at, each in enumerate(kept) if not isinstance(each, int)][axis]
    positions = _positions(kept[source_axis])[np.asarray(indices, np.int64)]
    kept[source_axis] = _spans(positions) if positions.ndim else int(positions)
    return replace(recipe, kept=kept, checksum=None)


def edits_after_cut(recipe: RecipeRecord) -> list[EditRecord] | None:
    """The edits that still matter, as they fall on what was kept. None if slices cannot say it."""
    kept = recipe.kept or [[(0, size, 1)] for size in recipe.shape]
    positions = [_positions(each).reshape(-1) for each in kept]
    edits = []
    for edit in recipe.edits:
        places = [
            np.flatnonzero(np.isin(along, np.arange(*span)))
            for along, span in zip(positions, edit.region, strict=False)
        ]
        if not all(each.size for each in places):
            continue
        steps = [np.unique(np.diff(each)).tolist() or [1] for each in places]
        needs_others = recipe.kept and edit.action in ("copy", "normalise")
        if needs_others or any(len(each) > 1 for each in steps):
            return None
        region = [
            (int(each[0]), int(each[-1]) + 1, step)
            for each, (step,), own in zip(places, steps, kept, strict=False)
            if not isinstance(own, int)
        ]
        edits.append(replace(edit, region=region))
    return edits


def _positions(kept: list[Span] | int) -> NDArray[np.int64]:
    if isinstance(kept, int):
        return np.array(kept)
    return np.concatenate([np.arange(0), *(np.arange(*span) for span in kept)])


def _spans(positions: NDArray[np.int64]) -> list[Span]:
    runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1, 1) for run in runs if run.size]


def _drawn(recipe: RecipeRecord) -> NDArray[np.float64]:
    stream = np.random.PCG64(recipe.seed)
    values = np.empty(math.prod(recipe.shape))
    for start in range(0, values.size, _WORDS_AT_ONCE):
        part = values[start : start + _WORDS_AT_ONCE]
        words = stream.random_raw(part.size)
        share: NDArray[Any] = (words >> np.uint64(11)).view(np.int64) * 2.0**-53
        if recipe.distribution == "normal":
            part[:] = _bell(words, share)
        elif recipe.distribution == "uniform":
            part[:] = share * (recipe.high - recipe.low) + recipe.low
        else:
            part[:] = np.floor(share * (recipe.high - recipe.low + 1)) + recipe.low
    return values.reshape(recipe.shape)


def _bell(words: NDArray[np.uint64], share: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum of each word's four 16-bit quarters, standardised. `share` fills in its low bits."""
    quarters = words.view(np.uint16).reshape(-1, 4)
    total = quarters[:, 0].astype(np.int32) + quarters[:, 1] + quarters[:, 2] + quarters[:, 3]
    return np.asarray((total + share - (2 * 65535 + 0.5)) * (math.sqrt(3) / 65536))


def _apply(edit: EditRecord, values: NDArray[np.float64]) -> None:
    region, value = values[_index(edit.region)], float(edit.value)
    if edit.action == "multiply":
        region *= value
    elif edit.action == "add":
        region += value
    elif edit.action == "set":
        region[...] = value
    elif edit.action == "normalise":  # A running sum has the same order in every NumPy.
        region /= np.cumsum(region, axis=-1)[..., -1:] / value
    else:
        region[...] = values[_index(edit.source)] * value


def _index(spans: list[Span]) -> tuple[Any, ...]:
    return (*(slice(*span) for span in spans), ...)
