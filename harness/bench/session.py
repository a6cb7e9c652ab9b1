"""Timing rivals in turn on each row of the table."""

import contextlib
import math
import os
import signal
import statistics
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...reference.definition import Definition
from ...reports.benchmark import Measurement, Result, TimedRow
from ...spec.clauses import LEVELS
from ...spec.workloads import Workload
from ..checks import results
from ..checks.problem import Problem
from ..checks.subject import Subject
from ..checks.values import check_of, expectation_of
from ..checks.verdict import Verdict
from ..model import machine
from ..model.case import numpy_dtype
from ..model.protocol import Reply, Request, Role, Timing
from ..model.structure import in_domain
from ..worker.client import Worker
from .inputs import case_for

ROUNDS = 9

# A row has one case, so the reference may take this many times longer over it than in a run.
TIME_FACTOR = 20.0

_SAMPLE_SECONDS = 0.01
_TRAFFIC_BYTES = 256 << 20
# A rival this many times slower than the runner-up changes no ratio but its own.
_OUTPACED, _OUTPACED_ROUNDS = 2.0, 2


def environment(threads: int) -> dict[str, str]:
    """Equal terms for every rival: the same threads, and the huge pages that NumPy asks for itself.

    Without those, page faults would take most of another library's time for a large result.
    """
    names = ("OMP", "MKL", "OPENBLAS", "NUMBA")
    return {f"{name}_NUM_THREADS": str(threads) for name in names} | machine.huge_pages()


@contextlib.contextmanager
def _awake(worker: Worker) -> Iterator[None]:
    """Idle workers are suspended, so that their spinning threads take nothing from a rival."""
    _signal(worker, signal.SIGCONT)
    try:
        yield
    finally:
        _signal(worker, signal.SIGSTOP)


def _signal(worker: Worker, number: signal.Signals) -> None:
    if worker.pid:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.pid, number)


def _ask(worker: Worker, message: Request | Timing) -> Reply:
    with _awake(worker):
        return worker.call(message)


@dataclass
class _Rival:
    subject: Subject
    repeats: int = 1
    samples: list[float] = field(default_factory=list)
    trouble: str = ""

    def sample(self) -> float | None:
        reply = _ask(self.subject.worker, Timing(self.repeats))
        if reply.outcome != "returned":
            self.trouble = _trouble(reply)
            return None
        return reply.seconds / self.repeats


def _trouble(reply: Reply) -> str:
    kind = reply.error_types[0] if reply.error_types else reply.outcome.replace("_", " ")
    first = textwrap.shorten(reply.message.strip().partition("\n")[0], 120, placeholder=" …")
    return f"{kind}: {first}".rstrip(": ")


def bandwidth(workers: Sequence[Worker]) -> dict[str, dict[str, float]]:
    """Bytes a second, by device. A copy counts what it reads and what it writes."""
    found: dict[str, dict[str, float]] = {}
    for worker in workers:
        device = worker.description.implementation.device
        if device in found or worker.description.implementation.simulated:
            continue
        for kind, passes in (("copy", 2), ("read", 1))[: 2 if device == "cpu" else 1]:
            reply = _ask(worker, Timing(7, traffic=(kind, _TRAFFIC_BYTES)))  # type: ignore[arg-type]
            if reply.outcome == "returned":
                found.setdefault(device, {})[kind] = passes * _TRAFFIC_BYTES / reply.seconds
    return found


def rows(
    workers: Sequence[Worker],
    definition: Definition,
    workload: Workload,
    dtype: str,
) -> Iterator[TimedRow]:
    problem = Problem(definition, case_for(definition.operator, workload, dtype), TIME_FACTOR)
    subjects = [Subject(definition, worker) for worker in workers]
    roles: tuple[Role, ...] = ("forward", "gradient") if workload.forward else ("gradient",)
    for role in roles:
        rivals = {
            subject.worker.load.source.name: _Rival(subject)
            for subject in subjects
            if _takes(subject, problem, role)
        }
        if not rivals or (role == "gradient" and not problem.differentiable):
            continue
        expectation = expectation_of(problem, role)
        request = results.request(problem, role)
        _time(list(rivals.values()), replace(request, axes=(), keep=True, timed=True))
        width = numpy_dtype(dtype).itemsize
        given = sum(array.size * array.values.itemsize for array in request.case.tensors.values())
        outputs = definition.operator.outputs
        made = width * sum(
            math.prod(expected.shape)
            for at, expected in enumerate(expectation.results if expectation else ())
            if expected and (role == "gradient" or not outputs[at].aliases)
        )
        yield TimedRow(
            op=definition.operator.name,
            direction="backward" if role == "gradient" else "forward",
            dtype=dtype,
            size=workload.size,
            variant=workload.variant,
            shapes={name: list(shape) for name, shape in workload.shapes.items()},
            # Lookups touch an unknown part of a table, so such rows have no figure for traffic.
            bytes=None if problem.looks_up or not expectation else given + made,
            traffic="copy" if made > given / 8 else "read",
            measurements=_measurements(rivals, problem, request),
        )


