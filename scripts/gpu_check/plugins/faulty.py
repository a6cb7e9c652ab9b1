"""Triton kernels with one fault to switch on. Each wrong plug-in beside this file chooses one."""

import torch
import triton
import triton.language as tl

__all__ = ["ARRAYS", "DEVICE", "DTYPES", "LAYOUTS", "MAX_ELEMENTS", "VALIDATES"]
__all__ += ["hardtanh_grad", "l1_norm_grad"]

ARRAYS, VALIDATES, LAYOUTS = "torch", False, "contiguous"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = ("float32", "float64")
MAX_ELEMENTS = 1 << 24 if DEVICE == "cuda" else 1 << 12
hardtanh_grad = l1_norm_grad = None

BLOCK = 128


@triton.jit
def _clip(x, out, size, stored, shift, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < size, 0)
    value = tl.where(value < -1, -1, tl.where(value > 1, 1, value))
    tl.store(out + shift + at, value, at < stored)


def clip(x, out, *, extra=0, shift=0):
    """hardtanh, which stores `extra` more elements than it should, `shift` places further on."""
    if size := x.numel():
        _clip[(size // BLOCK + 1,)](x, out, size, size + extra, shift, BLOCK)


@triton.jit
def _add_magnitudes(x, out, size, ATOMIC: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = tl.sum(tl.abs(tl.load(x + at, at < size, 0)))
    if ATOMIC:
        tl.atomic_add(out, part)
    else:
        tl.store(out, tl.load(out) + part)


def add_magnitudes(x, out, *, extra=0, atomic=True):
    """l1_norm, which reads `extra` more elements than it should."""
    out.zero_()
    if size := x.numel():
        _add_magnitudes[(size // BLOCK + 1,)](x, out, size + extra, atomic, BLOCK)
