from ....spec.ops.quantisation.dequantize import DEQUANTIZE
from ... import Tensor, formula
from . import for_each_element


@formula(DEQUANTIZE)
def dequantize(x: Tensor, scale: Tensor, block_size: int) -> Tensor:
    return x * for_each_element(scale, x.shape[1], block_size)
