"""assert_conforms: a kernel judged against a PyTorch reference, from inside any test or script."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...reports import terminal, verdict
from ...reports.results import Results
from ..model import sources
from ..model.errors import UsageError, nearest
from ..run import api, output
from ..run.api import StrPath
from ..tracing import pickling, shipping, specs
from .in_process import SharedWorker, judged_whole

_CONSTANTS = (
    "ACCEPTS", "DEVICE", "DTYPES", "GRADIENTS", "LAYOUTS", "MAX_CASES", "MAX_ELEMENTS",
    "OVERWRITES", "PRECISION", "SIMULATED", "VALIDATES",
)  # fmt: skip


def assert_conforms(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *example: Any,
    sizes: str = "varied",
    effort: str = "quick",
    checks: Sequence[str] = (),
    seed: int = 0,
    strict: bool = False,
    timeout: float = 30.0,
    out: StrPath = "conformance",
    **constants: Any,
) -> Results:
    """Judge `kernel` on many calls like `kernel(*example)`, by what `reference` computes.

    `constants` are a plug-in's, such as ACCEPTS, in either case. The other keywords are those of
    `opconform run`. A failure raises AssertionError, and leaves its reports in a folder in `out`.
    A reference that cannot be traced raises UsageError, as does a kernel that cannot be judged.
    """
    __tracebackhide__ = True
    plugin, home = _checked(constants), sys._getframe(1).f_globals
    with tempfile.TemporaryDirectory(prefix="opconform-") as scratch:
        folder = Path(scratch).resolve()
        shipment = shipping.shipped(kernel, reference, example, plugin, home, folder)
        spec = specs.with_sizes(shipment.spec, sizes)
        worker = _SHARED.ready(timeout)
        options = api.options([shipment.name], (), checks, [spec], effort, seed, strict, 1, timeout)
        source = sources.Source(shipping.name_of(kernel) or "kernel", str(shipment.plugin))
        try:
            worker.switch(options.load(source))
            results = judged_whole(worker, options)
        except BaseException:
            worker.stop()
            raise
        status, summary = verdict.exit_status(results, strict), terminal.summary(results, False)
        if status == 0:
            print(summary.rstrip().rpartition("\n")[2])
            return results
        if any(row.check == "memory" and row.failure for row in results.results):
            worker.stop()  # The kernel may have written over anything in it.
        if status != 1:
            raise UsageError(summary)
        results, kept = _kept(results, folder, Path(out), f"{source.name}-")
    saved = "" if pickling.is_sent_by_name(kernel) else _SAVED_COPY
    raise AssertionError(f"\n{terminal.summary(results, False)}\nReports: {kept}{saved}")


_SAVED_COPY = "\nReplay runs a saved copy of the kernel. After a change, run this test again."


def _checked(constants: Mapping[str, Any]) -> dict[str, Any]:
    for name in constants:
        if name.upper() not in _CONSTANTS:
            raise UsageError(
                f"assert_conforms has no keyword {name!r}. {nearest(name.upper(), _CONSTANTS)} "
                "To give both functions a keyword, wrap each in functools.partial."
            )
    return {name.upper(): value for name, value in constants.items()}


def _kept(results: Results, folder: Path, out: Path, prefix: str) -> tuple[Results, Path]:
    """Move what replay needs to a new folder, beside the reports. Gives the page's path too."""
    with output.writing(out):
        out.mkdir(parents=True, exist_ok=True)
        kept = out / Path(tempfile.mkdtemp(prefix=prefix, dir=out)).name
        shutil.copytree(folder, kept, dirs_exist_ok=True)

    def moved(path: str) -> str:
        return path.replace(str(folder), str(kept.resolve()))

    failures = [
        replace(each, source=moved(each.source), specs=[*map(moved, each.specs)])
        for each in results.failures
    ]
    implementations = [replace(each, source=moved(each.source)) for each in results.implementations]
    results = replace(results, failures=failures, implementations=implementations)
    return output.publish(results, kept), kept / "report.html"


_SHARED = SharedWorker()
