"""Where a thread's packets lie."""

from typing import NamedTuple

import numpy as np

from ..backends import WARP, block_index, device, thread_index
from ..kernel import Function, Reach, Value
from .quick import Quick
from .tiling import Teams, quotient


class Seat(NamedTuple):
    """A thread's place in the team that has `count` elements of a row from `at` on.

    Its first packet is `offset` elements into them, and its others follow `apart` from each other.
    """

    number: Value
    live: Value  # Past the last row, `at` stays on the last and the count is 0.
    at: Value
    count: Value
    split: Value
    lane: Value
    offset: Value
    apart: Value


first_group = device(lambda teams: quotient(block_index(), teams.splits_factor, teams.splits_shift))


def seating(quick: Quick, reach: Reach, width: int) -> Function:
    """`seat(teams, skipped)`: this thread's, that many groups of rows after its block's first."""
    packets, is_split = quick.holding(reach).packets, reach.is_split
    is_matrix, zero = quick.matrix, np.int32(0)

    @device
    def place(teams: Teams, row: Value, begin: Value) -> Value:
        outer = zero if is_matrix else quotient(row, teams.inner_factor, teams.inner_shift)
        return np.int64(np.uint32(outer)), np.int64(np.uint32(row - outer * teams.inner)), begin

    @device
    def in_warp(teams: Teams, skipped: Value) -> Seat:
        team, lanes = thread_index() >> np.int32(teams.lane_bits), np.int32(teams.lanes)
        number = np.int32((block_index() + skipped) * teams.across + team)
        row, lane = min(number, np.int32(teams.rows - 1)), np.int32(thread_index() & (lanes - 1))
        count, at = np.int32(teams.length if number == row else 0), place(teams, row, np.int64(0))
        offset, apart = np.int32(lane * width), np.int32(lanes * width)
        return Seat(number, number == row, at, count, zero, lane, offset, apart)

    @device
    def in_block(teams: Teams, skipped: Value) -> Seat:
        group, split, begin, count = block_index(), zero, np.int64(0), np.int32(teams.length)
        if is_split:
            group = first_group(teams)
            split = np.int32(block_index() - group * teams.splits)
            begin = np.int64(np.uint32(split)) * np.uint32(teams.span)
            count = np.int32(min(teams.span, teams.length - begin))
        # Each warp has a stretch to itself, which makes `apart` a constant.
        row, lane, own = np.int32(group + skipped), thread_index(), thread_index() & (WARP - 1)
        offset, apart = np.int32(((lane - own) * packets + own) * width), np.int32(WARP * width)
        return Seat(row, True, place(teams, row, begin), count, split, lane, offset, apart)

    return in_warp if reach is Reach.WARP else in_block
