"""Judge each definition's own reference against it, as it is and with its results 5% off.

    python scripts/definitions.py FOLDER... [--cases 3] [--most-elements 2e7]

The folders hold definitions of FlashInfer-Bench or SOL-ExecBench. No workload is read, and it
runs on the CPU.
"""

import argparse
import json
import math
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from opconform.harness.model import spec_files
from opconform.harness.model.errors import UsageError
from opconform.harness.model.sources import Source
from opconform.harness.pytorch.choices import Choices
from opconform.harness.pytorch.judging.report import Report
from opconform.harness.pytorch.judging.session import sessions
from opconform.harness.pytorch.judging.study import Study
from opconform.harness.pytorch.kernels.worker import Elsewhere
from opconform.harness.pytorch.specs import reading
from opconform.harness.pytorch.specs.spec import Spec
from opconform.reports import json_line
from opconform.reports.results import Results

CHOICES = Choices(fail_fast=True)
OFF = """
import torch as _torch
_right = run
def run(*arguments):
    results = _right(*arguments)
    results = results if isinstance(results, (tuple, list)) else [results]
    return [(each * 1.05).to(each.dtype) for each in results]
"""


def constant_elements(definition: dict[str, Any]) -> int:
    """The elements of the inputs, with every axis that is not constant at 1."""
    sizes = {name: axis.get("value", 1) for name, axis in definition["axes"].items()}
    shapes = (each["shape"] or () for each in definition["inputs"].values())
    return sum(math.prod(sizes.get(axis) or int(axis) for axis in shape) for shape in shapes)


def judged(study: Study, spec: Spec, file: Path) -> Results:
    """As `opconform run` does, but without shrinking a failure, which changes no verdict."""
    source = Source(file.stem, str(file))
    with closing(Elsewhere(source, spec.brief, CHOICES.timeout, None)) as kernel:
        found = sessions(study, kernel, CHOICES, isolated=True, shrinks=False)
    return Report(source, CHOICES).results(found)


def outcome(path: Path, source: str, folder: Path) -> tuple[str, str]:
    (folder / "right.py").write_text(source)
    (folder / "off.py").write_text(source + OFF)
    try:
        (spec,) = reading.read(path)
        study = Study(spec.reference, "varied", remembers=True)
        results = [judged(study, spec, folder / name) for name in ("right.py", "off.py")]
    except UsageError as error:
        return "random" if "draws random numbers" in str(error) else "refused", str(error)
    right, off = (json.loads(json_line.render(each)) for each in results)
    if right["verdict"] != "pass":
        return "false alarm" if right["findings"] else "not judged", json.dumps(right)
    if not any(each["clause"].endswith(".value") for each in off["findings"]):
        return "false pass", json.dumps(off)
    (coverage,) = results[0].coverage
    return "good", f"{sum(coverage.scenarios.values())} cases, sizes {coverage.sizes}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="definitions, or folders of them")
    parser.add_argument("--cases", type=int, default=3, help="generated cases after the example")
    parser.add_argument("--most-elements", type=float, default=2e7, help="in constant tensors")
    given = parser.parse_args()
    files = [x for each in given.paths for x in sorted(each.rglob("*.json")) or [each]]
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        for path in filter(spec_files.problem_names, files):
            started, definition = time.monotonic(), json.loads(path.read_bytes())
            if (elements := constant_elements(definition)) > given.most_elements:
                verdict, detail = "too large", f"{elements:.2g} elements"
            else:
                source = f"{definition['reference']}\nMAX_CASES = {given.cases}\n"
                verdict, detail = outcome(path, source, Path(folder))
            counts[verdict] += 1
            seconds = time.monotonic() - started
            print(f"{verdict:12}{seconds:5.1f} s  {definition['name']}: {detail}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))


if __name__ == "__main__":
    main()
