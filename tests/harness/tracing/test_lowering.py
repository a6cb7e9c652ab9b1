"""Each lowering gives PyTorch's own values and gradients, in float64."""

import pytest
import torch
import torch.nn.functional as F

from opconform.harness.tracing import agreement, running
from opconform.harness.tracing.lowering.attention import with_flash_steps
from opconform.harness.tracing.modes import type_of
from opconform.harness.tracing.program import Call
from opconform.harness.tracing.reference import Reference

SHAPES = {
    "x": (3, 4), "y": (3, 4), "row": (4,), "square": (4, 4), "batch": (2, 3, 4),
    "line": (2, 4, 9), "image": (2, 4, 6, 7), "volume": (2, 4, 5, 4, 6), "w1": (6, 2, 3),
    "w2": (4, 2, 3, 2), "w3": (4, 3, 2, 2, 3), "bias": (6,), "q": (2, 4, 3, 5), "k": (2, 2, 6, 5),
    "positive": (3, 4), "unit": (3, 4), "variance": (4,),
}  # fmt: skip
OTHERS = {
    "label": torch.tensor([0, 3, -100]),
    "index": torch.tensor([[0, 1], [2, 0], [1, 1]]),
    "mask": torch.ones(3, 4, dtype=torch.bool),
    "count": torch.tensor([[-7, -3, 2, 9]] * 3),
}


def written_through_views(x, y):
    out = torch.empty(3, 8)
    first, second = out[:, :4], out[:, 4:]
    first.copy_(x)
    second[...] = y
    out[1, ::2] *= 2
    out[:, 0] = 5.0
    return out.t().add_(1).relu_(), first


def without_gradient(x, y):
    with torch.no_grad():
        scale = x.abs().amax()
    return x * y / scale + y.detach() * x.data


def masked_write(x, mask):
    x = x.clone()
    x[mask] = 2.0
    x.unsqueeze_(0)
    return torch.mul(x, x.detach(), out=None).masked_fill_(~mask, -1)


def rotary(batch):
    angles = torch.outer(torch.arange(3).float(), 100.0 ** -(torch.arange(0, 4, 2) / 4))
    even, odd = batch[..., ::2], batch[..., 1::2]
    return torch.stack((even * angles.cos() - odd * angles.sin(), odd), -1).flatten(-2)


