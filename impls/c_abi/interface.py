"""The C functions that an operator stands for. The header and the loader both follow this."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from ...spec import Flag, Operator, Real
from ...spec.signature import Attribute

ABI_VERSION = 1
ERROR_BYTES = 1024
EXPORTS = "OpconformExports"
PREFIX = "opconform_"

Variant = Literal["forward", "gradient", "in_place"]
Kind = Literal["in", "out", "double", "int64_t", "bool"]


class Status(IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    UNSUPPORTED = 2
    FAILED = 3


@dataclass(frozen=True)
class Parameter:
    """A tensor that is read ("in") or written ("out"), or an attribute of a C type."""

    name: str
    kind: Kind


@dataclass(frozen=True)
class Function:
    """One C function. After its parameters comes the buffer for its error text."""

    op: Operator
    variant: Variant
    name: str
    parameters: tuple[Parameter, ...]

    @property
    def symbol(self) -> str:
        return PREFIX + self.name

    @property
    def fingerprint(self) -> str:
        """Changes whenever a library compiled against this function would have to be rebuilt."""
        listed = ", ".join(f"{parameter.kind} {parameter.name}" for parameter in self.parameters)
        return f"{self.name}({listed})"


def computed_outputs(op: Operator) -> tuple[str, ...]:
    """The outputs that get a buffer. A later one that merely aliases an input gets none."""
    return tuple(out.name for at, out in enumerate(op.outputs) if at == 0 or out.aliases is None)


def functions(op: Operator) -> list[Function]:
    inputs = tuple(Parameter(input.name, "in") for input in op.inputs)
    attributes = tuple(Parameter(attribute.name, _kind(attribute)) for attribute in op.attributes)
    outputs = computed_outputs(op)
    written = tuple(Parameter(name, "out") for name in outputs)
    found = [Function(op, "forward", op.name, inputs + attributes + written)]
    if op.differentiable:
        read = tuple(Parameter(name, "in") for name in (*outputs, "out_grad"))
        gradients = tuple(Parameter(f"{name}_grad", "out") for name in op.differentiable)
        parameters = inputs + attributes + read + gradients
        found.append(Function(op, "gradient", f"{op.name}_grad", parameters))
    if op.in_place:
        parameters = (Parameter(inputs[0].name, "out"), *inputs[1:], *attributes)
        found.append(Function(op, "in_place", f"{op.name}_", parameters))
    return found


def _kind(attribute: Attribute) -> Kind:
    if isinstance(attribute, Real):
        return "double"
    return "bool" if isinstance(attribute, Flag) else "int64_t"
