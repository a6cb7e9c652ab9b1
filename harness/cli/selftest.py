"""opconform selftest"""

from typing import TYPE_CHECKING, Annotated, Any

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
        typer.Option(metavar="TEXT", help="Only kernels of this name or kind; or blind, or right."),
    ] = None,
    jobs: console.Jobs = None,
) -> None:
    """Test the harness on wrong kernels that it must catch and right ones that it must pass."""
    import pkgutil
    from random import Random

    from ..model import catalog
    from ..model.machine import default_jobs
    from ..run import api
    from ..run.pool import Pool
    from ..run.selftest import LIBRARY, Examiner, Kernel

    api.options(jobs=jobs)
    seeds = list(dict.fromkeys(map(console.seed_of, seed or ["0"])))
    faults, correct = (pkgutil.resolve_name(f"{LIBRARY}:{name}") for name in ("FAULTS", "CORRECT"))
    built_in = {fault.op: catalog.load()[fault.op] for fault in faults.values()}
    ops = catalog.select(built_in, op or ()) or list(built_in)
    wrong = [
        Kernel(name, each.op, each.level, each.clause, shrink=not each.size_dependent)
        for name, each in faults.items()
        if each.op in ops
    ]
    right = [Kernel(name, each) for name in correct for each in correct[name].ops if each in ops]
    if only:
        labels = {name: f"{name} {f.kind} {'blind' * f.blind}" for name, f in faults.items()}
        wrong, right = (
            [k for k in group if any(t in labels.get(k.name, f"{k.name} right") for t in only)]
            for group in (wrong, right)
        )
    if sample and sample < len(wrong):
        random, share = Random(seeds[0]), sample / len(wrong)
        wrong, right = random.sample(wrong, sample), random.sample(right, round(len(right) * share))
    if not wrong + right:
        raise UsageError("No kernel of the self-test matches. Loosen --only or --op.")
    groups = [group for name in ops if (group := [k for k in right + wrong if k.op == name])]
    outcomes: list[Outcome] = []
    size = min(jobs or default_jobs(), len(groups))
    with console.progress() as progress, Pool(Examiner(seeds), size) as pool:

        def receive(outcome: "Outcome") -> None:
            outcomes.append(outcome)
            step = f"{outcome.kernel.op}: {outcome.kernel.name}"
            if outcome.blames:
                step += f": FALSE ALARM on {outcome.clause}: {outcome.summary}"
            progress(
                len(outcomes), len(wrong + right), step + ": MISSED" * outcome.misses(len(seeds))
            )

        pool.run(sorted(groups, key=len, reverse=True), receive)
    clean = _print(outcomes, faults, len(seeds))
    raise typer.Exit(console.INTERRUPTED if pool.interrupted else 0 if clean else 1)


def _print(outcomes: list["Outcome"], faults: dict[str, Any], seeds: int) -> bool:
    import pkgutil
    from statistics import median

    from tabulate import tabulate

    from ..run.selftest import LIBRARY

    wrong = [each for each in outcomes if each.kernel.level]
    right = [each for each in outcomes if not each.kernel.level]
    missed = [each for each in wrong if each.misses(seeds)]
    blamed = [each for each in outcomes if each.blames]

    def row(label: str, group: list["Outcome"]) -> tuple[object, ...]:
        caught = [each for each in group if each not in missed]
        sizes = [each.elements for each in caught if not faults[each.kernel.name].size_dependent]
        usual = sum(each.baseline_fails for each in group)
        return label, len(group), len(caught), usual, f"{median(sizes):g}" if sizes else "-"

    kinds = sorted({faults[each.kernel.name].kind for each in wrong})
    rows = [row(kind, [e for e in wrong if faults[e.kernel.name].kind == kind]) for kind in kinds]
    if blind := [each for each in wrong if faults[each.kernel.name].blind]:
        rows.append(row("(written blind)", blind))
    headers = ["kind of fault", "kernels", "caught", "baseline", "median witness"]
    print(tabulate([*rows, row("all", wrong)], headers, colalign=["left", *["right"] * 4]))
    for each in missed:
        print(
            f"\nMISSED {each.kernel.name} ({each.kernel.level}): {faults[each.kernel.name].summary}"
        )
    for each in blamed:
        print(f"\nFALSE ALARM {each.kernel.name} on {each.clause}: {each.summary}")
    print(
        f"\nCaught {len(wrong) - len(missed)} of {len(wrong)} wrong kernels at their own levels, "
        f"on {seeds} seed{'s' * (seeds > 1)}. A witness's size is that of its largest input, among "
        "faults that do not depend on size."
    )
    if right:
        print(
            f"False alarms at core: {len(blamed)}, with {len(right)} right kernels from "
            f"{len({each.kernel.name for each in right})} plug-ins. Their largest error was "
            f"{max(each.worst_share for each in right):.2f} of the bound. The baseline blames "
            f"{sum(each.baseline_fails for each in right)}."
        )
    print(f"The baseline is {pkgutil.resolve_name(f'{LIBRARY}.baseline:DESCRIPTION')}.")
    return not missed and not blamed
