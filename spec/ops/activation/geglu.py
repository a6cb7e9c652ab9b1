"""geglu: the gated activation of Gemma's feed-forward layers."""

from ... import Choice, Input, Operator
from ..rulings import CANCELLATION
from .gelu import FORMS

GEGLU = Operator(
    "geglu",
    summary="The gelu of one tensor, times another of the same shape. The default is the tanh "
    "form, which the models that use it have.",
    formula="out = gelu(gate, approximate) · up",
    inputs=[Input("gate", "... N"), Input("up", "... N")],
    attributes=[Choice("approximate", "tanh", FORMS)],
    clauses=[CANCELLATION],
    without=["long_sum", "infinity"],
    library=True,
)
