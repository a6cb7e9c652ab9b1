"""An operator and its formula, made from an outline. Each new call asks the tracer for a trace."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial
from random import Random
from typing import Any

import numpy as np

from ...reference import Tensor
from ...reference.definition import Definition
from ...spec import (
    Between,
    Choice,
    Clause,
    Dimension,
    Flag,
    Input,
    Operator,
    Output,
    Refusal,
    Size,
    amend,
)
from ...spec.attributes import Attribute
from ...spec.dtypes import FORMATS, INTEGERS, STORAGE
from ...spec.ops.rulings import CANCELLATION, EVERY_OUTPUT
from ...spec.signature import draw_index
from ...spec.validation import infer
from ..model.case import Array, Case, cast
from ..model.errors import UsageError
from . import client
from .client import SpecFile
from .integers import span_in
from .lowering import replayed
from .outline import Argument, Outline, Span
from .program import Call, InvalidSizesError, Program, TensorType

_REFUSED = Refusal(
    "reference", None, "A call that the reference refuses is unspecified.", "{reason}"
)
# A reference promises nothing of inputs on which it is not finite, and PyTorch's own kernels differ
# on them. But it does promise every one of its results.
_CLAUSES = (
    _REFUSED,
    CANCELLATION,
    amend("nan", level="convention"),
    amend("infinity", level="convention"),
    EVERY_OUTPUT,
)
_MASKED = Clause(
    "masked",
    "core",
    "An element of -inf is masked, and adds nothing to its row.",
    checks=("values",),
)
# One in this many indices is the marker that the example uses for "none", such as -100.
_MARKER_RARITY = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class TracedOperator(Operator):
    outline: Outline


@dataclass(eq=False, kw_only=True)
class TracedDefinition(Definition):
    """`largest` gives, for a call's shapes and scalars, the elements of its largest tensor."""

    outline: Outline
    path: str
    largest: Callable[[Mapping[str, Any]], int]

    @property
    def file(self) -> str:
        return self.path

    @property
    def shapes(self) -> tuple[Mapping[str, int], ...]:
        return self.outline.shapes

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"{self.outline.name}: {note}." for note in self.outline.notes)

    @property
    def gaps(self) -> tuple[str, ...]:
        return self.outline.gaps

    def examples(self, dtype: str) -> Iterator[Case]:
        """The user's own examples in a dtype, with random gradients for their outputs."""
        op, rng = self.operator, np.random.default_rng(0)
        for sample in self.outline.examples:
            if sample.values is None:
                continue
            types = sample.call.in_dtype(dtype).tensors
            tensors = {k: Array.dense(cast(sample.values[k], type.dtype)) for k, type in types}
            attributes = {k: v for k, v in sample.call.scalars if k in op.defaults}
            shapes = infer(op, {k: type.shape for k, type in types}, attributes).outputs
            for output, shape, own in zip(
                op.outputs, shapes, self.outline.outputs[dtype], strict=True
            ):
                if output.name in op.cotangents:
                    values = rng.standard_normal(tuple(map(int, shape or ())))
                    tensors[op.cotangents[output.name]] = Array.dense(cast(values, own))
            names = tuple(op.cotangents.values())
            yield Case(dtype, tensors, attributes, scenario="example", cotangent_names=names)


def defined(spec: SpecFile, outline: Outline) -> TracedDefinition:
    traces = _Traces(spec, outline)
    operator = TracedOperator(
        outline.name,
        inputs=[_input(traces, argument) for argument in outline.tensors],
        outputs=list(_outputs(traces)),
        attributes=[_attribute(outline, name) for name in outline.scalars],
        sizes=list(_dimensions(outline)),
        summary=f"What the PyTorch reference in {spec.label} computes.",
        clauses=[*_CLAUSES, *[_MASKED] * any(each.maskable for each in outline.tensors)],
        without=["empty", "zero_d", *["no_alias"] * outline.returns_view],
        traced=True,
        outline=outline,
    )
    formula = traces.taking_arguments(traces.formula)
    return TracedDefinition(
        operator, formula, outline=outline, path=spec.path, largest=traces.largest
    )


def named(function: Callable[..., Any], names: Sequence[str], title: str = "rule") -> Any:
    """A function of keywords, with a signature that lists them."""

    def call(**arguments: Any) -> Any:
        return function(**arguments)

    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    vars(call)["__signature__"], call.__name__ = inspect.Signature(parameters), title
    return call


