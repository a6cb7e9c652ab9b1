"""The precision that PyTorch's flags give its float32 products. The adapter sets no flag."""

import os

import torch

_CONVOLUTIONS = ("conv2d",)
_PRODUCTS = ("matmul", "linear", "attention", "paged_attention", "hsigmoid_loss")
_FIRST_WITH_TF32 = (8, 0)


def precision() -> dict[str, str]:
    """The PRECISION of each operator. By default cuDNN uses TF32, and cuBLAS does not."""
    # A worker has started CUDA by now if, and only if, that is where it puts the tensors.
    if not torch.cuda.is_initialized() or os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        return {}
    if torch.cuda.get_device_capability() < _FIRST_WITH_TF32:
        return {}
    cudnn, cublas = torch.backends.cudnn, torch.backends.cuda.matmul
    if hasattr(cudnn, "conv"):  # From PyTorch 2.9, the older flags raise once these have been set.
        convolves, multiplies = (each.fp32_precision == "tf32" for each in (cudnn.conv, cublas))
    else:
        convolves, multiplies = cudnn.allow_tf32, cublas.allow_tf32
    # Without cuDNN, a convolution is a matrix product.
    names = _CONVOLUTIONS * (convolves if cudnn.enabled else multiplies) + _PRODUCTS * multiplies
    return dict.fromkeys(names, "tf32")
