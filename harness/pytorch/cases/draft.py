"""A case as the few choices that it is made from. Shrinking changes these, so it stays valid."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..calls import Scalar
from ..learning.integers import Arrangement


@dataclass(frozen=True, kw_only=True)
class Draft:
    """`wanted` has sizes by dimension. Fitting them, `focus` last, gives the `sizes` of every axis.

    `values` and `layouts` name a kind for each tensor that is not like the example's, and
    `upstream` the layout of the gradients that are sent back to the inputs in `wrt`. With
    `poisoned`, what the reference never reads is NaN. A `repeated` call follows one with other
    values in the same memory. `configuration` is which of an autotuner's to use. A case that is
    `asked` for, as an example is, may cost anything, and the kernel must take it.
    """

    scenario: str
    example: int = 0
    wanted: Mapping[str, int] = field(default_factory=dict)
    focus: tuple[str, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)
    scalars: Mapping[str, Scalar] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    integers: Arrangement = "random"
    layouts: Mapping[str, str] = field(default_factory=dict)
    wrt: tuple[str, ...] = ()
    upstream: str = ""
    poisoned: bool = False
    repeated: bool = False
    configuration: int | None = None
    asked: bool = False
    seed: int = 0
