"""What a definition says of its axes and inputs, and so which calls are valid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from msgspec import Meta

from ...model.errors import UsageError, nearest
from ..calls import Call, Sizes, axis_name
from ..json_files import records
from .expressions import Expression

Size = Annotated[int, Meta(ge=0, lt=1 << 62)]

_DTYPES = (
    "bfloat16", "bool", "float16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "int8",
    "int16", "int32", "int64", "uint8",
)  # fmt: skip


@dataclass(frozen=True)
class Axis:
    type: Literal["const", "var", "expr"]
    value: Size | None = None
    expression: str = ""

    def __post_init__(self) -> None:
        if self.type == "const" and self.value is None:
            raise ValueError("a constant axis needs a `value`")


@dataclass(frozen=True)
class Operand:
    """An input or an output. With no `shape`, it is a Python number."""

    shape: list[str] | None
    dtype: str

    def __post_init__(self) -> None:
        if self.dtype not in _DTYPES:
            raise ValueError(
                f"the dtype {self.dtype!r} is not supported. {nearest(self.dtype, _DTYPES)}"
            )

    @property
    def axes(self) -> list[str]:
        return self.shape or []

    @property
    def kind(self) -> torch.dtype:
        return getattr(torch, self.dtype)


class Axes:
    """`places` has, for each axis, the sizes of a call that it stands for, such as "q_0"."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        axes = records(fields["axes"], Axis, "axes")
        self.inputs = records(fields["inputs"], Operand, "inputs")
        self.outputs = records(fields["outputs"], Operand, "outputs")
        self.variable = [name for name, axis in axes.items() if axis.type == "var"]
        self.constant = {k: x.value or 0 for k, x in axes.items() if x.type == "const"}
        self.derived = {
            name: Expression(axis.expression, f"axes.{name}.expression", axes)
            for name, axis in axes.items()
            if axis.type == "expr"
        }
        self.constraints = [
            Expression(text, f"constraints[{at}]", [*axes, *self.inputs])
            for at, text in enumerate(fields["constraints"])
        ]
        self.equations = [
            x for c in self.constraints for x in c.equations() if x[0] in self.variable
        ]
        self.places: dict[str, list[str]] = {}
        for field, operands in (("inputs", self.inputs), ("outputs", self.outputs)):
            for name, axis in ((k, axis) for k, x in operands.items() for axis in x.axes):
                if axis.isdecimal():
                    self.constant[axis] = int(axis)
                elif axis not in axes:
                    raise UsageError(
                        f"{field}.{name}.shape: {axis!r} is no axis. {nearest(axis, axes)}"
                    )
        for name, operand in self.inputs.items():
            for at, axis in enumerate(operand.axes):
                self.places.setdefault(axis, []).append(axis_name(name, at))

    def completed(self, given: Sizes) -> dict[str, int]:
        """These axes, the constant ones, and all that expressions and equations then settle."""
        found, rules = {**self.constant, **given}, [*self.derived.items(), *self.equations]
        for name, rule in rules * len(rules):  # One may wait for a later one.
            value = None if name in found else rule.value(found)
            if isinstance(value, int | float) and value >= 0 and not value % 1:
                found[name] = int(value)
        return found

    def broken(self, values: Mapping[str, Any]) -> Iterator[Expression]:
        """The rules that these axes and inputs break, of those that name no others."""
        for name, rule in self.derived.items():
            if rule.names <= values.keys() and rule.value(values) != values.get(name, -1):
                yield rule
        yield from (x for x in self.constraints if x.names <= values.keys() and not x.holds(values))

    def of_sizes(self, sizes: Sizes) -> dict[str, int]:
        """The axes of a call. Raises ValueError if the definition has no call of these sizes."""
        found = self.completed(
            {axis: sizes[own[0]] for axis, own in self.places.items() if axis not in self.constant}
        )
        for name, rule in reversed(self.derived.items()):  # A tensor may have 2 * n, and none n.
            if name in found and (hidden := sorted(rule.names - found.keys())):
                found |= dict.fromkeys(hidden, 1)
                found = self.completed(
                    found | {hidden[0]: rule.least(hidden[0], found, found[name])}
                )
        is_alike = all(sizes[k] == found[axis] for axis, own in self.places.items() for k in own)
        if not is_alike or any(self.broken(found)):
            raise ValueError("the definition has no call of these sizes")
        return found

    def admits(self, call: Call) -> bool:
        try:
            return not any(self.broken(self.of_sizes(call.sizes) | call.by_name()))
        except ValueError:
            return False

    def shape(self, name: str, axes: Sizes) -> list[int]:
        return [axes[axis] for axis in self.inputs[name].axes]
