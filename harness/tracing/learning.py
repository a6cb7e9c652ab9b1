"""From a reference and its examples to the outline of an operator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle
from torch.utils._pytree import tree_leaves

from ...spec.dtypes import FORMATS
from ..model.errors import UsageError
from . import agreement, running, scalars
from .constructor import Construction
from .dimensions import changed
from .forms import SCALAR, Form
from .masks import masked_arguments
from .modes import MOST_ALLOCATED
from .naming import Naming
from .outline import Argument, Outline, Sample, SizeMode, Span
from .program import Call, InvalidSizesError, Program
from .reference import ModuleReference, Reference
from .weights import seeded_tensors, summaries

# With the examples' own sizes, no tensor may have more elements than this.
_MOST_GIVEN = 1 << 26


class Learner:
    def __init__(self, reference: Reference, mode: SizeMode) -> None:
        self.reference, self.mode = reference, mode
        by_form: dict[object, list[Any]] = {}
        for example in reference.examples:
            ranks = tuple((name, tensor.ndim) for name, tensor in example.tensors.items())
            by_form.setdefault(ranks, []).append(example)
        self.forms = [Form(reference, examples, mode) for examples in by_form.values()]
        self.first = self.forms[0]
        self.program = self.first.program(self.first.base)
        weights = reference.weights(reference.numbers)
        self.unused = {name for name in weights if name not in self.program.inputs}
        self.naming = Naming(self.forms, self.unused)
        self.names = self.naming.slots
        self.gaps: list[str] = []
        self.spans: dict[str, Span] = {}
        self.differentiable: set[str] = set()
        self.maskable: set[str] = set()
        for form in self.forms:
            self._learn_values(form)

    def outline(self) -> Outline:
        samples = tuple(self._samples())
        plain, fixed = self._scalars()
        counts = {k: name for (k, at), name in self.names[0].items() if k and at == SCALAR}
        axes = [(slot, name) for names in self.names[::-1] for slot, name in names.items()]
        return Outline(
            name=self.reference.name,
            tensors=tuple(self._arguments(samples)),
            scalars=plain,
            counts=counts,
            fixed=fixed,
            sizes=self.naming.sizes,
            ratios=self.naming.ratios,
            multiples=self.naming.multiples,
            aliases={f"{k}_{at}": name for (k, at), name in axes if k and at != SCALAR},
            outputs=self._output_dtypes(),
            differentiable=agreement.live_outputs(self.program, self.differentiable),
            examples=samples,
            shapes=() if samples[0].values or self.mode == "given" else tuple(self._long_shapes()),
            operators=frozenset(self.program.operators),
            strided=self._takes_strides(),
            returns_view=self.program.returns_view,
            construction=self._construction(),
            notes=tuple(self._size_notes()),
            gaps=(*self._size_gaps(samples), *dict.fromkeys(self.gaps)),
        )

    def _learn_values(self, form: Form) -> None:
        numbers, call = form.numbers(form.base), self._used(form.call(form.base))
        program = self.reference.traced(numbers, call)
        spans = running.finite_domains(self.reference, numbers, call, program, form.spans)
        self.spans = spans | self.spans
        agreement.check_values(self.reference, numbers, call, spans, program)
        unlimited = [name for name in masked_arguments(program) if spans[name] == Span()]
        self.maskable |= {
            name
            for name in unlimited
            if running.ignores_masked(self.reference, numbers, call, program, spans, name)
        }
        wrt, doubt = agreement.check_gradients(self.reference, numbers, call, spans)
        self.differentiable |= set(wrt)
        self.gaps += [f"gradients are not judged, since {doubt}"] if doubt else []

    def _used(self, call: Call) -> Call:
        return replace(call, tensors=tuple(t for t in call.tensors if t[0] not in self.unused))

    def _samples(self) -> Iterator[Sample]:
        for form in self.forms:
            for example in form.examples:
                tensors = {**example.tensors, **self.reference.weights(self.reference.numbers)}
                call = self._used(form.call_of(example))
                try:
                    largest = self.reference.traced(self.reference.numbers, call).largest
                except InvalidSizesError:
                    if example is not form.example or self.mode == "given":
                        raise
                    largest = _MOST_GIVEN  # It loops too long, or the form would have raised.
                if self.mode == "given" and largest > _MOST_GIVEN:
                    raise UsageError(
                        f"its example has a tensor of {largest:,} elements, and at most "
                        f"{_MOST_GIVEN:,} can be judged. Make it smaller, or let the sizes vary"
                    )
                values = None
                if largest <= MOST_ALLOCATED and not any(t.is_meta for t in tensors.values()):
                    values = {name: _array(tensors[name]) for name, _ in call.tensors}
                plain = tuple(item for item in call.scalars if scalars.is_plain(item[1]))
                yield Sample(replace(call, scalars=plain), values)

    def _arguments(self, samples: Sequence[Sample]) -> Iterator[Argument]:
        calls = [
            self._used(f.call(f.given if self.mode == "given" else f.base)) for f in self.forms
        ]
        order = [*self.reference.parameters, *self.reference.weights(self.reference.numbers)]
        for name in (name for name in order if any(name in dict(c.tensors) for c in calls)):
            patterns: dict[int, tuple[str | int, ...]] = {}
            for call, names in zip(calls, self.names, strict=True):
                if type := dict(call.tensors).get(name):
                    dims = (names.get((name, at), size) for at, size in enumerate(type.shape))
                    patterns.setdefault(len(type.shape), tuple(dims))
            types = [(dict(each.call.tensors).get(name), each.call.dtype) for each in samples]
            dtypes = (None if t.dtype == dtype else t.dtype for t, dtype in types if t)
            yield Argument(
                name,
                tuple(patterns.values()),
                tuple(dict.fromkeys(dtypes)),
                optional=any(type is None for type, _ in types),
                differentiable=name in self.differentiable,
                span=self.spans[name],
                maskable=name in self.maskable,
            )

    def _scalars(self) -> tuple[dict[str, tuple[Any, ...]], dict[str, bytes]]:
        plain, fixed, examples = {}, {}, self.reference.examples
        for name, value in self.first.example.scalars.items():
            if any(name in example.tensors for example in examples):
                continue
            if scalars.is_plain(value):
                values = [example.scalars[name] for example in examples]
                slot = (name, SCALAR)
                if not any(slot in group for group in (*self.first.free, self.first.held)):
                    values += scalars.alternatives(self.first, name)
                elif self.mode != "given" and len(examples) == 1:
                    values = [self.first.base[slot]]
                plain[name] = tuple(dict.fromkeys(values))
            elif any(hasattr(leaf, "is_meta") for leaf in tree_leaves(value)):
                raise UsageError(f"its argument {name} holds tensors. Pass each as an argument")
            else:
                fixed[name] = cloudpickle.dumps(value)
        return plain, fixed

    def _output_dtypes(self) -> dict[str, tuple[str, ...]]:
        found, call = {}, self.first.call(self.first.base)
        for dtype in FORMATS:
            if program := self._attempt(call.in_dtype(dtype)):
                found[dtype] = tuple(result.dtype for result in program.results)
        return found

    def _takes_strides(self) -> bool:
        return bool(self._attempt(self.first.call(self.first.base), transposed=True))

    def _attempt(self, call: Call, transposed: bool = False) -> Program | None:
        try:
            return self.reference.traced(self.first.numbers(self.first.base), call, transposed)
        except InvalidSizesError:
            return None

    def _long_shapes(self) -> Iterator[Mapping[str, int]]:
        form, names = self.first, self.names[0]
        for group in form.free:
            sizes = changed(form.base, group, form.given[group[0]])
            if sizes != form.base and (p := form.attempt(sizes)) and p.largest <= MOST_ALLOCATED:
                yield {
                    names[slot]: size for slot, size in form.axes_at(sizes).items() if slot in names
                }

    def _construction(self) -> Construction | None:
        if not isinstance(reference := self.reference, ModuleReference):
            return None
        form = self.first
        usual = form.numbers(form.given if self.mode == "given" else form.base)
        numbers = (self.naming.numbers.get(at, n) for at, n in enumerate(usual))
        weights = zip(reference.paths, summaries(reference.built(reference.numbers)), strict=True)
        seeded = seeded_tensors(partial(reference.construct, usual))
        return Construction(
            cloudpickle.dumps(reference.constructor),
            tuple(numbers),
            tuple(reference.names),
            dict(weights),
            usual,
            random_constants=not set(seeded) <= set(reference.paths.values()),
        )

    def _size_gaps(self, samples: Sequence[Sample]) -> Iterator[str]:
        if self.mode == "given":
            yield "judged only at the examples' sizes"
            return
        if any(sample.values is None for sample in samples):
            yield "judged at smaller sizes than the example's"
        held = [slot for slot in self.first.held if slot[0] and slot[1] != SCALAR]
        if held := [slot for slot in held if slot not in self.names[0]]:
            listed = ", ".join(f"{name}_{at} = {self.first.base[name, at]}" for name, at in held)
            yield f"judged only at {listed}, which could not be varied"

    def _size_notes(self) -> Iterator[str]:
        if self.mode != "given" and self.first.kept_equal:
            pairs = ", ".join("{}_{} = {}_{}".format(*a, *b) for a, b in self.first.kept_equal)
            yield f"these sizes were kept equal, as they are in every example: {pairs}"


def _array(tensor: Any) -> Any:
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if narrow else tensor).numpy(force=True)
