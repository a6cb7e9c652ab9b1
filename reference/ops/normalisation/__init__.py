"""The normalisations, and the last step that they share."""

from ... import Tensor


def affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """x times a weight and plus a bias for each channel, which is axis 1."""
    channels = (x.shape[1], *[1] * (x.ndim - 2))
    scaled = x if weight is None else x * weight.reshape(channels)
    return scaled if bias is None else scaled + bias.reshape(channels)
