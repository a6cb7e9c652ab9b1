"""The PyTorch adapter's model operators through torch.compile, as a peer for the benchmark.

Each new shape is compiled for itself, which gives the fastest code and takes a few seconds.
"""

from functools import partial

import torch

from . import torch_ops

_OPERATORS = ("softmax", "rms_norm", "layer_norm", "swiglu", "cross_entropy")

ARRAYS = torch_ops.ARRAYS
DTYPES = torch_ops.DTYPES
MAX_CASES = 20  # Nearly every case has a new shape, which a C++ compiler must build.
VERSIONS = torch_ops.VERSIONS
CALLS = {name: f"torch.compile of {torch_ops.CALLS[name]}" for name in _OPERATORS}
VALIDATES = {name: False for name in _OPERATORS if name in torch_ops.VALIDATES}

# Past these limits a function would run uncompiled.
torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 1 << 16

_compiled = partial(torch.compile, dynamic=False, fullgraph=True)

softmax = _compiled(torch_ops.softmax)
rms_norm = _compiled(torch_ops.rms_norm)
layer_norm = _compiled(torch_ops.layer_norm)
swiglu = _compiled(torch_ops.swiglu)
cross_entropy = _compiled(torch_ops.cross_entropy)
