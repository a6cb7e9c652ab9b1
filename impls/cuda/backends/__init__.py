"""What differs between a GPU and Numba's simulator. Everything outside this package is shared."""

import importlib.util
from typing import TYPE_CHECKING

from numba import config

SIMULATED = bool(config.ENABLE_CUDASIM)

if SIMULATED and not TYPE_CHECKING:
    from . import simulator as backend
    from . import simulator_primitives as primitives
elif importlib.util.find_spec("numba_cuda") is None:
    raise ImportError(
        "The CUDA kernels need the `cuda` extra, which is not installed. Run "
        "`pip install '.[cuda]'` in opconform's checkout, or use `cuda-sim` to simulate them."
    )
else:
    from . import gpu as backend
    from . import gpu_primitives as primitives

Queue = backend.Queue
device, read, write = primitives.device, primitives.read, primitives.write
exp, log, log1p, sqrt = primitives.exp, primitives.log, primitives.log1p, primitives.sqrt
frexp, ldexp = primitives.frexp, primitives.ldexp

__all__ = ["SIMULATED", "Queue", "backend", "device", "read", "write"]
__all__ += ["exp", "frexp", "ldexp", "log", "log1p", "sqrt"]
