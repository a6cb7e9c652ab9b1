"""Judge KernelBench's problems against candidates that are made from them.

    python scripts/kernelbench.py self,off PROBLEM.py ...

Each line gives a candidate's outcome and what all the processes took. The problems share one tracer
and one worker, so the CPU seconds leave out starting those.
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
from opconform.harness.checks.trial import examine
from opconform.harness.model import sources
from opconform.harness.run import api, output, runner
from opconform.harness.run.in_process import SharedWorker, judged_whole
from opconform.harness.run.suite import Suite
from opconform.harness.worker.client import Worker
from opconform.reports.verdict import Overview

# What each candidate adds to its problem's own text.
CANDIDATES = {
    "self": "ModelNew = Model",
    "bfloat16": "ModelNew = Model\nDTYPES = 'bfloat16'",
    "off": """
class ModelNew(Model):
    def forward(self, *inputs):
        out = super().forward(*inputs)
        return (out * 1.05).to(out.dtype)
""",
    "compiled": """
MAX_CASES = 20  # Each new pattern of strides and of sizes that are 1 goes through a C++ compiler.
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
    """The sum of each process's own peak since this was last asked, as Linux counts it."""
    kilobytes = 0
    for folder in (Path(f"/proc/{each.pid}") for each in processes()):
        kilobytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())))
        (folder / "clear_refs").write_text("5")
    return kilobytes * 1024 / 1e9


def first_core_failure(worker: Worker, options: runner.Options) -> str | None:
    """The clause that a run would first find broken. Stopping there saves shrinking the case."""
    (op,) = worker.description.functions
    subject = runner.Judge(options, worker).subject(worker.load.source, op)
    (dtype,) = worker.description.dtypes_of(op)
    for trial in Suite(subject.definition, subject.scope, dtype, options.plan.effort).trials():
        for each in examine(subject, trial):
            if each.failed and subject.op.all_clauses[each.claim.clause].level == "core":
                return each.claim.clause
    return None


def outcome(problem: Path, plugin: Path, shared: SharedWorker, out: Path | None) -> tuple[str, str]:
    """PASS, FAIL or NOT JUDGED, and why."""
    kind = plugin.parent.name
    try:
        worker = shared.ready(timeout=300.0)
        options = api.options(specs=[problem], effort="quick")
        worker.switch(options.load(replace(sources.resolve(str(plugin)), name=kind)))
        if kind == "off" and (clause := first_core_failure(worker, options)):
            return "FAIL", clause
        results = judged_whole(worker, options)
    except UsageError as error:
        return "NOT JUDGED", str(error)
    if out:
        output.publish(results, out / f"{kind}-{plugin.stem}")
    (standing,) = Overview.of(results).standings
    failed = {each.clause.partition(".")[2] for each in results.failures if each.level == "core"}
    word = {"pass": "PASS", "fail": "FAIL", "open": "NOT JUDGED"}[standing.outcome]
    return word, " ".join(sorted(failed) or standing.missing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", help=f"some of {','.join(CANDIDATES)}")
    parser.add_argument("problems", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, help="a folder for the candidates and their reports")
    arguments = parser.parse_args()
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    seconds, peaks, shared = defaultdict(list), [], SharedWorker()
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
                peaks.append(peak_gigabytes())
                cost = f"{seconds[kind][-1]:5.1f} s {peaks[-1]:4.1f} GB"
                print(f"{name:40.40} {kind:9} {cost}  {word} {why}", flush=True)
    for kind, counts in outcomes.items():
        median, most = statistics.median(seconds[kind]), max(seconds[kind])
        print(f"{kind}: {dict(counts)}; median {median:.1f} s, longest {most:.1f} s")
    print(f"peak memory: {max(peaks):.1f} GB")


if __name__ == "__main__":
    main()
