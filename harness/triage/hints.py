"""The declaration that would explain a failure, as the line for the plug-in's author to add."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...reports.results import Failure
from ...spec import Operator
from ..checks.subject import Subject
from ..checks.trial import Trial
from ..checks.verdict import Verdict
from ..model.case import Case

# The name under which the axes that a shape leaves unnamed are counted together.
UNNAMED = "..."

# A pattern in fewer right cases than this could be chance.
_LEAST_EVIDENCE = 3
_IMPORTS_TORCH = re.compile(rb"^\s*(import|from)\s+(torch|triton)\b", re.MULTILINE)

Sizes = Mapping[str, int]


def dimensions(op: Operator, case: Case) -> dict[str, int]:
    """The size of each named dimension of a valid case, and the product of its unnamed axes."""
    found: dict[str, int] = {}
    for input in op.inputs:
        if input.name not in case.inputs:
            continue
        shape = case.inputs[input.name].shape
        pattern = next((each for each in input.patterns if each.admits(len(shape))), None)
        if pattern is None:
            continue
        start, stop = len(pattern.before), len(shape) - len(pattern.after)
        if pattern.run:
            found[UNNAMED] = max(found.get(UNNAMED, 0), math.prod(shape[start:stop]))
        named = zip(pattern.before + pattern.after, shape[:start] + shape[stop:], strict=True)
        found |= {name: size for name, size in named if isinstance(name, str)}
    return found


@dataclass
class Outcomes:
    """The sizes of the contiguous forward calls that were right, and of those that were not."""

    right: list[Sizes] = field(default_factory=list)
    wrong: dict[str, list[Sizes]] = field(default_factory=dict)  # By symptom.
    refused: list[Sizes] = field(default_factory=list)

    def enter(self, trial: Trial, sizes: Sizes, verdicts: Sequence[Verdict]) -> None:
        if trial.probe != "forward" or trial.case.laid_out:
            return
        if evidence := next((v.evidence for v in verdicts if v.failed), None):
            self.wrong.setdefault(evidence.symptom, []).append(sizes)
        elif any(verdict.status == "unsupported" for verdict in verdicts):
            self.refused.append(sizes)
        elif all(sizes.values()) and any(verdict.status == "pass" for verdict in verdicts):
            self.right.append(sizes)


def hint(subject: Subject, failure: Failure, outcomes: Outcomes) -> str:
    """The line to add, or "" if no declaration would explain the failure."""
    clause = failure.clause.partition(".")[2]
    if failure.symptom == "raised" and not outcomes.right and _wants_torch(subject):
        return 'ARRAYS = "torch"'
    if failure.probe == "invalid" and failure.symptom in ("accepted", "crash", "timeout"):
        return "VALIDATES = False"
    if clause == "layout" and subject.domain.layouts != "contiguous":
        return 'LAYOUTS = "contiguous"'
    if failure.probe == "forward" and failure.level == "core":
        wrong = outcomes.wrong.get(failure.symptom, [])
        is_refusal = failure.symptom == "raised"
        empty = _without_empty(wrong) if is_refusal and clause == "empty" else ""
        return accepts(outcomes.right, wrong, is_refusal) or empty
    return ""


def _wants_torch(subject: Subject) -> bool:
    source = subject.worker.load.source
    path = Path(source.argument)
    takes_numpy = subject.worker.description.implementation.arrays == "numpy"
    is_file = path.suffix == ".py" and path.is_file()
    return takes_numpy and is_file and bool(_IMPORTS_TORCH.search(path.read_bytes()))


def _without_empty(wrong: Sequence[Sizes]) -> str:
    names = dict.fromkeys(name for sizes in wrong for name, size in sizes.items() if not size)
    if not names or UNNAMED in names:
        return ""
    return "ACCEPTS = {" + ", ".join(f'"{name}": range(1, 1 << 31)' for name in names) + "}"


def accepts(right: Sequence[Sizes], wrong: Sequence[Sizes], is_refusal: bool) -> str:
    """Rules for sizes that every right case meets and every wrong one breaks, if there are any."""
    unexplained = [sizes for sizes in wrong if all(sizes.values())]
    if len(right) < _LEAST_EVIDENCE or not unexplained:
        return ""
    rules = {}
    for name in right[0].keys() - {UNNAMED}:
        seen = {sizes[name] for sizes in right if name in sizes}
        for written, admits in _patterns(seen, is_refusal):
            if any(not admits(sizes[name]) for sizes in unexplained if name in sizes):
                rules[name] = written, admits
                break
    if any(
        all(rule[1](sizes.get(name, 0)) for name, rule in rules.items()) for sizes in unexplained
    ):
        return ""
    return "ACCEPTS = {" + ", ".join(f'"{name}": {rules[name][0]}' for name in sorted(rules)) + "}"


def _patterns(seen: set[int], is_refusal: bool) -> Iterator[tuple[str, Callable[[int], bool]]]:
    """What the sizes have in common. Wrong values past some size suggest a bug, not a limit."""
    step, most = math.gcd(*seen), max(seen)
    if len(seen) >= _LEAST_EVIDENCE and all(size.bit_count() == 1 for size in seen):
        yield "[2**n for n in range(21)]", lambda size: size.bit_count() == 1
    if step > 1:
        yield f"range({step}, 1 << 20, {step})", lambda size: size % step == 0
    if is_refusal and len(seen) >= _LEAST_EVIDENCE:
        yield f"range(1, {most + 1})", lambda size: size <= most
