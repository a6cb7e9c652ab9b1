from ....spec.ops.quantisation.quantize import QUANTIZE
from ... import Tensor, cast, formula, quotient
from . import for_each_element


@formula(QUANTIZE)
def quantize(x: Tensor, scale: Tensor, dtype: str, block_size: int) -> Tensor:
    return cast(quotient(x, for_each_element(scale, x.shape[1], block_size)), dtype, saturate=True)
