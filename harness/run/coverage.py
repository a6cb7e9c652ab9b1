"""What the cases of one operator and dtype reached, and so what a pass would mean."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from ...reports import text
from ...reports.results import Coverage, Row
from ...spec.clauses import Check
from ..checks.subject import GIVING_UP, Subject
from ..checks.trial import Trial
from ..checks.verdict import TOO_WIDE, Verdict
from ..model.protocol import NO_GRADIENT
from ..triage.hints import Outcomes, dimensions

# The verdict line names the first of these element counts that no compared input reached.
_MILESTONES = (2, 64, 4096, 65_536)

# Kernels seldom use tiles longer than this, so length beyond it on one axis adds little.
_TILE = 128

_NOUNS: dict[Check, str] = {"values": "value", "gradients": "gradient"}


class Reach:
    """Gathers coverage, a trial at a time. Only non-empty cases judged at level core count."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.outcomes = Outcomes()
        self.compared: Counter[Check] = Counter()
        self._failed: set[Check] = set()
        self._refused: defaultdict[Check, Counter[str]] = defaultdict(Counter)
        self._skipped: defaultdict[Check, Counter[str]] = defaultdict(Counter)
        self._sizes: list[dict[str, int]] = []
        self._elements = 0
        self._settings: defaultdict[str, set[str]] = defaultdict(set)
        self._scenarios: Counter[str] = Counter()
        self._resolution: dict[str, float] = {}
        self._given_up: dict[str, None] = {}
        self._uncompared: dict[tuple[Check, str], str] = {}  # By result, why; "" once compared.

    def enter(self, trial: Trial, verdicts: Sequence[Verdict]) -> None:
        case, clauses = trial.case, self.subject.op.all_clauses
        if case.scenario and any(v.failed or v.status == "pass" for v in verdicts):
            self._scenarios[case.scenario] += 1
        if trial.probe not in ("forward", "gradient"):
            return
        self._given_up |= dict.fromkeys(v.note for v in verdicts if v.note.endswith(GIVING_UP))
        check: Check = "values" if trial.probe == "forward" else "gradients"
        own = [
            verdict
            for verdict in verdicts
            if verdict.claim.check == check and clauses[verdict.claim.clause].level == "core"
        ]
        if not own:
            return
        sizes = dimensions(self.subject.op, case)
        self.outcomes.enter(trial, sizes, own)
        if not all(array.size for array in case.inputs.values()) or not trial.problem.finite:
            return
        if any(map(_is_comparison, own)):
            self.compared[check] += 1
            self._resolve(own)
            for verdict in (v for v in verdicts if v.result and v.claim.check == check):
                if verdict.failed or _is_comparison(verdict):
                    self._uncompared[check, verdict.result] = ""
                elif verdict.note:
                    self._uncompared.setdefault((check, verdict.result), verdict.note)
            if check == "values":
                self._reached(trial, sizes)
        elif any(verdict.failed for verdict in own):
            self._failed.add(check)
        elif unjudged := next((v for v in own if v.status != "pass"), None):
            reasons = self._refused if unjudged.status == "unsupported" else self._skipped
            reasons[check][_brief(unjudged.note)] += 1

    def _resolve(self, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts:
            if verdict.resolution and math.isfinite(verdict.resolution[1]):
                name, error = verdict.resolution
                self._resolution[name] = min(error, self._resolution.get(name, error))

    def _reached(self, trial: Trial, sizes: dict[str, int]) -> None:
        case = trial.case
        self._sizes.append(sizes)
        self._elements = max(self._elements, case.elements)
        for name, value in case.attributes.items():
            self._settings[name].add(repr(value))
        for input in self.subject.op.inputs:
            if input.optional:
                self._settings[input.name].add(repr(input.name in case.inputs))

    @property
    def refused_everything(self) -> bool:
        return bool(self._refused["values"]) and not self.compared["values"]

    def record(
        self,
        dtype: str,
        checks: Collection[Check],
        rows: Sequence[Row],
        dropped: Mapping[str, int],
    ) -> Coverage:
        missing, refused, gaps = [], {}, []
        for check in _NOUNS:
            if _is_too_wide(check, rows):
                self.compared[check], self._skipped[check] = 0, Counter([TOO_WIDE])
            if check not in checks or self.compared[check] or not self._is_owed(check):
                continue
            reason, weight = self._why_none(check)
            said = f"{_none_compared(check)}: {reason}"
            if weight == "missing":
                missing.append(said)
            elif weight == "refused":
                refused[str(check)] = said
            else:
                gaps.append(said)
        if "values" in refused:  # Its gradient could hardly be reached.
            missing, gaps, refused = [], [], {"values": refused["values"]}
        gaps += self._gaps(checks, rows)
        names = dict.fromkeys(name for sizes in self._sizes for name in sizes)
        seen = {name: [sizes[name] for sizes in self._sizes if name in sizes] for name in names}
        return Coverage(
            impl=self.subject.worker.load.source.name,
            op=self.subject.op.name,
            dtype=dtype,
            checks=list(checks),
            sizes={name: (min(each), max(each)) for name, each in seen.items()},
            together=max(self._sizes, key=_breadth, default={}),
            elements=self._elements,
            scenarios=dict(sorted(self._scenarios.items())),
            resolution=dict(self._resolution),
            dropped=dict(dropped),
            refused=refused,
            missing=missing[0] if missing else "",
            gaps=gaps,
        )

    def _is_owed(self, check: Check) -> bool:
        subject = self.subject
        return check == "values" or (
            bool(subject.op.differentiable) and not subject.domain.forward_only
        )

    def _why_none(self, check: Check) -> tuple[str, Literal["missing", "refused", "gap"]]:
        """Why nothing was compared under a check, and which field of the coverage says so."""
        name, functions = self.subject.op.name, self.subject.functions
        function = functions.get("forward" if check == "values" else "gradient")
        if function is None and check == "values":
            instead = " (--check gradients judges a gradient alone)" * ("gradient" in functions)
            return f"{name} is not defined{instead}", "missing"
        if function is None:
            return f"{name}_grad is not defined", "gap"
        if check in self._failed or (
            "values" in self._failed and not self.compared["values"]
        ):  # The run fails, unless that is a known failure.
            return "every call failed", "refused" if check == "values" else "gap"
        reasons = self._refused[check] + self._skipped[check]
        if not reasons:
            return f"no ordinary, non-empty case reached {function.name}", "missing"
        reason = reasons.most_common(1)[0][0]
        if reason == TOO_WIDE:
            file = self.subject.definition.file
            return f"{TOO_WIDE}. Write the formula in {file} in a form that cancels less", "missing"
        if not self._refused[check][reason]:
            return reason, "missing"
        if function.autograd:
            return reason, "gap"
        return f"{function.name} refused every ordinary call ({reason})", "refused"

    def _gaps(self, checks: Collection[Check], rows: Sequence[Row]) -> Iterator[str]:
        subject = self.subject
        for check in _NOUNS:
            if self.compared[check] and (reasons := self._refused[check]):
                calls = "calls" if check == "values" else "gradients"
                share = "most" if reasons.total() > self.compared[check] else "some"
                yield f"refused {share} valid {calls} ({reasons.most_common(1)[0][0]})"
        for (check, name), reason in self._uncompared.items():
            if reason.startswith(f"{name} "):
                yield reason
            elif reason:
                what = f"the gradient of {name}" if check == "gradients" else name
                yield f"never compared {what}: {reason}"
        refused = [
            row.clause.partition(".")[2]
            for row in rows
            if row.status == "unsupported" and row.skipped and self.compared[row.check]
        ]
        if refused:
            yield f"does not support {text.listing(refused)}"
        for row in rows:
            name = row.clause.partition(".")[2]
            if row.level == "core" and row.status == "not_exercised" and row.note == TOO_WIDE:
                yield f"could not judge {name}: {TOO_WIDE}"
        yield from (f"some cases were not run, as {reason}" for reason in self._given_up)
        yield from sorted(subject.remarks)
        yield from getattr(subject.definition, "gaps", ())
        yield from subject.worker.description.gaps.get(subject.op.name, ())
        for output, cotangent in subject.op.cotangents.items():
            if self.compared["gradients"] and cotangent not in subject.scope.free:
                yield f"no gradient was sent through {output}: {cotangent} is not a parameter"
        if "values" not in checks or not self.compared["values"]:
            return
        if fixed := [name for name, values in self._settings.items() if len(values) == 1]:
            yield f"never varied {', '.join(fixed)}"
        if short := next((count for count in _MILESTONES if self._elements < count), None):
            yield f"never reached {short:,} elements"
        for shape in subject.own_shapes:
            if not any(shape.items() <= sizes.items() for sizes in self._sizes):
                yield f"never reached {text.sizes(shape)}"


def owing_gradients(coverage: Coverage) -> Coverage:
    """The coverage for a user who asked for gradients: having compared none is then no mere gap."""
    none = (gap for gap in coverage.gaps if gap.startswith(_none_compared("gradients")))
    return replace(coverage, missing=coverage.missing or next(none, ""))


def _none_compared(check: Check) -> str:
    return f"no {_NOUNS[check]} was compared"


def _is_too_wide(check: Check, rows: Sequence[Row]) -> bool:
    """Whether neither the bound nor the accuracy test could judge more than a few stray cases."""
    own = {row.clause.partition(".")[2]: row for row in rows if row.check == check}
    main, accuracy = own.get(_NOUNS[check]), own.get("accuracy")
    is_wide = main is not None and (main.status, main.note) == ("not_exercised", TOO_WIDE)
    return is_wide and not (accuracy and accuracy.cases)


def _brief(note: str) -> str:
    """A reason that fits a verdict line. The row's note has it whole."""
    return NO_GRADIENT if note.startswith(NO_GRADIENT) else text.clip(note, 160).rstrip(".")


def _is_comparison(verdict: Verdict) -> bool:
    """Whether numbers were compared, which a verdict on a result's shape or dtype does not show."""
    if verdict.evidence:
        return verdict.evidence.symptom in ("values", "accuracy")
    return verdict.status == "pass" and verdict.share is not None


def _breadth(sizes: Mapping[str, int]) -> tuple[int, int]:
    return math.prod(min(size, _TILE) for size in sizes.values()), math.prod(sizes.values())
