"""Run the checks that need a GPU, in steps that each end within ten minutes."""

import argparse
import sys
from pathlib import Path

from .running import Failed, Session
from .steps import STEPS


def main() -> int:
    groups = ", ".join(dict.fromkeys(name.partition(":")[0] for name in STEPS))
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"steps, or groups of them: {groups}")
    parser.add_argument("--list", action="store_true", help="name the steps, and run nothing")
    parser.add_argument("--out", type=Path, default=Path("conformance/gpu-check"))
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="run what can be run on the CPU, in Triton's interpreter and Numba's simulator",
    )
    options = parser.parse_args()

    chosen = [] if options.steps else list(STEPS)
    for wanted in options.steps:
        if not (found := [name for name in STEPS if f"{name}:".startswith(f"{wanted}:")]):
            parser.error(f"there is no step {wanted!r}. --list names them.")
        chosen += found
    if options.list:
        print(*chosen, sep="\n")
        return 0
    if not options.rehearse:
        try:
            from opconform.impls import cuda

            cuda._prepare()
        except (ImportError, RuntimeError) as error:
            print(f"gpu-check: {error}", file=sys.stderr)
            return 2

    lines, passed, failed = [], 0, 0
    for name in dict.fromkeys(chosen):
        if options.rehearse and not STEPS[name].rehearsable:
            lines.append(f"{name}: not run, since it needs a GPU")
            continue
        print(f"== {name}", flush=True)
        session = Session(options.out / name.replace(":", "-"), options.rehearse)
        try:
            found = STEPS[name].check(session)
            outcome, passed = "rehearsed on the CPU" if options.rehearse else "passed", passed + 1
        except Failed as failure:
            found, outcome, failed = str(failure), "FAILED", failed + 1
        lines.append(f"{name}: {outcome}. {found}".rstrip())
        (session.out / "outcome.txt").write_text(lines[-1] + "\n")
    print("", *lines, f"Reports and logs: {options.out}", sep="\n")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
