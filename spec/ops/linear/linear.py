"""linear: a fully connected layer."""

from ... import Input, Operator, Output

LINEAR = Operator(
    "linear",
    summary="Each row of x times the transposed weight, plus a bias.",
    formula="out[..., n] = Σ x[..., k] · weight[n, k] + bias[n]",
    inputs=[Input("x", "... K"), Input("weight", "N K"), Input("bias", "N", optional=True)],
    outputs=[Output("out", "... N")],
    library=True,
    legacy_names={"input": "x"},
)
