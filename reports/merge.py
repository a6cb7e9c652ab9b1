"""Several results as one: shards of an implementation join, and namesakes stand side by side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .coverage import joined
from .results import ClauseText, Failure, Growth, Implementation, Results, Row
from .tallies import JUDGED, RowKey, grouped, key


@dataclass
class _Column:
    """One implementation of the merged results, and the files that it came from."""

    implementation: Implementation
    machines: set[str]
    label: str
    name: str = ""
    rows: dict[RowKey, tuple[int, Row]] = field(default_factory=dict)  # With the file's number.

    def takes(self, other: Implementation, machines: set[str], rows: Sequence[Row]) -> bool:
        """Whether this is a shard: the same code in the same place, judged on other rows."""
        ours = self.implementation
        shared = ours.versions.keys() & other.versions.keys()
        held = (self.rows.get(key(row)) for row in rows if row.status in JUDGED)
        return (
            (ours.source, ours.device, ours.simulated, self.machines)
            == (other.source, other.device, other.simulated, machines)
            and all(ours.declarations.get(op, own) == own for op, own in other.declarations.items())
            and all(ours.versions[package] == other.versions[package] for package in shared)
            and not any(entry and entry[1].status in JUDGED for entry in held)
        )

    def add(self, file: int, other: Implementation, rows: Sequence[Row]) -> None:
        ours = self.implementation
        self.implementation = replace(
            ours,
            dtypes=list(dict.fromkeys(ours.dtypes + other.dtypes)),
            versions=ours.versions | other.versions,
            calls=ours.calls | other.calls,
            declarations=ours.declarations | other.declarations,
            notes=list(dict.fromkeys(ours.notes + other.notes)),
        )
        for row in rows:
            if row.status in JUDGED or key(row) not in self.rows:
                self.rows[key(row)] = file, row


class _Names:
    """Hands out names that differ even on a file system that ignores case."""

    def __init__(self) -> None:
        self.uses: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted
        while name.casefold() in self.uses:
            self.uses[wanted.casefold()] += 1
            name = f"{wanted}-{self.uses[wanted.casefold()]}"
        self.uses[name.casefold()] = 1
        return name


def merge(labelled: Sequence[tuple[str, Results]]) -> Results:
    """Namesakes that are not shards become name@label. No verdict ever replaces another."""
    files: list[Results] = []
    namesakes: dict[str, list[_Column]] = {}
    homes: dict[tuple[int, str], _Column] = {}
    for label, results in labelled:
        if results in files:
            continue
        rows = grouped(results.results, lambda row: row.impl)
        for implementation in results.implementations:
            name, own = implementation.name, rows.get(implementation.name, [])
            runs = (run for run in results.runs if name in run.implementations)
            machines = {repr(sorted(run.hardware.items())) for run in runs}
            columns = namesakes.setdefault(name, [])
            home = next((c for c in columns if c.takes(implementation, machines, own)), None)
            if home is None:
                columns.append(home := _Column(implementation, machines, label))
            home.add(len(files), implementation, own)
            homes[len(files), name] = home
        files.append(results)

    names = _Names()
    for name, columns in sorted(namesakes.items(), key=lambda item: len(item[1]) > 1):
        for column in columns:
            column.name = name if len(columns) == 1 else names.take(f"{name}@{column.label}")
            names.uses.setdefault(column.name.casefold(), 1)
    columns = [column for group in namesakes.values() for column in group]
    return _assembled(files, columns, {place: column.name for place, column in homes.items()})


def _assembled(
    files: Sequence[Results], columns: Sequence[_Column], names: dict[tuple[int, str], str]
) -> Results:
    taken = _Names()
    ids = {
        (file, failure.id): taken.take(_id(failure, names[file, failure.impl]))
        for file, results in enumerate(files)
        for failure in results.failures
    }
    clauses: dict[str, ClauseText] = {}
    growth: dict[tuple[str, str, str], Growth] = {}
    runs, failures, coverage = [], [], []
    for file, results in enumerate(files):
        clauses = results.clauses | clauses
        for run in results.runs:
            judged = [names.get((file, name), name) for name in run.implementations]
            runs.append(replace(run, implementations=judged))
        for curve in results.growth:
            name = names.get((file, curve.impl), curve.impl)
            growth.setdefault((name, curve.op, curve.dtype), replace(curve, impl=name))
        coverage += [replace(c, impl=names.get((file, c.impl), c.impl)) for c in results.coverage]
        failures += [
            replace(
                failure,
                id=ids[file, failure.id],
                finding=ids.get((file, failure.finding), failure.finding),
                impl=names[file, failure.impl],
                replay="",  # These name a folder that this report is not in.
                folder="",
            )
            for failure in results.failures
        ]
    return Results(
        runs=runs,
        implementations=[replace(column.implementation, name=column.name) for column in columns],
        clauses=clauses,
        results=[
            replace(row, impl=column.name, failure=row.failure and ids[file, row.failure])
            for column in columns
            for file, row in column.rows.values()
        ],
        failures=failures,
        growth=list(growth.values()),
        coverage=joined(coverage),
        scenarios={name: said for each in files for name, said in each.scenarios.items()},
    )


def _id(failure: Failure, name: str) -> str:
    if name == failure.impl:
        return failure.id
    renamed = f"{name[:60]}-{failure.id.removeprefix(f'{failure.impl}-')}"
    return re.sub(r"[^\w.@-]", "_", renamed, flags=re.ASCII)[:200]
