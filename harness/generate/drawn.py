"""Random cases, drawn by Hypothesis."""

import math
import os
from pathlib import Path
from random import Random
from typing import Any

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st

from ..model.case import Case
from ..model.structure import Scope
from . import layouts
from .compose import Recipe, compose
from .extents import LONG_LENGTHS, VECTOR_LENGTHS, Form
from .values import ANCHORED

# Hypothesis favours integers that it finds in the source of loaded modules. None lies this far
# out, so a seed gives the same cases under the command line and under pytest.
_BASE = 3**37


class _Choices(Random):
    """A Random whose every choice Hypothesis makes."""

    def __new__(cls, data: st.DataObject) -> "_Choices":
        return super().__new__(cls)

    def __init__(self, data: st.DataObject) -> None:
        self._data = data

    def _randbelow(self, limit: int) -> int:
        return self._data.draw(st.integers(_BASE, _BASE + limit - 1)) - _BASE if limit > 1 else 0

    def getrandbits(self, bits: int, /) -> int:
        return self._randbelow(1 << bits)

    def random(self) -> float:
        return self._randbelow(1 << 12) / (1 << 12)


def _recipe(random: Random) -> Recipe:
    style = random.randrange(12)
    lengths: tuple[int, ...] = ()
    if style >= 7:
        lengths = (random.choice((VECTOR_LENGTHS, LONG_LENGTHS, range(6, 5000))[style % 3]),)
    elif style == 6:
        lengths = (random.randrange(2),)
    form = Form(random.choice((None, None, None, 1, 4, 5, 6)), lengths, most=3 if lengths else 6)
    specials = (math.nan, math.inf, -math.inf, 0.0, -0.0)
    twist = random.randrange(10)
    return Recipe(
        form,
        inexact=twist == 9,
        family=random.choice(list(ANCHORED)) if twist in (7, 8) else None,
        fill=random.choice(("tiles", "needles", "window")) if lengths else "tiles",
        plants=((random.choice(specials), random.choice(("first", "inside", "last"))),)
        if twist == 6
        else (),
        layouts=tuple(random.sample(layouts.KINDS, 2)) if random.randrange(4) == 3 else (),
        layout_target=random.choice(layouts.TARGETS),
    )


def cases(scope: Scope, dtype: str, seed: str, count: int) -> list[Case]:
    """Hypothesis draws the recipes. Seeds do not shrink, so failures are shrunk by our own pass."""
    found: list[Case] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        print_blob=False,
        backend="hypothesis",
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.data())
    def collect(data: st.DataObject) -> None:
        choices = _Choices(data)
        recipe = _recipe(choices)
        if case := compose(
            scope, dtype, recipe, Random(f"{seed}/{choices.getrandbits(24)}/{len(found)}")
        ):
            found.append(case)

    # Hypothesis caches what it reads from source files. That does not belong in the user's folder.
    home: Any = configuration.storage_directory(intent_to_write=False)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    configuration.set_hypothesis_home_dir(cache / "opconform" / "hypothesis")
    try:
        collect()
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))
    return found
