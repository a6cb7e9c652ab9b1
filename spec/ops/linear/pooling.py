"""What the pooling operators share: their attributes, and the shapes that follow from them."""

from dataclasses import replace

from ... import Dimension, Flag, Integers, Refusal
from ...shapes import Shape
from . import PADDING, Pair, positions, room

WINDOW = (
    Integers("kernel_size", (2, 2), low=1, high=1 << 16, span=(2, 4)),
    Integers("stride", None, length=2, low=1, high=1 << 16, span=(1, 3), doc="None is kernel_size"),
    replace(PADDING, span=(0, 1)),
)

POOLED = "[N, C, and the window's places along H and W]"

CEIL_MODE = Flag("ceil_mode", doc="keep a last window that overhangs, unless it starts past x")

WIDE_PADDING = Refusal(
    "wide_padding",
    None,
    "Padding of more than half the window is unspecified.",
    "padding is {padding}, but can be at most half of kernel_size, {kernel_size}.",
)


def image_sizes(dilated: bool) -> list[Dimension]:
    """An image has a channel, and room for one window."""

    def side(name: str, at: int) -> Dimension:
        def plain(kernel_size: Pair, padding: Pair) -> int:
            return room(kernel_size[at], padding[at], 1)

        def spaced(kernel_size: Pair, padding: Pair, dilation: Pair) -> int:
            return room(kernel_size[at], padding[at], dilation[at])

        return Dimension(name, at_least=spaced if dilated else plain, doc="room for the window")

    return [Dimension("C", at_least=1), side("H", 0), side("W", 1)]


def validate(kernel_size: Pair, padding: Pair) -> None:
    if any(2 * margin > width for margin, width in zip(padding, kernel_size, strict=True)):
        raise WIDE_PADDING(padding=padding, kernel_size=kernel_size)


def shape(
    x: Shape, kernel_size: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool
) -> Shape:
    return x[:2] + positions(x, kernel_size, stride or kernel_size, padding, dilation, ceil_mode)
