"""What the reference expects of a call, in the form that the checks compare with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference import axes as geometry
from ...reference.axes import Axes

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Keys:
    """For a result that holds positions along `axis`: the keys there, whose ties make others right.

    `shape` is the result's with that axis kept.
    """

    value: Floats
    bound: Floats
    axis: int
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Expected:
    """One result's stored entries, flat. An infinite bound leaves an entry unjudged by bounds.

    `tight` is the bound at level robust, where that is narrower. `marks` say which clauses govern
    each entry. `variance` is the plain formula's mean squared error over `samples` noisy
    evaluations, and 0 where the accuracy test does not apply. `resampled` works it out from more.
    """

    name: str
    axes: Axes
    dtype: str
    value: Floats
    bound: Floats
    marks: NDArray[Any] | None = None
    tight: Floats | None = None
    variance: Floats | None = None
    samples: int = 0
    resampled: Callable[[], Floats] | None = None
    keys: Keys | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return geometry.lengths(self.axes)


@dataclass(frozen=True, eq=False)
class Expectation:
    """The outputs, or a gradient for each differentiable input; None for one that is absent.

    `citations` has the clause for each mark, and `tighter` those that ask for the `tight` bounds.
    A call that is not `ordinary` may fail as a whole, by raising or hanging, and still pass core.
    `summed` says that a stretched axis was reduced, and `unheld` that a dtype cannot hold a result.
    """

    results: tuple[Expected | None, ...]
    citations: Mapping[int, str]
    ordinary: bool
    tighter: tuple[str, ...]
    summed: bool
    unheld: bool = False
