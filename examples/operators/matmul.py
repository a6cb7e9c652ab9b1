"""The product of two matrices."""

from opconform.reference import Tensor, formula
from opconform.spec import Input, Operator, Output

MATMUL = Operator(
    "matmul",
    summary="The product of two matrices.",
    formula="out[m, n] = Σ a[m, k] · b[k, n]",
    inputs=[Input("a", "M K"), Input("b", "K N")],
    outputs=[Output("out", "M N")],
)


@formula(MATMUL)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b
