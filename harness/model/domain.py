"""What a plug-in declares about the calls that it accepts for one operator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Layouts = Literal["any", "last_contiguous", "contiguous"]


@dataclass(frozen=True)
class Domain:
    """ACCEPTS, LAYOUTS, VALIDATES, OVERWRITES, PRECISION and ALIGNMENT, once checked.

    `accepts` gives a named dimension its sizes in rising order, as a tuple or a range, or else
    the name of another dimension that it must equal. `forward_only` records `op_grad = None`.
    Every tensor, and every row of one, starts on a multiple of `alignment` bytes.
    """

    accepts: Mapping[str, Sequence[int] | str] = field(default_factory=dict)
    layouts: Layouts = "any"
    validates: bool = True
    overwrites: tuple[str, ...] = ()
    precision: frozenset[str] = frozenset()
    forward_only: bool = False
    alignment: int = 1
