"""A whole run: check what was asked, share the work among judges, and gather the results."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from ...reference.definition import Definition
from ...reports import wording
from ...reports.reasons import Gap, Reason
from ...reports.results import ClauseText, Implementation, Results, Run
from ...spec import SpecError
from ...spec.dtypes import FORMATS
from ..checks.subject import Subject
from ..generate.scenarios import SENTENCES
from ..model import catalog, declared, machine, watchdog
from ..model.errors import UsageError
from ..model.protocol import Description, Load
from ..model.sources import Source
from ..triage import findings
from ..triage.known import Known
from ..worker.client import Worker
from . import authoring
from .judge import Judgement, Plan, judge
from .pool import Interruption, Pool

Progress = Callable[[int, int, str], None]

_PROGRESS_SECONDS = 0.5

# A formula gets as long as a kernel's call does, and at least this.
_LEAST_FORMULA_SECONDS = 5.0

# With fewer operators than this for each process, each dtype is a job of its own.
_OPERATORS_PER_PROCESS = 2

# Each worker's context takes some hundreds of MB of a GPU's memory before any tensor is made.
_WORKERS_PER_DEVICE = 4


@dataclass(frozen=True)
class Options:
    """Empty `ops` and `dtypes` mean all that there are.

    `references` are the PyTorch specs, which `sizes`, `skip_example` and `workloads` are for.
    """

    plan: Plan = field(default_factory=Plan)
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    specs: Sequence[Path] = ()
    strict: bool = False
    jobs: int | None = None
    timeout: float = 30.0
    device: str | None = None
    known: Known = field(default_factory=Known)
    shapes: Sequence[Mapping[str, int]] = ()
    references: Sequence[Path] = ()
    sizes: str = "varied"
    precision: frozenset[str] = frozenset()
    skip_example: bool = False
    workloads: Sequence[Path] = ()

    def load(self, source: Source) -> Load:
        files = tuple(str(Path(file).resolve()) for file in self.specs)
        return Load(source, files, self.device, tuple(self.ops), tuple(self.dtypes), self.precision)

    def guarding(self) -> AbstractContextManager[None]:
        """Within this, a spec file that hangs, exits or raises is a UsageError that names it."""
        files = {str(Path(file).resolve()) for file in self.specs}
        return watchdog.guarding(files, max(self.timeout, _LEAST_FORMULA_SECONDS))


class _Job(NamedTuple):
    """One operator in some dtypes. With no operator, it only loads the plug-in."""

    source: Source
    op: str | None = None
    dtypes: tuple[str, ...] = ()
    description: Description | None = None


class _Step(NamedTuple):
    """News of one operator and dtype: how far it has got, or its judgement."""

    key: tuple[str, str, str]
    news: str | Judgement


@dataclass
class Judge:
    """The state of one judge process: a worker, kept while its plug-in is the one being judged."""

    options: Options
    worker: Worker | None = None
    subjects: dict[str, Subject] = field(default_factory=dict)

    def worker_for(self, source: Source) -> Worker:
        if self.worker is None or self.worker.load.source != source:
            self.close()
            self.worker = Worker(self.options.load(source), self.options.timeout)
        return self.worker

    def subject(self, source: Source, op: str) -> Subject:
        worker = self.worker_for(source)
        if op not in self.subjects:
            self.subjects[op] = Subject(
                catalog.load(self.options.specs)[op], worker, self.options.shapes
            )
        return self.subjects[op]

    def judged(
        self, subject: Subject, dtype: str, plan: Plan, interruption: Interruption | None = None
    ) -> Judgement:
        interruption = interruption or Interruption()
        key, told = (subject.worker.load.source.name, subject.op.name, dtype), 0.0

        def progress(news: str) -> None:
            nonlocal told
            is_due = time.monotonic() - told > _PROGRESS_SECONDS
            if is_due and interruption.send and not interruption():
                told = time.monotonic()
                interruption.send(_Step(key, news))

        with self.options.guarding():
            judgement = judge(subject, dtype, plan, self.options.known, interruption, progress)
        coverage = judgement.coverage
        refused = [gap for gap in coverage.reasons if gap.reason == Reason.ALL_REFUSED]
        is_asked = self.options.dtypes if subject.functions else self.options.ops
        if is_asked and refused and not coverage.missing:
            owed = replace(refused[0], reason=Reason.NONE_COMPARED)
            judgement.coverage = wording.with_gaps(coverage, [owed, *coverage.reasons])
        elif not subject.functions:  # Only the absence of a user's own operator is worth a word.
            absent = [Gap(Reason.NOT_DEFINED, (subject.op.name,))] if self.options.specs else []
            judgement.coverage = wording.with_gaps(coverage, absent)
        return judgement

    def serve(self, job: _Job, interruption: Interruption) -> Iterator[Any]:
        worker = self.worker_for(job.source)
        interruption.hooks[:] = [worker.abandon]
        if job.description:
            worker.resume(job.description)
        if job.op is None:
            yield worker.description
            return
        for dtype in job.dtypes:
            if not interruption():
                subject = self.subject(job.source, job.op)
                judgement = self.judged(subject, dtype, self.options.plan, interruption)
                yield _Step((job.source.name, job.op, dtype), judgement)
                if self.options.plan.fail_fast and judgement.fails_core:
                    return

    def close(self) -> None:
        if self.worker:
            self.worker.stop()
        self.worker, self.subjects = None, {}


def operators(options: Options) -> dict[str, Definition]:
    """The chosen operators. Users' own are vetted first."""
    known = catalog.load(options.specs)
    chosen = {name: known[name] for name in catalog.select(known, options.ops) or known}
    for definition in chosen.values():
        if not catalog.is_built_in(definition):
            try:
                with options.guarding():
                    authoring.vet(definition)
            except SpecError as error:
                named = definition.file in str(error)
                raise UsageError(str(error) if named else f"{definition.file}: {error}") from error
    return chosen


