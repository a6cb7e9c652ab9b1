"""Candidates judged against PyTorch references: any number for one spec, or folders of both.

The command's own process never imports PyTorch. Each judge does, and keeps one spec at a time.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...reports.reasons import Gap, Reason
from ...reports.results import Results
from ..model import machine, sources, spec_files
from ..model.errors import UsageError
from ..pytorch.choices import Entry, Errand
from ..triage.known import Known
from .merging import merged
from .pool import Interruption, Pool

_SUFFIXES = (".py", ".json")


def entries(specs: Sequence[Path], implementations: Sequence[str]) -> list[Entry]:
    """Each candidate with its spec. One of many is judged, or not, without stopping the rest."""
    if not implementations:
        raise UsageError("Name the file to judge against the reference, or a folder of them.")
    if any(each.is_dir() for each in specs):
        if len(specs) > 1:
            raise UsageError("A folder of problems takes no other --spec.")
        return [each for folder in implementations for each in _paired(specs[0], Path(folder))]
    for spec in (each for each in specs if not each.is_file()):
        raise UsageError(f"The spec file {spec} does not exist. Check the path after --spec.")
    files: list[str] = []
    for each in implementations:
        is_folder = Path(each).is_dir() and not Path(each, "__init__.py").is_file()
        inside = [str(path) for path in _candidates(Path(each), specs)] if is_folder else [each]
        if not inside:
            raise UsageError(f"There is no candidate in {each}. Check the path.")
        files += inside
    found = sources.resolve_all(files)
    return [
        Entry(source, tuple(each.resolve() for each in specs), len(found) == 1) for source in found
    ]


def _candidates(folder: Path, others: Sequence[Path] = ()) -> list[Path]:
    """The files under a folder, but for helpers that another imports, and the specs."""
    left_out = [each.resolve() for each in others]
    files = [
        path
        for path in sorted(folder.resolve().rglob("*"))
        if path.suffix in _SUFFIXES and not any(map(path.is_relative_to, left_out))
    ]
    imported = set().union(*map(spec_files.imports, files), ["__init__", "conftest"])
    return [path for path in files if path.stem not in imported and spec_files.is_source(path)]


def _paired(problems: Path, candidates: Path) -> Iterator[Entry]:
    """A problem's candidates are the file at its place, and those in a folder of its name there."""
    problems, candidates = problems.resolve(), candidates.resolve()
    found = {
        path: names
        for path in sorted(problems.rglob("*"))
        if path.suffix in _SUFFIXES and candidates not in path.parents
        if (names := spec_files.problem_names(path))
    }
    if not found:
        raise UsageError(f"There is no PyTorch problem in {problems}. Check the path.")
    if not candidates.is_dir():
        raise UsageError(
            f"{candidates} is not a folder. With a folder of problems, give one of candidates."
        )
    uses = Counter(name for names in found.values() for name in names)
    spare = dict.fromkeys(_candidates(candidates, [problems] * (candidates in problems.parents)))
    for path, names in found.items():
        place = path.relative_to(problems).with_suffix("")
        home = candidates / place
        own = [each for each in spare if each.with_suffix("") == home or home in each.parents]
        for file in own or [home.with_suffix(".py")]:
            spare.pop(file, None)
            # The candidates share their folder's name, unless that would not tell them apart.
            is_ambiguous = len(own) > 1 or any(uses[name] > 1 for name in names)
            parts = file.relative_to(candidates).with_suffix("").parts * is_ambiguous
            source = sources.Source("-".join([candidates.name, *parts]), str(file))
            gap = None if own else Gap(Reason.NO_CANDIDATE, (str(place),))
            yield Entry(source, (path,), False, gap, str(file.relative_to(candidates)))
    for file in spare:
        place = file.relative_to(candidates)
        source = sources.Source(
            "-".join([candidates.name, *place.with_suffix("").parts]), str(file)
        )
        yield Entry(source, (), False, Gap(Reason.NO_PROBLEM, (str(place),)), str(place))


@dataclass
class Judge:
    """Serves one entry after another, in a judge's process or in a test's."""

    errand: Errand
    known: Known = field(default_factory=Known)
    _service: Any = None

    def judged(
        self, entry: Entry, slot: int = 0, interruption: Interruption | None = None
    ) -> Results:
        if self._service is None:
            sources.require_torch()
            from ..pytorch.judging.service import Service

            self._service = Service(self.errand, slot)
        self._service.errand = self.errand
        results: Results = self._service.judged(entry, self.known.entry_for, interruption)
        rows, failures = self.known.applied(results.results, results.failures)
        runs = [replace(x, notes=[*x.notes, *self.known.unexcused(failures)]) for x in results.runs]
        return replace(results, results=rows, failures=failures, runs=runs)

    def serve(self, job: tuple[int, Entry], interruption: Interruption) -> Iterator[Any]:
        yield job[0], self.judged(job[1], job[0], interruption)

    def close(self) -> None:
        if self._service:
            self._service.close()


def _unjudged(job: tuple[int, Entry], message: str) -> tuple[int, Entry] | None:
    """A problem that ends its judge, as by exhausting memory, does not stop the others."""
    at, entry = job
    gap = Gap(Reason.PROBLEM_NOT_LOADED, detail=message)
    return (at, replace(entry, gap=gap)) if entry.place and not entry.gap else None


def run(
    found: Sequence[Entry],
    judge: Judge,
    jobs: int | None,
    progress: Callable[[int, int, str], None] | None = None,
    each: Callable[[Results], None] | None = None,
) -> Results:
    """`each` gets every candidate's results as they come."""
    parts: dict[int, Results] = {}

    def received(item: tuple[int, Results]) -> None:
        parts[item[0]] = item[1]
        if each:
            each(item[1])
        if progress:
            progress(len(parts), len(found), found[item[0]].place or found[item[0]].source.name)

    shared = Counter(entry.specs for entry in found).most_common(1)[0][1] > 1
    judge = replace(judge, errand=replace(judge.errand, remembers=shared))
    with Pool(judge, min(jobs or machine.default_jobs(), len(found))) as pool:
        pool.run(enumerate(found), received, _unjudged)
    if not parts:
        raise KeyboardInterrupt
    return merged([parts[at] for at in sorted(parts)], not pool.interrupted)
