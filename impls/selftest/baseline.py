"""The usual way to test a kernel, which the self-test measures opconform against."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CASES = 20
DESCRIPTION = (
    f"allclose with torch.testing's default tolerances, forward and backward, on {CASES} "
    "contiguous standard-normal tensors for each dtype, over the five commonest attribute settings"
)

_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
}


def agrees(got: NDArray[Any], expected: NDArray[Any], dtype: str) -> bool:
    return bool(np.allclose(got.astype(np.float64), expected, *_TOLERANCES[dtype], equal_nan=True))
