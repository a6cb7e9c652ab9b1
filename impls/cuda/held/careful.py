"""The rare path of a held kernel: a team does its row again from memory, on wide numbers."""

import numpy as np

from ..backends import device
from ..kernel import Function, Reach, Value
from ..skeletons import Partials, load_state, state_size, store_state
from ..steps import Steps, emitter, folder
from .quick import ZERO, plus
from .seats import Seat
from .teams import team_reducer
from .tiling import Teams


def state_places(steps: Steps) -> tuple[Function, Function]:
    """`load(teams, partials, seat)` gives a row's state. `store(..., state)` keeps a piece's."""
    assert steps.fold is not None
    identity, floats = steps.fold.identity, state_size(steps.fold.identity)

    @device
    def load(teams: Teams, partials: Partials, seat: Seat) -> Value:
        number = teams.source + seat.number * teams.pitch
        return load_state((partials.states, number * floats), identity)

    @device
    def store(teams: Teams, partials: Partials, seat: Seat, state: Value) -> None:
        if seat.lane == 0:
            piece = np.int64(seat.number) * teams.splits + seat.split
            store_state((partials.states, piece * floats), state)

    return load, store


def redoing(steps: Steps, reach: Reach, threads: int) -> Function:
    """`redo(teams, partials, args, seat, flaw)`: do a team's work again if any of its flaws is NaN.

    The whole block must call. Each block of a cluster folds the whole row by itself, so that the
    others need not know.
    """
    assert steps.fold is not None
    identity, start, conclude = steps.fold.identity, steps.start, steps.conclude
    among = Reach.WARP if reach is Reach.WARP else Reach.BLOCK
    any_flaw = team_reducer(ZERO, plus, among, threads)
    merge = team_reducer(identity, steps.fold.merge, among, threads, wide=True)
    load, store = state_places(steps)
    fold, sweep = _walker(folder(steps, 1, 1)), _sweeper(steps)
    in_pieces, loads = reach is Reach.FOLD, reach is Reach.SWEEP

    @device
    def redo(teams: Teams, partials: Partials, args: Value, seat: Seat, flaw: Value) -> None:
        flawed = any_flaw(teams, args, flaw) != ZERO
        row, length = start(args, seat.at, teams.length)
        if loads:
            state = load(teams, partials, seat)
        else:
            begin, end = np.int64(0), np.int64(length if flawed else 0)
            if in_pieces:
                begin, end = seat.at[2], min(end, seat.at[2] + seat.count)
            state = merge(teams, args, fold(teams, args, seat, row, identity, begin, end))
        if flawed and in_pieces:
            store(teams, partials, seat, state)
        elif flawed:
            if seat.lane == 0 and seat.split == 0:
                conclude(args, row, seat.at, state)
            sweep(teams, args, seat, state)

    return redo


def _walker(take: Function) -> Function:
    @device
    def walk(
        teams: Teams, args: Value, seat: Seat, row: Value, carried: Value, begin: int, end: int
    ) -> Value:
        place = begin + seat.lane
        while place < end:
            carried = take(args, row, carried, (seat.at[0], seat.at[1], place), 0)
            place += teams.lanes
        return carried

    return walk


def _sweeper(steps: Steps) -> Function:
    if steps.emit is None:
        return device(lambda teams, args, seat, state: None)
    walk, summarise = _walker(emitter(steps, 1, 1)), steps.summarise

    @device
    def sweep(teams: Teams, args: Value, seat: Seat, state: Value) -> None:
        summary = summarise(args, seat.at, state)
        walk(teams, args, seat, summary, ZERO, seat.at[2], seat.at[2] + seat.count)

    return sweep
