"""An operator joined to its formula, and the evaluation of that formula on one call."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..spec import Operator, Real, SpecError
from ..spec.dtypes import Format
from ..spec.signature import Scalar, call_by_name, parameters
from ..spec.validation import infer
from . import axes as geometry
from .arithmetic import CURRENT, KINK, Arithmetic
from .axes import Axes, NotPlanted, NotStretchable
from .functions import Unspecified
from .grid import Grid
from .reverse import pull_back
from .tensor import Tensor, summed_to

Formula = Callable[..., Any]
Values = tuple[Axes, Sequence[float]]


@dataclass(eq=False)
class Definition:
    """What `@formula(OPERATOR)` makes of a function. `precision` is a plug-in's PRECISION."""

    operator: Operator
    forward: Formula
    written_gradient: Formula | None = None
    precision: frozenset[str] = frozenset()

    def gradient(self, function: Formula) -> Formula:
        """Decorates a gradient formula, to use in place of reverse mode.

        It may also name outputs and `out_grad`. What it returns is summed to the inputs' shapes.
        """
        outputs = [output.name for output in self.operator.outputs]
        _check_parameters(self.operator, function, [*outputs, "out_grad"])
        self.written_gradient = function
        return function

    @property
    def file(self) -> str:
        return self.forward.__code__.co_filename


def formula(operator: Operator) -> Callable[[Formula], Definition]:
    """Decorates an operator's formula. It takes inputs and attributes by name."""
    if not isinstance(operator, Operator):
        raise SpecError("write @formula(OPERATOR), with the operator's declaration")

    def define(function: Formula) -> Definition:
        _check_parameters(operator, function, [])
        return Definition(operator, function)

    return define


def _check_parameters(operator: Operator, function: Formula, extra: list[str]) -> None:
    known = [*(input.name for input in operator.inputs), *operator.defaults, *extra]
    for name in parameters(function):
        if name not in known:
            raise SpecError(
                f"{function.__name__} takes {name!r}, which {operator.name} does not declare; "
                f"use {', '.join(known)}"
            )


class Evaluation:
    """One call of a formula. `arithmetic` has what was learnt, and goes on learning in `gradients`.

    Raises Unspecified, NotStretchable or NotPlanted for the case, and SpecError for the formula.
    """

    def __init__(
        self,
        definition: Definition,
        format: Format,
        inputs: Mapping[str, Values],
        attributes: Mapping[str, Scalar],
        strict: frozenset[str] = frozenset(),
    ) -> None:
        self.definition = definition
        self.arithmetic = arithmetic = Arithmetic(format, strict)
        op = definition.operator
        shapes = {name: geometry.lengths(axes) for name, (axes, _) in inputs.items()}
        self._shapes, self._attributes = shapes, attributes
        with self._blaming("formula"):
            self._arguments: dict[str, Any] = dict.fromkeys(input.name for input in op.inputs)
            for name, values in inputs.items():
                self._arguments[name] = self._tensor(
                    values, name in op.floating, name in op.differentiable
                )
            used = parameters(definition.forward)
            used += parameters(definition.written_gradient or definition.forward)
            for attribute in op.attributes:
                value: Any = attributes[attribute.name]
                if isinstance(attribute, Real) and attribute.name in used:
                    value = Tensor(
                        Grid((), [arithmetic.attribute(value, attribute.default)]), fixed=True
                    )
                self._arguments[attribute.name] = value
            returned = call_by_name(definition.forward, self._arguments)
            self.outputs: tuple[Tensor | None, ...] = _several(returned, len(op.outputs))
            wanted = infer(op, shapes, attributes).outputs
            for output, tensor, shape in zip(op.outputs, self.outputs, wanted, strict=True):
                if (got := None if tensor is None else tensor.shape) != shape:
                    raise ValueError(
                        f"it gives {output.name} the shape {got}, but the shape rule says {shape}. "
                        f"Mend the formula, or the shape in Output({output.name!r}, ...)"
                    )

    def gradients(self, out_grad: Values, written: bool = True) -> dict[str, Tensor]:
        """The gradient of the first output for each differentiable input that is present."""
        op, function = self.definition.operator, self.definition.written_gradient
        names = [name for name in op.differentiable if self._arguments[name] is not None]
        self.arithmetic.differentiating = True
        with self._blaming("gradient"):
            flow, out = self._tensor(out_grad, True, False), self.outputs[0]
            assert out is not None
            if function is None or not written:
                pulled = pull_back(out, flow, *(self._arguments[name] for name in names))
                return dict(zip(names, pulled, strict=True))
            self.arithmetic.written = True
            offered = dict(zip((output.name for output in op.outputs), self.outputs, strict=True))
            returned = call_by_name(function, {**self._arguments, **offered, "out_grad": flow})
            several = _several(returned, len(op.differentiable))
            given = dict(zip(op.differentiable, several, strict=True))
            return {name: _fitted(name, given[name], self._arguments[name]) for name in names}

    def _tensor(self, values: Values, floating: bool, live: bool) -> Tensor:
        data = [(float(value), 0.0) for value in values[1]]
        return Tensor(
            Grid(values[0], self.arithmetic.observe(data) if floating else data), live=live
        )

    @contextmanager
    def _blaming(self, what: str) -> Iterator[None]:
        """Make the arithmetic current, and turn a formula's failure into its author's error."""
        op, file = self.definition.operator, self.definition.file
        token = CURRENT.set(self.arithmetic)
        try:
            yield
            if unknown := set(self.arithmetic.citations) - {KINK, *op.all_clauses}:
                raise ValueError(f"it cites {min(unknown)!r}, which is not a declared clause")
        except (Unspecified, NotStretchable, NotPlanted):
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {f.lineno}" for f in frames if Path(f.filename) == Path(file)]
            call = [f"{name} of shape {list(shape)}" for name, shape in self._shapes.items()]
            call += [f"{name}={value}" for name, value in self._attributes.items()]
            raise SpecError(
                f"{file}{lines[-1] if lines else ''}: the {what} of {op.name} fails on "
                f"{', '.join(call)}: {type(error).__name__}: {error}"
            ) from error
        finally:
            CURRENT.reset(token)


def _several(returned: Any, count: int) -> tuple[Tensor | None, ...]:
    items = returned if isinstance(returned, tuple) else (returned,)
    if len(items) != count:
        raise ValueError(f"it returns {len(items)} results, but {count} are declared")
    if all(item is None for item in items) or not all(isinstance(i, Tensor | None) for i in items):
        raise TypeError(f"it must return tensors, but returns {returned!r}")
    return items


def _fitted(name: str, gradient: Tensor | None, input: Tensor) -> Tensor:
    if gradient is None:
        raise TypeError(f"it returns None for {name}")
    if geometry.broadcast(gradient.grid.axes, input.grid.axes) != gradient.grid.axes:
        raise ValueError(f"it has shape {gradient.shape}, but {name} has shape {input.shape}")
    return summed_to(gradient, input)
