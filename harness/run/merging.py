"""One set of results from those of a run's parts, such as tests or a folder's problems."""

import os
from dataclasses import replace

from ...reports.coverage import joined
from ...reports.results import Implementation, Results, Row, Run
from ...reports.tallies import grouped, key
from ..triage import findings


def merged(parts: list[Results], complete: bool) -> Results:
    complete = complete and all(run.complete for part in parts for run in part.runs)
    rows: dict[object, Row] = {}
    for row in (row for part in parts for row in part.results):
        # A time-out is reported by each test that meets it, whichever check its row belongs to.
        if row.failure or (row.impl, key(row)) not in rows:
            rows[row.impl, key(row)] = row
    failures = {failure.id: failure for part in parts for failure in part.failures}
    runs = [run for part in parts for run in part.runs]
    by_machine: dict[object, Run] = {}
    for run in runs:
        alike = (run.seed, run.effort, run.strict, str(run.hardware), str(run.versions))
        first = by_machine.setdefault(alike, replace(run, seconds=0.0, complete=complete))
        by_machine[alike] = replace(
            first,
            started=min(first.started, run.started),
            seconds=round(first.seconds + run.seconds, 2),
            implementations=list(dict.fromkeys(first.implementations + run.implementations)),
            notes=list(dict.fromkeys(first.notes + run.notes)),
        )
    namesakes = grouped((i for part in parts for i in part.implementations), lambda i: i.name)
    links = [(failure.id, failure.finding) for failure in failures.values()]
    return Results(
        runs=list(by_machine.values()),
        implementations=list(map(_whole, namesakes.values())),
        clauses={name: text for part in parts for name, text in part.clauses.items()},
        results=sorted(rows.values(), key=key),
        failures=findings.grouped(sorted(failures.values(), key=lambda each: each.id), links),
        growth=[growth for part in parts for growth in part.growth],
        coverage=joined(each for part in parts for each in part.coverage),
        scenarios={name: said for part in parts for name, said in part.scenarios.items()},
    )


def _whole(parts: list[Implementation]) -> Implementation:
    """One implementation, whose operators may lie in several files of a folder."""
    files = list(dict.fromkeys(each.source for each in parts))
    return replace(
        max(parts, key=lambda each: len(each.dtypes)),
        source=os.path.commonpath(files) if len(files) > 1 else files[0],
        dtypes=list(dict.fromkeys(dtype for each in parts for dtype in each.dtypes)),
        calls={op: call for each in parts for op, call in each.calls.items()},
        declarations={op: own for each in parts for op, own in each.declarations.items()},
        notes=list(dict.fromkeys(note for each in parts for note in each.notes)),
    )


def parts(results: Results) -> list[Results]:
    """The results of each implementation."""
    return [
        replace(
            results,
            implementations=[each],
            results=[row for row in results.results if row.impl == each.name],
            failures=[failure for failure in results.failures if failure.impl == each.name],
            coverage=[coverage for coverage in results.coverage if coverage.impl == each.name],
        )
        for each in results.implementations
    ]
