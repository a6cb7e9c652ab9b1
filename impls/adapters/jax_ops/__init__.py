"""JAX, jitted. Gradients come from its autograd.

Only attributes that shape the program are static, since each new value of one compiles again.
"""

import jax

from ..calls import calls_in, composed
from .activations import *
from .compositions import *
from .layers import *
from .paddle_operators import *
from .reductions import *

# Compiled code cannot raise, so JAX gives an index that is out of range a meaning.
_LOOKUPS = ("embedding", "gather", "scatter_add")

ARRAYS = "jax"
DTYPES = ("float32", "float64", "float16", "bfloat16")
MAX_CASES = 60  # Nearly every case has a new shape, which XLA must compile for.
VERSIONS = {"jax": str(jax.__version__)}
CALLS = calls_in(__file__)
VALIDATES = dict.fromkeys((*composed(CALLS), *_LOOKUPS), False)
