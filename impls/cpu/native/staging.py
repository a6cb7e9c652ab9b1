"""Copies a small block between any two layouts, so that the loops see only contiguous rows."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .compiling import inline, primitive
from .pointers import WORD, pointer, prefetch
from .vectors import lanes_of, shuffle


def _rearranged(builder: Any, rows: list[Any]) -> list[Any]:
    """The columns of each 4 × 4 block, among blocks side by side held as one vector a row."""
    count = rows[0].type.count

    def mixed(first: Any, second: Any, picks: list[int]) -> Any:
        places = [at + pick % 4 + pick // 4 * count for at in range(0, count, 4) for pick in picks]
        return shuffle(builder, first, second, places)

    low, high = (
        [mixed(rows[at], rows[at + 1], picks) for at in (0, 2)]
        for picks in ([0, 4, 1, 5], [2, 6, 3, 7])
    )
    return [mixed(a, b, picks) for a, b in (low, high) for picks in ([0, 1, 4, 5], [2, 3, 6, 7])]


def _strip_copy(gathering: bool) -> Callable[..., Any]:
    """Between 4 long rows of 16 elements and 16 short rows of 4, with one set of shuffles."""

    def copy(_: Any, long: Any, long_pitch: Any, short: Any, short_pitch: Any, size: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            for size, element in _ELEMENTS.items():
                with builder.if_then(builder.icmp_signed("==", args[4], WORD(size))):
                    longs = _rows(builder, args[0], args[1], 4, lanes_of(element, 16))
                    shorts = _rows(builder, args[2], args[3], 16, lanes_of(element, 4))
                    (_gather if gathering else _scatter)(builder, longs, shorts)
            return context.get_dummy_value()

        return types.void(*[types.int64] * 5), generate

    return primitive(copy)


def _rows(builder: Any, first: Any, pitch: Any, count: int, vector: Any) -> list[Any]:
    starts = [builder.add(first, builder.mul(pitch, WORD(at))) for at in range(count)]
    return [pointer(builder, start, vector) for start in starts]


def _gather(builder: Any, longs: list[Any], shorts: list[Any]) -> None:
    values = [builder.load(row, align=1) for row in shorts]
    eights = [shuffle(builder, values[at], values[at + 4], [*range(8)]) for at in range(12)]
    blocks = [shuffle(builder, eights[at], eights[at + 8], [*range(16)]) for at in range(4)]
    for row, value in zip(longs, _rearranged(builder, blocks), strict=True):
        builder.store(value, row, align=1)


def _scatter(builder: Any, longs: list[Any], shorts: list[Any]) -> None:
    blocks = _rearranged(builder, [builder.load(row, align=1) for row in longs])
    for at, row in enumerate(shorts):
        block, first = blocks[at % 4], at - at % 4
        builder.store(shuffle(builder, block, block, [*range(first, first + 4)]), row, align=1)


def _block_copy(height: int, width: int, transposed: bool) -> Callable[..., Any]:
    def copy(_: Any, target: Any, target_pitch: Any, source: Any, pitch: Any, size: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            for size, element in _ELEMENTS.items():
                with builder.if_then(builder.icmp_signed("==", args[4], WORD(size))):
                    vector = lanes_of(element, width)
                    sources = _rows(builder, args[2], args[3], height, vector)
                    rows = [builder.load(row, align=1) for row in sources]
                    values = _rearranged(builder, rows) if transposed else rows
                    targets = _rows(builder, args[0], args[1], height, vector)
                    for value, target in zip(values, targets, strict=True):
                        builder.store(value, target, align=1)
            return context.get_dummy_value()

        return types.void(*[types.int64] * 5), generate

    return primitive(copy)


def _repack(count: int, packing: bool) -> Callable[..., Any]:
    """Between `count` rows of 8 elements, and 8 rows of `count` with no gaps between them."""

    def repack(_: Any, packed: Any, spread: Any, pitch: Any, size: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            for size in (2, 4, 8):
                with builder.if_then(builder.icmp_signed("==", args[3], WORD(size))):
                    whole = pointer(builder, args[0], lanes_of(_ELEMENTS[size], 8 * count))
                    starts = [builder.mul(args[2], WORD(at)) for at in range(count)]
                    vector = lanes_of(_ELEMENTS[size], 8)
                    rows = [pointer(builder, builder.add(args[1], at), vector) for at in starts]
                    if packing:
                        builder.store(_interleaved(builder, rows), whole, align=1)
                        continue
                    value = builder.load(whole, align=1)
                    for at, row in enumerate(rows):
                        picks = list(range(at, 8 * count, count))
                        builder.store(shuffle(builder, value, value, picks), row, align=1)
            return context.get_dummy_value()

        return types.void(*[types.int64] * 4), generate

    return primitive(repack)


def _interleaved(builder: Any, rows: list[Any]) -> Any:
    values = [builder.load(row, align=1) for row in rows]
    first = shuffle(builder, values[0], values[1], list(range(16)))
    second = shuffle(builder, values[-1], values[-1], list(range(16)))
    picks = [row * 8 + column for column in range(8) for row in range(len(rows))]
    return shuffle(builder, first, second, picks)


@primitive
def _fill(_: Any, target: Any, source: Any, size: Any) -> Any:
    """Write one element eight times."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        for size in (2, 4, 8):
            with builder.if_then(builder.icmp_signed("==", args[2], WORD(size))):
                one = builder.load(pointer(builder, args[1], lanes_of(_ELEMENTS[size], 1)), align=1)
                eight = shuffle(builder, one, one, [0] * 8)
                builder.store(eight, pointer(builder, args[0], eight.type), align=1)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 3), generate


