from ....spec.ops.normalisation.add_rms_norm import ADD_RMS_NORM
from ... import Tensor, formula
from .rms_norm import rms_norm


@formula(ADD_RMS_NORM)
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: Tensor) -> tuple[Tensor, Tensor]:
    summed = x + residual
    return rms_norm.forward(summed, weight, eps), summed
