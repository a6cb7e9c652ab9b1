"""Right kernels on Numba's arrays. hardtanh runs on a side stream, and does not wait for it."""

from numba import config, cuda

from opconform.impls import cuda as _kernels

ARRAYS, VALIDATES, LAYOUTS = "numba", False, "contiguous"
SIMULATED = bool(config.ENABLE_CUDASIM)
if SIMULATED:
    MAX_ELEMENTS = 300

_SIDE = cuda.stream()


def l1_norm(x):
    return _kernels.l1_norm(x)


def hardtanh(x, t_min, t_max):
    return _kernels.hardtanh(x if SIMULATED else x.bind(_SIDE), t_min, t_max)