_ELEMENTS = {2: ir.IntType(16), 4: ir.FloatType(), 8: ir.DoubleType()}
_copy_one = _block_copy(1, 1, transposed=False)
_copy_eight = _block_copy(1, 8, transposed=False)
_transpose_four = _block_copy(4, 4, transposed=True)
_gather_strip, _scatter_strip = _strip_copy(gathering=True), _strip_copy(gathering=False)
_pack_two, _pack_three = _repack(2, packing=True), _repack(3, packing=True)
_unpack_two, _unpack_three = _repack(2, packing=False), _repack(3, packing=False)


@inline
def _transpose(
    target: int, target_pitch: int, source: int, pitch: int, rows: int, columns: int, size: int
) -> bool:
    """Write the columns of a source as rows, if there is a quick way. Edge blocks overlap."""
    if rows >= 4 and columns >= 4:
        if columns < 16 <= rows:
            for first in range(0, rows, 16):
                i = min(first, rows - 16)
                for block in range(0, columns, 4):
                    j = min(block, columns - 4)
                    to, start = target + j * target_pitch + i * size, source + i * pitch + j * size
                    _gather_strip(to, target_pitch, start, pitch, size)
            return True
        if rows < 16 <= columns:
            for first in range(0, columns, 16):
                j = min(first, columns - 16)
                for block in range(0, rows, 4):
                    i = min(block, rows - 4)
                    to, start = target + j * target_pitch + i * size, source + i * pitch + j * size
                    _scatter_strip(start, pitch, to, target_pitch, size)
            return True
        if rows >= 16 and columns > 4 * rows:  # Finish each short row of the target in one visit.
            for block in range(0, columns, 4):
                j = min(block, columns - 4)
                to, start = target + j * target_pitch, source + j * size
                for first in range(0, rows, 4):
                    i = min(first, rows - 4)
                    prefetch(to + (8 + (first >> 2 & 3)) * target_pitch + i * size)
                    _transpose_four(to + i * size, target_pitch, start + i * pitch, pitch, size)
            return True
        for block in range(0, rows, 4):
            i = min(block, rows - 4)
            to, start = target + i * size, source + i * pitch
            for j in range(0, columns - 4, 4):
                # Short runs far apart defeat the processor's own prefetching.
                prefetch(start + (8 + (j >> 2 & 3)) * pitch + j * size)
                _transpose_four(to + j * target_pitch, target_pitch, start + j * size, pitch, size)
            j = columns - 4
            _transpose_four(to + j * target_pitch, target_pitch, start + j * size, pitch, size)
        return True
    if rows >= 8 and columns > 1 and pitch == columns * size:
        for block in range(0, rows, 8):
            i = min(block, rows - 8)
            if columns == 2:
                _unpack_two(source + i * pitch, target + i * size, target_pitch, size)
            else:
                _unpack_three(source + i * pitch, target + i * size, target_pitch, size)
        return True
    if columns >= 8 and rows > 1 and target_pitch == rows * size:
        for block in range(0, columns, 8):
            j = min(block, columns - 8)
            if rows == 2:
                _pack_two(target + j * target_pitch, source + j * size, pitch, size)
            else:
                _pack_three(target + j * target_pitch, source + j * size, pitch, size)
        return True
    return False


def copier(size: int) -> Callable[..., int]:
    """The kernel that copies blocks of elements of `size` bytes."""

    def copy(
        target: int,
        target_pitch: int,
        target_step: int,
        source: int,
        pitch: int,
        step: int,
        rows: int,
        columns: int,
    ) -> int:
        gathers = pitch == size and target_step == size
        if (gathers or (step == size and target_pitch == size)) and step != target_step:
            across, down = (target_pitch, step) if gathers else (target_step, pitch)
            height, width = (columns, rows) if gathers else (rows, columns)
            if down and _transpose(target, across, source, down, height, width, size):
                return 0
        for row in range(rows):
            to, start = target + row * target_pitch, source + row * pitch
            if columns >= 8 and target_step == size and step == 0:
                for j in range(0, columns - 8, 8):
                    _fill(to + j * size, start, size)
                _fill(to + (columns - 8) * size, start, size)
            elif columns >= 8 and target_step == size and step == size:
                for block in range(0, columns, 8):
                    j = min(block, columns - 8)
                    _copy_eight(to + j * size, 0, start + j * size, 0, size)
            else:
                for j in range(columns):
                    _copy_one(to + j * target_step, 0, start + j * step, 0, size)
        return 0

    return copy
