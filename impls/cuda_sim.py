"""The CUDA kernels in Numba's simulator, as a plug-in. It needs NUMBA_ENABLE_CUDASIM=1."""

from numba import config

if not config.ENABLE_CUDASIM:
    raise ImportError(
        "opconform.impls.cuda_sim needs NUMBA_ENABLE_CUDASIM=1 to be set before Numba is imported. "
        "`opconform run cuda-sim` does that."
    )

from . import cuda
from .cuda import *  # noqa: F403

DTYPES = cuda.DTYPES
ARRAYS = cuda.ARRAYS
DEVICE = cuda.DEVICE
VERSIONS = cuda.VERSIONS
SIMULATED = True
MAX_ELEMENTS = 300
