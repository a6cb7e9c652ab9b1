import math

from ....spec.ops.attention.paged_attention import PAGED_ATTENTION
from ... import Tensor, arange, contract, exp, formula, take, where
from ..softmax import total


@formula(PAGED_ATTENTION)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    lengths: Tensor,
    scale: Tensor | None,
) -> Tensor:
    (batch, heads, width), (_, page, groups, _) = q.shape, k_cache.shape
    slots = block_table.shape[1] * page
    k, v = (
        take(cache, block_table).reshape(batch, slots, groups, width)
        for cache in (k_cache, v_cache)
    )
    is_token = arange(slots) < lengths[:, None]
    scaled = q.reshape(batch, groups, heads // groups, width) * (
        width**-0.5 if scale is None else scale
    )
    scores = where(is_token[:, None, None], contract("bghd,bsgd->bghs", scaled, k), -math.inf)
    powers = exp(scores - scores.max(-1, keepdim=True))
    weighted = contract("bghs,bsgd->bghd", powers, where(is_token[:, :, None, None], v, 0))
    return (weighted / total(powers, -1)).reshape(q.shape)
