"""Which kernels a self-test judges, and the tables that it prints about them."""

import pkgutil
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from random import Random
from statistics import median

from tabulate import tabulate

from ..checks.accuracy import Excess
from ..run.selftest import LIBRARY, Kernel, Outcome
from ..worker.bindings import SUFFIXES

_FAULTS, _CORRECT = (pkgutil.resolve_name(f"{LIBRARY}:{name}") for name in ("FAULTS", "CORRECT"))
_ROLES = {suffix: role for role, suffix in SUFFIXES.items()}


def chosen(
    ops: Sequence[str], only: Sequence[str], sample: int | None, seed: int
) -> tuple[list[Kernel], list[str]]:
    """The kernels that the options select, and a note on each that cannot run here."""

    def matches(label: str) -> bool:
        return not only or any(all(word in label for word in each.split()) for each in only)

    wrong = [
        Kernel(f.name, f.op, f.level, f.clause, _ROLES[f.suffix], f.size_dependent)
        for f in _FAULTS.values()
        if f.op in ops and matches(f"{f.name} {f.kind} {f.family} wrong {'blind' * f.blind}")
    ]
    variants = [each for each in _CORRECT.values() if matches(f"{each.name} {each.family} right")]
    absent = [each for each in variants if each.needs and not find_spec(each.needs)]
    right = [
        Kernel(each.name, op, control=each.family == "library")
        for each in variants
        for op in each.ops
        if op in ops and each not in absent
    ]
    if sample and sample < len(wrong):
        random, share = Random(seed), sample / len(wrong)
        wrong, right = random.sample(wrong, sample), random.sample(right, round(len(right) * share))
    notes = [f"{each.name} was left out, as {each.needs} is not installed." for each in absent]
    return right + wrong, notes


def finding(outcome: Outcome, seeds: int) -> str:
    """A line on a miss or a false alarm, and nothing on any other outcome."""
    kernel = outcome.kernel
    if outcome.misses(seeds):
        return f"MISSED {kernel.name} ({kernel.level}): {_FAULTS[kernel.name].summary}"
    return f"FALSE ALARM {kernel.name} on {outcome.clause}: {outcome.summary}" * outcome.blames


def paragraphs(outcomes: Sequence[Outcome], seeds: int) -> Iterator[str]:
    wrong = [each for each in outcomes if each.kernel.level]
    right = [each for each in outcomes if not each.kernel.level]
    missed = [each for each in wrong if each.misses(seeds)]
    blamed = [each for each in outcomes if each.blames]
    if wrong:
        yield _wrong_table(wrong, seeds)
    if right:
        yield _right_table(right)
    yield from filter(None, (finding(each, seeds) for each in outcomes))
    yield (
        f"Caught {len(wrong) - len(missed)} of {len(wrong)} wrong kernels at their own levels, "
        f"on {seeds} seed{'s' * (seeds > 1)}. False alarms at core: {len(blamed)}, with "
        f"{len(right)} right kernels."
    )
    yield (
        "A witness's size is that of its largest input, among faults that do not depend on size. "
        "An accuracy ratio is a kernel's error over the plain formula's, and the one shown came "
        "closest to its limit. "
        f"The baseline is {pkgutil.resolve_name(f'{LIBRARY}.baseline:DESCRIPTION')}."
    )


def _wrong_table(outcomes: Sequence[Outcome], seeds: int) -> str:
    kinds: dict[str, list[Outcome]] = {}
    families: dict[str, list[Outcome]] = {}
    for each in outcomes:
        fault = _FAULTS[each.kernel.name]
        kinds.setdefault(fault.kind, []).append(each)
        families.setdefault(f"({fault.family}{', blind' * fault.blind})", []).append(each)
    rows = []
    for label, group in [*sorted(kinds.items()), *sorted(families.items()), ("all", outcomes)]:
        caught = [each for each in group if not each.misses(seeds)]
        sizes = [each.elements for each in caught if not each.kernel.needs_size]
        usual = sum(each.baseline_fails for each in group)
        rows.append((label, len(group), len(caught), usual, f"{median(sizes):g}" if sizes else "-"))
    headers = ["kind of fault", "kernels", "caught", "baseline", "median witness"]
    return tabulate(rows, headers, colalign=["left", *["right"] * 4])


def _right_table(outcomes: Sequence[Outcome]) -> str:
    families: dict[str, list[Outcome]] = {}
    for each in outcomes:
        families.setdefault(_CORRECT[each.kernel.name].family, []).append(each)
    rows = [
        (
            family,
            len(group),
            sum(each.blames for each in group),
            sum(each.baseline_fails for each in group),
            f"{max(each.worst_share for each in group):.2f}",
            _closest([(each.worst_whole, each.kernel) for each in group]),
            _closest([(each.worst_slice, each.kernel) for each in group]),
        )
        for family, group in sorted(families.items())
    ]
    headers = ["right kernels", "kernels", "blamed", "baseline", "error / bound"]
    return tabulate(rows, [*headers, "accuracy, whole", "accuracy, slice"], disable_numparse=True)


def _closest(measured: Sequence[tuple[Excess, Kernel]]) -> str:
    excess, kernel = max(measured, key=lambda each: each[0].share)
    name = kernel.name if "/" in kernel.name else f"{kernel.op}/{kernel.name}"
    return f"{excess.ratio:.2f} of {excess.limit:.2f}\n{name}" if excess.ratio else "-"
