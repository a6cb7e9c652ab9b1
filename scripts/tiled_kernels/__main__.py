"""Score each way of testing on the self-test's tiled kernels. Run it in the repository's root:

python -m scripts.tiled_kernels [--op NAME] [--way pytorch|formulas|usual]
"""

import argparse
import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tabulate import tabulate

from opconform.harness.cli import scoreboard
from opconform.harness.model.protocol import Load
from opconform.harness.model.sources import Source
from opconform.harness.run.pool import Interruption
from opconform.harness.run.selftest import Examiner, Kernel
from opconform.harness.tracing import client
from opconform.impls.selftest import FAULTS, build
from opconform.reference.ops import DEFINITIONS

REFERENCES = Path(__file__).with_name("references.py").resolve()

# A way of testing, a kernel, and whether it fails that kernel.
Verdicts = Iterator[tuple[str, Kernel, bool]]


def judged(way: str, group: Sequence[Kernel]) -> Verdicts:
    with contextlib.closing(Examiner(seeds=[0])) as examiner:
        for outcome in examiner.serve(group, Interruption()):
            if outcome.blames:
                print(f"{way} blames {outcome.kernel.name} on {outcome.clause}: {outcome.summary}")
            yield way, outcome.kernel, bool(outcome.clause)


def from_formulas(group: Sequence[Kernel]) -> Verdicts:
    return judged("opconform, from formulas", group)


def from_pytorch(group: Sequence[Kernel]) -> Verdicts:
    def traced(kernel: Kernel) -> Kernel:
        source = Source(kernel.name, kernel.name, f"{__package__}.plugins", "build", kernel.name)
        return replace(kernel, load=Load(source, (str(REFERENCES),), ops=(kernel.op,)))

    client.start()  # Before the worker, which then shares it.
    return judged("opconform, from PyTorch", [*map(traced, group)])


def by_usual_checks(group: Sequence[Kernel]) -> Verdicts:
    from .usual import verdicts

    for kernel in group:
        dtypes = vars(build(kernel.name))["DTYPES"]
        dtypes = dtypes[kernel.op] if isinstance(dtypes, dict) else dtypes
        for ragged, suffix in ((False, ""), (True, ", ragged sizes too")):
            found = [verdicts(kernel.name, kernel.op, dtype, ragged) for dtype in dtypes]
            yield from ((way + suffix, kernel, any(f[way] for f in found)) for way in found[0])


WAYS = {"pytorch": from_pytorch, "formulas": from_formulas, "usual": by_usual_checks}


def main() -> None:
    every, _ = scoreboard.chosen(list(DEFINITIONS), ["tiled"], None, 0)
    ops = list(dict.fromkeys(each.op for each in every))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append", choices=ops)
    parser.add_argument("--way", action="append", choices=WAYS)
    arguments = parser.parse_args()
    scores: dict[str, dict[tuple[str, str], bool]] = defaultdict(dict)
    for chosen in arguments.way or WAYS:
        for op in arguments.op or ops:
            for way, kernel, fails in WAYS[chosen]([each for each in every if each.op == op]):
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
