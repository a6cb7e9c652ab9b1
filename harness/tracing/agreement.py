"""Checking a trace against the reference itself, with both in float64."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.dense import plain_values
from ...reference.derivatives import pull_back_several
from ...reference.graph import BOOLEAN, BUILDER, INTEGER, Builder, Node
from ...reference.precision import precision_for
from ...reference.scalar.evaluator import ScalarEvaluator
from ...reference.tensor import Tensor, leaf
from ...spec.dtypes import FORMATS
from . import running
from .lowering import replayed
from .outline import Span
from .program import Call, InvalidSizesError, Program, TensorType, UntraceableError
from .reference import Reference
from .running import Arrays

# The two agree if they differ by less than this share of the largest result. A reference's own
# constants may be rounded to float32, and a wrong trace is wrong by far more.
_SHARE = 1e-5
# Inputs are of size 1, so results below this have cancelled and are compared as if they had not.
_LEAST_SCALE = 1e-3


def check_values(
    reference: Reference,
    numbers: tuple[int, ...],
    call: Call,
    spans: Mapping[str, Span],
    trace: Program | None = None,
) -> int:
    """Raises UntraceableError if the trace computes something other than the reference does.

    `trace` is the call's own, if that is at hand. Returns how many elements were compared in the
    output with the fewest.
    """
    if trace and call.dtype == "float32":
        program = _widened(trace)
    else:
        program = _unrounded(reference, numbers, call)
    arrays = running.drawn(call, program, spans)
    wanted = running.results(reference, numbers, call, arrays)
    graph = _Graph(program)
    found = graph.values([each.node for each in graph.outputs], arrays)
    for at, (own, true) in enumerate(zip(found, wanted, strict=True)):
        if difference := _difference(own, true):
            raise UntraceableError(
                f"on {call}, its trace does not compute what it does: result {at + 1} "
                f"{difference}. It may keep state between calls, or depend on the device or dtype"
            )
    return min(int(np.isfinite(a + b).sum()) for a, b in zip(found, wanted, strict=True))


def check_gradients(
    reference: Reference, numbers: tuple[int, ...], call: Call, spans: Mapping[str, Span]
) -> tuple[Sequence[str], str]:
    """The arguments whose gradients the trace gives as autograd does, or why there are none."""
    program = _unrounded(reference, numbers, call)
    rng = np.random.default_rng(0)
    flows = [np.asarray(rng.standard_normal(each.shape)) for each in program.results]
    arrays = running.drawn(call, program, spans)
    wrt = [name for name, type in call.tensors if type.dtype in FORMATS]
    wrt = [name for name in wrt if not reference.is_statistic(name)]
    wanted: dict[str, NDArray[Any]] = {}
    doubt = ""
    for name in (name for name in wrt if name in program.inputs):
        try:  # One at a time, since PyTorch refuses some, such as a loss's class weights.
            wanted |= running.gradients(reference, numbers, call, arrays, flows, [name])
        except InvalidSizesError as error:
            doubt = f"autograd fails on the reference at {error}"
    if not wanted:
        return (), doubt
    graph = _Graph(program, wanted)
    seeds = {f"gradient {at}": flow for at, flow in enumerate(flows)}
    found = graph.values(graph.gradients(list(seeds), list(wanted)), {**arrays, **seeds})
    for (name, true), own in zip(wanted.items(), found, strict=True):
        if _difference(own, true):
            return (), f"the reference's own backward for {name} is not its forward's derivative"
    return list(wanted), ""


def live_outputs(program: Program, wrt: Collection[str]) -> frozenset[int]:
    """The positions of the outputs from which a gradient reaches one of these arguments."""
    outputs = _Graph(program, wrt).outputs
    pairs = enumerate(zip(outputs, program.results, strict=True))
    return frozenset(at for at, (out, type) in pairs if out.node.live and type.dtype in FORMATS)


def check_shapes(program: Program) -> None:
    """Raises InvalidSizesError for sizes that disagree, where meta tensors let them through."""
    try:
        _Graph(program)
    except ValueError as error:
        raise InvalidSizesError(str(error)) from error


def _unrounded(reference: Reference, numbers: tuple[int, ...], call: Call) -> Program:
    """A trace with every float in float64. It is taken in float32 where the reference allows."""
    try:
        return _widened(reference.traced(numbers, call.in_dtype("float32")))
    except InvalidSizesError:
        return _widened(reference.traced(numbers, call))


def _widened(program: Program) -> Program:
    def widened(type: TensorType) -> TensorType:
        return type._replace(dtype="float64") if type.dtype in FORMATS else type

    steps = {
        n: replace(s, results=tuple(map(widened, s.results))) for n, s in program.steps.items()
    }
    return replace(program, steps=steps)


class _Graph:
    def __init__(self, program: Program, wrt: Collection[str] = ()) -> None:
        constants = ScalarEvaluator(precision_for("float64"), {})
        self.builder = Builder(
            FORMATS["float64"], lambda node: float(constants.evaluate([node])[0].data[0][0])
        )
        self.inputs = {
            name: _input(name, program.type_of(value), name in wrt)
            for name, value in program.inputs.items()
        }
        token = BUILDER.set(self.builder)
        try:
            self.outputs = replayed(program, self.inputs)
        finally:
            BUILDER.reset(token)

    def gradients(self, flows: Sequence[str], wrt: Sequence[str]) -> list[Node]:
        token = BUILDER.set(self.builder)
        try:
            seeds: dict[Node, Tensor] = {}
            for name, out in zip(flows, self.outputs, strict=True):
                flow = leaf("input", None, out.shape, name=name, maskable=False)
                if out.node.live:
                    seeds[out.node] = seeds[out.node] + flow if out.node in seeds else flow
            pulled = pull_back_several(seeds, tuple(self.inputs[name] for name in wrt))
            return [each.node for each in pulled]
        finally:
            BUILDER.reset(token)

    def values(self, nodes: Sequence[Node], arrays: Arrays) -> list[NDArray[Any]]:
        """No value is known where the formula leaves the call unspecified."""
        given = {name: array.astype(np.float64) for name, array in arrays.items()}
        found = plain_values([*nodes, *self.builder.open_if], given)
        is_open = any(np.any(each) for each in found[len(nodes) :])
        return [np.where(is_open, np.nan, each) for each in found[: len(nodes)]]


def _input(name: str, type: TensorType, live: bool) -> Tensor:
    kind = None if type.floating else BOOLEAN if type.dtype == "bool" else INTEGER
    tensor = leaf("input", kind, type.shape, name=name, maskable=False)
    tensor.node.live = live
    return tensor


def _difference(own: NDArray[Any], true: NDArray[Any]) -> str:
    """Only finite results are ever judged, so only they are compared."""
    if own.shape != true.shape:
        return f"has shape {list(own.shape)}, not {list(true.shape)}"
    compared = np.isfinite(own) & np.isfinite(true)
    own, true = own[compared], true[compared]
    errors = np.abs(own - true)
    if errors.max(initial=0.0) <= _SHARE * np.abs(true).max(initial=_LEAST_SCALE):
        return ""
    return f"holds {own[errors.argmax()]:.9g}, not {true[errors.argmax()]:.9g}"