def scheduled(
    options: Options, chosen: Mapping[str, Definition], descriptions: Sequence[Description]
) -> list[str]:
    """The operators that get rows: those that a plug-in offers, and those that were asked for."""
    defined = {op for description in descriptions for op in description.functions}
    wanted = _expected(options, chosen, defined)
    if (options.ops or options.specs) and wanted and defined.isdisjoint(wanted):
        names = ", ".join(each.implementation.source for each in descriptions)
        notes = [note for each in descriptions for note in each.implementation.notes]
        raise UsageError(
            f"Nothing to judge: {names} defines {', '.join(sorted(defined))}, but "
            f"{'--op' if options.ops else '--spec'} asks for {', '.join(wanted)}. "
            f"{' '.join(notes)}".strip()
        )
    offered = [chosen[op].operator for op in chosen if op in defined]
    for shape in options.shapes:
        if not any(shape.keys() <= set(op.dimensions) for op in offered):
            mend = "; ".join(
                f"{op.name} has {' '.join(op.dimensions) or 'none'}" for op in offered[:8]
            )
            raise UsageError(
                f"--shape names {' '.join(shape)}, which no operator here has: {mend}."
            )
    return [op for op in chosen if op in defined or op in wanted]


def _expected(
    options: Options, chosen: Mapping[str, Definition], defined: Collection[str]
) -> list[str]:
    """The operators that get rows even from a plug-in that lacks them.

    With no --op or --spec, those are the basic operators, if it defines any of them.
    """
    if options.ops:
        return list(chosen)
    if options.specs:
        return [op for op, each in chosen.items() if not catalog.is_built_in(each)]
    basic = [op for op, d in chosen.items() if catalog.is_built_in(d) and not d.operator.library]
    return basic if any(op in defined for op in basic) else []


