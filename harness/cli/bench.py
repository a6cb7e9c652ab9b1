"""opconform bench"""

from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import UsageError
from . import console

_PEERS = ("numpy", "torch", "torch-compile", "jax", "paddle")


def bench(
    implementations: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IMPL]...",
            help="The first is compared with the rest, or each with a PyTorch reference.",
            show_default="cpu and each installed peer",
        ),
    ] = None,
    op: console.Ops = None,
    dtype: console.Dtypes = None,
    size: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only small, medium or large rows.")
    ] = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Only rows with this variant, such as p=2.5 or plain."),
    ] = None,
    spec: console.Specs = None,
    workloads: console.Workloads = None,
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="Threads for each.", show_default="one a core")
    ] = None,
    without_reuse: Annotated[
        bool,
        typer.Option("--without-reuse", help="Also time cpu with fresh memory for every result."),
    ] = False,
    timeout: console.Timeout = 120.0,
    device: console.Device = None,
    out: console.Out = Path("conformance"),
) -> None:
    """Time implementations side by side, and check each timed result."""
    from tabulate import tabulate

    from ...reports import benchmark
    from ...spec.workloads import SIZES
    from ..bench import table
    from ..model import sources
    from ..model.machine import default_jobs
    from ..run import api, output

    options = api.options(
        op or (), dtype or (), specs=spec or (), timeout=timeout, device=device,
        workloads=workloads or (),
    )  # fmt: skip
    sizes = api.chosen_names("size", size or (), SIZES)
    if threads is not None and not 1 <= threads <= default_jobs():
        raise UsageError(f"--threads is {threads}. Give from 1 to {default_jobs()}.")
    if options.references and (sizes or variant or without_reuse):
        raise UsageError(
            "A PyTorch reference is timed on its examples, so leave out --size, --variant and "
            "--without-reuse."
        )
    output.prepare(out)
    threads = threads or default_jobs()
    with console.progress() as progress:
        if options.references:
            sources.require_torch()
            from ..bench import references

            errand = api.errand(options)
            timed = references.run(implementations or (), options, errand, threads, progress)
        else:
            peers = [name for name in _PEERS if not sources.BUILT_IN[name].obstacle]
            resolved = sources.resolve_all(implementations or ["cpu", *peers])
            if without_reuse:
                resolved.insert(1, table.without_reuse(resolved[0]))
            timed = table.run(resolved, options, sizes, variant or (), threads, progress)
    for direction in ("forward", "backward"):
        headings, rows = benchmark.grid(timed, direction)
        if rows:
            aligned = ["left", *["right"] * (len(headings) - 1)]
            print(tabulate(rows, headings, colalign=aligned, disable_numparse=True), end="\n\n")
    print(*benchmark.summary(timed), *benchmark.notes(timed), sep="\n")
    with output.writing(out):
        benchmark.publish(timed, out)
    print(f"Reports: {out / 'benchmark.html'}")
    raise typer.Exit(0 if timed.complete else console.INTERRUPTED)
