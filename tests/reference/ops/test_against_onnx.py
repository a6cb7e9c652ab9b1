"""The formulas against the expected outputs of the node test cases in the `onnx` package.

A translation takes a node's inputs and attributes. It only moves, pads or offsets data, and gives
None for a case that asks for what our operator lacks.
"""

import importlib
import math
from functools import partial

import numpy as np
import pytest

from opconform.reference.dense import evaluate
from opconform.reference.ops import DEFINITIONS

onnx = pytest.importorskip("onnx")
node = pytest.importorskip("onnx.backend.test.case.node")


def run(name, *tensors, **attributes):
    inputs = (input.name for input in DEFINITIONS[name].operator.inputs)
    given = {key: np.asarray(x) for key, x in zip(inputs, tensors, strict=False) if x is not None}
    outputs = evaluate(DEFINITIONS[name], given, attributes)[0]
    return outputs if len(outputs) > 1 else outputs[0]


def elementwise(name, **fixed):
    return lambda *xs, alpha=1: run(name, *xs, **fixed) if alpha == 1 else None


def reduction(name, x, axes=(), keepdims=1, noop_with_empty_axes=0, **attributes):
    if noop_with_empty_axes or (name in ("amax", "logsumexp") and not x.size):
        return None
    for axis in sorted(np.mod(axes, x.ndim) if len(axes) else range(x.ndim), reverse=True):
        x = run(name, x, axis=int(axis), keepdim=bool(keepdims), **attributes)
    return x


def over_last_axes(name, x, *weights, axis=-1, epsilon=1e-5):
    rows = x.reshape(math.prod(x.shape[:axis]), -1)
    return run(name, rows, *(w.ravel() for w in weights), eps=epsilon).reshape(x.shape)


def batch_norm(x, weight, bias, mean, variance, epsilon=1e-5, training_mode=0):
    """ONNX's running variance is of the population, where ours is of the sample."""
    training = bool(training_mode)
    return run("batch_norm", x, mean, variance, weight, bias, training=training, eps=epsilon)[:2]


def argmax(x, axis=0, keepdims=1, select_last_index=0):
    found = partial(run, "argmax", axis=axis, keepdim=bool(keepdims))
    return x.shape[axis] - 1 - found(np.flip(x, axis)) if select_last_index else found(x)


def cumsum(x, axis, exclusive=0, reverse=0):
    order = partial(np.flip, axis=int(axis)) if reverse else np.asarray
    return order(run("cumsum", order(x), axis=int(axis))) - exclusive * x


def gemm(a, b, c=None, alpha=1, beta=1, transA=0, transB=0):
    if alpha != 1 or (c is not None and c.size not in (1, b.shape[1 - transB])):
        return None
    weight = b if transB else b.T
    bias = None if c is None else np.resize(beta * c, len(weight))
    return run("linear", a.swapaxes(-1, -2) if transA else a, weight, bias)


def sliding(
    name, x, *weights, kernel_shape, strides=(1, 1), pads=(0,) * 4, auto_pad="VALID", **more
):
    if x.ndim != 4 or auto_pad != "VALID" or pads[:2] != pads[2:]:
        return None
    own = {"stride": tuple(strides), "padding": tuple(pads[:2])}
    if name != "conv2d":
        own |= {"kernel_size": tuple(kernel_shape), "ceil_mode": bool(more.get("ceil_mode"))}
        if any(2 * margin > width for margin, width in zip(pads, kernel_shape, strict=False)):
            return None
    if name != "avg_pool2d":
        return run(name, x, *weights, dilation=tuple(more.get("dilations", (1, 1))), **own)
    counts = bool(more.get("count_include_pad"))
    return None if "dilations" in more else run(name, x, count_include_pad=counts, **own)


def heads_apart(x, heads):
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def heads_as(x, rank):
    return x if rank == 4 else x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def attention(q, k, v, mask=None, *cache, q_num_heads=0, kv_num_heads=0, is_causal=0, **more):
    left = more.get("left_window_size", -1)
    is_additive = mask is not None and mask.dtype != bool
    if cache or (is_additive and not np.isin(mask, (0, -np.inf)).all()):
        return None
    if more.get("right_window_size", -1) != (-1 if is_causal else left):
        return None
    qkv = [heads_apart(q, q_num_heads), heads_apart(k, kv_num_heads), heads_apart(v, kv_num_heads)]
    widths = [x.shape[-1] for x in qkv]
    if mask is not None:
        mask = np.broadcast_to(mask == 0 if is_additive else mask, (*qkv[0].shape[:3], k.shape[-2]))
    out = run(
        "attention",
        *(np.pad(x, [(0, 0)] * 3 + [(0, max(widths) - x.shape[-1])]) for x in qkv),
        mask,
        causal=bool(is_causal),
        scale=more.get("scale", None if widths[0] == max(widths) else widths[0] ** -0.5),
        window=left + 1 or None,
        softcap=more.get("softcap", 0.0),
    )
    return heads_as(out[..., : widths[2]], q.ndim)


