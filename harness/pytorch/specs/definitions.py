"""A definition of FlashInfer-Bench or SOL-ExecBench as a spec."""

import inspect
import linecache
import math
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
from msgspec import Meta

from ...model.errors import UsageError
from ...model.spec_files import model_name
from ..calls import Call, Program, Sizes, Tensors, axis_name
from ..cases.fitting import LONG
from ..json_files import parsed, record, text_of
from ..kernels.plugins import in_order
from ..kernels.solutions import ENTRY
from ..learning.guard import TooLargeError, guarded, place_of
from ..memory import Copies, free_bytes, is_out_of_memory, within_free_memory
from ..reference import Reference
from . import workloads
from .axes import Axes
from .functions import placing_for, within
from .inputs import Inputs
from .spec import Spec, brief_of
from .workloads import Workload

_CPU = torch.device("cpu")
# A weight with more elements than this would take seconds to draw afresh for each case.
_MOST_REDRAWN = 1 << 24


@dataclass(frozen=True)
class _Definition:
    name: str
    axes: dict[str, Any]
    inputs: Annotated[dict[str, Any], Meta(min_length=1)]
    outputs: Annotated[dict[str, Any], Meta(min_length=1)]
    reference: str
    constraints: list[str] = field(default_factory=list)
    custom_inputs_entrypoint: str | None = None


def read(path: Path, skip_example: bool, files: Sequence[Path]) -> Spec:
    """The first example has sizes of our choosing, and the rest are the workloads in `files`."""
    try:
        definition = record(parsed(text_of(path)), _Definition)
        axes = Axes(vars(definition))
        maker = _Maker(axes, Inputs(axes), *_functions(definition, path))
    except UsageError as error:
        raise _unusable(path, error) from None
    listed = [each for file in files for each in workloads.read(file, definition.name, axes)]
    if files and not listed:
        raise UsageError(f"{files[0]} has no workload for the definition {definition.name!r}.")
    scalars = {k: x for w in listed[:1] for k, x in w.given.items() if isinstance(x, float)}
    try:
        with within_free_memory():
            further = maker.calls([] if skip_example else listed)
            examples = [maker.example(scalars), *further]
    except Exception as error:
        raise MemoryError if is_out_of_memory(error) else _unusable(path, error) from None
    constant = [size for k, own in axes.places.items() if k in axes.constant for size in own]
    reference = Reference(
        model_name(path), maker.program, examples, str(path),
        fixed=frozenset([*constant, *(() if maker.own else _integers(examples[0]))]),
        equal=list(axes.places.values()),
        admits=axes.admits,
        aliases={axis: own[0] for axis, own in axes.places.items() if not axis.isdecimal()},
        draw=maker.draw if maker.own else partial(_large_constants, examples[0], constant),
        synthetic=True,
        notes=list(workloads.notes(listed)),
    )  # fmt: skip
    brief = replace(brief_of(reference), function=ENTRY, by_position=True, results=[*axes.outputs])
    return Spec(reference, brief, prefers_gpu=True)


def _large_constants(example: Call, constant: Sequence[str], *_: object) -> Tensors:
    return {
        name: each.clone()
        for name, each in example.tensors.items()
        if each.numel() > _MOST_REDRAWN
        and all(axis_name(name, at) in constant for at in range(each.ndim))
    }


def _integers(call: Call) -> list[str]:
    return [name for name in call.sizes if name in call.scalars]


def _unusable(path: Path, error: BaseException) -> UsageError:
    cause = str(error).partition("\n")[0].rstrip(".")
    if not isinstance(error, UsageError):
        place = place_of(traceback.extract_tb(error.__traceback__))
        cause = f"{place}: {type(error).__name__}: {cause}"
    return UsageError(f"Cannot use {path} as a definition: {cause}{'.' * (cause[-1:] != '?')}")


