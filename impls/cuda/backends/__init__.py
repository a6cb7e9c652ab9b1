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

Stream = backend.Stream
device, read, write = primitives.device, primitives.read, primitives.write
loader, storer = primitives.loader, primitives.storer
mapped, reduced, leafwise = primitives.mapped, primitives.reduced, primitives.leafwise
WARP, shuffle = primitives.WARP, primitives.shuffle
exp, log, log1p, sqrt = primitives.exp, primitives.log, primitives.log1p, primitives.sqrt
frexp, ldexp = primitives.frexp, primitives.ldexp

__all__ = ["SIMULATED", "WARP", "Stream", "backend", "device", "read", "shuffle", "write"]
__all__ += ["leafwise", "loader", "mapped", "reduced", "storer"]
__all__ += ["exp", "frexp", "ldexp", "log", "log1p", "sqrt"]
