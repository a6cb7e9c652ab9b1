"""Timing inside the worker, on native tensors, with no transfer or compiling."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..model.protocol import Reply, Timing
from .arrays import Arrays
from .arrays.base import Geometry
from .calls import Caller
from .returns import unpacked


def measure(caller: Caller, timing: Timing) -> Reply:
    try:
        if timing.traffic:
            return Reply(
                "returned", seconds=_traffic(caller.arrays, *timing.traffic, timing.repeats)
            )
        if caller.again is None:
            return Reply("not_exercised", "no call was kept")
        run, request = caller.again
        caller.earlier.clear()
        if not timing.axes:
            return Reply("returned", seconds=caller.arrays.seconds(run, timing.repeats))
        caller.arrays.wait(returned := run())
        caller.again, caller.inputs, op = None, {}, caller.plugin.operators[request.op]
        return unpacked(caller.arrays, op, replace(request, axes=timing.axes), returned)[2]
    except Exception as error:
        return Reply("raised", str(error), (type(error).__name__,))


def _traffic(arrays: Arrays, kind: str, size: int, repeats: int) -> float:
    """The best time to read or copy some bytes: on the device, or with a thread for each core."""
    source, target = np.ones(size // 4, np.float32), np.ones(size // 4, np.float32)
    if arrays.device != "cpu":
        geometry = Geometry(source.shape, (1,), 0)
        here, there = (arrays.place(each, geometry).tensor for each in (source, target))
        return min(arrays.seconds(lambda: arrays.copy(there, here), 4) / 4 for _ in range(repeats))
    threads = int(os.environ.get("OMP_NUM_THREADS") or 1)
    parts = [np.array_split(each.view(np.int32), threads) for each in (target, source)]
    step = np.copyto if kind == "copy" else lambda _, part: part.max()
    with ThreadPoolExecutor(threads) as pool:
        whole = lambda: [None for _ in pool.map(step, *parts)]  # noqa: E731
        return min(Arrays.seconds(arrays, whole, 1) for _ in range(repeats))
