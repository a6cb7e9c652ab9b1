"""One set of results from those of many conformance tests."""

import json
from dataclasses import replace
from pathlib import Path

from ...reports.coverage import joined
from ...reports.results import Results, Row, Run
from ...reports.schema import decode
from ...reports.terminal import plain
from ...reports.verdict import Overview, key
from ..model.errors import UsageError
from ..run import output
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
    implementations = {each.name: each for part in parts for each in part.implementations}
    links = [(failure.id, failure.finding) for failure in failures.values()]
    return Results(
        runs=list(by_machine.values()),
        implementations=list(implementations.values()),
        clauses={name: text for part in parts for name, text in part.clauses.items()},
        results=sorted(rows.values(), key=key),
        failures=findings.grouped(sorted(failures.values(), key=lambda each: each.id), links),
        growth=[growth for part in parts for growth in part.growth],
        coverage=joined(each for part in parts for each in part.coverage),
        scenarios={name: said for part in parts for name, said in part.scenarios.items()},
    )


def write(parts: list[str], out: Path, complete: bool) -> str:
    """Publish the merged results, and say where. With none, only withdraw the last report."""
    results = merged([decode(Results, json.loads(part)) for part in parts], complete)
    try:
        with output.held(out):
            if not parts:
                return ""
            output.publish(results, out)
    except UsageError as error:
        return plain(f"opconform: {error}".replace("--out", "--opconform-out"))
    overview = Overview.of(results)
    verdict = f"opconform: {overview.word}: {overview.headline}"
    return f"{verdict}\n" + plain(f"opconform report: {out / 'report.html'}")