CASES = {
    "arithmetic": lambda x, y: (1 - x) * y / (2 + y * y) - torch.add(x, y, alpha=3) + (-x).sub(y),
    "powers": lambda positive, x: sum(positive**p for p in (1, 2, 3, 0.5, -0.5, -1, 1.7)) + 2**x,
    "tensor power": lambda positive, x: positive**x + x**4,
    "roots": lambda positive: positive.sqrt() + positive.rsqrt() + positive.reciprocal(),
    "logarithms": lambda positive: (
        positive.log() + positive.log2() * positive.log10().log1p().abs()
    ),
    "exponentials": lambda x: x.exp() + x.expm1() + x.exp2() + x.sinh() * x.cosh() + x.tanh(),
    "circular": lambda x: x.sin() * x.cos() + (x / 8).tan() + x.erf() * x.erfc(),
    "hyperbolic": lambda x, positive, unit: (x.asinh(), (positive + 1).acosh(), unit.atanh()),
    "pairs": lambda x, y: (x.hypot(y), x.fmax(y), x.fmin(y), x.logaddexp(y), F.rrelu(x)),
    "scans": lambda batch: (batch.cummax(1)[0], batch.cummin(-1)[0], batch.logcumsumexp(2)),
    "ranks": lambda batch: (batch.median(), *batch.median(-1, True), *batch.kthvalue(2, 1)),
    "distances": lambda x, y: (torch.cdist(x, y), torch.cdist(x, y, 1), F.pairwise_distance(x, y)),
    "sums of products": lambda x, batch, row: (
        torch.addbmm(row, batch.mT, batch, alpha=2), F.bilinear(x[:, :3], x, batch, row[:2]),
    ),
    "indexed writes": lambda x, y, index: (
        x.scatter_reduce(1, index, y, "sum"), x.index_copy(1, torch.tensor([3, 1]), y[:, :2]),
    ),
    "dropout that is off": lambda image: F.dropout2d(F.dropout(image, 0.5, False), 0.0) * 2,
    "rounding": lambda x: x.floor() + x.ceil() * x.round() + x.trunc() * x.sign() + x.sgn(),
    "decimals": lambda x: x.round(decimals=1),
    "remainders": lambda x, count: (x % 1.5, x.fmod(1.5), count % 4, count.fmod(4), count // 2),
    "integer division": lambda x, count: (
        count.div(2, rounding_mode="trunc"), x.div(2, rounding_mode="floor"), count / 2,
    ),
    "comparisons": lambda x, y: (x < y, x <= 0, x > y, x >= 1, x == y, x != y, x.isfinite()),
    "logic": lambda x, mask: (
        mask & (x > 0), mask | (x > 0), mask ^ (x > 0), ~mask, x.isnan(), x.isinf(),
        mask.logical_and(x), mask.logical_or(x > 0), mask.logical_xor(x), mask.logical_not(),
    ),
    "any and all": lambda x, mask: (mask.any(1), (x > -3).all(0, keepdim=True), mask.sum(1)),
    "selection": lambda x, y, mask: torch.where(mask, x, 0.5) + x.max(y) * torch.min(x, y),
    "clamps": lambda x, y: x.clamp(-1, 1) + x.clamp_min(0.5) + x.clamp_max(y) + F.relu6(4 * x),
    "rectifiers": lambda x: (
        F.relu(x) + F.leaky_relu(x, 0.2) + F.elu(x, 2) + F.selu(x) + F.celu(x, 2)
    ),
    "gates": lambda x: F.silu(x) + F.mish(x) + F.hardswish(x) + F.hardsigmoid(x) + x.sigmoid(),
    "gelu": lambda x: F.gelu(x) + F.gelu(x, approximate="tanh"),
    "softplus": lambda x: F.softplus(x) + F.softplus(x, 2, 1) + F.logsigmoid(x),
    "decomposed activations": lambda x, row: (
        F.softsign(x) + F.prelu(x, row) + F.softshrink(x) + F.tanhshrink(x), F.glu(x),
        F.threshold(x, 0.5, 2.0), x.lerp(row, 0.3), torch.addcmul(x, x, row), x.square(),
    ),
    "views": lambda batch: batch.permute(2, 0, 1).reshape(4, 6).t()[1:, ::2].unsqueeze(0).squeeze(),
    "more views": lambda batch: (
        batch.transpose(0, -1)[..., 1].expand(2, 4, 3).flip(0, 2).movedim(0, 1)
    ),
    "splits": lambda batch: (*batch.split([1, 3], -1), *batch.unbind(1), *batch.split(2, 1)),
    "joins": lambda x, y: torch.cat([x, y], 1).repeat(2, 1, 2).roll(1, -1).repeat_interleave(2, 0),
    "triangles": lambda square: square.tril(-1) + square.triu(1) * torch.eye(4),
    "diagonals": lambda batch, row: (batch.diagonal(1, 1, 2), batch.diagonal(-1, 2, 0), row.diag()),
    "unfold": lambda line, image: (line.unfold(1, 2, 2), F.unfold(image, 2)),
    "padding": lambda image: (
        F.pad(image, (1, 2, -1, 0), value=3.0), F.pad(image, (1, 2, 2, 0), mode="reflect"),
        F.pad(image, (1, 2, 2, 0), mode="replicate"), F.pad(image, (1, 1, 1, 1), mode="circular"),
    ),
    "resizing": lambda image: (
        F.interpolate(image, scale_factor=2), F.pixel_shuffle(image, 2),
        F.interpolate(image, size=(9, 5), mode="bilinear"),
    ),
    "factories": lambda x: (
        torch.ones_like(x) + torch.zeros(4) + x.new_full((4,), 0.3) + torch.linspace(0, 1, 4)
        + torch.arange(2, 10, 2, device=x.device) * torch.tensor(0.5, device=x.device) * x
    ),
    "casts": lambda x, count: (x.half().float() * count, (3 * x).int(), x.bool(), x.type_as(count)),
    "quantising": lambda x: (
        (x * 40).round().clamp(-127, 127).to(torch.int8),
        x.detach().to(torch.float8_e4m3fn).float(),
    ),
    "writes": written_through_views,
    "masked write": masked_write,
    "no gradient": without_gradient,
    "rotary": rotary,
    "sums": lambda batch: (batch.sum(), batch.sum((0, 2), True), batch.mean(1), batch.cumsum(1)),
    "products": lambda batch: (batch.prod(), batch.prod(1, True), batch.cumprod(-1)),
    "extremes": lambda batch: (
        batch.max(), batch.min(), *batch.max(1), *batch.min(-1, True), batch.amax((0, 1)),
        batch.amin(0), batch.argmax(), batch.argmin(1, True),
    ),
    "sorting": lambda batch: (
        *batch.sort(1), *batch.topk(2), *batch.topk(2, 1, False), batch.argsort(),
    ),
    "spread": lambda batch: (
        batch.var(), batch.var(1, False), batch.std(-1, keepdim=True), *torch.var_mean(batch, 0),
    ),
    "norms": lambda x: (
        x.norm(), F.normalize(x), *(x.norm(p, 1) for p in (0, 1, 3, torch.inf, -torch.inf)),
    ),
    "softmax": lambda batch: (batch.softmax(1), batch.log_softmax(-1), batch.logsumexp((0, 2))),
    "matrix products": lambda x, batch, square, row: (
        x @ square, batch @ square, batch @ batch.mT, x @ row, row @ row, F.linear(batch, square,
        row),
        torch.addmm(row, x, square, beta=2, alpha=3), torch.baddbmm(row, batch.mT, batch),
        torch.einsum("bij,kj,j->bki", batch, square, row),
    ),
    "lookups": lambda square, index: (
        F.embedding(index, square, padding_idx=1), square.index_select(1, index[:, 0]),
        square.gather(1, index), square[index], square[:, index], square[index, index - 1],
        F.one_hot(index, 5),
    ),
    "split indices": lambda volume, index: (volume[:, index, :, index], volume[:, :, index, index]),
    "scatters": lambda x, y, index: (
        x.scatter(1, index[:, :1], y[:, :1]), x.scatter(1, index[:, :1], 2.0),
        x.scatter_add(1, index, y[:, :2]),
        x.index_add(0, index[:, 0], y, alpha=2), x.index_put((index[:, 0],), y, accumulate=True),
    ),
    "cross entropy": lambda x, label, variance, unit: (
        F.cross_entropy(x, label), F.cross_entropy(x, label, variance.detach(), reduction="sum"),
        F.cross_entropy(x, label, reduction="none", label_smoothing=0.1), F.cross_entropy(x, unit),
    ),
    "spatial loss": lambda image: F.cross_entropy(image, image.detach().argmin(1)),
    "losses": lambda x, y, unit: (
        F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y),
        F.kl_div(x, unit, reduction="batchmean"), F.binary_cross_entropy(unit, y.sigmoid()),
        F.binary_cross_entropy_with_logits(x, unit), F.cosine_similarity(x, y),
        F.triplet_margin_loss(x, y, unit),
    ),
    "conv1d": lambda line, w1, bias: (
        F.conv1d(line, w1, bias, 2, 1, 2, 2), F.conv1d(line, w1, padding="same", groups=2),
    ),
    "conv2d": lambda image, w2: F.conv2d(image, w2, None, (2, 1), (0, 2), (1, 3), 2),
    "conv3d": lambda volume, w3: F.conv3d(volume, w3.transpose(0, 1), padding=1),
    "transposed conv2d": lambda image, w2, row: (
        F.conv_transpose2d(image, w2, row, 3, 1, (2, 0), 2, 2)
    ),
    "transposed conv3d": lambda volume, w3: F.conv_transpose3d(volume, w3, stride=2),
    "max pooling": lambda line, image, volume: (
        F.max_pool1d(line, 3, 1, 1, 2), F.max_pool2d(image, 2, ceil_mode=True),
        F.max_pool3d(volume, (2, 3, 2), 2, 1), *F.max_pool2d(image, 3, 2, 1, return_indices=True),
    ),
    "average pooling": lambda line, image, volume: (
        F.avg_pool1d(line, 4, 2, 1), F.avg_pool2d(image, 3, 2, 1, True), F.avg_pool3d(volume, 2),
        F.avg_pool2d(image, 3, 2, 1, True, False), F.avg_pool2d(image, 2, divisor_override=3),
    ),
    "adaptive pooling": lambda image, volume: (
        F.adaptive_avg_pool2d(image, (3, 4)), F.adaptive_avg_pool3d(volume, 1),
        F.adaptive_avg_pool3d(volume, 2), F.adaptive_max_pool2d(image, (4, 1)),
    ),
    "layer norms": lambda batch, x, row: (
        F.layer_norm(batch, (3, 4), x), F.layer_norm(x, (4,), row, row), F.rms_norm(x, (4,), row),
    ),
    "channel norms": lambda image, row, variance: (
        F.group_norm(image, 2, row, variance), F.instance_norm(image, weight=row),
        F.batch_norm(image, None, None, row, training=True), F.local_response_norm(image, 2),
        F.batch_norm(image, row.detach(), variance.detach(), bias=row),
    ),
    "attention written out": lambda q, square: (
        (q @ q.mT / 3).softmax(-1).half().float() @ q, q[..., :1].softmax(-1) @ q[..., :1, :],
        torch.einsum("bhsl,bhsd->bhld", (q @ q.mT * 0.5).softmax(2), q),
        square.softmax(0) @ square, square.softmax(1).view(8, 2) @ square[:2],
    ),
    "attention": lambda q, k: (
        F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(q, q, q, q[..., :3], scale=0.3),
        F.scaled_dot_product_attention(k, k, k, torch.eye(6) == 0),
    ),
}  # fmt: skip


