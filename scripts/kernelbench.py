"""Judge KernelBench's problems against candidates that are made from them.

    python scripts/kernelbench.py self,off PROBLEM.py ... [--skip-example] [--budget 2]

All go through one `opconform run`, which gets any further flags. Each line gives a candidate's
verdict and what all the processes took. The first includes starting them, and a problem's first
candidate pays for learning the problem.
"""

import argparse
import contextlib
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import psutil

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


@dataclass(frozen=True)
class Verdict:
    """`word` is pass, fail or not_judged. `seconds` are of CPU, since the verdict before."""

    word: str
    why: str
    seconds: float
    gigabytes: float


def usage() -> tuple[float, float]:
    """Our descendants' CPU seconds, and the sum of the living ones' peaks since the last call."""
    seconds, kilobytes = sum(psutil.Process().cpu_times()[2:4]), 0
    for each in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):  # It has just ended.
            seconds += sum(each.cpu_times()[:4])
            status = Path(f"/proc/{each.pid}/status").read_text()
            kilobytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))
            Path(f"/proc/{each.pid}/clear_refs").write_text("5")
    return seconds, kilobytes * 1024 / 1e9


def verdicts(folder: Path, spec: str, flags: Sequence[str] = ()) -> Iterator[Verdict]:
    """Those of the files under `folder/candidates`, in the order of their paths."""
    command = [str(Path(sys.executable).with_name("opconform")), "run", "candidates"]
    command += ["--spec", spec, "--effort", "quick", "--fail-fast", "--json", "--jobs", "1"]
    before = usage()[0]
    with subprocess.Popen([*command, *flags], cwd=folder, stdout=subprocess.PIPE) as run:
        for line in map(json.loads, run.stdout or ()):
            reasons = [f"{each['clause']}: {each['problem']}" for each in line["findings"]]
            reasons = line["gaps"] if line["verdict"] == "not_judged" else reasons
            seconds, gigabytes = usage()
            yield Verdict(line["verdict"], "".join(reasons[:1]), seconds - before, gigabytes)
            before = seconds


def judged(
    problems: Sequence[Path], kinds: Sequence[str], folder: Path, flags: Sequence[str] = ()
) -> Iterator[tuple[str, str, Verdict]]:
    """Each problem's name, a kind of candidate, and its verdict. `folder` must be empty."""
    (folder / "problems").mkdir(parents=True)
    plugins = []
    for problem in problems:
        name = f"{problem.resolve().parent.name}_{problem.stem}"
        shutil.copy(problem, folder / "problems" / f"{name}.py")
        (folder / "candidates" / name).mkdir(parents=True)
        for kind in kinds:
            plugin = folder / "candidates" / name / f"{kind}.py"
            plugin.write_text(f"{problem.read_text()}\n{CANDIDATES[kind]}\n")
            plugins.append((f"{name}.py", kind))
    found = verdicts(folder, "problems", flags)
    for (file, kind), verdict in zip_longest(sorted(plugins), found):
        yield Path(file).stem, kind, verdict or Verdict("not_judged", "the run ended early", 0, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", help=f"some of {','.join(CANDIDATES)}")
    parser.add_argument("problems", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, help="a new folder for the candidates and the report")
    arguments, flags = parser.parse_known_args()
    kinds = arguments.candidates.split(",")
    if unknown := set(kinds) - CANDIDATES.keys():
        parser.error(f"{min(unknown)!r} is none of {','.join(CANDIDATES)}")
    found: dict[str, dict[str, Verdict]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        for name, kind, verdict in judged(arguments.problems, kinds, folder, flags):
            found.setdefault(name, {})[kind] = verdict
            cost = f"{verdict.seconds:5.1f} s {verdict.gigabytes:4.1f} GB"
            print(f"{name:40.40} {kind:9} {cost}  {verdict.word} {verdict.why}", flush=True)
    for kind in kinds:
        print(f"{kind}: {dict(Counter(own[kind].word for own in found.values()))}")
    meant = {kind: "fail" if kind == "off" else "pass" for kind in kinds}
    missed = [name for name, own in found.items() if {k: x.word for k, x in own.items()} != meant]
    print(f"right on {len(found) - len(missed)} of {len(found)}", *missed, sep="\n  missed: ")
    seconds = [sum(each.seconds for each in own.values()) for own in found.values()]
    print(f"a problem: median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s")
    peak = max(each.gigabytes for own in found.values() for each in own.values())
    print(f"in all: {usage()[0]:.0f} s; peak memory: {peak:.1f} GB")


if __name__ == "__main__":
    main()
