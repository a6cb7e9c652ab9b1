"""How rows are shared among teams. This is arithmetic on shapes, and needs no GPU."""

from typing import NamedTuple

import numpy as np

from ..backends import device
from ..kernel import Value
from ..tiling import Frame, ceiling, power_of_two

INDEX_BITS = 31  # Rows and blocks are numbered in int32.
_SHARED_BLOCK = 128  # The threads of a block in which several teams lie side by side.


class Room(NamedTuple):
    """A block has at most `threads`, each of which holds `packets` of `width` elements."""

    width: int
    warp: int
    threads: int
    packets: int

    @property
    def elements(self) -> int:
        return self.threads * self.packets * self.width


class Teams(NamedTuple):
    """One launch. A block has `across` teams of `lanes` threads, and takes one of `groups` of rows.

    A row lies in `splits` blocks, each of which has `span` of its elements. A block that keeps
    shares goes on to the group `stride` later. A row's state is number `source + row · pitch`.
    """

    rows: int
    inner: int
    length: int
    groups: int
    across: int
    lanes: int
    lane_bits: int  # A thread's number, shifted right by this, is its team's in the block.
    splits: int
    span: int
    inner_factor: int  # These pairs are for `quotient`.
    inner_shift: int
    splits_factor: int
    splits_shift: int
    stride: int = 0
    source: int = 0
    pitch: int = 0

    @property
    def threads(self) -> int:
        return self.across * self.lanes


def divider(divisor: int) -> tuple[int, int]:
    """The factor and shift that divide any index exactly. A GPU has no instruction to divide."""
    shift = INDEX_BITS + (divisor - 1).bit_length()
    return ceiling(1 << shift, divisor), shift


@device
def quotient(index: Value, factor: int, shift: int) -> Value:
    return np.int32((np.uint64(np.uint32(index)) * np.uint64(np.uint32(factor))) >> np.uint8(shift))


def whole_rows(frame: Frame, room: Room) -> Teams:
    """The smallest teams for rows that fit in a block."""
    needed = ceiling(frame.length, room.packets * room.width)
    if needed > room.warp or frame.whole:
        return _teams(frame, ceiling(needed, room.warp) * room.warp, 1, 1, frame.length)
    lanes = power_of_two(needed)
    return _teams(frame, lanes, min(_SHARED_BLOCK, room.threads) // lanes, 1, frame.length)


def split_rows(frame: Frame, room: Room, cluster: int) -> Teams:
    """Rows in a cluster of at most this many blocks if that holds one, and otherwise in pieces."""
    # Two blocks of half the size share a multiprocessor, so one loads while the other waits.
    splits = ceiling(frame.length, room.elements // 2)
    if cluster > 1 and frame.length <= cluster * room.elements:
        splits = min(power_of_two(splits), cluster)
    load = room.warp * room.width  # Each load of a warp begins a cache line, if the row does.
    span = ceiling(frame.length, splits * load) * load
    return _teams(frame, ceiling(span, room.packets * load) * room.warp, 1, splits, span)


def _teams(frame: Frame, lanes: int, across: int, splits: int, span: int) -> Teams:
    rows, lane_bits = frame.outer * frame.inner, (lanes - 1).bit_length()
    return Teams(
        rows, frame.inner, frame.length, ceiling(rows, across), across, lanes, lane_bits, splits,
        span, *divider(frame.inner), *divider(splits), pitch=int(not frame.whole),
    )  # fmt: skip
