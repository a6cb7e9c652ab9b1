"""The errors check: an invalid call is refused, with the right type and message."""

from ...spec import InvalidCallError
from ..generate.invalid import judged_refusal
from ..model.case import OUT_GRAD, Case
from ..model.protocol import Reply, Request, Role
from .subject import Subject
from .verdict import Claim, Evidence, Verdict, decided, interrupted


def invalid_call(subject: Subject, case: Case) -> list[Verdict]:
    error = judged_refusal(subject.op, case)
    role: Role = "gradient" if OUT_GRAD in case.tensors else "forward"
    if error is None or role not in subject.functions:
        return []
    name = error.refusal.name
    backward = role == "gradient" and name != "out_grad_shape"
    if backward and (error.refusal.level != "core" or "grad_refusal" not in subject.op.all_clauses):
        return []
    if backward and subject.gradient_needs_forward:
        forward = _called(subject, Request(subject.op.name, "forward", case.forward_only()), name)
        subject.worker.tainted |= forward.outcome == "returned"
        return [Verdict(Claim("errors", "grad_refusal"), "pass")] * (forward.outcome == "raised")
    refused = Claim("errors", "grad_refusal" if backward else name)
    request = Request(subject.op.name, role, case)
    reply = _called(subject, request, refused.clause)
    if reply.outcome == "returned":
        if error.refusal.level == "core" or role == "gradient":
            subject.worker.tainted = True
            subject.mishaps.let_through(request, refused.clause)
        return [decided(refused, accepted(error, reply, role))]
    if reply.outcome != "raised":
        return [interrupted(refused, reply, role, f"ValueError: {error.sentence}")]
    if backward:
        return [decided(refused, None)]
    kind, wrong_type = reply.error_types[0], None
    if "ValueError" not in reply.error_types:
        summary = f"It raised {kind}, not ValueError."
        got = f"{kind}: {reply.message}"
        wrong_type = Evidence("error_type", summary, "ValueError", got, role, reply.log)
    verdicts = [decided(refused, None), decided(Claim("errors", "error_type"), wrong_type)]
    if error.refusal.verbatim:
        verdicts.append(decided(Claim("errors", f"{name}_message"), misworded(error, reply, role)))
    return verdicts


def _called(subject: Subject, request: Request, clause: str) -> Reply:
    """An assert is the only way in which a device can refuse what it finds in a tensor."""
    reply = subject.call(request, clause)
    if reply.fault == "asserted":
        return reply._replace(outcome="raised", message=reply.message.partition(": ")[2])
    return reply


def accepted(error: InvalidCallError, reply: Reply, role: Role) -> Evidence:
    summary = "It returned a result for an invalid call."
    wanted = f"ValueError: {error.sentence}"
    return Evidence("accepted", summary, wanted, "no exception", role, reply.log)


def misworded(error: InvalidCallError, reply: Reply, role: Role) -> Evidence | None:
    if error.sentence in reply.message:
        return None
    summary = "Its message lacks the specified sentence."
    return Evidence("error_message", summary, error.sentence, reply.message, role)
