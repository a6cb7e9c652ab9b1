"""The declaration that would explain a failure, as the line for the plug-in's author to add."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...reports.results import UNNAMED, Failure
from ...spec import Operator
from ..checks.subject import Subject
from ..checks.trial import Trial
from ..checks.verdict import Verdict
from ..model.case import Case, Layout

# A pattern in fewer right cases than this could be chance.
_LEAST_EVIDENCE = 3
_IMPORTS_TORCH = re.compile(rb"^\s*(import|from)\s+(torch|triton)\b", re.MULTILINE)

# What an error says when a NumPy array is used as only a PyTorch tensor can be.
_TENSOR_METHOD = re.compile(
    r"'numpy\.\w+' object has no attribute '(abs|clamp|clone|contiguous|data_ptr|dim|double|exp|"
    r"float|is_contiguous|is_cuda|new_\w+|numel|permute|pow|softmax|square|stride|to|unsqueeze)'"
)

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
    """The sizes of the contiguous forward calls that were right, and of those that were not.

    `padded` counts the right and the wrong calls that are contiguous only along each last axis.
    """

    right: list[Sizes] = field(default_factory=list)
    wrong: dict[str, list[Sizes]] = field(default_factory=dict)  # By symptom.
    refused: list[Sizes] = field(default_factory=list)
    padded: Counter[Literal["right", "wrong"]] = field(default_factory=Counter)
    is_ever_right: bool = False

    def enter(self, trial: Trial, sizes: Sizes, verdicts: Sequence[Verdict]) -> None:
        evidence = next((v.evidence for v in verdicts if v.failed), None)
        is_right = (
            not evidence and all(sizes.values()) and any(v.status == "pass" for v in verdicts)
        )
        self.is_ever_right |= is_right
        if (evidence or is_right) and _is_padded(trial.case):
            self.padded["right" if is_right else "wrong"] += 1
        if trial.probe != "forward" or trial.case.laid_out:
            return
        if evidence:
            self.wrong.setdefault(evidence.symptom, []).append(sizes)
        elif any(verdict.status == "unsupported" for verdict in verdicts):
            self.refused.append(sizes)
        elif is_right:
            self.right.append(sizes)


def _is_padded(case: Case) -> bool:
    """Whether some tensor's rows lie apart, while all have their last axis in one piece."""
    apart = False
    for array in case.tensors.values():
        if array.layout and array.size > 1:
            strides = array.layout.place(array.shape)[0]
            if strides[-1] != 1 and array.shape[-1] > 1:
                return False
            plain = Layout.plain(len(strides)).place(array.shape)[0]
            apart |= any(
                a != b for a, b, n in zip(strides, plain, array.shape, strict=True) if n > 1
            )
    return apart


def hint(subject: Subject, failure: Failure, outcomes: Outcomes) -> str:
    """The line to add, or "" if no declaration would explain the failure."""
    clause = failure.clause.partition(".")[2]
    if failure.symptom == "raised" and not outcomes.is_ever_right and _wants_torch(failure):
        return 'ARRAYS = "torch"'
    if failure.probe == "invalid" and failure.symptom in ("accepted", "crash", "timeout"):
        return "VALIDATES = False"
    if clause == "layout" and subject.domain.layouts != "contiguous":
        padded, is_free = outcomes.padded, subject.domain.layouts == "any"
        takes_rows = is_free and padded["right"] and not padded["wrong"]
        return f'LAYOUTS = "{"last_contiguous" if takes_rows else "contiguous"}"'
    if failure.probe == "forward" and failure.level == "core":
        wrong = outcomes.wrong.get(failure.symptom, [])
        is_refusal = failure.symptom == "raised"
        empty = _without_empty(wrong) if is_refusal and clause == "empty" else ""
        return accepts(outcomes.right, wrong, is_refusal) or empty
    return ""


def _wants_torch(failure: Failure) -> bool:
    if failure.arrays != "numpy":
        return False
    path = Path(failure.source)
    code = path.read_bytes() if path.suffix == ".py" and path.is_file() else b""
    is_named = "Tensor" in failure.got and "ndarray" in failure.got
    return is_named or bool(_TENSOR_METHOD.search(failure.got) or _IMPORTS_TORCH.search(code))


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
