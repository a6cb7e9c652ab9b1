"""Right kernels on JAX arrays. JAX chooses its own streams, and returns before they finish."""

import jax
import jax.numpy as jnp

ARRAYS, VALIDATES = "jax", False
DEVICE = "cpu" if jax.default_backend() == "cpu" else "cuda"
DTYPES = ("float32",)
MAX_CASES = 100  # Each new shape is compiled.


def hardtanh(x, t_min, t_max):
    return jnp.clip(x, t_min, t_max)


def l1_norm(x):
    return jnp.abs(x).sum()
