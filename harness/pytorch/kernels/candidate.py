"""One call of the kernel under test, on private copies of its tensors, and all that came of it."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import torch
from torch import Tensor

from ...model.errors import UsageError
from ...worker.torch_compile import limit_name
from ..calls import Call, Program, Tensors
from ..cases.repetition import Independence
from ..memory import (
    MAY_EXHAUST_MEMORY,
    Copies,
    bits,
    identical,
    is_out_of_memory,
    overlap,
    within_free_memory,
)
from ..oracle.oracle import Key, distance
from ..running import BackwardError, Ran, run
from . import autotuning
from .claims import Claims
from .origins import Origins, noting_launches
from .timing import timed

# Cases differ in sizes and strides far more than a model's calls, for which 8 is the default.
_RECOMPILATIONS = 256
_COMPARED_AT_ONCE = 1 << 22
_OURS = str(Path(__file__).parents[2])

Trouble = Literal[
    "raised",
    "refused",  # It raised NotImplementedError.
    "unusable",  # An autotuner would pass over this configuration.
    "no_derivative",
    "out_of_memory",
    "device_fault",
    "crash",
    "timeout",
]


@dataclass(frozen=True)
class Repetition:
    """So many copies of a call along an axis. Each should give the `expected` results."""

    along: Independence
    times: int
    expected: Mapping[Key, Tensor]


@dataclass(frozen=True)
class Order:
    """`blanks` are poisoned buffers for results. `configuration` and `repeated` are as in a draft.

    With `tunes`, autotuners choose as they would. With `traced`, the origin of results is noted.
    A `timed` call is made many times over.
    """

    call: Call
    blanks: Tensors = field(default_factory=dict)
    configuration: int | None = None
    repeated: bool = False
    tunes: bool = False
    traced: bool = False
    timed: bool = False
    repetition: Repetition | None = None


@dataclass(frozen=True)
class Outcome:
    """Either it `ran`, or there was `trouble`, which `message` and `log` describe.

    `changed` has the new values of the tensors that it wrote, and `overrun` those that it wrote
    around. `aliased` pairs a result with an input that shares its memory. `overwrote` names an
    earlier result that this call changed. `idle` are Triton kernels that have not yet launched.
    A timed call has `samples` of its seconds.
    """

    ran: Ran | None = None
    trouble: Trouble | None = None
    message: str = ""
    log: str = ""
    in_backward: bool = False
    changed: Tensors = field(default_factory=dict)
    overrun: tuple[str, ...] = ()
    aliased: tuple[tuple[str, str], ...] = ()
    overwrote: str = ""
    tuning: autotuning.Tuning = field(default_factory=autotuning.Tuning)
    only_pytorch: bool = False
    idle: tuple[str, ...] = ()
    takes_weights: bool = True
    seconds: float = 0.0
    samples: tuple[float, ...] = ()


class Candidate(Protocol):
    """A kernel, wherever it runs."""

    claims: Claims

    def call(self, order: Order) -> Outcome: ...

    def conformed(self, tensors: Tensors) -> Tensors:
        """Those that its VALUES change."""


class Hang(BaseException):
    """Raised in a kernel that has run too long. It is no Exception, lest the kernel catch it."""


@dataclass
class Here:
    """A kernel in this process. `members` are those of its file, if it is a plug-in."""

    program: Program
    claims: Claims
    values: Mapping[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    members: Mapping[str, Any] = field(default_factory=dict)
    _launched: set[object] = field(default_factory=set)

    def conformed(self, tensors: Tensors) -> Tensors:
        own = {name: each for name, each in tensors.items() if name in self.values}
        try:
            return {name: self.values[name](x).to(x).reshape(x.shape) for name, x in own.items()}
        except Exception as error:
            raise UsageError(
                f"A function in VALUES must give a tensor of the shape that it gets: {error!r:.200}"
            ) from error

    def call(self, order: Order) -> Outcome:
        started, tuning = time.perf_counter(), autotuning.Tuning()
        try:
            with ExitStack() as stack:
                if order.repetition or order.call.elements > MAY_EXHAUST_MEMORY:
                    stack.enter_context(within_free_memory())
                stack.enter_context(_recompiling())
                tuning = stack.enter_context(
                    autotuning.configured(order.configuration, order.tunes)
                )
                defined = stack.enter_context(noting_launches(self.members, self._launched))
                outcome = self._repeated(order) if order.repetition else self._once(order)
            outcome = replace(outcome, idle=tuple(k for k in defined if k not in self._launched))
        except (Exception, SystemExit) as error:
            outcome = _troubled(error, order.call.device)
        return replace(
            outcome,
            tuning=tuning,
            takes_weights=getattr(self.program, "takes_weights", True),
            seconds=time.perf_counter() - started,
        )

    def _run(self, call: Call, program: Program | None = None) -> Ran:
        ran = run(program or self.program, call)
        if call.device.type != "cpu":
            torch.accelerator.synchronize(call.device)
        return ran

    def _once(self, order: Order) -> Outcome:
        sent = {f"{name}_grad": each for name, each in order.call.cotangents.items()}
        copies = Copies({**order.call.tensors, **order.blanks, **sent})
        call = replace(
            order.call,
            tensors={name: each for name, each in copies.tensors.items() if name not in sent},
            cotangents={name: copies.tensors[f"{name}_grad"] for name in order.call.cotangents},
        )
        earlier: dict[str, tuple[Tensor, Tensor]] = {}
        if order.repeated:
            copies.scramble()
            first = self._run(call).results.items()
            earlier = {k: (x, x.clone()) for k, x in first if not _sharing(x, copies.tensors)}
            copies.refill()
        origins = Origins(copies.tensors.values()) if order.traced else None
        samples: list[float] = []
        with origins or ExitStack():
            ran = self._run(call, timed(self.program, samples) if order.timed else None)
        if origins:
            origins.check(ran.results.values(), are_results=True)
            origins.check(copies.tensors.values())
        inputs = {name: each for name, each in call.tensors.items() if name not in order.blanks}
        aliased = [(k, of) for k, x in ran.results.items() if (of := _sharing(x, inputs))]
        results, gradients = (
            {k: x.clone() if _sharing(x, copies.tensors) else x for k, x in each.items()}
            for each in (ran.results, ran.gradients)
        )
        changed, overrun = copies.damage()
        return Outcome(
            replace(ran, results=results, gradients=gradients),
            changed={name: each for name, each in changed.items() if name not in order.blanks},
            overrun=tuple(overrun),
            aliased=tuple(aliased),
            overwrote=next((name for name, pair in earlier.items() if not identical(*pair)), ""),
            # Triton's interpreter hands its results back through PyTorch's own copies.
            only_pytorch=origins is not None and not (origins.is_foreign or self._launched),
            samples=tuple(samples),
        )

    def _repeated(self, order: Order) -> Outcome:
        """Of each result, only the copy that is furthest from what is expected."""
        assert order.repetition
        along, times, expected = vars(order.repetition).values()
        along = replace(along, inputs={**along.results, **along.inputs})
        shared = {k: x for k, x in order.call.tensors.items() if k not in along.inputs}
        call = order.call.with_tensors({**Copies(shared).tensors, **order.blanks})
        ran = self._run(along.repeated(call, times))
        results, gradients = (
            {
                name: _furthest(each, expected[name, is_gradient], along.inputs[name], times)
                for name, each in found.items()
                if (name, is_gradient) in expected
            }
            for found, is_gradient in ((ran.results, False), (ran.gradients, True))
        )
        return Outcome(replace(ran, results=results, gradients=gradients))


def _sharing(result: Tensor, tensors: Tensors) -> str:
    return next((name for name, each in tensors.items() if overlap(result, each)), "")


def _furthest(result: Tensor, expected: Tensor, axis: int, times: int) -> Tensor:
    shape = [size * (times if at == axis else 1) for at, size in enumerate(expected.shape)]
    if list(result.shape) != shape:
        return result.new_empty(()).expand(result.shape)
    copies = result.unflatten(axis, (times, -1)).movedim(axis, 0)
    found, most = copies[0], float(distance(copies[0], expected).max())
    for some in copies.split(max(_COMPARED_AT_ONCE // expected.numel(), 1)):
        if not torch.equal(bits(some), bits(copies[:1]).expand_as(bits(some))):
            gap, at = distance(some, expected.expand_as(some)).flatten(1).amax(1).max(0)
            found, most = (some[at], float(gap)) if gap > most else (found, most)
        if most == torch.inf:
            break
    return found.clone()


@contextmanager
def _recompiling() -> Iterator[None]:
    """At its limit of recompilations, torch.compile would run the function uncompiled."""
    config = sys.modules.get("torch._dynamo.config")
    if config is None:
        yield
        return
    name = limit_name(config)
    with config.patch(name, max(getattr(config, name), _RECOMPILATIONS)):
        yield


def _troubled(error: BaseException, device: torch.device) -> Outcome:
    in_backward = isinstance(error, BackwardError)
    cause = (error.__cause__ or error) if in_backward else error
    trouble: Trouble = "raised"
    if _is_lost(device):
        trouble = "device_fault"
    elif is_out_of_memory(cause):
        trouble = "out_of_memory"
    elif type(cause).__name__ in autotuning.UNUSABLE:
        trouble = "unusable"
    elif isinstance(error, BackwardError) and error.is_undefined:
        trouble = "no_derivative"
    elif isinstance(cause, NotImplementedError):
        trouble = "refused"
    frames = traceback.extract_tb(cause.__traceback__)
    theirs = [each for each in frames if not each.filename.startswith(_OURS)]
    return Outcome(
        trouble=trouble,
        message=f"{type(cause).__name__}: {cause}",
        log="".join(traceback.format_list(theirs[-3:])),
        in_backward=in_backward,
    )


def _is_lost(device: torch.device) -> bool:
    """Whether a fault has left the device unusable."""
    try:
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
    except RuntimeError:
        return True
    return False
