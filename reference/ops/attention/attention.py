import math

from ....spec.ops.attention.attention import ATTENTION
from ... import Tensor, arange, cite, formula, unjudged, where
from ...definition import Formula
from ..forms import anywhere, is_finite
from . import attended, scores


def _from_corner(last_to_last: bool) -> Formula:
    """The formula with the first query at the first key, or the last at the last."""

    def attention(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        causal: bool,
        scale: Tensor | None,
        window: int | None,
        softcap: Tensor,
    ) -> Tensor:
        (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
        rows = (batch, groups, heads // groups, queries)
        visible = mask.reshape(*rows, keys) if mask is not None and mask.ndim > 2 else mask
        if causal or window:
            behind = arange(queries)[:, None] - arange(keys) + (keys - queries) * last_to_last
            reach = window or max(queries, keys)
            band = (behind < reach) & (behind >= 0 if causal else behind > -reach)
            visible = band if visible is None else visible & band
        k, v = k[:, :, None], v[:, :, None]
        logits = scores(q.reshape(*rows, width), k, scale, softcap)
        if visible is None:
            return attended(logits, v).reshape(q.shape)
        has_key = anywhere(visible, -1)
        # Cited on the conditions, the clause reaches the gradients too.
        seen, live = (cite("no_key", each, ~has_key) for each in (visible, has_key))
        out = where(live, attended(where(seen, logits, where(has_key, -math.inf, 0.0)), v), 0)
        # One kernel skips a hidden key, and another multiplies it by 0.
        spoilt = anywhere(~(is_finite(k) & is_finite(v)), -1).transpose(0, 1, 2, 4, 3)
        return unjudged(out, anywhere(spoilt & ~visible, -1)).reshape(q.shape)

    return attention


attention = formula(ATTENTION)(_from_corner(last_to_last=False))
attention.alternative("causal_corner")(_from_corner(last_to_last=True))
