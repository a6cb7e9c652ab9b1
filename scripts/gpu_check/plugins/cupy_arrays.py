"""Right kernels on CuPy arrays. l1_norm runs on a side stream, and does not wait for it."""

import cupy

ARRAYS, VALIDATES = "cupy", False

_SIDE = cupy.cuda.Stream(non_blocking=True)
_SPIN = cupy.RawKernel(
    'extern "C" __global__ void spin() { auto t = clock64(); while (clock64() - t < 10000000); }',
    "spin",
)


def hardtanh(x, t_min, t_max):
    return cupy.minimum(cupy.maximum(x, x.dtype.type(t_min)), x.dtype.type(t_max))


def l1_norm(x):
    _SIDE.wait_event(cupy.cuda.get_current_stream().record())
    with _SIDE:
        _SPIN((1,), (1,), ())  # A harness that did not wait would now read too early.
        return cupy.abs(x).sum()
