"""What the tracer answers: the outlines of a file's references, and their traces."""

import gc
import traceback
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import FunctionType

import torch

from ..model import watchdog
from ..model.errors import UsageError
from . import agreement, reference
from .client import FILES_KEPT, Question, SpecFile
from .learning import Learner
from .outline import Outline
from .program import CONSTANT, Call, InvalidSizesError, Program, UntraceableError
from .reference import Reference, described

# A trace is checked against the reference if no tensor has more elements than this. A larger one
# is checked up to the second limit if no smaller trace has had the same operators.
_ALWAYS_CHECKED = 1 << 13
_CHECKED_IF_NEW = 1 << 22

# One call of a reference, or the import of its file, may take this long.
_MOST_SECONDS = 60.0


@dataclass
class Traced:
    """A reference with its outline, and which of its traces have been checked against it."""

    reference: Reference
    outline: Outline
    checked: set[tuple[str, ...]] = field(default_factory=set)
    checked_calls: set[Call] = field(default_factory=set)

    def trace(self, call: Call) -> Program:
        construction, shapes = self.outline.construction, {k: t.shape for k, t in call.tensors}
        numbers = construction.numbers_for(shapes) if construction else ()
        program = self.reference.traced(numbers, call)
        if not all(result.size for result in program.results):
            raise InvalidSizesError("its result is empty")
        constants = (step for step in program.steps.values() if step.operator == CONSTANT)
        if any(step.arguments["values"] is None for step in constants):
            raise InvalidSizesError("it holds a constant that is too large to make")
        limit = _ALWAYS_CHECKED if program.operators in self.checked else _CHECKED_IF_NEW
        if program.largest <= limit and call.in_dtype("float32") not in self.checked_calls:
            spans = {argument.name: argument.span for argument in self.outline.tensors}
            agreement.check_values(self.reference, numbers, call, spans, program)
            self.checked.add(program.operators)
            self.checked_calls.add(call.in_dtype("float32"))
        return program


class Service:
    def __init__(self) -> None:
        torch.set_num_threads(1)
        _leave_out_compiler()
        torch.empty(1, device="meta") + 1  # Its slow imports overlap with the asker's own start.
        self.learnt = lru_cache(maxsize=FILES_KEPT)(_learn)

    def answer(self, spec: SpecFile, question: Question) -> object:
        """The outlines if there is no question, and otherwise a trace. An error is returned."""
        try:
            with watchdog.guarding([spec.path], _MOST_SECONDS):
                return self._answer(spec, question)
        except UsageError as error:
            return error

    def _answer(self, spec: SpecFile, question: Question) -> object:
        try:
            if question is None:
                return [traced.outline for traced in self.learnt(spec).values()]
            return self.learnt(spec)[question[0]].trace(question[1])
        except UntraceableError as error:
            return UsageError(f"Cannot use {spec.label} as a reference: {error}.")
        except (UsageError, InvalidSizesError) as error:
            return error
        except Exception:
            return RuntimeError(traceback.format_exc())


def _leave_out_compiler() -> None:
    """Meta kernels import PyTorch's compiler, which takes seconds, only to hide from it.

    Each looks first for its hidden form in an attribute, and here it needs no hiding.
    """
    wrapper = torch._disable_dynamo(_learn).__code__
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__code__ is wrapper:
            for cell in each.__closure__ or ():
                if type(inner := cell.cell_contents) is FunctionType:
                    vars(inner)["__dynamo_disable"] = inner


def _learn(spec: SpecFile) -> dict[str, Traced]:
    try:
        references = reference.load(Path(spec.path))
    except (UsageError, UntraceableError) as error:
        raise UntraceableError(str(error)) from error
    except (Exception, SystemExit) as error:
        raise UntraceableError(described(error)) from error
    if not references:
        raise UntraceableError(
            "it has no function NAME beside a function NAME_inputs, and no Model beside get_inputs"
        )
    try:
        return {each.name: Traced(each, Learner(each, spec.sizes).outline()) for each in references}
    except InvalidSizesError as error:
        raise UntraceableError(f"it fails on its own example, at {error}") from error
    except UsageError as error:
        raise UntraceableError(str(error)) from error
