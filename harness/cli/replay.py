"""opconform replay"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import UsageError
from . import console

if TYPE_CHECKING:
    from ...reports.results import Failure
    from ..pytorch.choices import Choices


def replay(
    context: typer.Context,
    failure: Annotated[Path, typer.Argument(metavar="FAILURE", help="A file in failures/.")],
    implementation: Annotated[
        str | None, typer.Argument(metavar="[IMPL]", show_default="the recorded one")
    ] = None,
    spec: console.Specs = None,
    timeout: console.Timeout = 30.0,
    device: console.Device = None,
) -> None:
    """Run a stored failure again. Exits 1 if it remains, and 0 if it is gone."""
    from ...reports import storage

    if implementation and _is_failure(Path(implementation)):
        raise UsageError(
            f"replay takes one failure, and {implementation} is a second. Run it once for each."
        )
    if context.args:
        raise UsageError(f"replay takes one plug-in, and {context.args[0]} is a second.")
    try:
        stored = storage.load_failure(failure)
    except storage.FormatError as error:
        raise UsageError(str(error)) from error
    judge_again(stored, failure, implementation, spec, timeout, device)


def _is_failure(path: Path) -> bool:
    """The suffix does not tell, since a plug-in may be a JSON file too."""
    from ...reports import storage

    try:
        storage.load_failure(path)
    except storage.FormatError:
        return False
    return True


def judge_again(
    stored: "Failure",
    failure: Path,
    implementation: str | None,
    spec: list[Path] | None = None,
    timeout: float = 30.0,
    device: str | None = None,
    here: bool = False,
) -> None:
    """Replay what the file `failure` holds. With `here`, the kernel runs in this process."""
    from ..model import sources, spec_files
    from ..pytorch.choices import Choices
    from ..run import api, runner
    from ..triage import replay as replaying
    from ..triage import witnesses
    from ..worker.local import LocalWorker

    specs = spec or [
        spec_files.file_of(replaying.relocated(x, stored, failure)) for x in stored.specs
    ]
    recorded = (
        stored.source if stored.module else replaying.relocated(stored.source, stored, failure)
    )
    if "draft" in stored.extra or any(map(spec_files.is_pytorch, specs)):
        choices = Choices(timeout=timeout, device=device or stored.device)
        _with_pytorch(stored, failure, implementation, recorded, specs, choices, here)
        return
    options = api.options([stored.op], specs=specs, timeout=timeout, device=device or stored.device)
    (op,) = options.ops
    source = sources.resolve(implementation or recorded)
    judge = runner.Judge(options, LocalWorker(options.load(source), timeout) if here else None)
    try:
        subject = judge.subject(source, op)
        clause = stored.clause.partition(".")[2]
        if clause not in subject.op.all_clauses:
            raise UsageError(f"{failure} cites {stored.clause}, which the spec does not have.")
        trial = replaying.restore(subject, replaying.Stored.of(stored))
        if trial.role not in subject.functions:
            raise UsageError(f"{source.argument} does not define {stored.function.name}.")
        if stored.dtype not in subject.worker.description.dtypes_of(op):
            raise UsageError(f"{source.argument} does not have {stored.dtype} in its DTYPES.")
        if unnamed := replaying.unnamed(subject, trial):
            raise UsageError(f"The case needs {unnamed}, which {source.argument} does not take.")
        outcome = replaying.replay(subject, trial, clause, bool(stored.intermittent))
    finally:
        judge.close()
    verdict = outcome.verdict
    if verdict and verdict.failed:
        key = (verdict.claim.check, verdict.claim.clause)
        shrunk = witnesses.Shrunk(outcome.trial, verdict, stored.intermittent)
        now = witnesses.record(subject, key, witnesses.Witness(outcome.trial, verdict), shrunk)
        _conclude(stored, now, source.argument)
    if verdict is None or verdict.status != "pass":
        raise UsageError(
            f"The case was not judged: {verdict.note if verdict else 'it gave no result'}."
        )
    _conclude(stored, None, source.argument)


def _with_pytorch(
    stored: "Failure",
    failure: Path,
    implementation: str | None,
    recorded: str,
    specs: list[Path],
    choices: "Choices",
    here: bool,
) -> None:
    from ..model import sources
    from ..triage.replay import relocated

    sources.require_torch()
    from ..pytorch.judging.replaying import replayed

    for role in stored.extra.keys() & {"kernel", "reference"}:
        file, *names = json.loads(str(stored.extra[role]))
        moved = json.dumps([relocated(file, stored, failure), *names])
        stored = replace(stored, extra={**stored.extra, role: moved})
    if implementation or specs:
        source = sources.resolve(implementation or recorded)
    else:  # assert_conforms found it.
        file, module, _ = json.loads(str(stored.extra.get("kernel", '["", null, ""]')))
        source = sources.Source(stored.impl, file, module)
    _conclude(
        stored, replayed(stored, failure.parent, source, specs, choices, here), source.argument
    )


def _conclude(stored: "Failure", now: "Failure | None", plugin: str) -> None:
    """Exit 1 if the failure is still there."""
    from ...reports import terminal

    if now:
        print(terminal.failure(replace(now, replay=""), console.in_color()))
        print(terminal.plain(f"The failure remains in {plugin}."))
        raise typer.Exit(1)
    print(terminal.plain(f"The failure is gone: {plugin} passes {stored.clause} on this case."))
