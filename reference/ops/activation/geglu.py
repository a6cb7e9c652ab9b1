from ....spec.ops.activation.geglu import GEGLU
from ... import Tensor, formula
from .gelu import normal_distribution


@formula(GEGLU)
def geglu(gate: Tensor, up: Tensor, approximate: str) -> Tensor:
    return gate * normal_distribution(gate, approximate) * up
