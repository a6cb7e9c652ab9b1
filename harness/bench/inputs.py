"""The case for one row of the benchmark.

Its values are random, but repeat with a prime period along each long axis. That lets the reference
check every element of the timed result.
"""

import math
from random import Random
from typing import Any

import numpy as np

from ...reference.axes import Extent, Stretch, stored
from ...spec import Operator
from ...spec.workloads import Workload
from ..generate.inputs import drawn, within
from ..model.case import Array, Case, Layout, cast
from ..model.errors import UsageError
from ..model.structure import Scope, output_axes, refusal_of, slot_names

_PERIODS = {1: (1021,), 2: (31, 37), 3: (11, 13, 7)}
_SHORT = 40  # An axis no longer than this is stored whole.


def case_for(op: Operator, workload: Workload, dtype: str) -> Case:
    labels = {name: slot_names(op, name, len(shape)) for name, shape in workload.shapes.items()}
    sizes = {
        label: size
        for name, shape in workload.shapes.items()
        for label, size in zip(labels[name], shape, strict=True)
    }
    # Indices must not repeat, or a table that they look up would seem to fit in the cache.
    indices = [name for name in labels if name not in op.floating and workload.distinct]
    whole = {label for name in indices for label in labels[name]}
    long = [label for label, size in sizes.items() if size > _SHORT and label not in whole]
    periods = (3,) * len(long) if whole else _PERIODS.get(len(long), (3,) * len(long))
    extents: dict[str, Extent] = dict(sizes)
    for label, period in zip(long, periods, strict=True):
        if period < sizes[label]:
            extents[label] = Stretch(sizes[label], period)
    attributes = op.defaults | dict(workload.attributes)
    known: dict[str, Any] = dict.fromkeys(input.name for input in op.inputs)
    known |= {**workload.shapes, **attributes, **sizes}
    rng = np.random.default_rng(0)
    tensors = {}
    for input in (input for input in op.inputs if input.name in labels):
        axes = tuple(extents[label] for label in labels[input.name])
        own = input.dtypes[0] or dtype
        if not input.floating:
            tensors[input.name] = drawn(Scope.whole(op), input, own, axes, known, _Uniform(0))
            continue
        scale = workload.scales.get(input.name, 1.0)
        if dtype == "float16" and input.values is None:  # So that a sum of it all stays in range.
            scale *= min(8e3 / math.prod(workload.shapes[input.name]), 1.0) ** 0.8
        plain = Layout.plain(len(axes))
        layout = Layout(plain.order[::-1], plain.steps) if workload.transposed else None
        values = within(input, rng.normal(size=stored(axes)) * scale)
        tensors[input.name] = Array(cast(values, own), axes, layout)
    case = Case(dtype, tensors, attributes)
    if refusal := refusal_of(op, case):
        raise UsageError(
            f"The benchmark has no valid {workload.size} call of {op.name}, as {refusal} "
            "Leave it out with --op or --size."
        )
    if not op.differentiable:
        return case
    axes = output_axes(op, case)
    return case.with_tensors(out_grad=Array(cast(rng.normal(size=stored(axes)), dtype), axes))


class _Uniform(Random):
    """Turns down every special case that a function drawing indices offers."""

    def random(self) -> float:
        return 0.99

    def getrandbits(self, bits: int, /) -> int:
        """Named here so that randrange goes on using it, and not `random`."""
        return super().getrandbits(bits)
