"""Matrix products, and the operators that slide a window over an image."""

from ....spec.ops.linear import Pair
from ....spec.shapes import Shape
from ... import Tensor, pad, windows


def padded(x: Tensor, padding: Pair, value: float = 0.0) -> Tensor:
    return pad(x, [(margin, margin) for margin in padding], value)


def covering(
    image: Tensor, places: Shape, size: Pair, stride: Pair, dilation: Pair, value: float
) -> Tensor:
    """So many windows along the last two axes, with this value where the last ones overhang."""
    ends = (
        (int(n) - 1) * step + gap * (width - 1) + 1
        for n, width, step, gap in zip(places, size, stride, dilation, strict=True)
    )
    overhang = [(0, max(end - side, 0)) for end, side in zip(ends, image.shape[-2:], strict=True)]
    return windows(pad(image, overhang, value), size, stride, dilation)
