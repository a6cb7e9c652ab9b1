"""Timing a kernel where it runs, without the cost of handing it its arguments."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import torch

from ..calls import Call, Program

# A sample is as many calls as fill this many seconds.
_SAMPLE_SECONDS = 0.01
# A slow kernel gets fewer samples, so that all of them take about this many seconds.
_MOST_SECONDS, _MOST_SAMPLES, _LEAST_SAMPLES = 2.0, 9, 2
# A timed call may take this many time-outs: the call before it, two to warm up, and samples.
TIMEOUTS = 3 + _LEAST_SAMPLES


def timed(program: Program, samples: list[float]) -> Program:
    """The program, called many times over. Seconds for one call are added to `samples`."""

    def timing(call: Call) -> Any:
        prepared = _Prepared(**vars(call), samples=samples)
        returned = program(prepared)
        return returned if samples else _sampled(partial(program, prepared), call.device, samples)

    return timing


@dataclass(frozen=True, eq=False)
class _Prepared(Call):
    """A program that applies this to a module is timed there, once the weights are in place."""

    samples: list[float] = field(default_factory=list)

    @cached_property
    def _values(self) -> dict[str, Any]:
        return super().by_name()

    def by_name(self) -> dict[str, Any]:
        return dict(self._values)

    def applied(self, function: Callable[..., Any]) -> Any:
        return _sampled(super().applied(partial(partial, function)), self.device, self.samples)


def _sampled(call: Callable[[], Any], device: torch.device, samples: list[float]) -> Any:
    """Gives what the last call returned."""

    def sample(repeats: int) -> tuple[float, Any]:
        started = time.perf_counter()
        for _ in range(repeats):
            returned = call()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return (time.perf_counter() - started) / repeats, returned

    with torch.no_grad():
        sample(1)  # It may compile, and it warms the caches.
        seconds, returned = sample(1)
        repeats = math.ceil(_SAMPLE_SECONDS / seconds)
        for _ in range(min(max(int(_MOST_SECONDS / seconds), _LEAST_SAMPLES), _MOST_SAMPLES)):
            seconds, returned = sample(repeats)
            samples.append(seconds)
    return returned
