"""Score each way of testing on the self-test's tiled kernels. Run it in the repository's root:

python -m scripts.tiled_kernels [--op NAME] [--way pytorch|formulas|usual] [--effort quick]
    [--only wrong|right] [--seeds N]
"""

import argparse
import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from tabulate import tabulate

from opconform.harness.cli import scoreboard
from opconform.harness.generate.budgets import Effort
from opconform.harness.run.pool import Interruption
from opconform.harness.run.selftest import Examiner, Kernel
from opconform.impls.selftest import FAULTS, build

# A way of testing, a kernel, and whether it fails that kernel.
Verdicts = Iterator[tuple[str, Kernel, bool]]


def from_formulas(group: Sequence[Kernel], effort: Effort, seeds: range) -> Verdicts:
    way = "opconform, from formulas"
    with contextlib.closing(Examiner(list(seeds), effort)) as examiner:
        for outcome in examiner.serve(group, Interruption()):
            if outcome.blames and not outcome.kernel.level:
                print(f"{way} blames {outcome.kernel.name} on {outcome.clause}: {outcome.summary}")
            yield way, outcome.kernel, bool(outcome.clause)


def from_pytorch(group: Sequence[Kernel], effort: Effort, seeds: range) -> Verdicts:
    """Each seed draws other examples too. A kernel fails if it does so on any."""
    from .judging import failure

    way, failing = "opconform, from PyTorch", set[str]()
    for seed in seeds:
        for kernel in group:
            if kernel.name not in failing and (
                said := failure(kernel.name, kernel.op, effort, seed)
            ):
                failing.add(kernel.name)
                if not kernel.level:
                    print(f"{way} blames {kernel.name} on seed {seed}: {said}", flush=True)
    return ((way, kernel, kernel.name in failing) for kernel in group)


def by_usual_checks(group: Sequence[Kernel], *_: object) -> Verdicts:
    from .usual import verdicts

    for kernel in group:
        dtypes = vars(build(kernel.name))["DTYPES"]
        dtypes = dtypes[kernel.op] if isinstance(dtypes, dict) else dtypes
        for ragged, suffix in ((False, ""), (True, ", ragged sizes too")):
            found = [verdicts(kernel.name, kernel.op, dtype, ragged) for dtype in dtypes]
            yield from ((way + suffix, kernel, any(f[way] for f in found)) for way in found[0])


WAYS = {"pytorch": from_pytorch, "formulas": from_formulas, "usual": by_usual_checks}


def main() -> None:
    ops = list(dict.fromkeys(each.op for each in FAULTS.values() if each.family == "tiled"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append", choices=ops)
    parser.add_argument("--way", action="append", choices=WAYS)
    parser.add_argument("--effort", choices=get_args(Effort), default="standard")
    parser.add_argument("--only", choices=("wrong", "right"), default="")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    every, _ = scoreboard.chosen(ops, [f"tiled {arguments.only}"], None, 0)
    every = [replace(each, needs_size=True) for each in every]  # So that no failure is shrunk.
    scores: dict[str, dict[tuple[str, str], bool]] = defaultdict(dict)
    for chosen in arguments.way or WAYS:
        for op in arguments.op or ops:
            group = [each for each in every if each.op == op]
            for way, kernel, fails in WAYS[chosen](group, arguments.effort, range(arguments.seeds)):
                scores[way][kernel.name, op] = fails
                if kernel.level and not fails and chosen != "usual":
                    print(f"{way} misses {kernel.name}")
            print(f"{chosen}: {op} done", flush=True)
    rows = []
    for way, found in scores.items():
        wrong = [fails for (name, _), fails in found.items() if name in FAULTS]
        right = {key: fails for key, fails in found.items() if key[0] not in FAULTS}
        blamed = [key for key, fails in right.items() if fails]
        rows.append([way, f"{sum(wrong)} of {len(wrong)}", f"{len(blamed)} of {len(right)}"])
        for op in dict.fromkeys(op for _, op in blamed):
            print(f"{way} blames {op}: {', '.join(name for name, of in blamed if of == op)}")
    print(tabulate(rows, ["test", "wrong kernels caught", "right kernels blamed"], "github"))


if __name__ == "__main__":
    main()
