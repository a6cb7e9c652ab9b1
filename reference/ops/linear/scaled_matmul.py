from ....spec.ops.linear.scaled_matmul import SCALED_MATMUL
from ... import Tensor, formula
from ..forms import single


@formula(SCALED_MATMUL)
def scaled_matmul(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, bias: Tensor | None
) -> Tensor:
    out = (single(a) @ single(b)) * single(a_scale[..., None] * b_scale)
    return out if bias is None else out + bias
