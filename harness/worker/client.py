"""The judge's side of a worker: start it, call it, and start it again when it dies or hangs."""

import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import TracebackType
from typing import Any, Self

from ...reports.reasons import Gap, Reason
from ..model import machine
from ..model.errors import UsageError
from ..model.protocol import COMPILING, HEADER, Description, Load, Reply, Request, Timing, encode
from ..model.timeouts import COMPILING_TIMEOUTS

LOG_LIMIT = 2000
_CHUNK_BYTES = 1 << 16

# Importing a framework can take longer than any one call should.
_LEAST_LOAD_SECONDS = 30.0


_JUDGING = {
    # Threads that spin between calls would take the cores that the judges need.
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_THREAD_TIMEOUT": "4",
    **machine.REUSING_MEMORY,
    # Workers share a GPU, so JAX must not take most of it at once, nor keep what it has freed.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "XLA_PYTHON_CLIENT_ALLOCATOR": "platform",
}

# The seconds to wait before each further try at starting again. A full device may soon have room.
RESTART_WAITS: tuple[float, ...] = (1.0, 4.0, 15.0)

_ABANDONED = Reply("not_exercised", gap=Gap(Reason.INTERRUPTED))


class _Lost(Exception):
    """The worker died, or (with `hung`) did not answer in time."""

    def __init__(self, hung: bool) -> None:
        super().__init__()
        self.hung = hung


