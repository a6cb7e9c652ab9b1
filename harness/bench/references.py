"""Timing candidates beside a PyTorch reference, on its examples. A wrong one gets no time."""

import contextlib
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

import torch

from ...reports.benchmark import Benchmark, Measurement, Result, TimedRow
from ...reports.results import Implementation
from ..model import machine
from ..model.errors import UsageError
from ..model.sources import Source
from ..pytorch.calls import dtype_name
from ..pytorch.choices import Choices, Errand
from ..pytorch.judging.examiner import Examiner, Knowledge
from ..pytorch.judging.examples import evaluated, given, judge_example
from ..pytorch.judging.study import Study, UnusableReferenceError
from ..pytorch.judging.tally import Stop, Tally
from ..pytorch.kernels.claims import Claims
from ..pytorch.kernels.plugins import Brief
from ..pytorch.kernels.worker import Elsewhere
from ..pytorch.memory import is_out_of_memory, within_free_memory
from ..pytorch.specs import reading
from ..pytorch.specs.spec import Spec, on_device
from ..run import references, runner
from . import session

REFERENCE = "reference"
_NOTE_LENGTH = 200
_NO_MEMORY = "there is too little memory to check it"


def run(
    arguments: Sequence[str],
    options: runner.Options,
    errand: Errand,
    threads: int,
    progress: runner.Progress,
) -> Benchmark:
    """Each rival has a fresh worker, and only one runs at a time."""
    if len(options.references) > 1 or options.specs or options.references[0].is_dir():
        raise UsageError("bench takes one PyTorch reference at a time. Give one file as --spec.")
    started, (path,) = datetime.now(UTC), options.references
    sources = [each.source for each in references.entries([path], arguments)]
    sources = [replace(x, name=f"{x.name}.py") if x.name == REFERENCE else x for x in sources]
    os.environ.update(session.environment(threads))
    try:
        specs = reading.read(path.resolve(), False, errand.workloads)
    except MemoryError:
        raise UsageError(f"The examples of {path} do not fit in this machine's memory.") from None
    choices = replace(errand.choices, checks=("values", "shapes", "memory"), fail_fast=True)
    tables = [_Table(x, choices) for x in specs if x.reference.name in errand.ops or not errand.ops]
    rivals = [Source(REFERENCE, str(path.resolve())), *sources]
    complete = True
    try:
        for at, source in enumerate(rivals):
            progress(at + 1, len(rivals), source.name)
            for table in tables:
                brief = table.spec.brief
                itself = partial(reading.program_of, path.resolve(), brief.name)
                table.add(source, brief if at else replace(brief, reference=itself))
    except KeyboardInterrupt:
        complete = False
    return Benchmark(
        started=started.isoformat(timespec="seconds"),
        complete=complete,
        threads=threads,
        versions=machine.versions() | {"torch": str(torch.__version__)},
        hardware=machine.hardware(),
        bandwidth={},
        implementations=[tables[0].implementation(each) for each in rivals],
        rows=[row for table in tables for row in table.rows()],
        baseline=REFERENCE,
        notes=[note for table in tables for note in table.spec.reference.notes],
    )


