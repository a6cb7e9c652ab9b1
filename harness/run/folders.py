"""A folder of PyTorch problems, each the spec of the file at the same place in another folder."""

import ast
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from ...reports.results import Coverage, Implementation, Results
from ..model import machine, sources
from ..model.errors import UsageError
from ..model.protocol import Description
from ..tracing import client, specs
from ..worker.client import Worker
from . import runner
from .in_process import judged_whole
from .judge import Judgement
from .merging import merged
from .pool import Interruption, Pool


class Pair(NamedTuple):
    """`place` is the files' path within their folders, and `name` the candidate's in reports."""

    place: str
    problem: Path
    candidate: Path
    name: str


def pairs(problems: Path, candidates: Path) -> list[Pair]:
    """The candidates share their folder's name, but for those whose operators have one name."""
    problems, candidates = problems.resolve(), candidates.resolve()
    files = (path for path in sorted(problems.rglob("*.py")) if candidates not in path.parents)
    every = {path: _operators(path) for path in files}
    if not (found := {path: names for path, names in every.items() if names}):
        raise UsageError(f"There is no PyTorch problem in {problems}. Check the path.")
    if not candidates.is_dir():
        raise UsageError(
            f"{candidates} is not a folder. With a folder of problems, give one of candidates."
        )
    uses, made = Counter(name for names in found.values() for name in names), []
    for path, names in found.items():
        place = path.relative_to(problems)
        own = place.with_suffix("").parts if any(uses[name] > 1 for name in names) else ()
        made.append(Pair(str(place), path, candidates / place, "-".join([candidates.name, *own])))
    return made


def _operators(path: Path) -> list[str]:
    """A file that is only a helper has none. One that does not even parse may be a problem."""
    try:
        ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return [specs.model_name(path)]
    return specs.operator_names(path)


def judged(
    pair: Pair, options: runner.Options, interruption: Interruption | None = None
) -> Results:
    """A problem that cannot be judged rules out a pass, and the results say why."""
    options = replace(options, specs=[specs.with_sizes(pair.problem, options.sizes)])
    started, clock = datetime.now(UTC), time.monotonic()
    try:
        source = replace(sources.resolve(str(pair.candidate)), name=pair.name)
        runner.operators(options)  # The tracer must be there before the worker, which shares it.
        # Each candidate has a worker to itself, since one may patch PyTorch or corrupt memory.
        with Worker(options.load(source), options.timeout) as worker:
            return judged_whole(worker, options, interruption)
    except UsageError as error:
        op, reason = _operators(pair.problem)[0], f"{pair.place} was not judged"
        coverage = Coverage(impl=pair.name, op=op, dtype="float32", missing=reason)
        absent = Implementation(name=pair.name, source=str(pair.candidate), dtypes=[])
        judgement = Judgement([], coverage, notes=[f"{reason}. {error}"])
        timing = (started, time.monotonic() - clock)
        return runner.assemble([Description(absent, {})], {}, [judgement], options, timing)


@dataclass(frozen=True)
class _Judge:
    options: runner.Options

    def serve(self, job: Pair, interruption: Interruption) -> Iterator[tuple[Pair, Results]]:
        yield job, judged(job, self.options, interruption)

    def close(self) -> None:
        client.stop()


def run(
    found: Sequence[Pair], options: runner.Options, progress: runner.Progress | None = None
) -> Results:
    parts: dict[Pair, Results] = {}

    def received(item: tuple[Any, object]) -> None:
        pair, results = item
        if isinstance(results, Results):  # Not news of how far a problem has got.
            parts[pair] = results
            if progress:
                progress(len(parts), len(found), pair.place)

    with Pool(_Judge(options), min(options.jobs or machine.default_jobs(), len(found))) as pool:
        pool.run(found, received)
    if not parts:
        raise KeyboardInterrupt
    return merged([parts[pair] for pair in found if pair in parts], not pool.interrupted)
