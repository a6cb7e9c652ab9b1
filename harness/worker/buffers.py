"""Tensors in guarded memory: making them, seeing what a call did to them, and packing results."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import Axes, Stretch, lengths
from ..model.case import Array, Layout, dtype_name, first_positions
from ..model.protocol import Result, Writes
from .arrays import Arrays
from .arrays.base import Geometry, Placed
from .arrays.numpy_arrays import address, view

# As a float of any width these bytes are huge, so a kernel that reads them shows it.
POISON = 0x7B
GUARD_BYTES = 512

_ALIGNMENT = 256  # In bytes: the most that a plug-in may declare.
_WATCHED_BYTES = 4 << 20  # Of a larger buffer, only the ends are watched for changes.
_MOST_OTHERS = 1 << 22  # The most elements sent back that differ from their entry.


@lru_cache(maxsize=256)
def _placing(layout: Layout | None, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int, int]:
    return (layout or Layout.plain(len(shape))).place(shape)


def guarded(shape: tuple[int, ...], dtype: Any, layout: Layout | None) -> tuple[Any, Geometry]:
    """An aligned flat buffer that is poison wherever the tensor will not lie."""
    strides, offset, length = _placing(layout, shape)
    size = length * dtype.itemsize + 2 * GUARD_BYTES
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    raw = raw[-address(raw) % _ALIGNMENT :][:size]
    if layout or size <= _WATCHED_BYTES:
        raw.fill(POISON)
    else:
        raw[:GUARD_BYTES] = raw[-GUARD_BYTES:] = POISON
    start = offset + GUARD_BYTES // dtype.itemsize
    return raw.view(dtype), Geometry(shape, strides, start, bool(layout and layout.readonly))


def filled(array: Array) -> tuple[NDArray[Any], Geometry]:
    buffer, geometry = guarded(array.shape, array.values.dtype, array.layout)
    target = view(buffer, geometry, writable=True)
    for index, block in array.chunks():
        target[index] = block
    return buffer, geometry


def snapshot(values: NDArray[Any]) -> bytes:
    """A buffer's bytes; of a big one, both ends. Bytes compare without any help from NumPy."""
    if values.nbytes <= _WATCHED_BYTES:
        return values.tobytes()
    edge = _WATCHED_BYTES // 8 // values.itemsize
    flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
    return flat[:edge].tobytes() + flat[-edge:].tobytes()


@dataclass
class Watched:
    """A tensor whose memory is compared before and after a call."""

    placed: Placed
    geometry: Geometry | None = None
    before: bytes = b""

    def _memory(self, arrays: Arrays) -> NDArray[Any]:
        whole = self.placed.tensor if self.placed.storage is None else self.placed.storage
        return arrays.read(whole)

    def remember(self, arrays: Arrays) -> "Watched":
        self.before = snapshot(self._memory(arrays))
        return self

    def change(self, arrays: Arrays) -> Writes | None:
        memory = self._memory(arrays)
        if (after := snapshot(memory)) == self.before:
            return None
        if len(after) != len(self.before):
            return Writes(memory.size, 0)
        unit = f"u{memory.itemsize}"
        changed = np.frombuffer(after, unit) != np.frombuffer(self.before, unit)
        if self.geometry is None or self.placed.storage is None:
            return Writes(int(changed.sum()), 0)
        own = np.zeros(memory.size, bool)
        view(own, self.geometry, writable=True)[...] = True
        if len(changed) < len(own):
            own = np.concatenate([own[: len(changed) // 2], own[-len(changed) // 2 :]])
        return Writes(int((changed & own).sum()), int((changed & ~own).sum()))

    def current(self, arrays: Arrays) -> NDArray[Any]:
        """The tensor's elements now, even if the call gave the tensor itself another shape."""
        if self.geometry is None or self.placed.storage is None:
            return self._memory(arrays)
        return view(self._memory(arrays), self.geometry)

    def span(self, arrays: Arrays) -> tuple[int, int] | None:
        whole = self.placed.tensor if self.placed.storage is None else self.placed.storage
        return arrays.extent(whole)


def dirty_the_heap(sizes: list[int]) -> None:
    """Free some poison, so that an output left unwritten does not find an old answer there."""
    blocks = [np.empty(size, np.uint8) for size in sizes if size <= 1 << 20 for _ in range(3)]
    for block in blocks:
        block.fill(POISON)


def packed(values: NDArray[Any], axes: Axes | None, **facts: Any) -> Result:
    shape, dtype = values.shape, dtype_name(values.dtype)
    if axes is None or values.size != math.prod(lengths(axes)):
        return Result(shape, dtype, None, **facts)
    values = values.reshape(lengths(axes))
    sample = values
    for at, axis in enumerate(axes):
        if isinstance(axis, Stretch):
            picked: tuple[Any, ...] = (*(slice(None),) * at, first_positions(axis))
            sample = sample[picked]
    array = Array(sample.copy(), axes)
    if not array.stretched:
        return Result(shape, dtype, array, **facts)
    unit = f"u{values.itemsize}"
    positions, others = [np.empty(0, np.int64)], [np.empty(0, values.dtype)]
    count = 0
    for index, block in array.chunks():
        part = values[index]
        differs = part.view(unit) != block.view(unit)
        if differs.any():
            if count > _MOST_OTHERS:
                facts["complete"] = False
                break
            where = list(differs.nonzero())
            others.append(part[tuple(where)])
            where[len(index) - 1] = where[len(index) - 1] + index[-1].start
            positions.append(np.ravel_multi_index(where, values.shape))
            count += len(others[-1])
    return Result(shape, dtype, array, np.concatenate(positions), np.concatenate(others), **facts)