class Worker:
    """`stalled` says why a worker that once loaded could not start again. It then makes no call."""

    def __init__(
        self, load: Load, timeout: float, environment: Mapping[str, str] | None = None
    ) -> None:
        self.load = load
        self.timeout = timeout
        self._environment = _JUDGING if environment is None else environment
        self._process: subprocess.Popen[bytes] | None = None
        self._description: Description | None = None
        self._printed = b""
        self._abandoned = False
        self.starts = 0
        self.stalled: Gap | None = None
        self._waits = RESTART_WAITS
        # An invalid call that was let through may have corrupted this process's memory.
        self.tainted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.stop()

    @property
    def description(self) -> Description:
        """What the plug-in offers. Raises UsageError if it cannot load."""
        return self._description or self._start()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def call(self, message: Request | Timing, timeout: float | None = None) -> Reply:
        reply = self.submit([message], timeout)()[0]
        return reply._replace(log=self._log() + reply.log) if self._printed else reply

    def submit(
        self, messages: Sequence[Request | Timing], timeout: float | None = None
    ) -> Callable[[], list[Reply]]:
        """Start calls in order. The function returned must be called before any other call is made.

        It gives their replies, up to the first that ends the worker. Each has its own time-out.
        What was printed cannot be told apart by call, so only a crash or a time-out gets it.
        """
        if self._process is None and not (self._abandoned or self.stalled):
            self._restart()
        if self._abandoned or self.stalled:
            unmade = _ABANDONED if self._abandoned else Reply("not_exercised", gap=self.stalled)
            return lambda: [unmade]
        limit = timeout or self.timeout
        try:
            self._send(list(messages), limit)
        except _Lost as lost:
            ended = self._last_reply(lost, limit)
            return lambda: [ended]
        return partial(self._replies, len(messages), limit)

    def _replies(self, count: int, timeout: float) -> list[Reply]:
        replies: list[Reply] = []
        try:
            while len(replies) < count and self._process:
                replies.append(self._answer(timeout))
                if replies[-1].fault:
                    self.stop()
        except _Lost as lost:
            replies.append(self._last_reply(lost, timeout))
        return replies

    def _last_reply(self, lost: _Lost, timeout: float) -> Reply:
        (message, killer), log = self._ending(lost, timeout), self._log()
        self._printed = b""
        ended = Reply("timeout" if lost.hung else "crash", message, log=log, signal=killer)
        return _ABANDONED if self._abandoned else ended

    def switch(self, load: Load) -> None:
        """Load another plug-in in the same process. Only for those that leave no trace in it."""
        self.load, self._description = load, None
        if self._process:
            self._loaded()

    def abandon(self) -> None:
        """From a signal handler: cut short the call under way, and make no more."""
        self._abandoned = True
        if self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        """End the worker and all that it started. The next call starts another."""
        self.tainted = False
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._channel.close()
            os.close(self._output)

    def resume(self, description: Description) -> None:
        """Know that the plug-in has loaded before, here or elsewhere, and if stalled try again."""
        self._description, self.stalled = self._description or description, None

    def _restart(self) -> None:
        if self._description is None:
            self._start()
            return
        for wait in (0.0, *self._waits):
            time.sleep(0.0 if self._abandoned else wait)
            try:
                self._start()
            except UsageError as error:
                self.stalled = Gap(Reason.NO_RESTART, detail=str(error))
            else:
                self.stalled, self._waits = None, RESTART_WAITS
                return
            if self._abandoned:
                return
        self._waits = ()  # Each later operator tries once, so that the run ends soon.

    def _start(self) -> Description:
        self._channel, theirs = socket.socketpair()
        self._received = bytearray()
        self._output, their_output = os.pipe()
        environment = {**self._environment, **os.environ, **self.load.source.environment}
        # -P keeps the working folder, and a user's own spec.py or random.py, off the path.
        command = [sys.executable, "-P", "-u", "-m", __package__, str(theirs.fileno())]
        with theirs, open(their_output, "wb") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=environment,
            )
        self.starts += 1
        return self._loaded()

    def _loaded(self) -> Description:
        timeout = max(self.timeout, _LEAST_LOAD_SECONDS)
        try:
            self._send([self.load], timeout)
            answer = self._answer(timeout)
        except _Lost as lost:
            answer = (
                f"Cannot load {self.load.source.argument}: on import, "
                f"{self._ending(lost, timeout)[0]}.\n{self._log()}"
            )
        if not isinstance(answer, Description):
            self.stop()
            raise UsageError(answer.strip())
        self._description = answer
        return answer

    def _send(self, message: object, timeout: float) -> None:
        self._printed = b""
        try:
            self._channel.settimeout(timeout)
            self._channel.sendall(encode(message))
        except OSError as error:
            raise _Lost(hung=isinstance(error, TimeoutError)) from error

    def _answer(self, timeout: float) -> Any:
        last = time.monotonic() + COMPILING_TIMEOUTS * timeout
        try:
            while True:
                deadline = min(time.monotonic() + timeout, last)
                (size,) = HEADER.unpack(self._receive(HEADER.size, deadline))
                if (answer := pickle.loads(self._receive(size, deadline))) is not COMPILING:
                    return answer
        except (OSError, pickle.UnpicklingError, MemoryError, OverflowError) as error:
            raise _Lost(hung=False) from error

    def _receive(self, size: int, deadline: float) -> bytearray:
        assert self._process
        watched = [self._channel.fileno(), self._output]
        while len(self._received) < size:
            ready = select.select(watched, [], [], 0.1)[0]
            if self._output in ready and not self._drain():
                watched.pop()
            if watched[0] in ready:
                if not (chunk := os.read(watched[0], _CHUNK_BYTES)):
                    raise _Lost(hung=False)
                self._received += chunk
            elif self._process.poll() is not None:  # A child of its own may hold the socket open.
                raise _Lost(hung=False)
            elif time.monotonic() > deadline:
                raise _Lost(hung=True)
        data = self._received[:size]
        del self._received[:size]
        return data

    def _drain(self) -> bool:
        chunk = os.read(self._output, _CHUNK_BYTES)
        self._printed = (self._printed + chunk)[-LOG_LIMIT:]
        return bool(chunk)

    def _log(self) -> str:
        text = self._printed.decode(errors="replace")
        lines = text.partition("\nExtension modules:")[0].splitlines(keepends=True)
        return "".join(x for x in lines if "/harness/worker/" not in x and "<frozen run" not in x)

    def _ending(self, lost: _Lost, timeout: float) -> tuple[str, int]:
        """Stop the worker. Gives what became of it, and the signal that killed it or else 0."""
        assert self._process
        code = None
        if not lost.hung:
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = self._process.wait(2)
            if select.select([self._output], [], [], 0)[0]:
                self._drain()
        self.stop()
        if lost.hung:
            return f"it did not return within {timeout:g} s", 0
        if code is None:
            return "it closed the worker's channel", 0
        if code >= 0:
            return f"it ended the process with exit status {code}", 0
        names = {each.value: each.name for each in signal.Signals}
        return f"the process died of {names.get(-code, f'signal {-code}')}", -code
