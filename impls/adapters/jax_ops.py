"""JAX on the CPU, jitted. Gradients come from its autograd.

Only attributes that shape the program are static, since each new value of one compiles again.

Left alone, `jax.vjp` works out elementwise derivatives during the forward pass. `_jit` puts them
off to the backward pass, as in the other libraries, so that the benchmark's two rows time all the
work. The model operators are jitted as they are, which gives their fastest backward pass.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp

from ...spec.ops.hsigmoid_loss import LOGIT_LIMIT
from ...spec.signature import parameters

Array = Any
Function = TypeVar("Function", bound=Callable[..., Any])

ARRAYS = "jax"
DTYPES = ("float32", "float64", "float16", "bfloat16")
MAX_CASES = 60  # Nearly every case has a new shape, which XLA must compile for.
VERSIONS = {"jax": str(jax.__version__)}
CALLS = {
    "l1_norm": "jnp.abs(x).sum()",
    "p_norm": "jnp.linalg.vector_norm(x, axis=None if asvector else axis, keepdims=keepdim, "
    "ord=porder)",
    "norm": "composed: x / jnp.sqrt(jnp.square(x).sum(axis, keepdims=True) + epsilon)",
    "dist": "jnp.linalg.vector_norm(x - y, ord=p)",
    "huber_loss": "composed: jnp.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))",
    "hardtanh": "jnp.clip(x, t_min, t_max)",
    "hsigmoid_loss": "composed: w[nodes], jnp.einsum, jax.nn.softplus",
    "softmax": "jax.nn.softmax(x, axis)",
    "rms_norm": "composed, in at least float32: x * rsqrt(square(x).mean(-1) + eps) * weight",
    "layer_norm": "composed, in at least float32: x - x.mean(-1), then as rms_norm, plus bias",
    "swiglu": "composed: jax.nn.silu(gate) * up",
    "cross_entropy": "composed, in at least float32: jax.nn.logsumexp, jnp.take_along_axis",
}


def _is_kept(primitive: Any, *_: Any, **__: Any) -> bool:
    return primitive.name in ("reduce_sum", "reduce_max", "reduce_min", "sqrt", "dot_general")


def _jit(*static: str) -> Callable[[Function], Function]:
    def compiled(function: Function) -> Function:
        @wraps(function)
        def deferring(*values: Any, **named: Any) -> Any:
            named |= dict(zip(parameters(function), values, strict=False))
            fixed = partial(function, **{name: named.pop(name) for name in static})
            return jax.checkpoint(fixed, prevent_cse=False, policy=_is_kept)(**named)

        return cast(Function, jax.jit(deferring, static_argnames=static))

    return compiled


@_jit()
def l1_norm(x: Array) -> Array:
    return jnp.abs(x).sum()


@_jit("porder", "axis", "keepdim", "asvector")
def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    return jnp.linalg.vector_norm(x, axis=None if asvector else axis, keepdims=keepdim, ord=porder)


@_jit("axis", "is_test")
def norm(x: Array, axis: int, epsilon: float, is_test: bool) -> tuple[Array, Array]:
    length = jnp.sqrt(jnp.square(x).sum(axis, keepdims=True) + epsilon)
    return x / length, None if is_test else length


@_jit("p")
def dist(x: Array, y: Array, p: float) -> Array:
    return jnp.linalg.vector_norm(x - y, ord=p)


@_jit()
def huber_loss(input: Array, label: Array, delta: float) -> tuple[Array, Array]:
    residual = label - input
    size = jnp.abs(residual)
    return jnp.where(size <= delta, residual * residual / 2, delta * (size - delta / 2)), residual


@_jit()
def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return jnp.clip(x, t_min, t_max)


@_jit("num_classes")
def hsigmoid_loss(
    x: Array,
    label: Array,
    w: Array,
    bias: Array,
    path: Array,
    code: Array,
    num_classes: int,
    is_sparse: bool,  # JAX's gradient is dense either way, as the specification allows.
) -> tuple[Array, Array, None]:
    if path is None:
        steps = jnp.arange((num_classes - 1).bit_length())
        leaves = (label.reshape(len(x), 1) + num_classes) >> steps
        path, code = (leaves >> 1) - 1, leaves & 1
    live = jnp.cumprod(path >= 0, axis=1).astype(bool)
    nodes = path * live
    logits = jnp.einsum("nld,nd->nl", w[nodes], x)
    if bias is not None:
        logits += bias.reshape(len(w))[nodes]
    logits = jnp.where(live, jnp.clip(logits, -LOGIT_LIMIT, LOGIT_LIMIT), 0)
    pre_out = jax.nn.softplus(logits)
    return (pre_out - logits * (code != 0)).sum(1, keepdims=True), pre_out, None


def _widened(x: Array) -> Array:
    """Models take the statistics of 16-bit data in float32."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _over_root_mean_square(x: Array, eps: float) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + eps)


@partial(jax.jit, static_argnames="axis")
def softmax(x: Array, axis: int) -> Array:
    return jax.nn.softmax(x, axis)


@jax.jit
def rms_norm(x: Array, weight: Array, eps: float) -> Array:
    return (_over_root_mean_square(_widened(x), eps) * weight).astype(x.dtype)


@jax.jit
def layer_norm(x: Array, weight: Array, bias: Array, eps: float) -> Array:
    wide = _widened(x)
    out = _over_root_mean_square(wide - wide.mean(-1, keepdims=True), eps) * weight
    return (out if bias is None else out + bias).astype(x.dtype)


@jax.jit
def swiglu(gate: Array, up: Array) -> Array:
    return jax.nn.silu(gate) * up


@partial(jax.jit, static_argnames=("label_smoothing", "reduction"))
def cross_entropy(
    logits: Array, target: Array, ignore_index: int, label_smoothing: float, reduction: str
) -> Array:
    wide, live = _widened(logits), target != ignore_index
    chosen = jnp.take_along_axis(wide, jnp.where(live, target, 0)[:, None], 1)[:, 0]
    if label_smoothing:
        chosen = (1 - label_smoothing) * chosen + label_smoothing * wide.mean(1)
    losses = jnp.where(live, jax.nn.logsumexp(wide, 1) - chosen, 0)
    if reduction != "none":
        losses = losses.sum() / (live.sum() if reduction == "mean" else 1)
    return losses.astype(logits.dtype)