def decoding(q, k, v, mask=None, past_k=None, past_v=None, lengths=None, is_causal=0, **more):
    """One query for each sequence, whose keys are taken as one page."""
    if lengths is None or q.shape[2] != 1 or mask is not None:
        return None
    pages = np.arange(len(q))[:, None]
    caches = k.swapaxes(1, 2), v.swapaxes(1, 2)
    return run("paged_attention", q[:, :, 0], *caches, pages, lengths)[:, :, None]


def rope(x, cos, sin, positions=None, interleaved=0, num_heads=0, rotary_embedding_dim=0):
    """ONNX's tables are any numbers. Each pair of them is a length times a turn."""
    turns = cos + 1j * sin if positions is None else (cos + 1j * sin)[positions]
    out = heads_apart(x, num_heads).astype(float)
    for sample, token in np.ndindex(turns.shape[:2]):
        turn = turns[sample, token]
        part = out[sample, None, :, token, None, : 2 * len(turn)]
        lengths = abs(turn).repeat(2) if interleaved else np.tile(abs(turn), 2)
        part[:] = lengths * run("rope", part, [[1]], np.angle(turn), interleaved=bool(interleaved))
    return heads_as(out, x.ndim)


def cross_entropy(logits, target, weights=None, reduction="mean", ignore_index=-100):
    if weights is not None:
        return None
    rows = np.moveaxis(logits, 1, -1).reshape(target.size, -1)
    out = run("cross_entropy", rows, target.ravel(), reduction=reduction, ignore_index=ignore_index)
    return out.reshape(target.shape) if reduction == "none" else out


def embedding(x, indices, axis):
    table = np.moveaxis(x, axis, 0)
    rows = run("embedding", table.reshape(len(table), -1), indices.ravel() % len(table))
    found = np.moveaxis(rows.reshape(-1, *table.shape[1:]), 0, axis)
    return found.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def scatter_add(x, index, source, axis=0, reduction="none"):
    adds = reduction == "add" or (reduction == "none" and not x.any())
    return run("scatter_add", x, index, source, axis=axis) if adds else None


def in_rows(x, scale, zero, block_size):
    """A matrix with its scales, and the zero point of each element."""
    if block_size:
        return x, scale, 0 if zero is None else zero.repeat(block_size, 1)
    return x.reshape(scale.size, -1), scale, 0 if zero is None else zero.reshape(-1, 1)


def quantize(x, scale, zero=None, axis=1, block_size=0, output_dtype=None):
    """A zero point shifts the range, so those cases are compared where neither side saturates."""
    dtype = "int8" if zero is None or zero.dtype == np.uint8 else zero.dtype.name
    if dtype not in ("int8", "float8_e4m3fn", "float8_e5m2"):
        return None
    rows, scale, offset = in_rows(x, scale, zero, block_size)
    out = run("quantize", rows, scale, dtype=dtype, block_size=block_size or 1)
    open_ = np.isin(out, (-128, 127)) & (dtype == "int8")
    return np.ma.array(out + np.asarray(offset, float), mask=open_).reshape(x.shape)


def dequantize(x, scale, zero=None, axis=1, block_size=0):
    if block_size and x.ndim != 2:
        return None
    rows, scale, offset = in_rows(x, scale, zero, block_size)
    centred = rows.astype(float) - np.asarray(offset, float)
    return run("dequantize", centred, scale, block_size=block_size or 1).reshape(x.shape)


