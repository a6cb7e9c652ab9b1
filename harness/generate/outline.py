"""What a scenario asks of a case. Whatever an outline leaves open is drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .attributes import Setting
from .extents import Form


@dataclass(frozen=True)
class Outline:
    """A case in outline: its shapes, attributes, values and layouts.

    Attributes: those `pinned` have the given values. With `inexact`, real ones need more than
    float32's precision. `optional` says whether optional inputs are present, `dtypes` gives inputs
    another dtype than their usual one, and `cotangents` names those that are not zero.

    Values come from a `family`, times a power of two. `scale` is its exponent as a share of the
    ordinary range, and `binades` adds to that. The second input's exponent is `balance` times the
    first's: 1 suits a sum, and -1 a product. A third input is of the size of their product.
    `relation` derives the second input from the first. `grad_scale` is the cotangents' exponent, as
    a share of the whole range. `plants` put a value "first", "inside" or "last", in the last "row"
    or "everywhere" in one input, which `plant_target` may name; or last in "all" of them.

    A stretched axis has a `fill`: "periodic" repeats a few values, while "sparse" and "window" put
    scattered or adjacent values among ones that add nothing to a sum. The `spot` holds the extreme.

    A dense case has a `pattern` in place of all these values, which runs along the dimension
    named `along`. If it costs more than its `shares` of the time it is made smaller, but not in
    the dimensions `kept`.
    """

    form: Form = field(default_factory=Form)
    pinned: Setting = field(default_factory=dict)
    scenario: str = ""
    inexact: bool = False
    optional: bool | None = None
    dtypes: Mapping[str, str] = field(default_factory=dict)
    cotangents: tuple[str, ...] | None = None
    family: str | None = None
    scale: float | None = None
    binades: int = 0
    balance: int | None = None
    relation: str | None = None
    grad_scale: float = 0.0
    plants: tuple[tuple[float, str], ...] = ()
    plant_target: str | None = None
    fill: str = "periodic"
    spot: str | None = None
    pattern: str | None = None
    along: str | None = None
    kept: tuple[str, ...] = ()
    shares: int = 1
    layouts: tuple[str, ...] = ()
    layout_target: str = "all"

    def pinning(self, setting: Setting) -> "Outline":
        return replace(self, pinned=self.pinned | setting)


def plain(form: Form, family: str = "band", **more: Any) -> Outline:
    """An outline whose inputs are near 1 and independent, unless `more` says otherwise."""
    return replace(Outline(form, family=family, scale=0.0, relation="none"), **more)
