"""What differs between a GPU and Numba's simulator. Everything outside this package is shared."""

import importlib.util
from typing import TYPE_CHECKING

from numba import config

from . import compatibility

SIMULATED = bool(config.ENABLE_CUDASIM)

if SIMULATED and not TYPE_CHECKING:
    from . import simulator as backend
    from . import simulator_primitives as primitives
    from . import simulator_threads as threads
elif importlib.util.find_spec("numba_cuda") is None:
    raise ImportError(
        "The CUDA kernels need the `cuda` extra, which is not installed. Run "
        "`pip install '.[cuda]'` in opconform's checkout, or use `cuda-sim` to simulate them."
    )
else:
    compatibility.check()
    from . import gpu as backend
    from . import gpu_primitives as primitives
    from . import gpu_threads as threads

Stream = backend.Stream
device, read, write = primitives.device, primitives.read, primitives.write
loader, storer = primitives.loader, primitives.storer
mapped, reduced, leafwise = primitives.mapped, primitives.reduced, primitives.leafwise
holder, opener, packer = primitives.holder, primitives.opener, primitives.packer
pointer, prefetcher = primitives.pointer, primitives.prefetcher
chained, zipped = primitives.chained, primitives.zipped
exp, log, log1p, sqrt = primitives.exp, primitives.log, primitives.log1p, primitives.sqrt
frexp, ldexp = primitives.frexp, primitives.ldexp
maximum, copysign, select = primitives.maximum, primitives.copysign, primitives.select
exp2, log2 = primitives.exp2, primitives.log2
reciprocal, rsqrt = primitives.reciprocal, primitives.rsqrt

WARP, fitted = threads.WARP, threads.fitted
thread_index, block_index = threads.thread_index, threads.block_index
shuffle, barrier, vote = threads.shuffle, threads.barrier, threads.vote
shared_array, read_remote = threads.shared_array, threads.read_remote
cluster_barrier, cluster_meeting = threads.cluster_barrier, threads.cluster_meeting
mark_rare = threads.mark_rare

__all__ = ["SIMULATED", "Stream", "backend"]
