"""Building small ONNX graphs, and running them."""

import functools
import os
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, parser

Array = Any

_OPSET = 21
_LATER_OPSETS = {"Attention": 23, "RMSNormalization": 23, "RotaryEmbedding": 23, "Swish": 24}
_IR_VERSION = 10


@functools.lru_cache(maxsize=64)
def _session(nodes: str, outputs: tuple[str, ...], inputs: tuple[tuple[str, Any], ...]) -> Any:
    """No shape is declared, so one session serves every rank."""
    parsed = [parser.parse_node(each) for each in nodes.split(";")]
    opset = max(_LATER_OPSETS.get(each.op_type, _OPSET) for each in parsed)
    graph = helper.make_graph(
        parsed,
        "adapter",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in inputs
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=_IR_VERSION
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


def run(nodes: str, *outputs: str, **inputs: Array) -> Array:
    """Run nodes written in ONNX's text syntax. A float input takes the first input's dtype."""
    dtype = next(iter(inputs.values())).dtype
    feeds = {
        name: np.array(value).astype(dtype) if isinstance(value, float) else value
        for name, value in inputs.items()
    }
    session = _session(nodes, outputs, tuple((name, feed.dtype) for name, feed in feeds.items()))
    results = session.run(None, feeds)
    return results[0] if len(outputs) == 1 else tuple(results)


def node(kind: str, *inputs: Array, outputs: int = 1, **attributes: Any) -> Array:
    """Run one node. Inputs and attributes that are None are left out."""
    given = {f"input{at}": each for at, each in enumerate(inputs) if each is not None}
    names = [f"output{at}" for at in range(outputs)]
    listed = ", ".join(f"{k}={_literal(v)}" for k, v in attributes.items() if v is not None)
    call = f"{kind}<{listed}>" if listed else kind
    return run(f"{', '.join(names)} = {call}({', '.join(given)})", *names, **given)


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return str(list(value))
    if isinstance(value, str):
        return f'"{value}"'
    return f"{value:.17e}" if isinstance(value, float) else str(int(value))
