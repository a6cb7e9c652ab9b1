"""Timing inside the worker, on native tensors, with no transfer or compiling."""

from .calls import Caller
from .protocol import Reply, Timing


def measure(caller: Caller, timing: Timing) -> Reply:
    if caller.again is None:
        return Reply("not_exercised", "no call was kept")
    caller.earlier.clear()
    try:
        return Reply("returned", seconds=caller.arrays.seconds(caller.again, timing.repeats))
    except Exception as error:
        return Reply("raised", str(error), (type(error).__name__,))
