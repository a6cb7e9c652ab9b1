"""Judging a plug-in from the calling process, with a worker that the caller owns."""

import time
from datetime import UTC, datetime

from ...reports.results import Results
from ...spec import SpecError
from ..model import catalog
from ..model.errors import UsageError
from ..run import runner
from ..worker.client import Worker


def judged_whole(worker: Worker, options: runner.Options) -> Results:
    """The operators of the options' spec files, in each dtype. Raises UsageError as a run does."""
    started, clock = datetime.now(UTC), time.monotonic()
    own = {k: d for k, d in runner.operators(options).items() if not catalog.is_built_in(d)}
    judge, description = runner.Judge(options, worker), worker.description
    try:
        judgements = [
            judge.judged(judge.subject(worker.load.source, op), dtype, options.plan)
            for op in runner.scheduled(options, own, [description])
            for dtype in options.dtypes or description.dtypes_of(op)
        ]
    except SpecError as error:
        raise UsageError(str(error)) from error
    timing = (started, time.monotonic() - clock)
    return runner.assemble([description], own, judgements, options, timing)
