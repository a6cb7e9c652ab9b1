"""PyTorch in eager mode. Gradients come from its autograd."""

import torch

from ..calls import calls_in, composed
from . import flags
from .activations import *
from .attentions import *
from .layers import *
from .losses import *
from .normalisations import *
from .optimisers import *
from .paddle_operators import *
from .quantisation import *
from .reductions import *

ARRAYS = "torch"
DTYPES = ("float32", "float64", "float16", "bfloat16")
VERSIONS = {"torch": str(torch.__version__)}
CALLS = calls_in(__file__)
VALIDATES = dict.fromkeys(composed(CALLS), False)


def __getattr__(name: str) -> dict[str, str]:
    """PRECISION is worked out when it is read, which is after the worker has chosen its device."""
    if name == "PRECISION":
        return flags.precision()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
