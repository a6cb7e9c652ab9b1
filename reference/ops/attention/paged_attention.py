import math

from ....spec.ops.attention.paged_attention import PAGED_ATTENTION
from ... import Tensor, arange, formula, take, where
from . import attended, scores


@formula(PAGED_ATTENTION)
def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    lengths: Tensor,
    scale: Tensor | None,
    window: int | None,
    softcap: Tensor,
) -> Tensor:
    (batch, heads, width), (_, page, groups, _) = q.shape, k_cache.shape
    slots = block_table.shape[1] * page
    k, v = (
        take(cache, block_table).reshape(batch, slots, groups, width).transpose(0, 2, 1, 3)
        for cache in (k_cache, v_cache)
    )
    behind = lengths[:, None, None, None] - 1 - arange(slots)
    visible = (behind >= 0) & (behind < (window or slots))
    k, v = (where(visible.transpose(0, 1, 3, 2), cached, 0) for cached in (k, v))
    queries = q.reshape(batch, groups, heads // groups, width)
    return attended(where(visible, scores(queries, k, scale, softcap), -math.inf), v).reshape(
        q.shape
    )
