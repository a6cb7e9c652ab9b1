"""Six of the operators that are PaddlePaddle's, each a graph of a few nodes."""

import math

import numpy as np

from .graphs import Array, run


def _p_norm_of(name: str, p: float, keepdim: bool, axes: str) -> tuple[str, dict[str, float]]:
    """The nodes that take the tensor `name` to `out`, and the constants that they use."""
    keep = f"<keepdims={int(keepdim)}>"
    if p in (1, 2):
        return f"out = ReduceL{int(p)}{keep}({name}{axes})", {}
    sizes = f"sizes = Abs({name})"
    if math.isinf(p):
        return f"{sizes}; out = Reduce{'Max' if p > 0 else 'Min'}{keep}(sizes{axes})", {}
    if p == 0:
        ones = f"zero = Equal({name}, none); ones = Where(zero, none, one)"
        return f"{ones}; out = ReduceSum{keep}(ones{axes})", {"none": 0.0, "one": 1.0}
    total = f"{sizes}; powers = Pow(sizes, p); total = ReduceSum{keep}(powers{axes})"
    return f"{total}; out = Pow(total, root)", {"p": float(p), "root": 1 / p}


def l1_norm(x: Array) -> Array:
    """ReduceL1(x)"""
    return run("out = ReduceL1<keepdims=0>(x)", "out", x=x)


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    """ReduceL1(x) or ReduceL2(x); other orders composed: ReduceMax, ReduceMin or Pow and
    ReduceSum, of Abs(x)"""
    nodes, constants = _p_norm_of("x", porder, keepdim, "" if asvector else ", axes")
    axes = {} if asvector else {"axes": np.array([axis], np.int64)}
    return run(nodes, "out", x=x, **axes, **constants)


def norm(x: Array, axis: int, epsilon: float, is_test: bool) -> tuple[Array, Array]:
    """LpNormalization(x) with is_test and epsilon 0; else composed:
    Div(x, Sqrt(Add(ReduceSumSquare(x), epsilon)))"""
    if is_test and epsilon == 0:
        return run(f"out = LpNormalization<axis={axis}, p=2>(x)", "out", x=x), None
    nodes = (
        "squares = ReduceSumSquare<keepdims=1>(x, axes); total = Add(squares, epsilon);"
        "norm = Sqrt(total); out = Div(x, norm)"
    )
    axes = np.array([axis], np.int64)
    out, length = run(nodes, "out", "norm", x=x, axes=axes, epsilon=float(epsilon))
    return out, None if is_test else length


def dist(x: Array, y: Array, p: float) -> Array:
    """Sub(x, y), then as p_norm"""
    nodes, constants = _p_norm_of("z", p, False, "")
    return run(f"z = Sub(x, y); {nodes}", "out", x=x, y=y, **constants)


def huber_loss(input: Array, label: Array, delta: float) -> Array:
    """composed: c * (r - c / 2), with c = Clip(r, -delta, delta)"""
    nodes = (
        "residual = Sub(label, input); clipped = Clip(residual, low, high);"
        "halved = Mul(clipped, half); rest = Sub(residual, halved); out = Mul(clipped, rest)"
    )
    limits = {"low": -float(delta), "high": float(delta)}
    return run(nodes, "out", "residual", input=input, label=label, half=0.5, **limits)


def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    """Clip(x, t_min, t_max)"""
    return run("out = Clip(x, low, high)", "out", x=x, low=float(t_min), high=float(t_max))
