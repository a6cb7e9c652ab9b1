"""The launches of a held kernel, and of the streaming one that merges the states of its pieces."""

from typing import Any

from ..kernel import Grid, Reach, Variant
from ..queue import Queue
from ..skeletons import Partials, RowKernel
from ..tensor import FLOAT64, Tensor
from ..tiling import Frame, ceiling, merges
from .skeleton import HeldKernel
from .tiling import Teams


def _formation(
    queue: Queue, held: HeldKernel, variant: Variant, frame: Frame, in_pieces: bool = False
) -> tuple[Teams, Variant, Grid]:
    """The launch that finishes the rows."""
    teams, reach = held.teams(variant, frame, queue.stream.largest_cluster(), in_pieces)
    cluster = teams.splits if reach is Reach.CLUSTER else 1
    variant, stride = variant._replace(reach=reach), teams.groups
    if held.quick.shares:
        # As many teams as run at once, but with few enough rows each that no share drifts.
        resident = queue.stream.resident(held.kernel, variant, teams.threads, cluster)
        run = queue.geometry(held.kernel, variant).run
        wave = max(resident * cluster // teams.splits, 1)
        stride = min(wave * ceiling(teams.groups, wave * run), teams.groups)
    grid = Grid(stride * teams.splits, teams.threads, cluster)
    return teams._replace(stride=stride), variant, grid


def share_count(queue: Queue, kernel: RowKernel, variant: Variant, frame: Frame) -> int:
    """How many teams keep shares. Team t has the rows t, t + that many, and so on."""
    assert kernel.held is not None
    teams = _formation(queue, kernel.held, variant, frame)[0]
    return min(teams.stride * teams.across, teams.rows)


def run_held(
    queue: Queue,
    kernel: RowKernel,
    variant: Variant,
    frame: Frame,
    args: Any,
    goal: str,
    states: Tensor | None,
) -> Tensor | None:
    """Reach a goal of `tiling.schedule`, perhaps from a whole frame's state. Give those stored."""
    assert kernel.held is not None
    in_pieces = goal == "keep" or states is not None
    teams, variant, grid = _formation(queue, kernel.held, variant, frame, in_pieces)
    if variant.reach is Reach.SWEEP and states is None:
        strided = Variant(variant.dtype, variant.weight)
        geometry = queue.geometry(kernel.kernel, strided)
        merging = merges(frame, geometry, teams.splits * (teams.rows if frame.whole else 1), goal)
        states = queue.empty((merging.stored * kernel.state_size(variant.dtype),), FLOAT64)
        folding, pieces = variant._replace(reach=Reach.FOLD), teams.groups * teams.splits
        every = Grid(pieces, teams.threads)
        queue.launch(kernel.held.kernel, folding, every, teams, Partials(states), args)
        for stage in merging.stages:
            queue.launch(
                kernel.kernel, strided, stage.grid(geometry), stage, Partials(states), args
            )
        if goal != "sweep":
            return states
        teams = teams._replace(source=merging.source)
    queue.launch(kernel.held.kernel, variant, grid, teams, Partials(states), args)
    return states
