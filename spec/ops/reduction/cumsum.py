"""cumsum: running sums."""

from ... import Axis, Input, Operator

CUMSUM = Operator(
    "cumsum",
    summary="The running sums along one axis, each of which includes its own element.",
    formula="out[i] = Σ x[j] for j <= i",
    inputs=[Input("x", "... N")],
    attributes=[Axis("axis", -1)],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
