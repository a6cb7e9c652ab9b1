"""Reductions over the threads of a team. Every thread of the block, or cluster, must take part."""

import numpy as np

from ..backends import (
    WARP,
    barrier,
    cluster_barrier,
    device,
    leafwise,
    read_remote,
    shared_array,
    shuffle,
    thread_index,
)
from ..kernel import MAX_CLUSTER, Function, Reach, Value
from ..skeletons import shared_states, state_size
from ..tensor import FLOAT32, FLOAT64
from ..tiling import power_of_two
from .tiling import Teams

_WARP_BITS = WARP.bit_length() - 1
_SLOTS = WARP + 1  # For each float of a state: one for each warp, and one for the block.


def team_reducer(
    identity: Value, join: Function, reach: Reach, threads: int, *, wide: bool = False
) -> Function:
    """`reduce(teams, args, state)`: a team's states, joined, with the same bits in each thread.

    `join(args, a, b)` must be commutative unless the state is `wide`. A kernel has one call of the
    result. The team must meet before that runs again, and a cluster before any of its blocks ends.
    """
    in_warp = _butterfly(join, WARP, wide)
    if reach is Reach.WARP:
        return device(lambda teams, args, state: in_warp(args, state, np.int32(teams.lanes)))
    allocate = shared_array(state_size(identity) * _SLOTS, FLOAT64 if wide else FLOAT32)
    warps = min(power_of_two(threads // WARP), WARP)
    among_warps = _butterfly(join, warps, wide)
    among_blocks = _butterfly(join, min(MAX_CLUSTER, WARP), wide)

    @device
    def in_block(teams: Teams, args: Value, shared: Value, state: Value) -> Value:
        state, thread = in_warp(args, state, WARP), thread_index()
        if thread & (WARP - 1) == 0:
            _put((shared, thread >> _WARP_BITS), state)
        barrier()
        warp, state = np.int32(thread & (warps - 1)), identity
        if np.int32(warp * WARP) < np.int32(teams.lanes):
            state = _get((shared, warp), state)
        return among_warps(args, state, warps)

    @device
    def in_cluster(teams: Teams, args: Value, shared: Value, state: Value) -> Value:
        state, thread = in_block(teams, args, shared, state), thread_index()
        if thread == 0:
            _put((shared, WARP), state)
        cluster_barrier()
        state = _get_remote((shared, np.int32(thread & (teams.splits - 1))), state)
        return among_blocks(args, state, np.int32(teams.splits))

    reduce = in_cluster if reach is Reach.CLUSTER else in_block
    return device(lambda teams, args, state: reduce(teams, args, allocate(), state))


def _butterfly(join: Function, most: int, ordered: bool) -> Function:
    """`reduce(args, state, count)`: join each `count` neighbouring threads, or `most` if fewer."""
    steps = most.bit_length() - 1

    @device
    def reduce(args: Value, state: Value, count: Value) -> Value:
        for step in range(steps):
            apart = np.int32(1 << step)
            lower, upper = state, shuffle(state, apart)
            if ordered and thread_index() & apart:
                lower, upper = upper, lower
            if apart < count:
                state = join(args, lower, upper)
        return state

    return reduce


_put, _get = shared_states(_SLOTS)
# It takes (array, rank), and gives the state of that block of the cluster.
_get_remote = leafwise(
    device(lambda place, i, x: read_remote(place[0], WARP + i * _SLOTS, place[1]))
)
