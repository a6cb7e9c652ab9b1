from ....spec.ops.attention.attention import ATTENTION
from ... import Tensor, arange, formula, unjudged
from ..forms import anywhere, is_finite
from . import attended


@formula(ATTENTION)
def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: Tensor | None
) -> Tensor:
    (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
    rows = (batch, groups, heads // groups, queries)
    visible = mask.reshape(*rows, keys) if mask is not None and mask.ndim > 2 else mask
    if causal:
        earlier = arange(keys) <= arange(queries)[:, None]
        visible = earlier if visible is None else visible & earlier
    k, v = k[:, :, None], v[:, :, None]
    out = attended(q.reshape(*rows, width), k, v, visible, scale)
    if visible is not None:  # One kernel skips a hidden key, and another multiplies it by 0.
        spoilt = anywhere(~(is_finite(k) & is_finite(v)), -1).transpose(0, 1, 2, 4, 3)
        out = unjudged(out, anywhere(spoilt & ~visible, -1))
    return out.reshape(q.shape)
