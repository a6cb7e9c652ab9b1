from ....spec.ops.linear import Pair
from ....spec.ops.linear.conv2d import CONV2D
from ... import Tensor, contract, formula, unspecified, windows
from ..forms import is_finite
from . import padded


@formula(CONV2D)
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    if any(padding):  # A kernel may skip the padding, or multiply it by a weight that is NaN.
        unspecified(~is_finite(weight))
    (samples, _, *image), (filters, channels, *window) = x.shape, weight.shape
    grouped = padded(x.reshape(samples, groups, channels, *image), padding)
    patches = windows(grouped, window, stride, dilation)
    out = contract(
        "ngihwrs,goirs->ngohw",
        patches,
        weight.reshape(groups, filters // groups, channels, *window),
    )
    out = out.reshape(samples, filters, *out.shape[-2:])
    return out if bias is None else out + bias[:, None, None]
