"""Running a program over a formula's tensors."""

from collections.abc import Mapping
from functools import partial

from ....reference import Tensor, cast, constant, promote, round_to
from ....reference.arranging import literal
from ....reference.graph import BOOLEAN, INTEGER
from ....spec.calling import call_by_name
from ....spec.dtypes import FORMATS, INTEGERS
from ..program import CONSTANT, INPUT, Program, Step, TensorType, UntraceableError, Value
from .attention import with_flash_steps
from .table import LOWERINGS, substituted


def replayed(program: Program, inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
    program = with_flash_steps(program)
    made: dict[int, tuple[Tensor | None, ...]] = {}

    def tensor_of(value: Value, precision: str | None = None) -> Tensor:
        if (tensor := made[value.step][value.item]) is None:
            step = program.steps[value.step]
            raise UntraceableError(
                f"{step.place}: result number {value.item + 1} of aten.{step.operator} has no "
                "formula here. Write that step with other operators"
            )
        return promote(tensor, precision) if precision else tensor

    for number, step in program.steps.items():
        if step.operator == INPUT:
            made[number] = (inputs[step.arguments["name"]],)
        elif step.operator == CONSTANT:
            made[number] = (_literal(step),)
        else:
            resolve = partial(tensor_of, precision=_precision_of_integers(program, step))
            made[number] = _lowered(step, substituted(step.arguments, resolve))
    return tuple(map(tensor_of, program.outputs))


def _precision_of_integers(program: Program, step: Step) -> str | None:
    """A real step on integers alone, such as a rotary angle, keeps the dtype that it has."""
    dtype, operands = step.results[0].dtype, map(program.type_of, step.operands)
    integral = all("int" in operand.dtype for operand in operands)
    return dtype if integral and dtype in FORMATS else None


def _literal(step: Step) -> Tensor:
    (type,) = step.results
    if step.arguments["values"] is None:
        raise UntraceableError(
            f"it holds a constant of shape {list(type.shape)}, which is too large"
        )
    values = literal(step.arguments["values"].ravel().tolist(), type.shape)
    return promote(values, type.dtype) if type.dtype in FORMATS else _as_kind(values, type)


def _lowered(step: Step, arguments: Mapping[str, object]) -> tuple[Tensor | None, ...]:
    lowering = LOWERINGS[step.operator]
    types = {"result": step.results[0], "results": step.results}
    try:
        returned = call_by_name(lowering.function, {**arguments, **types})
    except (TypeError, IndexError, ZeroDivisionError, AttributeError) as error:
        raise UntraceableError(
            f"{step.place}: aten.{step.operator} has no formula here for these arguments "
            f"({error}). Write that step with other operators"
        ) from error
    found: list[Tensor | None] = []
    several = returned if isinstance(returned, tuple) else (returned,)
    for tensor, type in zip(several, step.results, strict=True):
        if tensor is not None:
            tensor = _as_kind(tensor, type)
            if type.dtype in FORMATS and not lowering.moves:
                tensor = round_to(tensor, type.dtype)
            elif type.dtype == "int8" and not lowering.moves:
                tensor = cast(tensor, type.dtype)  # What would wrap around is left unjudged.
            tensor = constant(tensor) if step.detached and type.floating else tensor
        found.append(tensor)
    return tuple(found)


def _as_kind(tensor: Tensor, type: TensorType) -> Tensor:
    """The tensor as booleans, integers or real numbers: whichever PyTorch made it."""
    own = tensor.node.dtype
    if type.dtype == "bool":
        return tensor if own == BOOLEAN else tensor != 0
    if not type.floating:
        dtype = type.dtype if type.dtype in INTEGERS else "int64"
        return tensor if own == INTEGER else cast(tensor, dtype)
    if own in (INTEGER, BOOLEAN) and type.dtype in FORMATS:
        return promote(tensor, type.dtype)
    return tensor
