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
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

from ..errors import UsageError
from .protocol import COMPILING, HEADER, Description, Load, Reply, Request, Timing, encode

LOG_LIMIT = 2000

# Importing a framework can take longer than any one call should.
_LEAST_LOAD_SECONDS = 30.0

# Compiling restarts the clock, up to this many time-outs in all.
_COMPILING_TIMEOUTS = 10

_JUDGING = {
    # Threads that spin between calls would take the cores that the judges need.
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_THREAD_TIMEOUT": "4",
    # Have glibc reuse middling blocks: faulting in fresh pages takes longer than most kernels.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
}

_ABANDONED = Reply("not_exercised", "the run was interrupted")


class _Lost(Exception):
    """The worker died, or (with `hung`) did not answer in time."""

    def __init__(self, hung: bool) -> None:
        super().__init__()
        self.hung = hung


class Worker:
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
        return self.call_all([message], timeout)[0]

    def call_all(
        self, messages: Sequence[Request | Timing], timeout: float | None = None
    ) -> list[Reply]:
        """Make calls in order, each with its own time-out, up to the first that ends the worker."""
        if self._abandoned:
            return [_ABANDONED]
        if self._process is None:
            self._start()
        timeout = timeout or self.timeout
        replies: list[Reply] = []
        try:
            self._send(list(messages), timeout)
            while len(replies) < len(messages) and self._process:
                reply: Reply = self._answer(timeout)
                replies.append(
                    replace(reply, log=self._log() + reply.log) if self._printed else reply
                )
                if reply.restart:
                    self.stop()
        except _Lost as lost:
            ended = Reply("timeout" if lost.hung else "crash", self._ending(lost, timeout))
            replies.append(_ABANDONED if self._abandoned else replace(ended, log=self._log()))
        return replies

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

    def _start(self) -> Description:
        self._channel, theirs = socket.socketpair()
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
                f"{self._ending(lost, timeout)}.\n{self._log()}"
            )
        if not isinstance(answer, Description):
            self.stop()
            raise UsageError(answer.strip())
        self._description = answer
        return answer

    def _send(self, message: object, timeout: float) -> None:
        try:
            self._channel.settimeout(timeout)
            self._channel.sendall(encode(message))
        except OSError as error:
            raise _Lost(hung=isinstance(error, TimeoutError)) from error

    def _answer(self, timeout: float) -> Any:
        self._printed = b""
        last = time.monotonic() + _COMPILING_TIMEOUTS * timeout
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
        data, filled = bytearray(size), 0
        watched = [self._channel.fileno(), self._output]
        while filled < size:
            ready = select.select(watched, [], [], 0.1)[0]
            if self._output in ready and not self._drain():
                watched.pop()
            if watched[0] in ready:
                count = self._channel.recv_into(memoryview(data)[filled:])
                if not count:
                    raise _Lost(hung=False)
                filled += count
            elif self._process.poll() is not None:  # A child of its own may hold the socket open.
                raise _Lost(hung=False)
            elif time.monotonic() > deadline:
                raise _Lost(hung=True)
        return data

    def _drain(self) -> bool:
        chunk = os.read(self._output, 1 << 16)
        self._printed = (self._printed + chunk)[-LOG_LIMIT:]
        return bool(chunk)

    def _log(self) -> str:
        text = self._printed.decode(errors="replace")
        lines = text.partition("\nExtension modules:")[0].splitlines(keepends=True)
        return "".join(x for x in lines if "/harness/worker/" not in x and "<frozen run" not in x)

    def _ending(self, lost: _Lost, timeout: float) -> str:
        """Stop the worker, and say what became of it."""
        assert self._process
        code = None
        if not lost.hung:
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = self._process.wait(2)
            if select.select([self._output], [], [], 0)[0]:
                self._drain()
        self.stop()
        if lost.hung:
            return f"it did not return within {timeout:g} s"
        if code is None:
            return "it closed the worker's channel"
        if code >= 0:
            return f"it ended the process with exit status {code}"
        names = {each.value: each.name for each in signal.Signals}
        return f"the process died of {names.get(-code, f'signal {-code}')}"
