"""A trial is one case put to one probe. Running, shrinking and replaying all go through here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Literal

from ...reports.reasons import Gap, Reason
from ...spec.clauses import Check
from ..generate.earlier import EarlierCall
from ..generate.large import LARGE
from ..generate.small import with_other_values
from ..model.case import OUT_GRAD, Case
from ..model.protocol import Reply, Request, Result, Role
from ..model.structure import Scope, refusal_of
from . import alternatives, memory, results
from .problem import Problem
from .refusals import invalid_call
from .second_order import second_derivatives
from .shape_function import shape_call
from .subject import Subject
from .values import check_of, expectation_of
from .verdict import TOO_WIDE, Claim, Verdict, interrupted

Probe = Literal[
    "forward", "gradient", "second_derivative", "shape", "invalid", "in_place", "memory"
]

_BATCH = 48  # Small calls go to the worker this many at a time.

# What a crash in the call before a case is counted under, in place of a clause.
_EARLIER = "earlier call"

YIELDS: dict[Probe, set[Check]] = {
    "forward": {"values", "shapes", "memory", "errors"},
    "gradient": {"gradients", "memory", "errors"},
    "second_derivative": {"gradients"},
    "shape": {"shapes"},
    "invalid": {"errors"},
    "in_place": {"memory"},
    "memory": {"memory"},
}


@dataclass(frozen=True)
class Trial:
    """`charted` trials go into the chart of error against length.

    One with an `earlier` call is made straight after it. A `prolonged` one holds on to a result
    through many more calls.
    """

    probe: Probe
    problem: Problem
    charted: bool = False
    earlier: EarlierCall | None = None
    prolonged: bool = False

    @property
    def case(self) -> Case:
        plain = self.probe in ("forward", "in_place")
        return self.problem.forward_case if plain else self.problem.case

    @property
    def role(self) -> Role:
        if self.probe in ("invalid", "memory"):
            return "gradient" if OUT_GRAD in self.case.tensors else "forward"
        return "gradient" if self.probe == "second_derivative" else self.probe

    def on(self, case: Case) -> "Trial":
        return replace(self, problem=Problem(self.problem.definition, case))

    def before(self, scope: Scope) -> Case | None:
        return self.earlier(scope, self.case) if self.earlier else None

    def other(self, seed: int = 0) -> "Trial":
        """The same trial with other values."""
        return self.on(with_other_values(self.problem.op, self.case, seed))


def examined(subject: Subject, trials: Iterable[Trial]) -> Iterator[tuple[Trial, list[Verdict]]]:
    """Each trial with its verdicts, in order. One batch is called while the next is worked out."""
    batches = _batches(subject, trials)
    batch, calls = next(batches)
    while batch:
        with subject.dispatcher.ahead(calls):
            following = next(batches)
        yield from ((trial, examine(subject, trial)) for trial in batch)
        batch, calls = following


def _batches(
    subject: Subject, trials: Iterable[Trial]
) -> Iterator[tuple[list[Trial], list[tuple[Request, str]]]]:
    """Trials, with those of their calls that can be made ahead. The last batch is empty."""
    for is_simple, run in groupby(trials, _is_simple):
        while batch := list(islice(run, _BATCH if is_simple else 1)):
            wanted = [t for t in batch if is_simple and _applies(subject, t) and _is_reached(t)]
            yield batch, [(results.request(t.problem, t.role), _label(t)) for t in wanted]
    yield [], []


def _is_simple(trial: Trial) -> bool:
    one_call = trial.probe in ("forward", "gradient") and not trial.earlier
    return one_call and trial.case.elements <= LARGE


def _applies(subject: Subject, trial: Trial) -> bool:
    function = subject.functions.get(trial.role)
    if function and trial.probe == "second_derivative":
        return function.autograd
    return bool(function) and (not trial.case.wrt or subject.takes_subsets)


def _is_reached(trial: Trial) -> bool:
    """Whether the reference could take the case, and it has a gradient if one is asked for."""
    problem = trial.problem
    is_affordable = problem.forward is not None or not problem.skipped
    return is_affordable and (trial.role != "gradient" or problem.differentiable)


def _variation(case: Case) -> str | None:
    return "layout" if case.laid_out else "grad_subset" if case.wrt else None


def _label(trial: Trial) -> str:
    """The clause that a crash on this trial would be put down to."""
    whole = results.whole_claim(trial.problem, trial.role)
    clause = "survives" if whole is None else whole.clause
    is_core = trial.problem.op.all_clauses[clause].level == "core"
    return (_variation(trial.case) if is_core else None) or clause


def examine(subject: Subject, trial: Trial) -> list[Verdict]:
    role, problem = trial.role, trial.problem
    if not _applies(subject, trial):
        return []
    if trial.earlier and trial.probe != "invalid":
        return _after_earlier_call(subject, trial)
    if earlier := trial.before(subject.scope):
        subject.call(Request(subject.op.name, role, earlier), _EARLIER)
    if trial.probe == "shape":
        return shape_call(subject, problem)
    if trial.probe == "invalid":
        return invalid_call(subject, problem.case)
    if not _is_reached(trial):
        return []
    if trial.probe == "second_derivative":
        return second_derivatives(subject, problem)
    if trial.probe == "in_place":
        return memory.in_place(subject, problem)
    if role == "gradient" and subject.gradient_needs_forward:
        forward = _forward_reply(subject, problem)
        if forward.outcome != "returned" or not isinstance([*forward.results, None][0], Result):
            return _without_forward(trial, forward)
    if trial.probe == "memory":
        return memory.across_calls(subject, role, problem, trial.other().problem, trial.prolonged)
    return _called(subject, trial)


def attempt(subject: Subject, trial: Trial) -> list[Verdict]:
    """Run a trial again, even if cases like it have crashed or hung."""
    with subject.retrying():
        return examine(subject, trial)


def core_verdicts(trial: Trial, verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Those on a forward call's values, or a gradient call's gradients, that cite a core clause."""
    clauses, check = trial.problem.op.all_clauses, check_of(trial.role)
    own = (v for v in verdicts if trial.probe in ("forward", "gradient") and v.claim.check == check)
    return [verdict for verdict in own if clauses[verdict.claim.clause].level == "core"]


