"""A formula's values and gradients as plain NumPy arrays, for comparing it with another library."""

from collections.abc import Mapping

from ...spec.attributes import Scalar
from ..call import CallGraph
from ..definition import Definition
from .arrays import Array
from .rules import plain_values


def evaluate(
    definition: Definition,
    inputs: Mapping[str, Array],
    attributes: Mapping[str, Scalar],
    cotangents: Mapping[str, Array] | None = None,
    dtype: str = "float64",
) -> tuple[list[Array | None], dict[str, Array]]:
    """The outputs, and if there are cotangents the gradients by input, in float64."""
    given, flows = (
        {name: (x.shape, x.dtype.name) for name, x in each.items()}
        for each in (inputs, cotangents or {})
    )
    call = CallGraph(definition, dtype, given, {**definition.operator.defaults, **attributes})
    gradients = call.gradients(flows) if flows else {}
    nodes = [*filter(None, call.outputs), *gradients.values()]
    with call.blaming("formula"):
        values = dict(
            zip(nodes, plain_values(nodes, {**inputs, **(cotangents or {})}), strict=True)
        )
    outputs = [None if node is None else values[node] for node in call.outputs]
    return outputs, {name: values[node] for name, node in gradients.items()}
