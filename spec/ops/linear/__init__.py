"""Matrix products, and the operators that slide a window over an image."""

from ... import Integers
from ...shapes import UNKNOWN, Dim, Shape

Pair = tuple[int, int]

PADDING = Integers(
    "padding", (0, 0), low=0, high=1 << 16, span=(0, 2), doc="added on both sides of H and of W"
)


def positions(image: Shape, window: Shape, stride: Pair, padding: Pair, dilation: Pair) -> Shape:
    """How many places a window has along the height and the width."""

    def along(size: Dim, width: Dim, step: int, margin: int, gap: int) -> Dim:
        if isinstance(size, str) or isinstance(width, str):
            return UNKNOWN
        return (size + 2 * margin - gap * (width - 1) - 1) // step + 1

    return tuple(map(along, image[2:], window, stride, padding, dilation))
