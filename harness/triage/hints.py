"""The declaration that would explain a failure, as the line for the plug-in's author to add."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ...reports.reasons import Hint, SizeRule, Sizes
from ...reports.results import UNNAMED, Failure
from ...spec import Operator
from ..checks.problem import Problem
from ..checks.subject import Subject
from ..checks.trial import Trial, attempt, core_verdicts
from ..checks.verdict import Verdict
from ..model.case import Case, Layout
from ..model.protocol import Outcome
from .edges import upper_limit
from .resizing import spaced

# A pattern in fewer right cases than this could be chance.
_LEAST_EVIDENCE = 3

_EXAMPLES = 32  # The refused calls that are kept, from which to look for an exact limit.

_IMPORTS_TORCH = re.compile(rb"^\s*(import|from)\s+(torch|triton)\b", re.MULTILINE)

# What an error says when a NumPy array is used as only a PyTorch tensor can be.
_TENSOR_METHOD = re.compile(
    r"'numpy\.\w+' object has no attribute '(abs|clamp|clone|contiguous|data_ptr|dim|double|exp|"
    r"float|is_contiguous|is_cuda|new_\w+|numel|permute|pow|softmax|square|stride|to|unsqueeze)'"
)

_ALIGNMENTS = (16, 32, 64, 128, 256)  # In bytes. The least is that of a 128-bit load.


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
    examples: dict[Outcome, list[Case]] = field(default_factory=dict)  # Of each way to refuse.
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
            if evidence.symptom == "raised":
                self._keep("raised", trial.case)
        elif any(verdict.status == "unsupported" for verdict in verdicts):
            self.refused.append(sizes)
            self._keep("unsupported", trial.case)
        elif is_right:
            self.right.append(sizes)

    def _keep(self, outcome: Outcome, case: Case) -> None:
        kept = self.examples.setdefault(outcome, [])
        if len(kept) < _EXAMPLES and all(each.shapes != case.shapes for each in kept):
            kept.append(case)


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


def hint(subject: Subject, failure: Failure, trial: Trial, outcomes: Outcomes) -> Hint | None:
    """The declaration that would explain a failure, whose shrunk trial this is, if any would."""
    clause = failure.clause.partition(".")[2]
    if failure.symptom == "raised" and not outcomes.is_ever_right and _wants_torch(failure):
        return Hint("ARRAYS", "torch")
    if failure.probe == "invalid" and failure.symptom in ("accepted", "crash", "timeout"):
        return Hint("VALIDATES", False)
    is_quick = failure.symptom != "timeout"
    if clause == "layout" and is_quick and (alignment := _alignment(subject, trial)):
        return Hint("ALIGNMENT", alignment)
    if clause == "layout" and subject.domain.layouts != "contiguous":
        padded, is_free = outcomes.padded, subject.domain.layouts == "any"
        takes_rows = is_free and padded["right"] and not padded["wrong"]
        return Hint("LAYOUTS", "last_contiguous" if takes_rows else "contiguous")
    if failure.probe == "forward" and failure.level == "core":
        wrong = outcomes.wrong.get(failure.symptom, [])
        if failure.symptom != "raised":
            return _accepts(subject, outcomes, wrong, None)
        empty = _without_empty(wrong) if clause == "empty" else None
        return _accepts(subject, outcomes, wrong, "raised") or empty
    return None


def for_refusals(subject: Subject, outcomes: Outcomes) -> Hint | None:
    """The ACCEPTS that would leave out every call that raised NotImplementedError."""
    return _accepts(subject, outcomes, outcomes.refused, "unsupported")


def _alignment(subject: Subject, trial: Trial) -> int | None:
    """The least that mends a call whose tensors are contiguous, but start at odd addresses."""
    tensors = trial.case.tensors
    layouts = [array.layout for array in tensors.values() if array.layout]
    if any(replace(each, shift=0) != Layout.plain(len(each.order)) for each in layouts):
        return None
    for alignment in (each for each in _ALIGNMENTS if each > subject.domain.alignment):
        moved = {}
        for name, array in tensors.items():
            shifted = array.layout and replace(array.layout, shift=1)
            moved[name] = spaced(replace(array, layout=shifted), alignment)
        other = trial.on(trial.case.with_tensors(**moved))
        verdicts = core_verdicts(other, attempt(subject, other))
        if verdicts and not any(verdict.failed for verdict in verdicts):
            return alignment
    return None


def _wants_torch(failure: Failure) -> bool:
    if failure.arrays != "numpy":
        return False
    path = Path(failure.source)
    code = path.read_bytes() if path.suffix == ".py" and path.is_file() else b""
    is_named = "Tensor" in failure.got and "ndarray" in failure.got
    return is_named or bool(_TENSOR_METHOD.search(failure.got) or _IMPORTS_TORCH.search(code))


def _without_empty(wrong: Sequence[Sizes]) -> Hint | None:
    names = dict.fromkeys(name for sizes in wrong for name, size in sizes.items() if not size)
    rules = [SizeRule(name, "over", 0) for name in names]
    return Hint("ACCEPTS", rules) if names and UNNAMED not in names else None


def _accepts(
    subject: Subject, outcomes: Outcomes, wrong: Sequence[Sizes], refusal: Outcome | None
) -> Hint | None:
    """Rules for sizes that every right case meets and every wrong one breaks, if there are any.

    Only a `refusal` past some size suggests a limit. Wrong values there suggest a bug.
    """
    right, unexplained = outcomes.right, [sizes for sizes in wrong if all(sizes.values())]
    if len(right) < _LEAST_EVIDENCE or not unexplained:
        return None
    seen = {
        name: {sizes[name] for sizes in right if name in sizes}
        for name in sorted(right[0].keys() - {UNNAMED})
    }
    rules = []
    for name, sizes in seen.items():
        useful = (r for r in _patterns(name, sizes) if not all(map(r.holds, unexplained)))
        rules += [*useful][:1]
    for name, sizes in seen.items() if refusal else ():
        left = [each for each in unexplained if all(rule.holds(each) for rule in rules)]
        if refusal and any(each.get(name, 0) > max(sizes) for each in left):
            trials = (
                Trial("forward", Problem(subject.definition, case))
                for case in outcomes.examples[refusal]
                if dimensions(subject.op, case) in left
            )
            edges = (upper_limit(subject, each, name, max(sizes), refusal) for each in trials)
            rules += filter(None, [next(filter(None, edges), None)])
    is_whole = not any(all(rule.holds(sizes) for rule in rules) for sizes in unexplained)
    return Hint("ACCEPTS", sorted(rules, key=lambda rule: rule.dimension)) if is_whole else None


def _patterns(name: str, seen: set[int]) -> Iterator[SizeRule]:
    """What a dimension's sizes have in common."""
    if len(seen) >= _LEAST_EVIDENCE and all(size.bit_count() == 1 for size in seen):
        yield SizeRule(name, "power_of_two")
    if (step := math.gcd(*seen)) > 1:
        yield SizeRule(name, "multiple", step)
