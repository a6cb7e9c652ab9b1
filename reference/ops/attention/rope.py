from ....spec.ops.attention.rope import ROPE
from ... import Tensor, concatenate, cos, formula, sin


@formula(ROPE)
def rope(x: Tensor, positions: Tensor, frequencies: Tensor, interleaved: bool) -> Tensor:
    angle = positions[:, None, :, None] * frequencies
    half = x.shape[-1] // 2
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
    cosine, sine = cos(angle), sin(angle)
    turned = [a * cosine - b * sine, a * sine + b * cosine]
    if interleaved:
        return concatenate([each[..., None] for each in turned], -1).reshape(x.shape)
    return concatenate(turned, -1)
