"""Shared libraries as plug-ins, through a small versioned C interface."""

from .loader import load

__all__ = ["load"]
