"""ONNX Runtime's CPU provider, forward only. Each call runs a graph of a few nodes."""

import functools
import math
import os
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, parser

Array = Any

DTYPES = ("float32", "float64", "float16")
VERSIONS = {"onnxruntime": str(onnxruntime.__version__), "onnx": str(onnx.__version__)}
CALLS = {
    "l1_norm": "ReduceL1(x)",
    "p_norm": "ReduceL1(x) or ReduceL2(x); other orders composed: ReduceMax, ReduceMin or "
    "Pow and ReduceSum, of Abs(x)",
    "norm": "LpNormalization(x) with is_test and epsilon 0; else composed: "
    "Div(x, Sqrt(Add(ReduceSumSquare(x), epsilon)))",
    "dist": "Sub(x, y), then as p_norm",
    "huber_loss": "composed: c * (r - c / 2), with c = Clip(r, -delta, delta)",
    "hardtanh": "Clip(x, t_min, t_max)",
}

_OPSET = 21
_IR_VERSION = 10


@functools.lru_cache(maxsize=64)
def _session(nodes: str, outputs: tuple[str, ...], inputs: tuple[tuple[str, Any], ...]) -> Any:
    """No shape is declared, so one session serves every rank."""
    graph = helper.make_graph(
        [parser.parse_node(node) for node in nodes.split(";")],
        "adapter",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in inputs
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
    )
    options = onnxruntime.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise NotImplementedError(str(error)) from error


def _run(nodes: str, *outputs: str, **inputs: Array) -> Array:
    """Run nodes written in ONNX's text syntax. A float input takes the first input's dtype."""
    dtype = next(iter(inputs.values())).dtype
    feeds = {
        name: np.array(value).astype(dtype) if isinstance(value, float) else value
        for name, value in inputs.items()
    }
    session = _session(nodes, outputs, tuple((name, feed.dtype) for name, feed in feeds.items()))
    results = session.run(None, feeds)
    return results[0] if len(outputs) == 1 else tuple(results)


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
    return _run("out = ReduceL1<keepdims=0>(x)", "out", x=x)


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    nodes, constants = _p_norm_of("x", porder, keepdim, "" if asvector else ", axes")
    axes = {} if asvector else {"axes": np.array([axis], np.int64)}
    return _run(nodes, "out", x=x, **axes, **constants)


def norm(x: Array, axis: int, epsilon: float, is_test: bool) -> tuple[Array, Array]:
    if is_test and epsilon == 0:
        return _run(f"out = LpNormalization<axis={axis}, p=2>(x)", "out", x=x), None
    nodes = (
        "squares = ReduceSumSquare<keepdims=1>(x, axes); total = Add(squares, epsilon);"
        "norm = Sqrt(total); out = Div(x, norm)"
    )
    axes = np.array([axis], np.int64)
    out, length = _run(nodes, "out", "norm", x=x, axes=axes, epsilon=float(epsilon))
    return out, None if is_test else length


def dist(x: Array, y: Array, p: float) -> Array:
    nodes, constants = _p_norm_of("z", p, False, "")
    return _run(f"z = Sub(x, y); {nodes}", "out", x=x, y=y, **constants)


def huber_loss(input: Array, label: Array, delta: float) -> Array:
    nodes = (
        "residual = Sub(label, input); clipped = Clip(residual, low, high);"
        "halved = Mul(clipped, half); rest = Sub(residual, halved); out = Mul(clipped, rest)"
    )
    limits = {"low": -float(delta), "high": float(delta)}
    return _run(nodes, "out", "residual", input=input, label=label, half=0.5, **limits)


def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return _run("out = Clip(x, low, high)", "out", x=x, low=float(t_min), high=float(t_max))
