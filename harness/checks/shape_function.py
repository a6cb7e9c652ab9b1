"""The shapes check on a plug-in's shape function, with concrete and symbolic dimensions."""

from ...spec.shapes import UNKNOWN, Equalities, Shape
from ...spec.validation import Inference, infer
from ..generate.invalid import judged_refusal
from ..model.case import Case
from ..model.protocol import Reply, Request
from ..model.structure import refusal_of
from .problem import Problem
from .refusals import accepted, misworded
from .subject import Subject
from .verdict import Claim, Evidence, Verdict, case_clauses, claim, decided, interrupted, shown


def shape_call(subject: Subject, problem: Problem) -> list[Verdict]:
    op, case = subject.op, problem.case
    if refusal_of(op, case):
        return _refused(subject, case)
    corners = case_clauses(problem, "shapes")
    main = claim(problem, "shapes", ["shape_rule", *corners])
    if main is None:
        return []
    reply = subject.call(Request(op.name, "shape", case), main.clause)
    if reply.outcome != "returned":
        return [interrupted(main, reply, "shape")]
    inference = infer(op, case.symbols, case.attributes)
    if reply.malformed:
        summary = f"It returned {reply.malformed}."
        wanted = shown(inference.outputs[0])
        return [decided(main, Evidence("malformed", summary, wanted, reply.malformed, "shape"))]
    equal = Equalities.of([*inference.implied.pairs, *reply.equalities])
    verdicts = []
    for at, (output, want, got) in enumerate(
        zip(op.outputs, inference.outputs, reply.shapes, strict=False)
    ):
        name = "secondary" if at else "scalar_result" if (want, got) == ((), (1,)) else "shape_rule"
        found = claim(problem, "shapes", [name, *corners])
        if name == "scalar_result":  # As far as core goes, one element is one element.
            verdicts.append(decided(main, None))
        if found is None or (at and got is None and want is not None):
            continue
        summary = f"It gives {output.name} the shape {shown(got)}, not {shown(want)}."
        evidence = Evidence("shape", summary, shown(want), shown(got), "shape")
        verdicts.append(decided(found, None if _agree(want, got, equal) else evidence))
    symbolic = any(isinstance(dim, str) for shape in case.symbols.values() for dim in shape)
    found = claim(problem, "shapes", ["constraints", *corners])
    if symbolic and found and subject.names("shape", "equal"):
        verdicts.append(decided(found, _constraints(inference, reply)))
    return verdicts


def _agree(want: Shape | None, got: Shape | None, equal: Equalities) -> bool:
    if want is None or got is None or len(want) != len(got):
        return want == got
    return all(a == UNKNOWN or equal.holds(a, b) for a, b in zip(want, got, strict=True))


def _constraints(inference: Inference, reply: Reply) -> Evidence | None:
    recorded = Equalities.of(reply.equalities)
    faults = [
        f"does not record {a} = {b}" for a, b in inference.required if not recorded.holds(a, b)
    ]
    faults += [
        f"records {a} = {b}, which need not hold"
        for a, b in reply.equalities
        if not inference.implied.holds(a, b)
    ]
    wanted, got = (
        ", ".join(f"{a} = {b}" for a, b in pairs) or "none"
        for pairs in (inference.required, reply.equalities)
    )
    return Evidence("constraints", f"It {faults[0]}.", wanted, got, "shape") if faults else None


def _refused(subject: Subject, case: Case) -> list[Verdict]:
    error = judged_refusal(subject.op, case)
    if not error or error.refusal.level != "core" or "shape_refusal" not in subject.op.all_clauses:
        return []
    refused = Claim("shapes", "shape_refusal")
    reply = subject.call(Request(subject.op.name, "shape", case), "shape_refusal")
    if reply.outcome == "returned":
        return [decided(refused, accepted(error, reply, "shape"))]
    if reply.outcome != "raised":
        return [interrupted(refused, reply, "shape", f"ValueError: {error.sentence}")]
    worded = error.refusal.verbatim and "UnequalError" not in reply.error_types
    return [decided(refused, misworded(error, reply, "shape") if worded else None)]
