"""A judge's work on one candidate after another, each in a fresh worker."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ....reports.reasons import Gap, Reason
from ....reports.results import Results
from ...model import spec_files, watchdog
from ...model.errors import UsageError
from ..calls import dtype_name
from ..choices import Entry, Errand
from ..kernels import worker
from ..kernels.loading import UndefinedError
from ..specs import reading
from ..specs.spec import Spec, on_device
from .flaws import Flaw
from .report import Report
from .session import Session, sessions
from .study import Study, UnusableReferenceError

# A reference may take this many time-outs on one call, since it runs in float64 under a mode.
_REFERENCE_TIMEOUTS = 10


@dataclass
class Service:
    """`slot` numbers the judge, so that several GPUs are shared out."""

    errand: Errand
    slot: int
    _specs: dict[Path, list[Spec] | Exception] = field(default_factory=dict)
    _studies: dict[object, Study] = field(default_factory=dict)

    def __post_init__(self) -> None:
        worker.server()

    def close(self) -> None:
        worker.server().close()
        worker.server.cache_clear()

    def judged(self, entry: Entry, excuse: Callable[..., object], interruption: Any) -> Results:
        """`excuse` finds a known failure by implementation, clause, dtype and symptom."""
        report = Report(entry.source, self.errand.choices, [str(each) for each in entry.specs])
        found: list[Session] = []
        unjudged: list[tuple[str, Gap]] = []
        undefined: dict[str, UndefinedError] = {}
        if self._specs.keys() != set(entry.specs):
            self._specs, self._studies = {}, {}
        for spec in self._specs_of(entry, unjudged):
            name = spec.reference.name
            try:
                found += self._sessions(entry, spec, excuse, interruption)
            except UndefinedError as error:
                undefined[name] = error
            except UsageError as error:
                is_reference = isinstance(error, UnusableReferenceError)
                if entry.alone or (is_reference and not entry.place):
                    raise
                reason = Reason.PROBLEM_NOT_LOADED if is_reference else Reason.NOT_LOADED
                unjudged.append((name, Gap(reason, detail=_briefly(error, entry))))
        # A plug-in need not define every reference of a file, unless it was asked for by name.
        for name, lack in undefined.items():
            if found and not self.errand.ops:
                found[-1].knowledge.gaps.append(Gap(Reason.NOT_DEFINED, (name,)))
            elif entry.alone and not found:
                raise lack
            else:
                unjudged.append((name, Gap(Reason.NOT_LOADED, detail=_briefly(lack, entry))))
        results = report.results(found, unjudged, not (interruption and interruption()))
        if self.errand.files:
            report.write_files(self.errand.files)
        return results

    def _specs_of(self, entry: Entry, unjudged: list[tuple[str, Gap]]) -> Iterator[Spec]:
        """Adds to `unjudged` each problem that cannot be read, or has nothing to judge."""
        for path in entry.specs or [Path(entry.source.argument)]:
            gap = entry.gap
            try:
                yield from () if gap else self._read(path)
            except MemoryError:
                gap = Gap(Reason.EXAMPLE_TOO_LARGE)
            except UsageError as error:
                if not entry.place:  # It is the one spec, and no problem of a folder.
                    raise
                gap = Gap(Reason.PROBLEM_NOT_LOADED, detail=str(error))
            if gap:
                names = [*spec_files.operator_names(path), spec_files.model_name(path)]
                unjudged.append((names[0], gap))

    def _read(self, path: Path) -> list[Spec]:
        if path not in self._specs:
            errand = self.errand
            try:
                with self._guarding(path):
                    specs = reading.read(path, errand.choices.skip_example, errand.workloads)
                self._specs[path] = [
                    x for x in specs if x.reference.name in errand.ops or not errand.ops
                ]
            except (UsageError, MemoryError) as error:
                self._specs[path] = error
        if isinstance(found := self._specs[path], Exception):
            raise found
        return found

    def _guarding(self, path: Path | str) -> Any:
        return watchdog.guarding([str(path)], _REFERENCE_TIMEOUTS * self.errand.choices.timeout)

    def _sessions(
        self, entry: Entry, spec: Spec, excuse: Callable[..., object], interruption: Any
    ) -> list[Session]:
        choices, name = self.errand.choices, spec.reference.name
        count = torch.cuda.device_count()
        gpu = f"cuda:{self.slot % count}" if count else None
        brief = replace(spec.brief, precision=choices.precision)
        kernel = worker.Elsewhere(entry.source, brief, choices.timeout, gpu)
        with contextlib.closing(kernel), self._guarding(spec.reference.file):
            if interruption:
                interruption.hooks[:] = [kernel.abandon]
            device = choices.device or kernel.claims.device or (gpu if spec.prefers_gpu else None)
            device = (
                None
                if kernel.claims.arrays != "torch"
                else (gpu or device)
                if device == "cuda"
                else device
            )
            if (key := (name, device)) not in self._studies:
                reference = on_device(spec.reference, device)
                self._studies[key] = Study(
                    reference, choices.sizes, remembers=self.errand.remembers
                )
            study = self._studies[key]

            def is_known(flaw: Flaw, dtype: torch.dtype) -> bool:
                clause = f"{name}.{flaw.clause}"
                return bool(excuse(entry.source.name, clause, dtype_name(dtype), flaw.symptom))

            return sessions(
                study, kernel, choices, isolated=True, is_known=is_known,
                interrupted=interruption or (lambda: False),
            )  # fmt: skip


def _briefly(error: Exception, entry: Entry) -> str:
    """Without the candidate's long path, which would crowd the cause out of a verdict's line."""
    file = entry.source.argument
    return str(error).replace(file, Path(file).name).removeprefix("Cannot load ")
