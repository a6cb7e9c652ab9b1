"""The graph of one call: a formula run on some shapes and attributes, and then differentiated."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..spec import Real, SpecError
from ..spec.attributes import Scalar
from ..spec.calling import call_by_name, parameters
from ..spec.dtypes import FORMATS, INTEGERS
from ..spec.validation import infer, output_dtypes
from . import axes as geometry
from . import marks
from .axes import Axes, NotPlanted, NotStretchable
from .definition import Definition
from .derivatives import pull_back_several, summed_to
from .graph import BOOLEAN, BUILDER, INTEGER, Builder, Node
from .precision import narrowed, precision_for
from .scalar.evaluator import ScalarEvaluator
from .tensor import Tensor, apply, leaf, spread, tensor

# A tensor's axes and the name of its dtype.
Described = tuple[Axes, str]


class CallGraph:
    """`outputs` has a node for each output that is present, and `dtypes` each output's dtype.

    An evaluator takes each input's values by its name. Raises NotStretchable for the case, and
    SpecError for the formula.
    """

    def __init__(
        self,
        definition: Definition,
        dtype: str,
        inputs: Mapping[str, Described],
        attributes: Mapping[str, Scalar],
    ) -> None:
        self.definition, self.inputs, self._attributes = definition, inputs, attributes
        self._shapes = {name: geometry.lengths(axes) for name, (axes, _) in inputs.items()}
        op, computed = definition.operator, narrowed(dtype, definition.precision)
        constants = ScalarEvaluator(precision_for(computed), {})
        self.builder = Builder(
            FORMATS[computed], lambda n: float(constants.evaluate([n])[0].data[0][0])
        )
        with self.blaming("formula"):
            self._arguments = self._bound_arguments()
            self._returned = _several(
                call_by_name(definition.forward, self._arguments), len(op.outputs)
            )
            wanted = infer(op, self._shapes, attributes).outputs
            for output, result, shape in zip(op.outputs, self._returned, wanted, strict=True):
                if (got := None if result is None else result.shape) != shape:
                    raise ValueError(
                        f"it gives {output.name} the shape {got}, but the shape rule says {shape}. "
                        f"Mend the formula, or the shape in Output({output.name!r}, ...)"
                    )
            given = {name: each for name, (_, each) in inputs.items()}
            self.dtypes = output_dtypes(op, dtype, given, attributes)
            self.outputs = tuple(
                None if result is None else self._stored(result, name)
                for result, name in zip(self._returned, self.dtypes, strict=True)
            )

    @property
    def attributes(self) -> list[Node]:
        """The real attributes that the formula takes, even if only to choose a branch."""
        given = (self._arguments[name] for name in self._attributes)
        return [each.node for each in given if isinstance(each, Tensor)]

    def gradients(self, cotangents: Mapping[str, Described]) -> dict[str, Node]:
        """The gradient for each differentiable input that is present."""
        with self.blaming("gradient"):
            flows = self._flows(cotangents)
            found = self._differentiated(flows)
            for clause in self.builder.tolerated[:1]:
                self.builder.through_tolerated = True
                forms = self._differentiated(flows)
                self.builder.through_tolerated = False
                found = {
                    k: apply("tolerating", g, forms[k], clause=clause) for k, g in found.items()
                }
            return {name: self._stored(each, self.inputs[name][1]) for name, each in found.items()}

    def second_derivatives(
        self, cotangents: Mapping[str, Described], directions: Mapping[str, str]
    ) -> dict[str, Node]:
        """The gradients of the gradients' products with other tensors, named here by input.

        Reverse mode gives the values. Their bounds cover written gradients and tolerated forms too.
        """

        def again(first: Mapping[str, Tensor]) -> dict[str, Tensor]:
            seeds: dict[Node, Tensor] = {}
            for name, direction in directions.items():
                node, seed = first[name].node, self._input(direction, self.inputs[name])
                seeds[node] = seeds[node] + seed if node in seeds else seed
            return self._reversed(seeds)

        with self.blaming("gradient"):
            flows = self._flows(cotangents)
            found = again(self._reversed(self._seeds(flows)))
            others = (
                [again(self._differentiated(flows))] if self.definition.written_gradient else []
            )
            if self.builder.tolerated:
                self.builder.through_tolerated = True
                others.append(again(self._differentiated(flows)))
                self.builder.through_tolerated = False
            for forms in others:
                found = {k: apply("tolerating", g, forms[k], clause="") for k, g in found.items()}
            return {name: self._stored(each, self.inputs[name][1]) for name, each in found.items()}

    def _bound_arguments(self) -> dict[str, Any]:
        definition, op = self.definition, self.definition.operator
        arguments: dict[str, Any] = dict.fromkeys(input.name for input in op.inputs)
        for input in (input for input in op.inputs if input.name in self.inputs):
            arguments[input.name] = self._input(input.name, self.inputs[input.name], input.maskable)
            arguments[input.name].node.live = input.name in op.differentiable
        used = parameters(definition.forward)
        used += parameters(definition.written_gradient or definition.forward)
        for attribute in op.attributes:
            value: Any = self._attributes[attribute.name]
            if isinstance(attribute, Real) and attribute.name in used and value is not None:
                value = leaf("attribute", None, value=float(value))
            arguments[attribute.name] = value
        return arguments

    def _input(self, name: str, described: Described, maskable: bool = False) -> Tensor:
        """An 8-bit float is exact in any wider format, so it takes the dtype of what it meets."""
        axes, given = described
        dtype = narrowed(given, self.definition.precision)
        kind = BOOLEAN if dtype == "bool" else INTEGER if dtype in INTEGERS else None
        read = leaf(
            "input", dtype if dtype in FORMATS else kind, axes, name=name, maskable=maskable
        )
        return read if dtype == given else apply("round_to", read, dtype=dtype, rounds=True)

    def _flows(self, cotangents: Mapping[str, Described]) -> dict[str, Tensor]:
        """Each output's gradient. A kernel may start from the output, so it shares its range."""
        op, flows = self.definition.operator, {}
        for output, node in zip(op.outputs, self.outputs, strict=True):
            if node is not None and (name := op.cotangents.get(output.name)) in cotangents:
                flow = self._input(str(name), cotangents[str(name)])
                if geometry.broadcast(flow.node.axes, node.axes) != node.axes:
                    raise NotStretchable
                shared = marks.OUT_OF_RANGE | marks.UNJUDGED
                flows[output.name] = apply("inherit", flow, Tensor(node), bits=shared)
        return flows

    def _seeds(self, flows: Mapping[str, Tensor]) -> dict[Node, Tensor]:
        seeds: dict[Node, Tensor] = {}
        for output, result in zip(self.definition.operator.outputs, self._returned, strict=True):
            if result is not None and (flow := flows.get(output.name)) is not None:
                seeds[result.node] = seeds[result.node] + flow if result.node in seeds else flow
        return seeds

    def _reversed(self, seeds: dict[Node, Tensor]) -> dict[str, Tensor]:
        names = [name for name in self.definition.operator.differentiable if name in self.inputs]
        pulled = pull_back_several(seeds, tuple(self._arguments[name] for name in names))
        return dict(zip(names, pulled, strict=True))

    def _differentiated(self, flows: Mapping[str, Tensor]) -> dict[str, Tensor]:
        op, function = self.definition.operator, self.definition.written_gradient
        if function is None:
            return self._reversed(self._seeds(flows))
        offered = dict(zip((output.name for output in op.outputs), self._returned, strict=True))
        for output, name in op.cotangents.items():
            result = offered[output]
            zeros = None if result is None else spread(tensor(0.0), result.node.axes)
            offered[name] = flows.get(output, zeros)
        self.builder.written = self.builder.differentiating = True
        returned = call_by_name(function, {**self._arguments, **offered})
        self.builder.written = False
        given = zip(op.differentiable, _several(returned, len(op.differentiable)), strict=True)
        return {k: _fitted(k, g, self._arguments[k]) for k, g in given if k in self.inputs}

    def _stored(self, result: Tensor, dtype: str) -> Node:
        """A result as the kernel hands it over: rounded to its dtype, if no step has done that."""
        if dtype not in FORMATS:
            return result.node
        dtype = narrowed(dtype, self.definition.precision)
        precision = precision_for(self.builder.format.name, self.definition.precision)
        own = precision.of(result.node.dtype)
        rounds = result.node.dtype == INTEGER or own.storage.bits > FORMATS[dtype].bits
        if rounds or dtype == "float16":
            return apply("round_to", result, dtype=dtype, rounds=rounds).node
        return result.node

    @contextmanager
    def blaming(self, what: str) -> Iterator[None]:
        """Build or evaluate the graph, and turn a failure into an error of the formula's author."""
        op, file = self.definition.operator, self.definition.file
        token = BUILDER.set(self.builder)
        try:
            yield
            if (
                unknown := {*self.builder.citations, *self.builder.tolerated}
                - op.all_clauses.keys()
            ):
                raise ValueError(f"it cites {min(unknown)!r}, which is not a declared clause")
        except (NotStretchable, NotPlanted):
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {f.lineno}" for f in frames if Path(f.filename) == Path(file)]
            call = [f"{name} of shape {list(shape)}" for name, shape in self._shapes.items()]
            call += [f"{name}={value}" for name, value in self._attributes.items()]
            raise SpecError(
                f"{file}{lines[-1] if lines else ''}: the {what} of {op.name} fails on "
                f"{', '.join(call)}: {type(error).__name__}: {error}"
            ) from error
        finally:
            BUILDER.reset(token)


def _several(returned: Any, count: int) -> Sequence[Tensor | None]:
    items = returned if isinstance(returned, tuple) else (returned,)
    if len(items) != count:
        raise ValueError(f"it returns {len(items)} results, but {count} are declared")
    if all(item is None for item in items) or not all(isinstance(i, Tensor | None) for i in items):
        raise TypeError(f"it must return tensors, but returns {returned!r}")
    return items


def _fitted(name: str, gradient: Tensor | None, input: Tensor) -> Tensor:
    if gradient is None:
        raise TypeError(f"it returns None for {name}")
    if geometry.broadcast(gradient.node.axes, input.node.axes) != gradient.node.axes:
        raise ValueError(f"it has shape {gradient.shape}, but {name} has shape {input.shape}")
    return summed_to(gradient, input.node.axes)
