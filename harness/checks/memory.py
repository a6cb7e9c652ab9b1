"""The memory check: what a call does besides returning the right values."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from ...reports.reasons import Gap, Hint, Reason
from ..model.protocol import Reply, Result, Role
from . import results
from .problem import Problem
from .subject import Subject
from .values import expectation_of, values
from .verdict import Claim, Evidence, Verdict, decided, interrupted

Span = tuple[int, int]

# How many calls a prolonged trial holds a result through, to outlast a ring of 32 output buffers.
_PROLONGED_CALLS = 34

# It then repeats its call this often, which takes a counter of one byte all the way round.
_REPEATED_CALLS = 256


def _claim(clause: str) -> Claim:
    return Claim("memory", clause)


def _overlap(a: Span | None, b: Span | None) -> bool:
    return bool(a and b and a[0] < b[1] and b[0] < a[1])


def _own_results(subject: Subject, role: Role, reply: Reply) -> dict[str, Result]:
    """The results that must have memory of their own. Autograd may hand on what it was given."""
    op = subject.op
    if subject.functions[role].autograd:
        return {}
    labels = [f"the gradient of {name}" for name in op.differentiable]
    if role != "gradient":
        labels = ["" if output.aliases else output.name for output in op.outputs]
    pairs = zip(labels, reply.results, strict=False)
    return {label: result for label, result in pairs if label and isinstance(result, Result)}


def _updated(subject: Subject, role: Role) -> list[str]:
    """The inputs that the operator itself tells this function to write."""
    if role == "in_place":
        return [subject.op.inputs[0].name]
    return [name for output in subject.op.outputs if (name := output.updates)]


def _hint(names: list[str]) -> Hint:
    return Hint("OVERWRITES", list(dict.fromkeys(names)))


def side_effects(subject: Subject, role: Role, reply: Reply) -> Iterator[Verdict]:
    """What any call that returns is held to."""
    overwrites = subject.domain.overwrites
    written = {*overwrites, *_updated(subject, role)}
    touched = [name for name, c in reply.changes.items() if c.inside and name not in written]
    changed = stray = aliased = None
    for name, change in reply.changes.items():
        if name in touched:
            summary = f"It changed {change.inside:,} of the elements of {name}."
            wanted, hint = f"{name} as it was", _hint([*overwrites, *touched])
            changed = Evidence("input_changed", summary, wanted, summary, role, hint=hint)
        if change.outside:
            summary = f"It wrote {change.outside:,} elements outside {name}."
            stray = Evidence("out_of_bounds", summary, "guard bands untouched", summary, role)
    yield decided(_claim("in_bounds"), stray)
    if role == "in_place":
        return
    yield decided(_claim("inputs_intact"), changed)
    own = _own_results(subject, role, reply)
    kept = {name: span for name, span in reply.spans.items() if name not in written}
    shared = [(a, b) for a, r in own.items() for b, span in kept.items() if _overlap(r.span, span)]
    returned = [name for _, name in shared]
    shared += [
        (a, b)
        for (a, x), (b, y) in combinations(own.items(), 2)
        if _overlap(x.span, y.span) and (x.dense or y.dense)  # Two may interleave in one buffer.
    ]
    for a, b in shared:
        summary = f"{a[0].upper() if ' ' in a else a[0]}{a[1:]} shares memory with {b}."
        line = _hint([*overwrites, *touched, *returned]) if b in returned else None
        aliased = Evidence("aliased", summary, "memory of its own", summary, role, hint=line)
    if own:
        yield decided(_claim("no_alias"), aliased)


def core_failure(problem: Problem, role: Role, reply: Reply) -> Verdict | None:
    clauses = problem.op.all_clauses
    found = results.judge(problem, role, reply)
    return next((v for v in found if v.failed and clauses[v.claim.clause].level == "core"), None)


def _bits(reply: Reply) -> list[list[bytes]]:
    return [result.bits() for result in reply.results if isinstance(result, Result)]


def if_right_afresh(
    subject: Subject, role: Role, problem: Problem, wrong: Verdict, cause: str
) -> list[Verdict]:
    """Put a wrong result down to earlier calls, if a new process gets it right."""
    if wrong.evidence and role not in subject.wrong_afresh:
        subject.worker.stop()
        reply = subject.call(results.request(problem, role), "stateless")
        if reply.outcome == "returned" and not core_failure(problem, role, reply):
            summary = f"{wrong.evidence.summary} That follows {cause}; as a first call it is right."
            return [decided(_claim("stateless"), replace(wrong.evidence, summary=summary))]
        subject.wrong_afresh.add(role)
    return [Verdict(_claim("stateless"), "not_exercised", gap=Gap(Reason.WRONG_AFRESH))]


def across_calls(
    subject: Subject, role: Role, problem: Problem, other: Problem, many_calls: bool
) -> list[Verdict]:
    """Call with other values, then the case; refill its buffers with the others, then with its own.

    Results are kept throughout, and scribbled over before the last call.
    """
    if not all(expectation_of(each, role) for each in (problem, other)):
        return []
    own, others = results.request(problem, role), results.request(other, role)
    refill = replace(others, keep=True, refill=True)
    steps = [others, replace(own, keep=True), *[refill] * (_PROLONGED_CALLS if many_calls else 1)]
    replies: list[Reply] = []
    for step in [*steps, replace(own, refill=True, scribble=True)]:
        reply = subject.call(step, "stateless")
        if len(replies) == 2 and reply.outcome == "not_exercised":
            # Immutable tensors cannot be refilled, but new ones still show what is carried over.
            return _compared(subject, role, [other, problem], replies, refilled=False)
        if reply.outcome != "returned":
            if len(replies) < 2 and reply.outcome in ("raised", "crash"):
                return []  # It fails on a first call, which the other checks report.
            return [interrupted(_claim("stateless"), reply, role)]
        if len(replies) < 3 or step is not refill:
            replies.append(reply)
        elif not _reuse(subject, role, replies[2]):
            replies[2] = reply
    verdicts = _compared(subject, role, [other, problem], replies, refilled=True)
    if many_calls and all(verdict.status == "pass" for verdict in verdicts):
        verdicts += _repeated(subject, role, problem, _bits(replies[1]))
    return verdicts


def _repeated(
    subject: Subject, role: Role, problem: Problem, right: list[list[bytes]]
) -> list[Verdict]:
    """The failure, if any, among many more calls of a case that gave the `right` bits."""
    request = results.request(problem, role)
    for _ in range(_REPEATED_CALLS):
        reply = subject.call(request, "stateless")
        if reply.outcome != "returned":
            return [interrupted(_claim("stateless"), reply, role)]
        wrong = _bits(reply) != right and core_failure(problem, role, reply)
        if wrong and wrong.evidence:
            return [_right_on_another_call(wrong.evidence)]
    return []


def _right_on_another_call(evidence: Evidence) -> Verdict:
    summary = f"{evidence.summary} The same values gave the right result on another call."
    return decided(_claim("stateless"), replace(evidence, summary=summary))


def _compared(
    subject: Subject, role: Role, problems: list[Problem], replies: list[Reply], refilled: bool
) -> list[Verdict]:
    if not refilled:
        replies += [subject.call(results.request(each, role), "stateless") for each in problems]
        if any(reply.outcome != "returned" for reply in replies):
            return []
    verdicts = [decided(_claim("results_intact"), _reuse(subject, role, replies[2]))] * refilled
    wrong = [core_failure(p, role, r) for p, r in zip(problems * 2, replies, strict=True)]
    bits = [_bits(reply) for reply in replies]
    stale = wrong[1] if not wrong[0] and bits[0] == bits[1] else None
    for first, again in ((0, 2), (1, 3)):
        if bool(wrong[first]) != bool(wrong[again]):
            stale = stale or wrong[again] or wrong[first]
    if stale and stale.evidence:
        if not (stale is wrong[1] and wrong[3]):
            return [*verdicts, _right_on_another_call(stale.evidence)]
        summary = f"{stale.evidence.summary} That is the result of the call before."
        return [*verdicts, decided(_claim("stateless"), replace(stale.evidence, summary=summary))]
    for each, verdict in zip(problems, wrong, strict=False):
        if verdict:
            return [*verdicts, *if_right_afresh(subject, role, each, verdict, "earlier calls")]
    differs = None
    if bits[0] != bits[2] or bits[1] != bits[3]:
        summary = "Two calls with the same values gave different bits."
        differs = Evidence("not_repeatable", summary, "the same bits", "other bits", role)
    return [*verdicts, decided(_claim("stateless"), None), decided(_claim("repeatable"), differs)]


def _reuse(subject: Subject, role: Role, reply: Reply) -> Evidence | None:
    own = _own_results(subject, role, reply).values()
    if any(r.dense and _overlap(r.span, span) for r in own for span in reply.earlier_spans):
        summary = "Its result shares memory with that of an earlier call."
    elif reply.earlier_changed:
        summary = "It changed the result of an earlier call."
    else:
        return None
    return Evidence("result_changed", summary, "the earlier result as it was", summary, role)


def in_place(subject: Subject, problem: Problem) -> list[Verdict]:
    """The in-place variant, on the elements that no convention or robust clause governs."""
    whole = results.whole_claim(problem, "forward")
    target = problem.case.tensors[problem.op.inputs[0].name]
    if not whole or problem.op.all_clauses[whole.clause].level != "core" or not target.size:
        return []
    reply = subject.call(results.request(problem, "in_place"), "in_place")
    if reply.outcome != "returned":
        return [interrupted(_claim("in_place"), reply, "in_place")]
    returned = reply.results[0] if reply.results else None
    wrong = None
    for result, where in ((returned, "in what it returned"), (reply.after, "left in its input")):
        if isinstance(result, Result) and result.packed:
            for verdict in values(problem, "in_place", 0, result):
                if (
                    verdict.evidence
                    and problem.op.all_clauses[verdict.claim.clause].level == "core"
                ):
                    summary = f"{verdict.evidence.summary[:-1]}, {where}."
                    wrong = replace(verdict.evidence, summary=summary)
    verdicts = [decided(_claim("in_place"), wrong), *side_effects(subject, "in_place", reply)]
    assert problem.forward and problem.forward.results[0]
    if span := reply.spans.get(problem.op.inputs[0].name):
        is_view = isinstance(returned, Result) and _overlap(returned.span, span)
        fits = isinstance(returned, Result) and returned.shape == problem.forward.results[0].shape
        got = "a view of another shape" if is_view else "something else"
        evidence = Evidence(
            "not_a_view", f"It returned {got}, not the view specified.", "a view", got, "in_place"
        )
        verdicts.append(decided(_claim("in_place_result"), None if is_view and fits else evidence))
    return verdicts
