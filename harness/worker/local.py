"""A worker that is the calling process, so that a debugger can follow a kernel."""

import os
from collections.abc import Callable, Sequence

from ..model.protocol import Description, Reply, Request, Timing
from . import plugin
from .calls import Caller
from .client import Worker
from .timing import measure


class LocalWorker(Worker):
    """Nothing survives a crash or ends a hang. In place of a restart, the file is run again."""

    _caller: Caller | None = None

    def submit(
        self, messages: Sequence[Request | Timing], timeout: float | None = None
    ) -> Callable[[], list[Reply]]:
        caller = self._loaded_caller()
        replies: list[Reply] = []
        for each in messages:
            replies.append(
                caller.serve(each) if isinstance(each, Request) else measure(caller, each)
            )
            if replies[-1].fault:
                self.stop()
                break
        return lambda: replies

    @property
    def description(self) -> Description:
        return self._loaded_caller().plugin.description

    def stop(self) -> None:
        self._caller, self.tainted = None, False

    def _loaded_caller(self) -> Caller:
        if self._caller is None:
            os.environ.update(self.load.source.environment)
            self._caller = Caller(plugin.load(self.load))
        return self._caller