def run(sources: Sequence[Source], options: Options, progress: Progress | None = None) -> Results:
    started, clock = datetime.now(UTC), time.monotonic()
    chosen = operators(options)
    processes = options.jobs or machine.default_jobs()
    descriptions: dict[str, Description] = {}
    judgements: dict[tuple[str, str, str], Judgement] = {}
    offered: set[tuple[str, str, str]] = set()
    left: set[str] = set()  # The plug-ins that --fail-fast has left.

    def loaded(description: Description) -> None:
        descriptions[description.implementation.name] = description

    def stepped(step: _Step) -> None:
        if isinstance(step.news, Judgement):
            judgements[step.key] = step.news
            if options.plan.fail_fast and step.news.fails_core:
                left.add(step.key[0])
        if progress and step.key in offered:
            news = f": {step.news}" if isinstance(step.news, str) else ""
            progress(len(offered & judgements.keys()), len(offered), " ".join(step.key) + news)

    # A lone plug-in is loaded in two processes at once, unless it is sure to make only one job.
    is_one_job = len(options.ops) == len(options.dtypes) == 1
    loads = list(sources) * (1 if len(sources) > 1 or is_one_job else min(processes, 2))
    with Pool(Judge(options), min(processes, len(loads))) as pool:
        pool.run([_Job(source) for source in loads], loaded)
        if not options.jobs and any(each.uses_accelerator for each in descriptions.values()):
            processes = min(processes, _WORKERS_PER_DEVICE)
        if not pool.interrupted:
            jobs = _jobs(sources, options, chosen, descriptions, processes)
            real = [job for job in jobs if job.op in descriptions[job.source.name].functions]
            offered |= {(j.source.name, str(j.op), dtype) for j in real for dtype in j.dtypes}
            pool.grow(min(processes, len(real)))
            pool.run((job for job in jobs if job.source.name not in left), stepped)
    names = [source.name for source in sources if source.name in descriptions]
    order = sorted(
        judgements,
        key=lambda k: (names.index(k[0]), list(chosen).index(k[1]), list(FORMATS).index(k[2])),
    )
    return assemble(
        [descriptions[name] for name in names],
        chosen,
        [judgements[key] for key in order],
        options,
        (started, time.monotonic() - clock),
        complete=not pool.interrupted,
    )


def _jobs(
    sources: Sequence[Source],
    options: Options,
    chosen: Mapping[str, Definition],
    descriptions: Mapping[str, Description],
    processes: int,
) -> list[_Job]:
    """An operator's dtypes stay together and share what is compiled, if cores are busy anyway."""
    ops = scheduled(options, chosen, list(descriptions.values()))
    ops.sort(key=lambda op: -_weight(chosen[op]))
    offered = sum(op in each.functions for each in descriptions.values() for op in ops)
    jobs = []
    for source in sources:
        description = descriptions[source.name]
        is_split = processes > 1 and offered < processes * _OPERATORS_PER_PROCESS
        expected = _expected(options, chosen, description.functions)
        for op in ops:
            dtypes = tuple(options.dtypes or description.dtypes_of(op))
            groups = [(dtype,) for dtype in dtypes] if is_split else [dtypes]
            if op in description.functions or op in expected:
                jobs += [_Job(source, op, group, description) for group in groups]
    return jobs


def _described(description: Description) -> Implementation:
    """The plug-in as the results record it, with its declarations."""
    limits = description.max_elements, description.max_cases
    lines = {op: declared.lines(own, op, *limits) for op, own in description.domains.items()}
    stated = {op: own for op, own in lines.items() if own}
    return replace(description.implementation, declarations=stated)


def _weight(definition: Definition) -> int:
    """A guess at how long an operator takes, so that the longest start first."""
    return len(definition.operator.all_clauses) + 10 * len(definition.operator.inputs)


def assemble(
    descriptions: Sequence[Description],
    definitions: Mapping[str, Definition],
    judgements: Sequence[Judgement],
    options: Options,
    timing: tuple[datetime, float],
    complete: bool = True,
) -> Results:
    """The results of a run, from its judgements. `timing` is its start and its seconds."""
    implementations = list(map(_described, descriptions))
    rows = [row for each in judgements for row in each.rows]
    coverage = [each.coverage for each in judgements]
    cited = {row.clause for row in rows}
    clauses = {
        f"{name}.{clause.name}": ClauseText(
            sentence=clause.sentence, erratum=definition.operator.errata.get(clause.name, "")
        )
        for name, definition in definitions.items()
        for clause in definition.operator.all_clauses.values()
    }
    notes = catalog.notes(definitions[op] for op in dict.fromkeys(row.op for row in rows))
    notes += [note for each in judgements for note in each.notes]
    record = Run(
        started=timing[0].isoformat(timespec="seconds"),
        seconds=round(timing[1], 2),
        seed=options.plan.seed,
        effort=options.plan.effort,
        strict=options.strict,
        complete=complete,
        implementations=[each.name for each in implementations],
        versions=machine.versions(),
        hardware=machine.hardware(),
        notes=list(dict.fromkeys(notes)),
    )
    return Results(
        runs=[record],
        implementations=implementations,
        clauses={name: text for name, text in clauses.items() if name in cited},
        results=rows,
        failures=findings.grouped(
            [failure for each in judgements for failure in each.failures],
            [link for each in judgements for link in each.links],
        ),
        growth=[growth for each in judgements for growth in each.growth],
        coverage=coverage,
        scenarios={name: SENTENCES.get(name, "") for each in coverage for name in each.scenarios},
    )