def example_of(name):
    if name in OTHERS:
        return OTHERS[name]
    signed = name not in ("positive", "unit", "variance")
    return torch.linspace(
        -2 if signed else 0.1, 2 if name != "unit" else 0.9, torch.Size(SHAPES[name]).numel()
    ).reshape(SHAPES[name])


def prepared(function):
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    tensors = {name: example_of(name) for name in names}
    call = Call(tuple((name, type_of(each)) for name, each in tensors.items()), ())
    spans = {name: running.span_of([each]) for name, each in tensors.items()}
    return Reference("function", function, [tensors]), (), call, spans


@pytest.mark.parametrize("name", CASES)
def test_a_trace_has_pytorchs_values_and_gradients(name):
    arguments = prepared(CASES[name])
    assert agreement.check_values(*arguments) > 0
    assert agreement.check_gradients(*arguments)[1] == ""


@pytest.mark.parametrize(
    ("function", "is_attention"),
    [
        (lambda q: (q @ q.mT * 0.5).softmax(-1) @ q, True),
        (lambda q: torch.einsum("bhls,bhsd->bhld", (q @ q.mT / 2).softmax(3), q), True),
        (lambda q: (q @ q.mT * 0.5).softmax(-2) @ q, False),
    ],
)
def test_attention_that_is_written_out_gets_flash_attentions_steps(function, is_attention):
    reference, numbers, call, _ = prepared(function)
    operators = with_flash_steps(reference.traced(numbers, call)).operators
    assert ("weighted_mean" in operators) == ("either_form" in operators) == is_attention
