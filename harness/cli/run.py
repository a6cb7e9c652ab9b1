"""opconform run"""

from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import UsageError
from . import console


def run(
    implementations: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IMPL]...",
            help="A built-in name, a .py file, a module, an entry point or a shared library.",
            show_default="cpu",
        ),
    ] = None,
    op: console.Ops = None,
    dtype: console.Dtypes = None,
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only values, gradients, shapes, errors or memory."),
    ] = None,
    spec: console.Specs = None,
    sizes: Annotated[
        str,
        typer.Option(metavar="varied|tied|given", help="How a PyTorch spec's sizes may change."),
    ] = "varied",
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on any level, not just core.")
    ] = False,
    effort: Annotated[
        str, typer.Option(metavar="quick|standard|deep", help="How many cases.")
    ] = "standard",
    seed: console.Seed = "0",
    jobs: console.Jobs = None,
    timeout: console.Timeout = 30.0,
    device: console.Device = None,
    known: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Failures that should not fail the run.")
    ] = None,
    write_known: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this run's failures as known ones.")
    ] = None,
    out: console.Out = Path("conformance"),
) -> None:
    """Judge implementations against the spec, and write the reports."""
    from ...reports import storage, terminal, verdict
    from ..model import catalog, sources
    from ..run import api, runner
    from ..triage import known as known_failures

    options = api.options(
        op or (), dtype or (), check or (), spec or (), effort, console.seed_of(seed),
        strict, jobs, timeout, device, known, sizes,
    )  # fmt: skip
    resolved = sources.resolve_all(implementations or ["cpu"])
    api.prepare(out)
    earlier = options.known
    if write_known:
        api.prepare(write_known.parent)
        if write_known.exists():  # Its reasons are kept, and a file of another kind is refused.
            earlier = known_failures.read(write_known, catalog.load(options.specs))
    with console.progress() as progress:
        results = runner.run(resolved, options, progress)
    results = api.publish(results, out)
    print(terminal.summary(results, console.in_color()))
    print(f"Reports: {terminal.plain(str(out / 'report.html'))}")
    if not results.runs[0].complete:
        raise typer.Exit(console.INTERRUPTED)
    if write_known:
        write_known.parent.mkdir(parents=True, exist_ok=True)
        storage.write_atomically(write_known, known_failures.rendered(results, earlier))
        print(f"Known failures: {write_known}. Give each its reason, then pass it as --known.")
    status = verdict.exit_status(results, strict)
    if status == 2:
        notes = dict.fromkeys(row.note for row in results.results if row.skipped)
        reasons = list(notes or dict.fromkeys(row.note for row in results.results))
        raise UsageError(f"Nothing was judged: {'; '.join(reasons[:3])}.")
    if status == 0 and (vague := api.unbounded(results, options)):
        raise UsageError(vague)
    raise typer.Exit(status)