class _Traces:
    """Its public methods take an operator's arguments by name."""

    def __init__(self, spec: SpecFile, outline: Outline) -> None:
        self.spec, self.outline = spec, outline
        self._asked = lru_cache(maxsize=4096)(self._ask)
        self._usual = outline.examples[0].call.dtype

    def taking_arguments(self, method: Callable[..., Any], *more: str) -> Any:
        """The method, with the signature by which a declaration's functions get their arguments."""
        names = [*(each.name for each in self.outline.tensors), *self.outline.scalars, *more]
        return named(method, names, self.outline.name)

    def shape_of(self, position: int, /, **arguments: Any) -> tuple[int, ...]:
        return self._program(arguments).results[position].shape

    def largest(self, arguments: Mapping[str, Any]) -> int:
        return self._program(arguments).largest

    def span_of(self, argument: Argument, arguments: Mapping[str, Any]) -> Span:
        return span_in(self._program(arguments), argument.name, argument.span)

    def limit_of(self, argument: Argument, /, **arguments: Any) -> int:
        return int(self.span_of(argument, arguments).high)

    def indices(
        self, argument: Argument, /, random: Random, shape: Any, **arguments: Any
    ) -> list[int]:
        span = self.span_of(argument, arguments)
        return [
            draw_index(random, int(span.high) + 1)
            if random.randrange(_MARKER_RARITY) or not span.markers
            else random.choice(span.markers)
            for _ in range(math.prod(shape))
        ]

    def formula(self, /, **arguments: Any) -> Tensor | tuple[Tensor, ...]:
        tensors = {k: each for k, each in arguments.items() if isinstance(each, Tensor)}
        dtypes = {k: each.node.dtype for k, each in tensors.items() if each.node.dtype in FORMATS}
        shapes = {name: each.shape for name, each in tensors.items()}
        outputs = replayed(self._program(arguments | shapes, dtypes), tensors)
        return outputs if len(outputs) > 1 else outputs[0]

    def _program(self, arguments: Mapping[str, Any], dtypes: Mapping[str, Any] = {}) -> Program:
        tensors = []
        for argument in self.outline.tensors:
            if (shape := arguments[argument.name]) is not None:
                if any(isinstance(size, str) for size in shape):
                    raise TypeError("a traced operator's shapes are concrete")
                dtype = dtypes.get(argument.name) or argument.dtypes[0] or self._usual
                tensors.append((argument.name, TensorType(tuple(map(int, shape)), dtype)))
        scalars = tuple((name, arguments[name]) for name in self.outline.scalars)
        answer = self._asked(Call(tuple(tensors), scalars))
        if isinstance(answer, str):
            raise _REFUSED(reason=answer)
        return answer

    def _ask(self, call: Call) -> Program | str:
        if not all(type.size for _, type in call.tensors):
            return "A tensor is empty."
        try:
            program: Program = client.ask(self.spec, (self.outline.name, call))
        except InvalidSizesError as error:
            return str(error)
        return program


def _input(traces: _Traces, argument: Argument) -> Input:
    span, usual = argument.span, argument.dtypes[0]
    if unknown := {*argument.dtypes} - {None, *STORAGE, *INTEGERS}:
        raise UsageError(
            f"Cannot use {traces.spec.label} as a reference: its argument {argument.name} has "
            f"dtype {unknown.pop()}. Use one of {', '.join([*STORAGE, *INTEGERS])}."
        )
    limits: dict[str, Any] = {}
    if span.markers:
        draw = partial(traces.indices, argument)
        limits["indices"] = traces.taking_arguments(draw, "random", "shape")
    elif usual in INTEGERS and usual != "bool":
        high = traces.taking_arguments(partial(traces.limit_of, argument))
        limits["values"] = Between(int(span.low), high)
    elif usual != "bool" and span != Span():
        limits["values"] = Between(span.low, span.high)
    return Input(
        argument.name,
        " | ".join(" ".join(map(str, pattern)) for pattern in argument.patterns),
        optional=argument.optional,
        differentiable=argument.differentiable,
        maskable=argument.maskable,
        dtype=argument.dtypes if len(argument.dtypes) > 1 else usual,
        **limits,
    )


def _outputs(traces: _Traces) -> Iterator[Output]:
    outline = traces.outline
    taken = {*(each.name for each in outline.tensors), *outline.scalars}
    follower = next(each.name for each in outline.tensors if None in each.dtypes)
    for at, own in enumerate(zip(*outline.outputs.values(), strict=True)):
        name = f"out{at or ''}"
        while name in taken:
            name += "_"
        dtype: Any = None
        if own != tuple(outline.outputs):
            by_call = dict(zip(outline.outputs, own, strict=True))
            dtype = own[0] if len(set(own)) == 1 else _function_of(follower, by_call.get)
        shape = traces.taking_arguments(partial(traces.shape_of, at))
        yield Output(name, shape, dtype=dtype, differentiable=at in outline.differentiable)


def _dimensions(outline: Outline) -> Iterator[Dimension]:
    for name, sizes in sorted(outline.sizes.items(), key=lambda item: item[0] in outline.multiples):
        if name in outline.multiples:
            yield Dimension(name, multiple_of=outline.multiples[name], at_least=1)
        else:
            yield Dimension(name, among=sizes)
    for name, (of, ratio) in outline.ratios.items():
        yield Dimension(name, equals=_function_of(of, partial(_multiple, ratio)))


def _multiple(ratio: Fraction, size: int) -> int:
    return int(size * ratio)


def _function_of(name: str, function: Callable[[Any], Any]) -> Callable[..., Any]:
    found: Callable[..., Any] = named(lambda **given: function(given[name]), [name])
    return found


def _attribute(outline: Outline, name: str) -> Attribute:
    values = outline.scalars[name]
    if name in outline.counts:
        return Size(name, values[0], of=outline.counts[name])
    if len(values) == 2 and all(type(each) is bool for each in values):
        return Flag(name, values[0])
    return Choice(name, values[0], values)
