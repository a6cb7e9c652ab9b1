"""opconform run"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import UsageError
from . import console

if TYPE_CHECKING:
    from ...reports.results import Results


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
    shape: Annotated[
        list[str] | None,
        typer.Option(metavar='"S=2048 D=64"', help="Judge at these sizes too. Repeatable."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on any level, not just core.")
    ] = False,
    effort: Annotated[
        str, typer.Option(metavar="quick|standard|deep", help="How many cases.")
    ] = "standard",
    precision: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="PRECISION for every plug-in, such as tf32."),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Cut the last cases once this time is spent."),
    ] = None,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Leave a plug-in at its first core failure.")
    ] = False,
    seed: console.Seed = "0",
    jobs: console.Jobs = None,
    timeout: console.Timeout = 30.0,
    device: console.Device = None,
    skip_example: Annotated[
        bool, typer.Option("--skip-example", help="For an example that this machine cannot hold.")
    ] = False,
    workloads: console.Workloads = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print one line of JSON for each plug-in, and no more.")
    ] = False,
    known: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Failures that should not fail the run.")
    ] = None,
    write_known: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this run's failures as known ones.")
    ] = None,
    out: console.Out = Path("conformance"),
    verbose: console.Verbose = False,
) -> None:
    """Judge implementations against the spec, and write the reports."""
    from ...reports import json_line, storage, terminal
    from ...reports.verdict import Overview
    from ..run import api, output
    from ..triage import known as known_failures

    def each(part: "Results") -> None:
        failures = [
            replace(x, replay=f"opconform replay {out / 'failures' / x.id}.json")
            for x in part.failures
        ]
        print(json_line.render(replace(part, failures=failures)), flush=True)

    with output.held(out):
        options = api.options(
            op or (), dtype or (), check or (), spec or (), effort, console.seed_of(seed),
            strict, jobs, timeout, device, known, sizes, shape or (), precision or (), fail_fast,
            budget, skip_example, workloads or (),
        )  # fmt: skip
        earlier = options.known
        if write_known:
            output.prepare(write_known.parent, "--write-known")
            if write_known.exists():  # Its reasons are kept, and a file of another kind is refused.
                clauses = api.clause_names(options.specs, options.references)
                earlier = known_failures.read(write_known, clauses)
        with console.progress() as progress:
            results = api.judged(
                implementations or (), options, out, progress, each if json else None
            )
        results = output.publish(results, out)
    overview, last = Overview.of(results), [f"Reports: {out / 'report.html'}"]
    if write_known and overview.complete:
        with output.writing(write_known, "--write-known"):
            write_known.parent.mkdir(parents=True, exist_ok=True)
            storage.write_atomically(write_known, known_failures.rendered(results, earlier))
        last.append(
            f"Known failures: {write_known}. Give each its reason, then pass it as --known."
        )
    if not json:
        print(terminal.summary(results, console.in_color(), verbose))
        print(terminal.plain("\n".join(last)), flush=True)
    if not overview.complete:
        raise typer.Exit(console.INTERRUPTED)
    if overview.outcome == "open" and not (json or console.is_one_stream()):
        unpassed = next(each for each in overview.standings if each.outcome == "open")
        raise UsageError(f"{unpassed.name} cannot pass: {unpassed.missing[0]}.")
    raise typer.Exit(overview.exit_status)
