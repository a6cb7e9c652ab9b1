"""Judge KernelBench's problems against candidates that are made from them.

    python scripts/kernelbench.py self,off PROBLEM.py ...

Each line gives a candidate's outcome and its CPU seconds. All problems share one tracer and one
worker, so the seconds leave out starting those, and the memory is the most that any has needed.
"""

import argparse
import re
import statistics
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import psutil

from opconform.harness import UsageError
from opconform.harness.model import sources
from opconform.harness.run import api
from opconform.harness.testing.in_process import SharedWorker, judged_whole
from opconform.reports import verdict

# What each candidate adds to its problem's own text.
CANDIDATES = {
    "self": "ModelNew = Model",
    "bfloat16": "ModelNew = Model\nDTYPES = 'bfloat16'",
    "off": """
MAX_CASES = 16  # What fails on a few of the cases fails on all, and sooner.
class ModelNew(Model):
    def forward(self, *inputs):
        out = super().forward(*inputs)
        return (out * 1.05).to(out.dtype)
""",
    "compiled": """
torch._dynamo.config.recompile_limit = 1000  # Past it, PyTorch would run the module uncompiled.
torch._dynamo.config.accumulated_recompile_limit = 1000
class ModelNew(Model):
    forward = torch.compile(Model.forward, dynamic=True)
""",
}


def processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds() -> float:
    return float(sum(sum(each.cpu_times()[:4]) for each in processes()))


def peak_gigabytes() -> float:
    """The sum of each process's own peak, as Linux counts it."""
    texts = (Path(f"/proc/{each.pid}/status").read_text() for each in processes())
    return sum(int(size) for text in texts for size in re.findall(r"VmHWM:\s*(\d+)", text)) / 1e6


def outcome(problem: Path, plugin: Path, shared: SharedWorker, out: Path | None) -> tuple[str, str]:
    """PASS, FAIL or NOT JUDGED, and why."""
    try:
        worker = shared.ready(timeout=300.0)
        options = api.options(specs=[problem], effort="quick")
        worker.switch(options.load(replace(sources.resolve(str(plugin)), name=plugin.parent.name)))
        results = judged_whole(worker, options)
    except UsageError as error:
        return "NOT JUDGED", str(error)
    if out:
        api.publish(results, out / f"{plugin.parent.name}-{plugin.stem}")
    failed = {each.clause.partition(".")[2] for each in results.failures if each.level == "core"}
    status = verdict.exit_status(results, strict=False)
    return ("PASS", "FAIL", "NOT JUDGED")[status], " ".join(sorted(failed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", help=f"some of {','.join(CANDIDATES)}")
    parser.add_argument("problems", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, help="a folder for the candidates and their reports")
    arguments = parser.parse_args()
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    seconds, shared = defaultdict(list), SharedWorker()
    with tempfile.TemporaryDirectory() as scratch:
        for problem in arguments.problems:
            name = f"{problem.parent.name}_{problem.name}"
            for kind in arguments.candidates.split(","):
                plugin = (arguments.out or Path(scratch)) / kind / name
                plugin.parent.mkdir(parents=True, exist_ok=True)
                plugin.write_text(f"{problem.read_text()}\n{CANDIDATES[kind]}\n")
                before = cpu_seconds()
                word, why = outcome(problem, plugin, shared, arguments.out)
                outcomes[kind][word] += 1
                seconds[kind].append(cpu_seconds() - before)
                print(f"{name:40.40} {kind:9} {seconds[kind][-1]:5.1f} s  {word} {why}", flush=True)
    for kind, counts in outcomes.items():
        median, most = statistics.median(seconds[kind]), max(seconds[kind])
        print(f"{kind}: {dict(counts)}; median {median:.1f} s, longest {most:.1f} s")
    print(f"peak memory: {peak_gigabytes():.1f} GB")


if __name__ == "__main__":
    main()
