"""Run the checks that need a GPU, in steps that each end within ten minutes."""

import argparse
import importlib.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .running import Failed, Session
from .steps import STEPS

# A step has up to four workers, each with a core and a share of the GPU's memory.
_CORES_PER_STEP, _MOST_JOBS = 4, 4


def _obstacle(name: str, rehearse: bool) -> str | None:
    step = STEPS[name]
    if rehearse and not step.rehearsable:
        return "a GPU"
    return step.needs if step.needs and not importlib.util.find_spec(step.needs) else None


def _run(out: Path, rehearse: bool, name: str) -> tuple[bool, str]:
    """Whether a step passed, and the line that says so."""
    session = Session(out / name.replace(":", "-"), rehearse)
    try:
        found = STEPS[name].check(session)
        passed, line = True, f"{name}: {'rehearsed on the CPU' if rehearse else 'passed'}. {found}"
    except Failed as failure:
        passed, line = False, f"{name}: FAILED. {failure} See {session.log}."
    (session.out / "outcome.txt").write_text(line.rstrip() + "\n")
    print(line.rstrip(), flush=True)
    return passed, line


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
    usual = min(max((os.cpu_count() or 1) // _CORES_PER_STEP, 1), _MOST_JOBS)
    parser.add_argument("--jobs", type=int, default=usual, help=f"steps side by side ({usual})")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error(f"--jobs is {options.jobs}. Give 1 or more.")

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

    runnable = []
    for name in dict.fromkeys(chosen):
        if obstacle := _obstacle(name, options.rehearse):
            print(f"{name}: not run, since it needs {obstacle}")
        else:
            runnable.append(name)
    run = partial(_run, options.out, options.rehearse)
    pool = ThreadPoolExecutor(options.jobs)
    try:
        outcomes = list(pool.map(run, [name for name in runnable if not STEPS[name].alone]))
    finally:
        pool.shutdown(cancel_futures=True)  # After Ctrl-C, no further step starts.
    outcomes += [run(name) for name in runnable if STEPS[name].alone]
    failures = [line for passed, line in outcomes if not passed]
    print("", *failures, f"{len(failures)} of {len(outcomes)} steps failed.", sep="\n")
    print(f"Reports and logs: {options.out}")
    return 1 if failures or not outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