@dataclass
class _Table:
    """One reference's measurements, by example and dtype."""

    spec: Spec
    choices: Choices
    claims: dict[str, Claims] = field(default_factory=dict)

    def __post_init__(self) -> None:
        usual = "cuda" if self.spec.prefers_gpu and torch.cuda.is_available() else None
        reference = on_device(self.spec.reference, self.choices.device or usual)
        self.study, self.device = (
            Study(reference, "varied", remembers=True),
            reference.examples[0].device,
        )
        self.measured: dict[tuple[int, torch.dtype], list[Measurement]] = {
            (at, dtype): []
            for at, example in enumerate(reference.examples)
            for dtype in [getattr(torch, name) for name in self.choices.dtypes] or [example.dtype]
        }

    def add(self, source: Source, brief: Brief) -> None:
        brief, reason = replace(brief, precision=self.choices.precision), ""
        with contextlib.ExitStack() as stack:
            try:
                kernel = Elsewhere(source, brief, self.choices.timeout, str(self.device))
                stack.callback(kernel.close)
                self.claims[source.name] = kernel.claims
                reason = self._obstacle(kernel.claims)
            except UsageError as error:
                reason = str(error)
            for (at, dtype), row in self.measured.items():
                own = (
                    _untimed("not_run", reason) if reason else self._measurement(kernel, at, dtype)
                )
                row.append(replace(own, impl=source.name))

    def _obstacle(self, claims: Claims) -> str:
        if claims.arrays != "torch":
            return "only a plug-in that takes PyTorch's tensors is timed beside a PyTorch reference"
        if claims.device and claims.device.partition(":")[0] != self.device.type:
            return f"it needs --device {claims.device}"
        return ""

    def _measurement(self, kernel: Elsewhere, at: int, dtype: torch.dtype) -> Measurement:
        knowledge = Knowledge(kernel.claims.domain.precision, torch.get_num_threads())
        examiner = Examiner(
            self.study, at, dtype, kernel, self.choices, knowledge, lambda _, x: kernel.call(x)
        )
        try:
            with within_free_memory():
                return _checked_and_timed(examiner)
        except UnusableReferenceError:
            raise
        except (UsageError, RuntimeError, MemoryError) as error:
            if not (isinstance(error, UsageError) or is_out_of_memory(error)):
                raise
            return _untimed("not_run", str(error) or _NO_MEMORY)

    def implementation(self, source: Source) -> Implementation:
        claims = self.claims.get(source.name, Claims())
        return Implementation(
            name=source.name,
            source=source.argument,
            arrays=claims.arrays,
            device=str(self.device),
            simulated=claims.simulated,
            dtypes=list(dict.fromkeys(dtype_name(dtype) for _, dtype in self.measured)),
            versions=dict(claims.versions),
        )

    def rows(self) -> Iterator[TimedRow]:
        reference = self.study.reference
        for (at, dtype), row in self.measured.items():
            example, baseline = reference.examples[at], row[0].seconds if row else None
            sizes = {k: own for k, own in reference.aliases.items() if own not in reference.fixed}
            yield TimedRow(
                op=reference.name,
                direction="forward",
                dtype=dtype_name(dtype),
                size=f"example {at + 1}",
                variant=" ".join(f"{axis}={example.sizes[own]}" for axis, own in sizes.items()),
                shapes={name: list(each.shape) for name, each in example.tensors.items()},
                bytes=None,
                traffic="copy",
                measurements=row[:1]
                + [
                    replace(x, speedup=baseline and x.seconds and baseline / x.seconds)
                    for x in row[1:]
                ],
            )


def _checked_and_timed(examiner: Examiner) -> Measurement:
    """A call with other values comes first, which defeats a cache of results.

    The last of the timed calls is judged too, unless those before it have spoilt its inputs.
    """
    knowledge, op = examiner.knowledge, examiner.study.reference.name
    tally = Tally(examiner.choices, knowledge, True, False, lambda _: False, lambda: False)
    draft, call = given(examiner)
    draft, oracle = replace(draft, repeated=True), evaluated(examiner, call)
    outcome = examiner.called(draft, oracle, tunes=True)
    if not outcome.trouble:
        with contextlib.suppress(Stop):
            judge_example(examiner, tally)
            judged = examiner.judged(draft, oracle, tunes=True, timed=True)
            assert judged
            outcome = judged.outcome
            if not (oracle.written or examiner.candidate.claims.domain.overwrites):
                tally.enter(examiner, judged)
    for witness in tally.witnesses:
        return _untimed("core", f"{op}.{witness.flaw.clause}")
    if knowledge.imprecise:
        needed = sorted(knowledge.precision)
        return _untimed("core", f"{op}.precision, unless it declares PRECISION = {needed}")
    if not outcome.samples:
        return _untimed("not_run", outcome.message or _NO_MEMORY)
    return session.measurement("", outcome.samples, "right")


def _untimed(result: Result, note: str) -> Measurement:
    note = textwrap.shorten(note, _NOTE_LENGTH, placeholder=" …").rstrip(".")
    return Measurement(impl="", result=result, note=note)
