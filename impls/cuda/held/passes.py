"""One thread's passes over the packets that it holds.

A packet past the end of the piece is not loaded. Its values may be anything, and no sum or store
takes them.
"""

from typing import NamedTuple

import numpy as np

from ..backends import (
    chained,
    device,
    holder,
    mapped,
    opener,
    packer,
    pointer,
    prefetcher,
    select,
    zipped,
)
from ..kernel import Function, Value
from .quick import NOTHING, ZERO, Quick
from .seats import Seat
from .tiling import Teams


class Packet(NamedTuple):
    step: Value  # How many elements it lies past the thread's first.
    wanted: Value
    held: Value


def _steps(packets: int) -> Function:
    """`steps(seat)`: for each of a thread's packets, its step and whether the piece has it."""

    @device
    def one(seat: Seat, _: Value, number: Value) -> Value:
        step = np.int32(number * seat.apart)
        return step, step < np.int32(seat.count - seat.offset)

    each, numbers = mapped(one), tuple(map(np.int32, range(packets)))
    return device(lambda seat: each(seat, 0, numbers))


def holding(quick: Quick, width: int, packets: int) -> Function:
    """`hold(args, seat)`: load a thread's packets."""
    point, load, steps = (
        pointer(quick.reads),
        holder(quick.reads, width, bool(quick.shares)),
        _steps(packets),
    )
    each = mapped(device(lambda args, first, s: Packet(s[0], s[1], load(args, first, s[0], s[1]))))
    return device(lambda args, seat: each(args, point(args, seat.at, seat.offset), steps(seat)))


def pivoting(quick: Quick, width: int) -> Function:
    """`find(args, packets)`: the thread's keys, joined."""
    assert quick.pivot is not None
    identity, key, join, _ = quick.pivot
    unpack = opener(quick.reads, (), width)
    keys = chained(device(lambda args, _, so_far, values: join(args, so_far, key(args, values))))

    @device
    def one(args: Value, _: Value, so_far: Value, packet: Packet) -> Value:
        joined = keys(args, 0, so_far, unpack(args, (), packet.step, packet.held))
        return select(packet.wanted, joined, so_far)

    each = chained(one)
    return device(lambda args, packets: each(args, 0, identity, packets))


_add_pairs = mapped(device(lambda args, _, pair: pair[0] + pair[1]))
add_sums = device(lambda args, a, b: _add_pairs(args, 0, zipped(a, b)))


def summing(quick: Quick, width: int) -> Function:
    """`total(args, seat, pivot, packets)`: the thread's sums. Each packet is summed by itself."""
    vectors = quick.vectors if quick.sums_vectors else ()
    point, unpack = pointer(vectors), opener(quick.reads, vectors, width)
    add, nothing, loads = chained(quick.add), (NOTHING,) * quick.sums, bool(vectors)

    @device
    def one(args: Value, context: Value, so_far: Value, packet: Packet) -> Value:
        addresses, pivot = context
        # The values are worked out in any case, so that the sweep can use them again.
        step = select(packet.wanted, packet.step, np.int32(0)) if loads else packet.step
        sums = add(args, pivot, nothing, unpack(args, addresses, step, packet.held))
        return add_sums(args, so_far, sums) if packet.wanted else so_far

    each = chained(one)

    @device
    def total(args: Value, seat: Seat, pivot: Value, packets: Value) -> Value:
        offset = select(packets[0].wanted, seat.offset, np.int32(0))
        return each(args, (point(args, seat.at[2], offset), pivot), nothing, packets)

    return total


def no_shares(quick: Quick, width: int, packets: int, value: Value = NOTHING) -> Value:
    """For each element of each packet, a column's sums, all set to one value."""
    fields = quick.shares.fields if quick.shares else ()
    return (((value,) * len(fields),) * width,) * packets


def _checker(width: int) -> Function:
    """`check(results)`: a number that is not finite if any first result of a packet is not.

    One multiply-add takes two of them. It also overflows for some that are merely huge.
    """

    @device
    def check(results: Value) -> Value:
        total = NOTHING
        for i in range(0, width, 2):
            total += results[i][0] * results[i + 1][0]
        return total

    return check


def sweeping(quick: Quick, width: int) -> Function:
    """`sweep(args, seat, summary, packets, shares)`: store the results.

    It gives the new shares, and NaN if a result that is checked is not finite.
    """
    if quick.emit is None:
        return device(lambda args, seat, summary, packets, shares: (shares, NOTHING))
    vectors, unpack = pointer(quick.vectors), opener(quick.reads, quick.vectors, width)
    emit, targets, store = mapped(quick.emit), pointer(quick.writes), packer(quick.writes)
    check = _checker(width) if quick.checked else device(lambda results: NOTHING)
    add = quick.shares.add if quick.shares else device(lambda args, summary, values, sums: sums)
    add_each = mapped(device(lambda args, summary, pair: add(args, summary, pair[0], pair[1])))

    @device
    def one(args: Value, context: Value, pair: Value) -> Value:
        (sources, addresses, summary), (packet, shares), checked = context, pair, NOTHING
        if packet.wanted:
            values = unpack(args, sources, packet.step, packet.held)
            results = emit(args, summary, values)
            store(args, addresses, packet.step, results)
            shares, checked = add_each(args, summary, zipped(values, shares)), check(results)
        return shares, checked

    each, firsts = mapped(one), mapped(device(lambda args, _, pair: pair[0]))
    total = chained(device(lambda args, _, so_far, pair: so_far + pair[1]))

    @device
    def sweep(args: Value, seat: Seat, summary: Value, packets: Value, shares: Value) -> Value:
        context = (
            vectors(args, seat.at[2], seat.offset),
            targets(args, seat.at, seat.offset),
            summary,
        )
        pairs = each(args, context, zipped(packets, shares))
        return firsts(args, 0, pairs), total(args, 0, NOTHING, pairs) * ZERO

    return sweep


def prefetching(quick: Quick) -> Function:
    """`prefetch(teams, args, seat, packets)`: ask for the next row of a team that keeps shares.

    Its registers leave room for few other teams, whose loads would hide this one's.
    """
    if quick.shares is None:
        return device(lambda teams, args, seat, packets: None)
    point, one = pointer(quick.reads), prefetcher(quick.reads)

    @device
    def ask(args: Value, addresses: Value, packet: Packet) -> Value:
        if packet.wanted:
            one(args, addresses, packet.step)
        return packet.step

    each = mapped(ask)

    @device
    def prefetch(teams: Teams, args: Value, seat: Seat, packets: Value) -> None:
        row = min(np.int32(seat.number + teams.stride * teams.across), np.int32(teams.rows - 1))
        each(args, point(args, (0, np.uint32(row), seat.at[2]), seat.offset), packets)

    return prefetch


def sharing(quick: Quick, width: int, packets: int) -> Function:
    """`share(args, seat, shares)`: store a thread's shares, given its team's first seat."""
    assert quick.shares is not None
    point, store = pointer(quick.shares.fields), packer(quick.shares.fields)
    steps = _steps(packets)

    @device
    def one(args: Value, addresses: Value, pair: Value) -> Value:
        (step, wanted), shares = pair
        if wanted:
            store(args, addresses, step, shares)
        return step

    each = mapped(one)
    return device(
        lambda args, seat, shares: each(
            args, point(args, seat.at, seat.offset), zipped(steps(seat), shares)
        )
    )
