from itertools import takewhile

from ...spec.ops.hsigmoid_loss import HSIGMOID_LOSS, LOGIT_LIMIT
from .. import Tensor, cite, clip, constant, dot, formula, per_row, softplus, take, where


def default_tree(label: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    """Each sample's nodes, with -1 past the root, and the bit at each."""
    width = (num_classes - 1).bit_length()
    steps = range(width)
    nodes = per_row(lambda y: [((y[0] + num_classes) >> (j + 1)) - 1 for j in steps], width, label)
    bits = per_row(lambda y: [((y[0] + num_classes) >> j) & 1 for j in steps], width, label)
    return nodes, bits


def custom_tree(path: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
    width = path.shape[1]

    def ended(row: list[int]) -> list[int]:
        return [*takewhile(lambda node: node >= 0, row), *[-1] * width][:width]

    return per_row(ended, width, path), cite("code_bits", code != 0, (code < 0) | (code > 1))


@formula(HSIGMOID_LOSS)
def hsigmoid_loss(
    x: Tensor,
    label: Tensor,
    w: Tensor,
    bias: Tensor | None,
    path: Tensor | None,
    code: Tensor,
    num_classes: int,
) -> tuple[Tensor, Tensor, Tensor]:
    nodes, bits = default_tree(label, num_classes) if path is None else custom_tree(path, code)
    live = nodes >= 0
    logits = dot(take(w, nodes), x[:, None, :])
    if bias is not None:
        logits += take(bias.reshape(w.shape[0]), nodes)
    clipped = constant(clip(logits, -LOGIT_LIMIT, LOGIT_LIMIT), gradient_to=logits)
    z = where(live, cite("clip", clipped, abs(logits) >= LOGIT_LIMIT), 0)
    if path is not None:
        stray = ((label < 0) | (label >= num_classes)).reshape(x.shape[0], 1)
        z = cite("unused_inputs", z, stray)
    pre_out = cite("padding", softplus(z), ~live)
    out = pre_out.sum(1, keepdim=True) - (where(live, bits, 0) * z).sum(1, keepdim=True)
    return out, pre_out, w
