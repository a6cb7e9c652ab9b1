"""assert_conforms: a kernel judged against a PyTorch reference, from inside any test or script."""

import os
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...reports import terminal
from ...reports.results import Results
from ...reports.verdict import Overview
from ..model import sources
from ..model.errors import UsageError, nearest
from ..run import api, output
from ..run.api import Shape, StrPath
from ..run.in_process import SharedWorker, judged_whole
from ..tracing import pickling, shipping

_CONSTANTS = (
    "ACCEPTS", "DEVICE", "DTYPES", "GRADIENTS", "LAYOUTS", "MAX_CASES", "MAX_ELEMENTS",
    "OVERWRITES", "PRECISION", "SIMULATED", "VALIDATES",
)  # fmt: skip
_KEYWORDS = (*_CONSTANTS, "sizes", "shapes", "effort", "checks", "seed", "strict", "timeout", "out")

_SHARED = SharedWorker()
_FAILURES: Counter[object] = Counter()


def assert_conforms(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *example: Any,
    sizes: str = "varied",
    shapes: Sequence[Shape] = (),
    effort: str = "quick",
    checks: Sequence[str] = (),
    seed: int = 0,
    strict: bool = False,
    timeout: float = 30.0,
    out: StrPath = "conformance",
    **keywords: Any,
) -> Results:
    """Judge `kernel` on many calls like `kernel(*example)`, by what `reference` computes.

    The named keywords are those of `opconform run`. Others are a plug-in's constants, such as
    ACCEPTS, or more of the example's arguments. A failure raises AssertionError, and leaves its
    reports in a folder in `out`. A reference that cannot be traced raises UsageError, as does a
    kernel that cannot be judged.
    """
    __tracebackhide__ = True
    arguments, constants = _sorted(keywords, lambda name: shipping.takes(reference, name))
    home = sys._getframe(1).f_globals
    shipment = shipping.shipped(kernel, reference, example, arguments, constants, home)
    name = shipping.name_of(kernel) or "kernel"
    with tempfile.TemporaryDirectory(prefix="opconform-") as scratch:
        folder = Path(scratch).resolve()
        spec, plugin = shipment.written(folder, whole=True)
        worker = _SHARED.ready(timeout)
        try:
            options = api.options(
                [shipment.name], (), checks, [spec], effort, seed, strict, 1, timeout,
                sizes=sizes, shapes=shapes,
            )  # fmt: skip
            worker.switch(options.load(sources.Source(name, str(plugin))))
            results = judged_whole(worker, options)
        except UsageError as error:
            raise UsageError(str(error).replace(str(plugin), name)) from None
        except BaseException:
            worker.stop()  # It may be in the middle of a call.
            raise
    if constants.get("GRADIENTS"):
        pass
    overview = Overview.of(results)
    if overview.outcome == "pass":
        lines = [f"{overview.word}: {overview.headline}", *results.runs[0].notes]
        print(terminal.plain("\n".join(lines)))
        return results
    if any(
        row.check == "memory" and row.failure and row.level == "core" for row in results.results
    ):
        worker.stop()  # The kernel may have written over anything in it.
    if overview.outcome == "open":
        raise UsageError(terminal.summary(results, False))
    kept = Path(out, _folder_name(name, home))
    with output.held(kept), output.writing(kept, "out="):
        shipment.written(kept, whole=False)
        results = output.publish(_moved(results, str(folder), str(kept.resolve())), kept)
    lines = ["", terminal.summary(results, False), f"Reports: {kept / 'report.html'}"]
    if any(failure.hint for failure in results.failures):
        lines.append("Give a declaration to assert_conforms as a keyword.")
    if not pickling.is_sent_by_name(kernel):
        lines.append("Replay runs a saved copy of the kernel. After a change, run this test again.")
    raise AssertionError("\n".join(lines))


def _folder_name(kernel: str, home: Mapping[str, Any]) -> str:
    """Each failure has its own folder, which the same test or script takes again when rerun."""
    caller = os.environ.get("PYTEST_CURRENT_TEST", ""), home.get("__file__"), kernel
    _FAILURES[caller] += 1
    return f"{kernel}-{zlib.crc32(repr((caller, _FAILURES[caller])).encode()):08x}"


def _sorted(
    keywords: Mapping[str, Any], takes: Callable[[str], bool | None]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The example's arguments, and the plug-in's constants, which may be in lower case too."""
    arguments, constants = {}, {}
    for name, value in keywords.items():
        if name in _CONSTANTS or (name.upper() in _CONSTANTS and not takes(name)):
            constants[name.upper()] = value
        elif name in ("atol", "rtol") and not takes(name):
            raise UsageError(f"assert_conforms derives its limits from the reference. Drop {name}.")
        elif takes(name) is False:
            raise UsageError(
                f"Neither assert_conforms nor the reference takes {name!r}. "
                f"{nearest(name, _KEYWORDS)}"
            )
        else:
            arguments[name] = value
    return arguments, constants


def _moved(results: Results, old: str, new: str) -> Results:
    """The results, with the files that replay needs in another folder."""
    failures = [
        replace(f, source=f.source.replace(old, new), specs=[s.replace(old, new) for s in f.specs])
        for f in results.failures
    ]
    implementations = [
        replace(i, source=i.source.replace(old, new)) for i in results.implementations
    ]
    return replace(results, failures=failures, implementations=implementations)
