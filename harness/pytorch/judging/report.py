"""Sessions as results: a row for each clause, the coverage, and a record of each failure."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from torch import Tensor

from ....reports import text, wording
from ....reports.reasons import Gap, SizeRule
from ....reports.results import (
    ClauseText,
    Coverage,
    Failure,
    Function,
    Implementation,
    Mismatch,
    Results,
    Row,
    Run,
    Status,
)  # fmt: skip
from ....spec.clauses import Check, Level
from ....spec.standard import CLAUSES, REFUSALS
from ...model import machine
from ...model.sources import Source
from ...triage import findings
from ..calls import dtype_name
from ..cases.plan import SENTENCES
from ..choices import Choices
from ..kernels.claims import Claims
from .records import case_record, raw_bytes
from .session import Session
from .shrinking import Witness

_OWN_SENTENCES = {
    "value": "Each result is the reference's, to within what rounding explains.",
    "gradient": "Each gradient is the reference's, to within what rounding explains.",
    "precision": "No step is less precise than the reference's, unless PRECISION says so.",
    "nan": "An input that holds a NaN gives what the reference gives.",
    "infinity": "An input that holds an infinity gives what the reference gives.",
    "shape": "The results are the reference's in number and shape.",
    "dtype": "Each result has the dtype and the device of the reference's.",
    "dimension": REFUSALS["dimension"].sentence,
}
_ROWS: dict[Check, tuple[str, ...]] = {
    "values": ("value",),
    "gradients": ("gradient",),
    "shapes": ("shape", "dtype"),
    "errors": ("dimension",),
    "memory": ("inputs_intact", "in_bounds"),
}
_SUMMARIES = {
    "shape": "{name} has shape {got}, not {expected}.",
    "dtype": "{name} is {got}, not {expected}.",
    "malformed": "It returned {got}, where the reference returns {expected}.",
    "raised": "It raised {error} on a valid call.",
    "crash": "{Got}.",
    "timeout": "{Got}.",
    "accepted": "It returned, though the reference refuses this shape of {name}.",
    "input_changed": "It wrote over {name}.",
    "out_of_bounds": "It wrote outside the elements of {name}.",
    "aliased": "{got} shares memory with {name}.",
    "result_changed": "The next call changed {name}, which it had returned.",
}
_INTERPRETER_NOTE = (
    "Triton's interpreter does arithmetic on bfloat16 wrongly, which may be the cause. Try float16."
)


def sentence_of(clause: str) -> str:
    return _OWN_SENTENCES.get(clause) or CLAUSES[clause].sentence


def level_of(clause: str) -> Level:
    return "convention" if clause in ("nan", "infinity") else "core"


@dataclass
class Report:
    """For one kernel. `specs` are the files that replay needs, and `extra` what else it does."""

    source: Source
    choices: Choices
    specs: Sequence[str] = ()
    extra: Mapping[str, str] = field(default_factory=dict)
    files: dict[str, Tensor] = field(default_factory=dict)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    clock: float = field(default_factory=time.monotonic)

    def results(
        self,
        sessions: Sequence[Session],
        unjudged: Sequence[tuple[str, Gap]] = (),
        complete: bool = True,
    ) -> Results:
        """`unjudged` are operators that rule out a pass, each with why."""
        name, choices = self.source.name, self.choices
        failures = [list(self._failures(each)) for each in sessions]
        rows = [row for pair in zip(sessions, failures, strict=True) for row in self._rows(*pair)]
        coverage = [self._coverage(each) for each in sessions] + [
            wording.with_gaps(Coverage(impl=name, op=op, dtype="float32"), [gap])
            for op, gap in unjudged
        ]
        claims = sessions[0].claims if sessions else Claims()
        devices = [each.study.reference.examples[0].device for each in sessions]
        is_suspect = os.environ.get("TRITON_INTERPRET") == "1" and any(
            each.dtype == "bfloat16" for own in failures for each in own if claims.simulated
        )
        implementation = Implementation(
            name=name,
            source=self.source.argument,
            arrays=claims.arrays,
            device=str(devices[0]) if devices else "cpu",
            simulated=claims.simulated,
            dtypes=list(dict.fromkeys(dtype_name(each.dtype) for each in sessions)),
            versions=dict(claims.versions),
            declarations={
                x.study.reference.name: list(x.claims.lines) for x in sessions if x.claims.lines
            },
            notes=[*claims.notes, *([_INTERPRETER_NOTE] if is_suspect else [])],
        )
        run = Run(
            started=self.started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self.clock, 2),
            seed=choices.seed,
            effort=choices.effort,
            strict=choices.strict,
            complete=complete,
            implementations=[name],
            versions=machine.versions(),
            hardware=machine.hardware(),
            notes=list(dict.fromkeys(note for x in sessions for note in x.study.reference.notes)),
        )
        return Results(
            runs=[run],
            implementations=[implementation],
            clauses={
                r.clause: ClauseText(sentence=sentence_of(r.clause.rpartition(".")[2]))
                for r in rows
            },
            results=rows,
            failures=findings.grouped([each for own in failures for each in own], []),
            coverage=coverage,
            scenarios={k: SENTENCES.get(k, "") for each in coverage for k in each.scenarios},
        )

    def write_files(self, folder: Path) -> None:
        for name, tensor in self.files.items():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(raw_bytes(tensor))

    def _rows(self, session: Session, failures: Sequence[Failure]) -> Iterator[Row]:
        op, dtype = session.study.reference.name, dtype_name(session.dtype)
        failed = {(each.check, each.clause): each for each in failures}
        keys = [(check, f"{op}.{k}") for check in self.choices.checks for k in _ROWS[check]]
        for check, clause in dict.fromkeys([*keys, *failed]):
            failure = failed.get((check, clause))
            cases = session.tally.compared[check if check in ("gradients", "errors") else "values"]
            if failure or cases or check == "values":
                status: Status = failure.status if failure else "pass" if cases else "not_exercised"
                yield Row(
                    impl=self.source.name, op=op, clause=clause, check=check, dtype=dtype,
                    level=level_of(clause.rpartition(".")[2]), status=status,
                    cases=cases or int(bool(failure)), failed=int(bool(failure)),
                    failure=failure.id if failure else None,
                )  # fmt: skip

    def _coverage(self, session: Session) -> Coverage:
        names = {name for draft, _, _ in session.tally.cases for name in draft.wanted}
        sizes = {
            k: [each[k] for _, each, _ in session.tally.cases if k in each] for k in sorted(names)
        }
        broadest = max(
            (each for _, each, _ in session.tally.cases),
            key=lambda each: sorted(each.get(k, 0) for k in names),
            default={},
        )
        coverage = Coverage(
            impl=self.source.name,
            op=session.study.reference.name,
            dtype=dtype_name(session.dtype),
            checks=list(self.choices.checks),
            sizes={name: (min(own), max(own)) for name, own in sizes.items() if own},
            together={name: broadest[name] for name in sizes if name in broadest},
            elements=max((elements for *_, elements in session.tally.cases), default=0),
            scenarios=dict(Counter(draft.scenario for draft, *_ in session.tally.cases)),
            dropped={wording.gap(gap): count for gap, count in session.tally.dropped.items()},
            limits=list(session.knowledge.limits),
        )
        return wording.with_gaps(coverage, session.tally.gaps)

    def _failures(self, session: Session) -> Iterator[Failure]:
        seen = set()
        for witness in session.tally.witnesses:
            claims, is_imprecise = session.claims, witness.flaw.clause == "precision"
            precision = claims.domain.precision if is_imprecise else session.knowledge.precision
            failure = self.failure(session.study.reference.name, claims, witness, precision)
            if failure.id not in seen:  # A row has one failure, the first that was found.
                seen.add(failure.id)
                yield failure

    def failure(
        self, op: str, claims: Claims, witness: Witness, precision: frozenset[str]
    ) -> Failure:
        """`precision` is that at which it fails."""
        flaw, judged, condition = witness.flaw, witness.judged, witness.condition
        call, draft, is_gradient = judged.call, judged.draft, flaw.check == "gradients"
        call = call if is_gradient or flaw.check == "memory" else replace(call, cotangents={})
        dtype, clause = dtype_name(call.dtype), f"{op}.{flaw.clause}"
        id = re.sub(r"[^\w.+=@~-]", "_", f"{self.source.name}-{clause}-{flaw.check}-{dtype}")
        shown = [*call.arguments, *(k for k, x in call.defaults.items() if call.scalars[k] != x)]
        parameters = {k: k for k in shown if claims.takes is None or k in claims.takes}
        results = list(judged.outcome.ran.results) if judged.outcome.ran else ["out"]
        listed = call.wrt if is_gradient else results
        position = listed.index(flaw.name) if flaw.name in listed else 0
        mismatch = flaw.comparison.mismatch(position) if flaw.comparison else None
        summary, expected, got = _described(witness, mismatch)
        extra: dict[str, str | int | float | bool] = dict(self.extra)
        extra |= {"draft": json.dumps(asdict(draft)), "precision": ",".join(sorted(precision))}
        if repetition := judged.repetition:
            name, times = repetition.along.dimension.name, repetition.times
            summary += f" The input is repeated {times:,} times along {name}."
            rule = SizeRule(name, "exactly", draft.sizes[name] * times)
            condition, extra = (
                replace(condition, sizes=[rule]),
                extra | {"along": name, "times": times},
            )
        failure = Failure(
            id=id, finding=id, impl=self.source.name, source=self.source.argument,
            module=self.source.module, arrays=claims.arrays, device=self.choices.device,
            specs=list(self.specs), timeout=self.choices.timeout, op=op, clause=clause,
            sentence=sentence_of(flaw.clause), level=level_of(flaw.clause), check=flaw.check,
            status=flaw.symptom if flaw.symptom in ("crash", "timeout") else "fail",
            probe="invalid" if flaw.check == "errors" else "gradient" if is_gradient else "forward",
            dtype=dtype, symptom=flaw.symptom, summary=summary, expected=expected, got=got,
            function=Function(name=op, parameters=parameters, autograd=is_gradient),
            outputs=results, differentiable=list(call.wrt), elements=call.elements,
            case=case_record(call, id, draft.scenario, self.files), mismatch=mismatch,
            accuracy=flaw.comparison.accuracy(position) if flaw.comparison else None,
            scenario=draft.scenario, scenario_sentence=SENTENCES.get(draft.scenario, ""),
            overwrites=list(claims.domain.overwrites), log=flaw.log, condition=condition,
            intermittent="It does not fail on every call." if witness.is_intermittent else None,
            extra=extra,
        )  # fmt: skip
        return wording.with_hint(failure, witness.hint)


def _described(witness: Witness, mismatch: Mismatch | None) -> tuple[str, str, str]:
    """A flaw in a sentence, what was expected, and what came."""
    flaw, ran = witness.flaw, witness.judged.outcome.ran
    if not (mismatch and flaw.comparison):
        got = flaw.got
        words = {"got": got, "Got": got[:1].upper() + got[1:], "error": got.partition(":")[0]}
        summary = _SUMMARIES[flaw.symptom].format(name=flaw.name, expected=flaw.expected, **words)
        return summary, flaw.expected, got
    worst, dtype = mismatch.worst, dtype_name(flaw.comparison.got.dtype)
    expected, got = text.value(worst.expected, dtype), text.value(worst.got, dtype)
    where = mismatch.output + (text.shape(worst.index) if worst.index else "")
    if flaw.check != "gradients":
        return f"{where} is {got}, not {expected}.", expected, got
    if ran and flaw.name not in ran.gradients:
        return f"{flaw.name} requires a gradient, and got none.", expected, got
    return f"The gradient of {where} is {got}, not {expected}.", expected, got
