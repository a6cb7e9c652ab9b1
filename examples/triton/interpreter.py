"""Lets Liger's kernels run without a GPU, in Triton's interpreter. Import it before Liger."""

import os

import numpy as np
import torch

DEVICE, MAX_ELEMENTS = "cuda", None

if not torch.cuda.is_available():
    DEVICE, MAX_ELEMENTS = "cpu", 520  # The interpreter takes milliseconds for each row.
    os.environ["TRITON_INTERPRET"] = "1"

    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    def _as_on_a_gpu(argument, convert=interpreter._implicit_cvt):
        """A compiled kernel gets a Python float as a float32 tensor."""
        if not isinstance(argument, float):
            return convert(argument)
        handle = interpreter.TensorHandle(np.float32([argument]), tl.float32)
        return tl.tensor(handle, tl.float32)

    interpreter._implicit_cvt = _as_on_a_gpu
    # The interpreter has no libdevice. It replaces tl.math's functions at each launch.
    libdevice.rsqrt = lambda x: tl.math.rsqrt(x)
