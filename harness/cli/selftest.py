"""opconform selftest"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import UsageError
from . import console

if TYPE_CHECKING:
    from ..run.selftest import Outcome


def selftest(
    op: console.Ops = None,
    seed: Annotated[
        list[str] | None,
        typer.Option(metavar="N|random", help="A seed to test with. Repeatable.", show_default="0"),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Only N wrong kernels and a share of the right ones."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Only kernels that match every word: a part of a name, a kind of fault, a family "
            "(seven, tiled, library), wrong, blind or right. Repeatable.",
        ),
    ] = None,
    jobs: console.Jobs = None,
) -> None:
    """Test the harness on wrong kernels that it must catch and right ones that it must pass."""
    from ...reference.ops import DEFINITIONS
    from ..model import catalog
    from ..model.machine import default_jobs
    from ..run import api
    from ..run.pool import Pool
    from ..run.selftest import Examiner
    from . import scoreboard

    api.options(jobs=jobs)
    seeds = list(dict.fromkeys(map(console.seed_of, seed or ["0"])))
    ops = catalog.select(dict(DEFINITIONS), op or ()) or list(DEFINITIONS)
    kernels, notes = scoreboard.chosen(ops, only or (), sample, seeds[0])
    if not kernels:
        raise UsageError(" ".join([*notes, "No kernel matches. Loosen --only or --op."]))
    groups = [group for name in ops if (group := [k for k in kernels if k.op == name])]
    outcomes: list[Outcome] = []
    size = min(jobs or default_jobs(), len(groups))
    with console.progress() as progress, Pool(Examiner(seeds), size) as pool:

        def receive(outcome: "Outcome") -> None:
            outcomes.append(outcome)
            progress(len(outcomes), len(kernels), f"{outcome.kernel.op}: {outcome.kernel.name}")
            if finding := scoreboard.finding(outcome, len(seeds)):  # A run is long, so say it now.
                print(finding, file=sys.stderr)

        pool.run(groups if op else sorted(groups, key=len, reverse=True), receive)
    if pool.interrupted:
        notes.append(
            f"Interrupted: only {len(outcomes)} of {len(kernels)} kernels were decided. A miss is "
            "decided last, so the rest may hold some."
        )
    print("\n\n".join([*scoreboard.paragraphs(outcomes, len(seeds)), *notes]))
    failed = any(each.blames or each.misses(len(seeds)) for each in outcomes)
    raise typer.Exit(console.INTERRUPTED if pool.interrupted else int(failed))