def _functions(definition: _Definition, path: Path) -> tuple[Program, Callable[..., Any] | None]:
    """The reference, and the definition's own input function if it has one."""
    source, file = definition.reference, f"{path.name}, reference"
    members: dict[str, Any] = {"__name__": "_definition"}
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    placing, own = placing_for(path), definition.custom_inputs_entrypoint
    try:
        with placing():
            exec(compile(source, file, "exec", dont_inherit=True), members)
    except (Exception, SystemExit) as error:
        raise UsageError(f"reference: {type(error).__name__}: {error}") from None
    for place, name in (("reference", ENTRY), ("custom_inputs_entrypoint", own or ENTRY)):
        if not callable(members.get(name)):
            raise UsageError(f"{place}: the reference defines no function {name!r}")
    try:
        inspect.signature(members[ENTRY]).bind(*definition.inputs)
    except TypeError as error:
        raise UsageError(f"inputs: they do not fit the reference's {ENTRY}: {error}") from None
    run, outputs = members[ENTRY], list(definition.outputs)
    program = within(placing, lambda call: in_order(call.applied(run), outputs))
    return program, members[own] if own else None


@dataclass(frozen=True)
class _Maker:
    """Makes calls, with the definition's `own` input function if it has one."""

    axes: Axes
    inputs: Inputs
    program: Program
    own: Callable[..., Any] | None

    def example(self, scalars: dict[str, Any]) -> Call:
        """At the first sizes that the reference takes. If it takes none, judging it says why."""
        first = None
        for sizes in self.inputs.sizes():
            needed = self._bytes(sizes)
            if needed > free_bytes(_CPU) and not first:
                raise UsageError(
                    f"its smallest inputs take {needed / 1e9:.1f} GB, which is not free"
                )
            with suppress(Exception):
                if self._is_taken(call := self.call(Workload(sizes, scalars))):
                    return call
            first = first or sizes
        assert first is not None
        return self.call(Workload(first, scalars))

    def _bytes(self, sizes: Sizes) -> int:
        inputs = self.axes.inputs.items()
        return sum(math.prod(self.axes.shape(k, sizes)) * x.kind.itemsize for k, x in inputs)

    def _is_taken(self, call: Call) -> bool:
        with suppress(TooLargeError):
            if call.elements <= LONG.elements:
                guarded(self.program, call.with_tensors(Copies(call.tensors).tensors), LONG)
        return True

    def calls(self, listed: Sequence[Workload]) -> list[Call]:
        """The largest is made first, so that the others can share its memory."""
        order = sorted(range(len(listed)), key=lambda at: -self._bytes(listed[at].axes))
        made = {at: self.call(listed[at]) for at in order}
        return [made[at] for at in sorted(made)]

    def call(self, workload: Workload, seed: int = 0) -> Call:
        sizes, given = workload.axes, workload.given
        if self.own:
            scalars = {name: each for name, each in given.items() if not torch.is_tensor(each)}
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(seed)
                given = {**self.own({**sizes, **scalars}, _CPU), **given}
        values = {
            k: given[k] if k in given else self.inputs.made(k, sizes) for k in self.axes.inputs
        }
        for name, operand in self.axes.inputs.items():
            shape = self.axes.shape(name, sizes)
            if operand.shape and list(getattr(values[name], "shape", ())) != shape:
                raise UsageError(
                    f"custom_inputs_entrypoint: its {name} is not of the shape {shape}"
                )
        for rule in self.axes.broken({**sizes, **values}):
            raise UsageError(f"{rule} does not hold for the inputs that were made for it")
        return Call.of(values, tuple(values))

    def draw(self, sizes: Sizes, seed: int) -> Tensors:
        """Raises ValueError if the input function has no call of these sizes."""
        try:
            call = self.call(Workload(self.axes.of_sizes(sizes), {}), seed)
        except UsageError as error:
            raise ValueError(error) from None
        if any(sizes.get(name) != size for name, size in call.sizes.items()):
            raise ValueError("the input function gives other integers at these sizes")
        return call.tensors
