"""The body of every held kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..backends import WARP, barrier, cluster_meeting, device, mark_rare, vote
from ..kernel import NARROW_FLOATS, Function, Kernel, Reach, Value, Variant
from ..precision import DOUBLE, Precision, nan_unless_finite
from ..skeletons import Partials, RowKernel, over_rows
from ..steps import Steps
from ..tiling import Frame
from . import passes
from .careful import redoing, state_places
from .quick import NAN, NOTHING, ZERO, Quick
from .seats import Seat, first_group, seating
from .teams import team_reducer
from .tiling import INDEX_BITS, Room, Teams, split_rows, whole_rows


@dataclass(frozen=True)
class HeldKernel:
    kernel: Kernel
    quick: Quick

    def teams(
        self, variant: Variant, frame: Frame, cluster: int, in_pieces: bool = False
    ) -> tuple[Teams, Reach]:
        """The teams that finish some rows, given the device's largest cluster."""
        in_pieces |= frame.whole and frame.outer * frame.inner > 1
        whole, split = (
            Room(variant.width, WARP, *self.quick.holding(r)) for r in (Reach.BLOCK, Reach.CLUSTER)
        )
        if frame.length <= whole.elements and not in_pieces:
            teams = whole_rows(frame, whole)
            return teams, Reach.WARP if teams.across > 1 else Reach.BLOCK
        teams = split_rows(frame, split, 1 if in_pieces else cluster)
        return (
            teams,
            Reach.CLUSTER if 1 < teams.splits <= cluster and not in_pieces else Reach.SWEEP,
        )

    def takes(self, variant: Variant, frame: Frame, cluster: int) -> bool:
        """Whether it suits some packed rows. Short ones of a whole frame would waste a block."""
        teams, _ = self.teams(variant, frame, cluster)
        is_short = frame.whole and teams.rows > 1 and teams.lanes * teams.splits == WARP
        if frame.length % variant.width or is_short:
            return False
        # A team that keeps shares looks as far again past the last row.
        return 2 * teams.groups * teams.across * teams.splits < 1 << INDEX_BITS


HELD_KERNELS: dict[str, HeldKernel] = {}


def over_held_rows(
    name: str, arguments: type, define: Callable[[Precision], Steps], quick: Quick
) -> RowKernel:
    """Declare a held kernel, and the streaming one for float64 and for rows that are not packed."""
    return holding(over_rows(name, arguments, define, packs=("float64",)), name, quick)


def holding(streaming: RowKernel, name: str, quick: Quick, *, whole: bool = False) -> RowKernel:
    """Declare a held kernel that has the arguments and the steps of a streaming one.

    It is `whole` if it only ever reduces all of its rows together.
    """
    needed = {Reach.SWEEP: bool(quick.emit), Reach.WARP: not whole}
    steps = streaming.define(DOUBLE)
    kernel = Kernel(
        f"{name}_held",
        (Teams, Partials, streaming.kernel.parameters[-1]),
        lambda variant: _kernel(quick, steps, variant),
        NARROW_FLOATS,
        reaches={r: quick.holding(r).threads for r in Reach if needed.get(r, True)},
    )
    held = HELD_KERNELS[name] = HeldKernel(kernel, quick)
    return replace(streaming, held=held)


def _kernel(quick: Quick, steps: Steps, variant: Variant) -> Function:
    assert variant.reach is not None
    reach, width = variant.reach, variant.width
    seat, packets, zero = seating(quick, reach, width), quick.holding(reach).packets, np.int32(0)
    if reach is Reach.FOLD:
        fold_piece = _piece_folder(quick, steps, width)

        def fold_kernel(teams: Teams, partials: Partials, args: Value) -> None:
            fold_piece(teams, partials, args, seat(teams, zero))

        return fold_kernel

    take_row, none = _row_taker(quick, steps, reach, width), passes.no_shares(quick, width, packets)
    if quick.shares is None:

        def row_kernel(teams: Teams, partials: Partials, args: Value) -> None:
            take_row(teams, partials, args, seat(teams, zero), none)

        return row_kernel

    share = passes.sharing(quick, width, packets)

    def sharing_kernel(teams: Teams, partials: Partials, args: Value) -> None:
        shares, skipped = none, zero
        # The blocks of a cluster have the same groups, so all of them reach each barrier.
        while skipped < np.int32(teams.groups - first_group(teams)):
            shares = take_row(teams, partials, args, seat(teams, skipped), shares)
            skipped = np.int32(skipped + teams.stride)
        share(args, seat(teams, zero), shares)

    return sharing_kernel


