"""Judging a plug-in from the calling process, with a worker that the caller owns."""

import atexit
import os
import time
from datetime import UTC, datetime

from ...reports.results import Results
from ...spec import SpecError
from ..model import catalog, sources
from ..model.errors import UsageError
from ..model.protocol import Load
from ..tracing import client
from ..worker.client import Worker
from . import runner
from .pool import Interruption


class SharedWorker:
    """One worker serves every call, until the environment that it was started in changes."""

    def __init__(self) -> None:
        self.worker: Worker | None = None
        self.environment: object = None
        atexit.register(self.close)

    def ready(self, timeout: float) -> Worker:
        client.start()
        variables = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
        if self.worker is None or self.worker.pid is None or self.environment != variables:
            self.close()
            self.worker, self.environment = (
                Worker(Load(sources.resolve("torch")), timeout),
                variables,
            )
            _ = self.worker.description  # It imports PyTorch while the tracer does the same.
        self.worker.timeout = timeout
        return self.worker

    def close(self) -> None:
        if self.worker:
            self.worker.stop()


def judged_whole(
    worker: Worker, options: runner.Options, interruption: Interruption | None = None
) -> Results:
    """The operators of the options' spec files, in each dtype. Raises UsageError as a run does."""
    started, clock = datetime.now(UTC), time.monotonic()
    own = {k: d for k, d in runner.operators(options).items() if not catalog.is_built_in(d)}
    judge, description = runner.Judge(options, worker), worker.description
    if interruption:
        interruption.hooks[:] = [worker.abandon]
    try:
        judgements = [
            judge.judged(judge.subject(worker.load.source, op), dtype, options.plan, interruption)
            for op in runner.scheduled(options, own, [description])
            for dtype in options.dtypes or description.dtypes_of(op)
        ]
    except SpecError as error:
        raise UsageError(str(error)) from error
    timing = (started, time.monotonic() - clock)
    return runner.assemble([description], own, judgements, options, timing)
