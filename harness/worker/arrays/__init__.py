"""The kinds of tensor that a plug-in can ask for with ARRAYS, one module each."""

import importlib

from .base import Arrays, Inexpressible

__all__ = ["KINDS", "Arrays", "Inexpressible", "load"]

KINDS = ("numpy", "torch", "jax", "paddle", "cupy", "numba")


def load(kind: str, device: str | None) -> Arrays:
    """Raises ImportError without the framework, and UsageError without the device."""
    arrays: Arrays = importlib.import_module(f"{__name__}.{kind}_arrays").create(device)
    return arrays
