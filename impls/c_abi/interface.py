"""The C functions that an operator stands for. The header and the loader both follow this."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from ...spec import Operator
from ...spec.attributes import Attribute

# Version 2 only adds to version 1, so one loader serves both.
ABI_VERSION = 2
ERROR_BYTES = 1024
EXPORTS = "OpconformExports"
PREFIX = "opconform_"

# A library declares a plug-in's constant by exporting its text under this prefix.
DECLARES = "OpconformDeclares_"
CONSTANTS = (
    "ACCEPTS", "ALIGNMENT", "DEVICE", "DTYPES", "LAYOUTS", "MAX_CASES", "MAX_ELEMENTS",
    "OVERWRITES", "PRECISION", "VALIDATES", "VERSIONS",
)  # fmt: skip

# The C type of each kind of attribute that is never None.
_C_TYPES = {"real": "double", "integer": "int64_t", "flag": "bool", "integers": "const int64_t *"}
TEXT = "const char *"

Variant = Literal["forward", "gradient", "in_place"]


class Status(IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    UNSUPPORTED = 2
    FAILED = 3


@dataclass(frozen=True)
class Parameter:
    """`kind` is "in" for a tensor that is read, "out" for one that is written, or else a C type."""

    name: str
    kind: str


@dataclass(frozen=True)
class Function:
    """One C function. After its parameters come its stream and the buffer for its error text."""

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
    """The outputs that get a buffer: not those that update an input, or merely alias one."""
    own = (o for at, o in enumerate(op.outputs) if not o.updates and not (at and o.aliases))
    return tuple(output.name for output in own)


def functions(op: Operator) -> list[Function]:
    updated = {output.updates for output in op.outputs}
    inputs = tuple(Parameter(i.name, "out" if i.name in updated else "in") for i in op.inputs)
    attributes = tuple(Parameter(attribute.name, _c_type(attribute)) for attribute in op.attributes)
    outputs = computed_outputs(op)
    written = tuple(Parameter(name, "out") for name in outputs)
    found = [Function(op, "forward", op.name, inputs + attributes + written)]
    if op.differentiable:
        given = tuple(Parameter(input.name, "in") for input in op.inputs)
        read = tuple(Parameter(name, "in") for name in (*outputs, *op.cotangents.values()))
        gradients = tuple(Parameter(f"{name}_grad", "out") for name in op.differentiable)
        parameters = given + attributes + read + gradients
        found.append(Function(op, "gradient", f"{op.name}_grad", parameters))
    if op.in_place:
        parameters = (Parameter(inputs[0].name, "out"), *inputs[1:], *attributes)
        found.append(Function(op, "in_place", f"{op.name}_", parameters))
    return found


def _c_type(attribute: Attribute) -> str:
    """An attribute that may be None is passed by address, with NULL for None."""
    options = getattr(attribute, "options", (attribute.default,))
    if attribute.kind == "choice":
        types = {type(option) for option in options if option is not None}
        name = "int64_t" if types <= {int, bool} else "double" if types <= {int, float} else TEXT
    else:
        name = _C_TYPES[attribute.kind]
    return f"const {name} *" if None in options and not name.endswith("*") else name