def adam(lr, count, *tensors, alpha, beta, epsilon, norm_coefficient):
    """A count of 0 asks for no bias correction, which has vanished after very many steps."""
    attributes = {"lr": float(lr), "step": int(count) or 1 << 30, "weight_decay": 0.0}
    attributes |= {"beta1": alpha, "beta2": beta, "eps": epsilon}
    groups = (tensors[at :: len(tensors) // 4] for at in range(len(tensors) // 4))
    steps = [run("adamw", x, g + norm_coefficient * x, m, v, **attributes) for x, g, m, v in groups]
    return [each for results in zip(*steps, strict=True) for each in results]


def clip(x, low=None, high=None):
    limits = {"t_min": -np.inf if low is None else low, "t_max": np.inf if high is None else high}
    return run("hardtanh", x, **{name: float(limit) for name, limit in limits.items()})


# For each of our operators: ONNX's module of cases, and the translation.
NODES = {
    "relu": ("relu", elementwise("relu")),
    "leaky_relu": ("leakyrelu", lambda x, alpha=0.01: run("leaky_relu", x, negative_slope=alpha)),
    "elu": ("elu", partial(run, "elu")),
    "gelu": ("gelu", partial(run, "gelu")),
    "silu": ("swish", elementwise("silu")),
    "sigmoid": ("sigmoid", elementwise("sigmoid")),
    "tanh": ("tanh", elementwise("tanh")),
    "softplus": ("softplus", elementwise("softplus")),
    "mish": ("mish", elementwise("mish")),
    "hardswish": ("hardswish", elementwise("hardswish")),
    "swiglu": ("swiglu", elementwise("swiglu")),
    "geglu": ("geglu", partial(run, "geglu", approximate="none")),
    "softmax": ("softmax", partial(run, "softmax")),
    "log_softmax": ("logsoftmax", partial(run, "log_softmax")),
    "logsumexp": ("reduce_log_sum_exp", partial(reduction, "logsumexp")),
    "rms_norm": ("rmsnormalization", partial(over_last_axes, "rms_norm")),
    "layer_norm": ("layernormalization", partial(over_last_axes, "layer_norm")),
    "group_norm": (
        "groupnormalization",
        lambda *xs, num_groups, epsilon=1e-5: run(
            "group_norm", *xs, num_groups=num_groups, eps=epsilon
        ),
    ),
    "batch_norm": ("batch_normalization", batch_norm),
    "sum": ("reducesum", partial(reduction, "sum")),
    "mean": ("reducemean", partial(reduction, "mean")),
    "amax": ("reducemax", partial(reduction, "amax")),
    "argmax": ("argmax", argmax),
    "cumsum": ("cumsum", cumsum),
    "topk": (
        "topk",
        lambda x, k, axis, largest=1, sorted=1: run(
            "topk", x, k=k.item(), axis=axis, largest=bool(largest)
        ),
    ),
    "matmul": ("matmul", lambda a, b: run("matmul", a, b) if min(a.ndim, b.ndim) > 1 else None),
    "linear": ("gemm", gemm),
    "scaled_matmul": (
        "matmulinteger",
        lambda a, b, a0, b0: run(
            "scaled_matmul",
            a.astype("i1") - a0.astype("i1"),
            b.astype("i1") - b0.astype("i1"),
            1.0,
            1.0,
        ),
    ),
    "conv2d": ("conv", partial(sliding, "conv2d")),
    "max_pool2d": ("maxpool", partial(sliding, "max_pool2d")),
    "avg_pool2d": ("averagepool", partial(sliding, "avg_pool2d")),
    "attention": ("attention", attention),
    "paged_attention": ("attention", decoding),
    "rope": ("rotaryembedding", rope),
    "cross_entropy": ("softmax_cross_entropy_loss", cross_entropy),
    "embedding": ("gather", embedding),
    "gather": (
        "gatherelements",
        lambda x, at, axis: run("gather", x, at % x.shape[axis], axis=axis),
    ),
    "scatter_add": ("scatterelements", scatter_add),
    "quantize": ("quantizelinear", quantize),
    "dequantize": ("dequantizelinear", dequantize),
    "adamw": ("adam", adam),
    "l1_norm": (
        "reducel1",
        lambda x, axes, keepdims: None if len(axes) else run("l1_norm", x).reshape([1] * x.ndim),
    ),
    "p_norm": ("reducel2", partial(reduction, "p_norm")),
    "norm": (
        "lpnormalization",
        lambda x, axis=-1, p=2: run("norm", x, axis=axis)[0] if p == 2 else None,
    ),
    "hardtanh": ("clip", clip),
}

TYPED_TO_FOUR_DIGITS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}

CASES = {}


def cases_in(module):
    """Importing a module makes its cases. Those expanded into other nodes have the same data."""
    if module not in CASES:
        before = len(node._NodeTestCases)
        with np.errstate(all="ignore"):
            importlib.import_module(f"{node.__name__}.{module}")
        CASES[module] = [c for c in node._NodeTestCases[before:] if "expanded" not in c.name]
    return CASES[module]


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def translated(name):
    """Each case that the operator can express, with our outputs and ONNX's."""
    module, translate = NODES[name]
    for case in cases_in(module):
        (given, expected), (call,) = case.data_sets[0], case.model.graph.node
        arrays = map(as_array, given)
        inputs = [next(arrays) if each else None for each in call.input]
        values = {each.name: onnx.helper.get_attribute_value(each) for each in call.attribute}
        attributes = {k: v.decode() if isinstance(v, bytes) else v for k, v in values.items()}
        if (got := translate(*inputs, **attributes)) is not None:
            yield case, got if isinstance(got, list) else [got], list(map(as_array, expected))


@pytest.mark.parametrize("name", NODES)
def test_the_formula_gives_onnxs_expected_outputs(name):
    results = list(translated(name))
    assert results
    for case, got, expected in results:
        for ours, theirs in zip(got, expected, strict=False):
            assert ours.shape == theirs.shape, case.name
            # ONNX worked its outputs out in their own dtype, step by step.
            share = {"float16": 2**-8, "bfloat16": 2**-5}.get(theirs.dtype.name, 2**-18)
            share = case.rtol if case.name in TYPED_TO_FOUR_DIGITS else share
            theirs = theirs.astype(float)
            typical = abs(theirs[np.isfinite(theirs)]).sum() / max(theirs.size, 1)
            close = np.isclose(np.ma.getdata(ours), theirs, share, share * typical)
            assert (close | np.ma.getmaskarray(ours)).all(), case.name


def test_only_operators_that_onnx_lacks_are_left_out():
    lacking = {
        "add_rms_norm", "binary_cross_entropy_with_logits", "dist", "hsigmoid_loss", "huber_loss",
        "kl_div", "mse_loss", "var",
    }  # fmt: skip
    assert set(DEFINITIONS) - set(NODES) == lacking