def _takes(subject: Subject, problem: Problem, role: Role) -> bool:
    description, case, op = subject.worker.description, problem.case, subject.op
    needed = {name for name, value in case.attributes.items() if value != op.defaults[name]}
    needed |= {input.name for input in op.inputs if input.optional and input.name in case.tensors}
    # A flag that only permits a sparse gradient asks nothing of a kernel that has none.
    needed -= {input.sparse_when for input in op.inputs}
    return (
        role in subject.functions
        and case.dtype in description.implementation.dtypes
        and needed <= subject.scope.free
        and in_domain(subject.scope, case)
        and case.elements <= (description.max_elements or case.elements)
    )


def _time(rivals: list[_Rival], request: Request) -> None:
    first: dict[int, float] = {}
    for at, rival in enumerate(rivals):
        reply = _ask(rival.subject.worker, request)  # It compiles, and warms the caches.
        if reply.outcome != "returned":
            rival.trouble = _trouble(reply)
        elif seconds := rival.sample():
            first[at] = seconds
            if seconds < _SAMPLE_SECONDS:
                rival.repeats = 8
                rival.repeats = math.ceil(_SAMPLE_SECONDS / (rival.sample() or seconds))
            else:
                rival.samples.append(seconds)
    runner_up = sorted(first.values())[:2][-1] if first else 0.0
    for turn in range(ROUNDS):
        for at in sorted(first, reverse=bool(turn % 2)):
            rival = rivals[at]
            outpaced = first[at] > max(_OUTPACED * runner_up, 5 * _SAMPLE_SECONDS)
            wanted = _OUTPACED_ROUNDS if outpaced else ROUNDS
            if not rival.trouble and len(rival.samples) < wanted and (seconds := rival.sample()):
                rival.samples.append(seconds)


def _verdicts(subject: Subject, problem: Problem, request: Request) -> list[Verdict]:
    """Judge the timed call once more, or a fresh one if the timing has spoilt its inputs."""
    spoilt = subject.domain.overwrites or any(output.updates for output in subject.op.outputs)
    reply = _ask(subject.worker, request if spoilt else Timing(0, request.axes or (None,)))
    if subject.definition.precision != problem.definition.precision:
        problem = Problem(subject.definition, problem.case, TIME_FACTOR)
    return list(results.judge(problem, request.role, reply))


def _measurements(
    rivals: Mapping[str, _Rival], problem: Problem, request: Request
) -> list[Measurement]:
    found = []
    for name, rival in rivals.items():
        if rival.trouble:
            found.append(Measurement(impl=name, result="not_run", note=rival.trouble))
            continue
        verdicts = _verdicts(rival.subject, problem, request)
        clauses = problem.op.all_clauses
        failed = [clauses[verdict.claim.clause] for verdict in verdicts if verdict.failed]
        worst = min(failed, key=lambda clause: LEVELS.index(clause.level), default=None)
        check = check_of(request.role)
        checked = any(v.share is not None and v.claim.check == check for v in verdicts)
        result: Result = worst.level if worst else "right" if checked else "unchecked"
        note = f"{problem.op.name}.{worst.name}" if worst else ""
        found.append(measurement(name, rival.samples, result, note))
    return found


def measurement(impl: str, samples: Sequence[float], result: Result, note: str = "") -> Measurement:
    low, median, high = statistics.quantiles([*samples] * 2, n=4, method="inclusive")
    return Measurement(
        impl=impl,
        seconds=median,
        spread=(high - low) / median,
        samples=len(samples),
        result=result,
        note=note,
    )
