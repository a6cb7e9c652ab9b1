"""PaddlePaddle: the raw ops behind the first seven operators, and its public API for the rest.

The public functions' gradients come from its autograd.
"""

import paddle

from ..calls import calls_in
from .activations import *
from .layers import *
from .raw import *
from .reductions import *

ARRAYS = "paddle"
DTYPES = ("float32", "float64")
VERSIONS = {"paddle": str(paddle.__version__)}
CALLS = calls_in(__file__)