def _reducer(quick: Quick, reach: Reach, width: int) -> Function:
    """`reduce(teams, args, seat, packets, count)`: the state of a team's `count` elements."""
    total, arrange, threads = (
        passes.summing(quick, width),
        quick.state,
        quick.holding(reach).threads,
    )
    add = team_reducer((NOTHING,) * quick.sums, passes.add_sums, reach, threads)
    if quick.pivot is None:
        find = device(lambda teams, args, packets, count: ZERO)
    else:
        own, finish = passes.pivoting(quick, width), quick.pivot.finish
        join = team_reducer(quick.pivot.identity, quick.pivot.join, reach, threads)
        find = device(
            lambda teams, args, packets, count: finish(join(teams, args, own(args, packets)), count)
        )

    @device
    def reduce(teams: Teams, args: Value, seat: Seat, packets: Value, count: Value) -> Value:
        pivot = find(teams, args, packets, count)
        return arrange(args, pivot, add(teams, args, total(args, seat, pivot, packets)), count)

    return reduce


def _piece_folder(quick: Quick, steps: Steps, width: int) -> Function:
    """`fold(teams, partials, args, seat)`: store the state of one piece of a row."""
    assert steps.fold is not None
    threads, packets = quick.holding(Reach.FOLD)
    hold, reduce = passes.holding(quick, width, packets), _reducer(quick, Reach.FOLD, width)
    redo, (_, store) = redoing(steps, Reach.FOLD, threads), state_places(steps)
    widen, known, identity = quick.conversions.widen, quick.known, steps.fold.identity

    @device
    def fold(teams: Teams, partials: Partials, args: Value, seat: Seat) -> None:
        state = reduce(teams, args, seat, hold(args, seat), np.float32(seat.count))
        flaw = nan_unless_finite(0, state)  # Every thread has the same.
        if flaw == ZERO:
            store(teams, partials, seat, widen(state))
        else:
            mark_rare()
            redo(teams, partials, args, seat, flaw)

    if known is None:
        return fold

    @device
    def unless_known(teams: Teams, partials: Partials, args: Value, seat: Seat) -> None:
        state = known(args, seat.at)
        if nan_unless_finite(0, state) == ZERO:
            first = seat.split == 0 and (seat.number == 0 or teams.pitch != 0)
            store(teams, partials, seat, widen(state) if first else identity)
        else:
            fold(teams, partials, args, seat)

    return unless_known


def _row_taker(quick: Quick, steps: Steps, reach: Reach, width: int) -> Function:
    """`take(teams, partials, args, seat, shares)`: finish a row, and give the new shares."""
    threads, packets = quick.holding(reach)
    hold, prefetch = passes.holding(quick, width, packets), passes.prefetching(quick)
    sweep, redo = passes.sweeping(quick, width), redoing(steps, reach, threads)
    start, summarise, conclude = quick.start, quick.summarise, quick.conclude
    narrow, spoilt = quick.conversions.narrow, passes.no_shares(quick, width, packets, NAN)
    reduce, (load, _) = _reducer(quick, reach, width), state_places(steps)
    meet = cluster_meeting if reach is Reach.CLUSTER else device(lambda: None)

    @device
    def reduced(teams: Teams, partials: Partials, args: Value, seat: Seat, held: Value) -> Value:
        return reduce(teams, args, seat, held, np.float32(np.int32(teams.length)))

    loaded = device(lambda teams, partials, args, seat, held: narrow(load(teams, partials, seat)))
    state_of = loaded if reach is Reach.SWEEP else reduced

    @device
    def take(teams: Teams, partials: Partials, args: Value, seat: Seat, shares: Value) -> Value:
        held = hold(args, seat)
        prefetch(teams, args, seat, held)
        row = start(args, seat.at)
        state = state_of(teams, partials, args, seat, held)
        summary = summarise(args, row, state)
        flaw = nan_unless_finite(0, (state, summary))
        if (seat.lane == 0) & (seat.split == 0) & seat.live & (flaw == ZERO):
            conclude(args, seat.at, summary)
        shares, in_results = sweep(args, seat, summary, held, shares)
        flaw = flaw + in_results if seat.live else ZERO
        # This barrier also puts every quick store before the careful one that replaces it.
        if vote(flaw != ZERO):
            mark_rare()
            redo(teams, partials, args, seat, flaw)
            shares = spoilt  # This frees their registers. Whoever sums them starts from the rows.
            barrier()
        meet()
        return shares

    return take
