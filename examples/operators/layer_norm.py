"""Layer normalisation over the last axis."""

from opconform.reference import Tensor, formula, sqrt
from opconform.spec import Input, Operator, Real

LAYER_NORM = Operator(
    "layer_norm",
    summary="Each row shifted to mean 0 and scaled to variance 1, then by weight and bias.",
    formula="out = (x - mean x) / sqrt(var x + eps) · weight + bias",
    inputs=[
        Input("x", "... D"),
        Input("weight", "D"),
        Input("bias", "D", optional=True),
    ],
    attributes=[Real("eps", default=1e-5, positive=True, span=(1e-8, 1.0))],
)


@formula(LAYER_NORM)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None, eps: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    variance = (centred * centred).mean(-1, keepdim=True)
    out = centred / sqrt(variance + eps) * weight
    return out if bias is None else out + bias
