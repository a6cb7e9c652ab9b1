from ....spec.ops.linear.linear import LINEAR
from ... import Tensor, contract, formula


@formula(LINEAR)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = contract("...k,nk->...n", x, weight)
    return out if bias is None else out + bias
