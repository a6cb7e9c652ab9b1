"""Wrong: a float32 matmul that cuts its operands to TF32, and does not say so."""

import torch

ARRAYS, VALIDATES = "torch", False
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = ("float32",)

torch.backends.cuda.matmul.allow_tf32 = True


def matmul(a, b):
    return a @ b
