"""ONNX Runtime's CPU provider, forward only. Each call runs a graph of one node, or of a few."""

import onnx
import onnxruntime

from ..calls import calls_in, composed
from .activations import *
from .layers import *
from .paddle_operators import *
from .reductions import *

DTYPES = ("float32", "float64", "float16")
VERSIONS = {"onnxruntime": str(onnxruntime.__version__), "onnx": str(onnx.__version__)}
CALLS = calls_in(__file__)
VALIDATES = dict.fromkeys(composed(CALLS), False)
