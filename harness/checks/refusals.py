"""The errors check: an invalid call is refused, with the right type and message."""

from ...spec import InvalidCallError, Operator
from ..cases.case import OUT_GRAD, Case
from ..cases.structure import refusal_of
from ..worker.protocol import Reply, Request, Role
from .subject import Subject
from .verdict import Claim, Evidence, Verdict, decided, interrupted


def judged_refusal(op: Operator, case: Case) -> InvalidCallError | None:
    """The error that a kernel is asked for. Which axes a 0-d tensor has is itself a convention."""
    error = refusal_of(op, case)
    if error is None or error.refusal.name not in op.all_clauses:
        return None
    return error if any(case.shapes.values()) or OUT_GRAD in case.tensors else None


def invalid_call(subject: Subject, case: Case) -> list[Verdict]:
    error = judged_refusal(subject.op, case)
    role: Role = "gradient" if OUT_GRAD in case.tensors else "forward"
    if error is None or role not in subject.functions:
        return []
    name = error.refusal.name
    if role == "gradient" and name != "out_grad_shape":
        return []
    refused = Claim("errors", name)
    reply = subject.call(Request(subject.op.name, role, case), name)
    if reply.outcome == "returned":
        subject.tainted |= error.refusal.level == "core" or role == "gradient"
        return [decided(refused, accepted(error, reply, role))]
    if reply.outcome != "raised":
        return [interrupted(refused, reply, role, f"ValueError: {error.sentence}")]
    kind, wrong_type = reply.error_types[0], None
    if "ValueError" not in reply.error_types:
        summary = f"It raised {kind}, not ValueError."
        got = f"{kind}: {reply.message}"
        wrong_type = Evidence("error_type", summary, "ValueError", got, role, reply.log)
    verdicts = [decided(refused, None), decided(Claim("errors", "error_type"), wrong_type)]
    if error.refusal.verbatim:
        verdicts.append(decided(Claim("errors", f"{name}_message"), misworded(error, reply, role)))
    return verdicts


def accepted(error: InvalidCallError, reply: Reply, role: Role) -> Evidence:
    summary = "It returned a result for an invalid call."
    wanted = f"ValueError: {error.sentence}"
    return Evidence("accepted", summary, wanted, "no exception", role, reply.log)


def misworded(error: InvalidCallError, reply: Reply, role: Role) -> Evidence | None:
    if error.sentence in reply.message:
        return None
    summary = "Its message lacks the specified sentence."
    return Evidence("error_message", summary, error.sentence, reply.message, role)
