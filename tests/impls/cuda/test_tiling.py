"""Launches at a GPU's own geometry, which the simulator is too slow to run."""

import random

import numpy as np
import pytest

pytest.importorskip("numba_cuda")

from opconform.impls.cuda.held.skeleton import HELD_KERNELS
from opconform.impls.cuda.held.tiling import divider
from opconform.impls.cuda.kernel import Geometry, Reach, Variant
from opconform.impls.cuda.tensor import BFLOAT16
from opconform.impls.cuda.tiling import Frame, arrange, schedule

GPU = Geometry(resident=528, blocks=528 * 16)


def threads_of(stage):
    """The row and the first element of each thread, as [tile, thread]."""
    split, group = np.divmod(np.arange(stage.groups * stage.splits)[:, None], stage.groups)
    thread = np.arange(GPU.threads)
    row = group * stage.across + (thread >> stage.row_shift) % stage.across
    return row, split * stage.lanes + (thread >> stage.lane_shift) % stage.lanes


def frames(seed, sizes, most):
    draw = random.Random(seed)
    for _ in range(400):
        outer, inner, length = (draw.choice(sizes) for _ in range(3))
        if outer * inner * length <= most:
            yield Frame(outer, inner, length, draw.random() < 0.5, draw.random() < 0.3)


@pytest.mark.parametrize("goal", ["map", "reduce", "sweep", "keep"])
def test_each_lane_of_each_row_has_exactly_one_thread(goal):
    for frame in frames(0, (1, 1, 2, 3, 31, 33, 257, 5000, 300_001), 10**6):
        for stage in schedule(frame, GPU, goal)[0]:
            row, first = threads_of(stage)
            step = stage.lanes * stage.splits
            live = (row * step + first)[row < stage.rows]
            assert np.array_equal(np.sort(live), np.arange(stage.rows * step)), frame


@pytest.mark.parametrize("goal", ["reduce", "sweep", "keep"])
def test_each_stage_reads_just_the_states_that_the_one_before_stored(goal):
    for frame in frames(1, (1, 1, 3, 40, 4097, 2**20, 2**33 + 1), 2**38):
        stages, stored = schedule(frame, GPU, goal)
        written = range(0)
        for stage in stages:
            if stage.parts:
                end = stage.source + (stage.rows - 1) * stage.pitch + stage.parts
                assert range(stage.source, end) == written, frame
            if not stage.final:
                assert stage.target == written.stop
                written = range(stage.target, stage.target + stage.rows * stage.splits)
        assert written.stop == stored
        assert [stage.final for stage in stages] == [0] * (len(stages) - 1) + [goal != "keep"]


@pytest.mark.parametrize(
    ("shape", "strides", "axis"),
    [
        ((4096, 4096), (4096, 1), 1),
        ((4096, 4096), (4096, 1), 0),
        ((4096, 4096), (1, 4096), 1),
        ((64, 512, 512), (512 * 512, 512, 1), 1),
        ((1 << 19, 32), (32, 1), 1),
        ((1 << 22, 4), (4, 1), 0),
        ((1 << 24,), (1,), 0),
    ],
)
def test_a_large_reduction_fills_the_device_and_uses_whole_sectors(shape, strides, axis):
    frame, ((outer, inner, step),) = arrange(shape, (strides,), (axis,), GPU.threads)
    stage = schedule(frame, GPU, "reduce")[0][0]
    assert stage.groups * stage.splits > 0.9 * GPU.resident
    row, first = (values[0, : GPU.warp] for values in threads_of(stage))
    offsets = row // frame.inner * outer + row % frame.inner * inner + first * step
    assert len(set(offsets * 4 // 32)) == GPU.warp * 4 // 32


@pytest.mark.parametrize("cluster", [1, 8])
@pytest.mark.parametrize("name", ["softmax", "softmax_grad", "rms_norm_grad", "layer_norm_grad"])
def test_a_held_row_fits_its_teams_and_leaves_none_idle(name, cluster):
    held, variant, draw = HELD_KERNELS[name], Variant(BFLOAT16, BFLOAT16, True), random.Random(2)
    for _ in range(2000):
        length = 8 * round(2 ** draw.uniform(0, 18))
        frame = Frame(1, draw.choice([1, 5]), length, whole=draw.random() < 0.3)
        teams, reach = held.teams(variant, frame, cluster)
        most, packets = held.quick.holding(reach)
        assert (teams.splits - 1) * teams.span < length <= teams.splits * teams.span
        assert teams.span <= teams.lanes * packets * variant.width
        assert teams.threads <= most
        assert teams.threads % GPU.warp == 0
        assert (reach is Reach.WARP) == (teams.across > 1)
        assert reach is not Reach.CLUSTER or teams.splits in (2, 4, 8)[: cluster - 1]


def test_a_divider_is_exact_for_every_index():
    draw, last = random.Random(3), 2**31 - 1
    for divisor in [1, 2, 3, 7, 2**30 + 1, last, *(draw.randrange(1, last) for _ in range(500))]:
        factor, shift = divider(divisor)
        assert factor < 2**32
        for index in (0, divisor - 1, divisor, last // divisor * divisor - 1, last):
            assert index * factor >> shift == index // divisor
