"""Matrix products, and the operators that slide a window over an image."""

from ... import Integers
from ...shapes import UNKNOWN, Dim, Shape

Pair = tuple[int, int]

PADDING = Integers(
    "padding", (0, 0), low=0, high=1 << 16, span=(0, 2), doc="added on both sides of H and of W"
)


DILATION = Integers("dilation", (1, 1), low=1, high=1 << 16, span=(1, 2))


def room(width: int, margin: int, gap: int) -> int:
    """The shortest side of an image on which a window has a place."""
    return max(gap * (width - 1) + 1 - 2 * margin, 1)


def positions(
    image: Shape,
    window: Shape,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    ceil_mode: bool = False,
) -> Shape:
    """How many places a window has along the height and the width."""

    def along(size: Dim, width: Dim, step: int, margin: int, gap: int) -> Dim:
        if isinstance(size, str) or isinstance(width, str):
            return UNKNOWN
        whole, left_over = divmod(size + 2 * margin - gap * (width - 1) - 1, step)
        return whole + 1 + bool(ceil_mode and left_over and (whole + 1) * step < size + margin)

    return tuple(map(along, image[2:], window, stride, padding, dilation))
