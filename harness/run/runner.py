"""A whole run: check what was asked, share the work among judges, and gather the results."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from ...reference.definition import Definition
from ...reports.results import ClauseText, Implementation, Results, Run
from ...spec import SpecError
from ...spec.dtypes import FORMATS
from ..checks.subject import Subject
from ..model import catalog, machine
from ..model.errors import UsageError
from ..model.protocol import Description, Load
from ..model.sources import Source
from ..triage import findings
from ..triage.known import Known
from ..worker.client import Worker
from . import authoring
from .judge import Judgement, Plan, judge
from .pool import Interruption, Pool, default_jobs

Progress = Callable[[int, int, str], None]


@dataclass(frozen=True)
class Options:
    """Empty `ops` and `dtypes` mean all that there are."""

    plan: Plan = field(default_factory=Plan)
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    specs: Sequence[Path] = ()
    strict: bool = False
    jobs: int | None = None
    timeout: float = 30.0
    device: str | None = None
    known: Known = field(default_factory=Known)

    def load(self, source: Source) -> Load:
        return Load(source, tuple(str(Path(file).resolve()) for file in self.specs), self.device)


@dataclass(frozen=True)
class _Job:
    """One operator in every dtype, so that a hang costs one time-out. With no operator, a load."""

    source: Source
    op: str | None = None
    dtypes: tuple[str, ...] = ()


@dataclass
class Judge:
    """Keeps one worker at a time, for as long as its plug-in is the one being judged."""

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
            self.subjects[op] = Subject(catalog.load(self.options.specs)[op], worker)
        return self.subjects[op]

    def judged(
        self, subject: Subject, dtype: str, plan: Plan, stopping: Callable[[], bool] = lambda: False
    ) -> Judgement:
        known, name = self.options.known, subject.worker.load.source.name

        def is_known(clause: str) -> bool:
            return bool(known.entry_for(name, f"{subject.op.name}.{clause}", dtype))

        witnesses = partial(known.trials, subject, dtype)
        judgement = judge(subject, dtype, plan, stopping, is_known, witnesses)
        return known.applied(judgement, subject, dtype)

    def serve(self, job: _Job, interruption: Interruption) -> Iterator[Any]:
        worker = self.worker_for(job.source)
        interruption.hooks[:] = [worker.abandon]
        if job.op is None:
            yield worker.description
            return
        for dtype in job.dtypes:
            if not interruption():
                subject = self.subject(job.source, job.op)
                yield job, dtype, self.judged(subject, dtype, self.options.plan, interruption)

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
                authoring.vet(definition)
            except SpecError as error:
                named = definition.file in str(error)
                raise UsageError(str(error) if named else f"{definition.file}: {error}") from error
    return chosen


def scheduled(
    options: Options, chosen: Mapping[str, Definition], descriptions: Sequence[Description]
) -> list[str]:
    """The operators that get rows: those that a plug-in offers, and those that were asked for.

    A run with no --op or --spec asks for the basic operators, but not for the library's.
    """
    defined = {op for description in descriptions for op in description.functions}
    if not defined & chosen.keys():
        names = ", ".join(each.implementation.source for each in descriptions)
        raise UsageError(
            f"Nothing to judge: {names} defines {', '.join(sorted(defined))}, but --op asks for "
            f"{', '.join(chosen)}."
        )
    return [op for op, each in chosen.items() if op in defined or expected(options, each)]


def expected(options: Options, definition: Definition) -> bool:
    """Whether an operator gets rows even from a plug-in that does not define it."""
    if options.ops:
        return True
    if options.specs:
        return not catalog.is_built_in(definition)
    return catalog.is_built_in(definition) and not definition.operator.library


def run(sources: Sequence[Source], options: Options, progress: Progress | None = None) -> Results:
    started, clock = datetime.now(UTC), time.monotonic()
    chosen = operators(options)
    size = min(options.jobs or default_jobs(), len(sources) * len(chosen))
    descriptions: dict[str, Description] = {}
    judgements: dict[tuple[str, str, str], Judgement] = {}
    jobs: list[_Job] = []
    with Pool(Judge(options), size) as pool:

        def loaded(description: Description) -> None:
            descriptions[description.implementation.name] = description

        def judged(item: tuple[_Job, str, Judgement]) -> None:
            job, dtype, judgements[job.source.name, str(job.op), dtype] = item
            if progress and job.op in descriptions[job.source.name].functions:
                done = sum(op in descriptions[name].functions for name, op, _ in judgements)
                total = sum(
                    len(j.dtypes) for j in jobs if j.op in descriptions[j.source.name].functions
                )
                progress(done, total, f"{job.source.name} {job.op} {dtype}")

        # With one plug-in, every judge loads it now, side by side.
        pool.run(
            [_Job(each) for each in (sources if len(sources) > 1 else [*sources] * size)], loaded
        )
        if not pool.interrupted:
            ops = scheduled(options, chosen, list(descriptions.values()))
            jobs += [
                _Job(
                    source,
                    op,
                    tuple(options.dtypes or descriptions[source.name].implementation.dtypes),
                )
                for source in sources
                for op in sorted(ops, key=lambda op: -_weight(chosen[op]))
                if op in descriptions[source.name].functions or expected(options, chosen[op])
            ]
            pool.run(jobs, judged)
    names = [source.name for source in sources if source.name in descriptions]
    order = sorted(
        judgements,
        key=lambda k: (names.index(k[0]), list(chosen).index(k[1]), list(FORMATS).index(k[2])),
    )
    return assemble(
        [descriptions[name].implementation for name in names],
        chosen,
        [judgements[key] for key in order],
        options,
        (started, time.monotonic() - clock),
        complete=not pool.interrupted,
    )


def _weight(definition: Definition) -> int:
    """A guess at how long an operator takes, so that the longest start first."""
    return len(definition.operator.all_clauses) + 10 * len(definition.operator.inputs)


def assemble(
    implementations: list[Implementation],
    definitions: Mapping[str, Definition],
    judgements: Sequence[Judgement],
    options: Options,
    timing: tuple[datetime, float],
    complete: bool = True,
) -> Results:
    rows = [row for each in judgements for row in each.rows]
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
    )