def _after_earlier_call(subject: Subject, trial: Trial) -> list[Verdict]:
    """A call that is much the same, or one that was refused, must leave nothing behind."""
    earlier = trial.before(subject.scope)
    if not earlier or earlier.dtype not in subject.worker.description.dtypes_of(subject.op.name):
        return []
    if not expectation_of(trial.problem, trial.role):
        return []
    is_valid = not refusal_of(subject.op, earlier)
    first = subject.call(Request(subject.op.name, trial.role, earlier), _EARLIER)
    if first.outcome != ("returned" if is_valid else "raised"):
        subject.worker.tainted |= first.outcome == "returned"
        return []
    reply = subject.call(results.request(trial.problem, trial.role), "stateless")
    wrong = memory.core_failure(trial.problem, trial.role, reply)
    if wrong is None:
        return [Verdict(Claim("memory", "stateless"), "pass")] * (reply.outcome == "returned")
    cause = "a call that differs in one thing" if is_valid else "a refused call"
    return memory.if_right_afresh(subject, trial.role, trial.problem, wrong, cause)


def _forward_reply(subject: Subject, problem: Problem) -> Reply:
    if subject.last_forward is None or subject.last_forward[0] is not problem.case:
        _called(subject, Trial("forward", problem))
    assert subject.last_forward
    return subject.last_forward[1]


def _without_forward(trial: Trial, forward: Reply) -> list[Verdict]:
    """The forward call's failure is its own. The gradient is just not reached."""
    whole = results.whole_claim(trial.problem, "gradient")
    if whole is None or trial.probe == "memory":
        return []
    if forward.outcome in ("unsupported", "not_exercised"):
        return [interrupted(whole, forward, "gradient")]
    return [Verdict(whole, "not_exercised", gap=Gap(Reason.NO_FORWARD_RESULT))]


def _called(subject: Subject, trial: Trial) -> list[Verdict]:
    role, problem = trial.role, trial.problem
    whole, variation = results.whole_claim(problem, role), _variation(trial.case)
    reply = subject.call(results.request(problem, role), _label(trial))
    if role == "forward":
        subject.last_forward = (problem.case, reply)
    verdicts = results.judge(problem, role, reply)
    verdicts += alternatives.at_core(subject, problem, role, reply)
    if variation in problem.op.all_clauses and whole:
        verdicts = _as_variation(subject, trial, verdicts, str(variation))
    if reply.outcome == "returned":
        verdicts += memory.side_effects(subject, role, reply)
    return verdicts


def _as_variation(
    subject: Subject, trial: Trial, verdicts: list[Verdict], clause: str
) -> list[Verdict]:
    """Put core verdicts down to the layout or the subset, unless the plain call fails as well."""
    own = core_verdicts(trial, verdicts)
    if any(verdict.status in ("fail", "crash") for verdict in own):
        case = trial.problem.case
        plain = case.contiguous() if clause == "layout" else replace(case, wrt=None)
        again = _called(subject, Trial(trial.probe, trial.problem.varied(plain)))
        if any(v.status != "pass" and v.gap != TOO_WIDE for v in core_verdicts(trial, again)):
            return verdicts
    claim, moved = Claim(check_of(trial.role), clause), set(map(id, own))
    return [v._replace(claim=claim) if id(v) in moved else v for v in verdicts]
