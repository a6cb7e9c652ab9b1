"""Running jobs in spawned processes, which report as they go and stop in good order on Ctrl-C."""

import contextlib
import gc
import math
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from multiprocessing.connection import Connection
from typing import Any, Protocol, TypeVar

from ...spec import SpecError
from ..model import machine, watchdog
from ..model.errors import UsageError

Job = TypeVar("Job")
Job_contra = TypeVar("Job_contra", contravariant=True)

# How long a judge has, after Ctrl-C, to send what it has judged. Another Ctrl-C ends the wait.
_GRACE_SECONDS = 60.0

# The processor time that it may first spend on counting the replies that were already in.
_WINDING_UP_SECONDS = 1.5

# Signals closer together than this are one: `timeout` signals a process and then its group.
_ECHO_SECONDS = 1.0

_EXIT_SECONDS = 5.0  # For a judge that has nothing more to say.


class Interrupted(BaseException):
    """Unwinds a judge to where it can report what it has judged."""


class Interruption:
    """Set in a judge when the run is interrupted. `hooks` end whatever it is waiting on.

    `send` passes an item to the run at once, as if the job had yielded it.
    """

    def __init__(self, send: Callable[[Any], None] | None = None) -> None:
        self.hooks: list[Callable[[], None]] = []
        self.send = send
        self._time: float | None = None

    def __call__(self) -> bool:
        return self._time is not None

    def happen(self, *_: object) -> None:
        self._time = self._time or time.process_time()
        for hook in self.hooks:
            hook()

    @contextlib.contextmanager
    def enforced(self) -> Iterator[None]:
        """After an interruption, leave the body soon, and drop what that makes it raise."""

        def check(_: object) -> None:
            if self._time and time.process_time() - self._time > _WINDING_UP_SECONDS:
                raise Interrupted

        try:
            with watchdog.ticking(check) if self.send else contextlib.nullcontext():
                yield
        except (Interrupted, Exception):  # A worker that is stopped as it starts cannot load.
            if not self():
                raise


class Handler(Protocol[Job_contra]):
    """Sent to each process, where it serves one job after another."""

    def serve(self, job: Job_contra, interruption: Interruption) -> Iterator[Any]: ...

    def close(self) -> None: ...


class Pool:
    """After `run`, `interrupted` says whether Ctrl-C cut it short.

    The processes are plain subprocesses, since multiprocessing would import the caller's script.
    """

    def __init__(self, handler: Handler[Any], size: int) -> None:
        machine.require_posix()
        self.interrupted = False
        self._deadline = math.inf
        self._handler = handler
        self._processes: dict[Connection, subprocess.Popen[bytes]] = {}
        self.grow(size)

    def grow(self, size: int) -> None:
        """Start processes until there are this many."""
        while len(self._processes) < size:
            ours, theirs = socket.socketpair()
            code = f"from {__name__} import _serve; _serve({theirs.fileno()}, {os.getpid()})"
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", code],
                    stdin=subprocess.DEVNULL,
                    env={**machine.REUSING_MEMORY, **os.environ, **machine.huge_pages()},
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            connection = Connection(ours.detach())
            self._processes[connection] = process
            connection.send(self._handler)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *details: object) -> None:
        for connection, process in self._processes.items():
            connection.close()
            process.terminate()
        for process in self._processes.values():
            try:
                process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def run(
        self,
        jobs: Iterable[Job],
        receive: Callable[[Any], None],
        instead: Callable[[Job, str], Job | None] = lambda *_: None,
    ) -> None:
        """Each job is taken from `jobs` only once a process is free for it.

        If a process dies, a new one takes the job that `instead` makes of its job and the message.
        """
        waiting, busy = iter(jobs), dict[Connection, Job]()
        with self._deferring_interrupts():
            idle = list(self._processes)
            while True:
                for job in islice(waiting, 0 if self.interrupted else len(idle)):
                    busy[connection := idle.pop()] = job
                    connection.send(job)
                if not busy or time.monotonic() > self._deadline:
                    return
                for connection in select.select(list(busy), [], [], 0.2)[0]:
                    kind, payload = self._receive(connection)
                    if kind == "item":
                        receive(payload)
                    elif kind == "done" or self.interrupted:
                        del busy[connection]
                        idle.append(connection)
                    elif kind == "died" and (other := instead(busy.pop(connection), str(payload))):
                        waiting = chain([other], waiting)
                        idle.append(self._replaced(connection))
                    else:
                        raise payload

    def _replaced(self, dead: Connection) -> Connection:
        del self._processes[dead]
        dead.close()
        self.grow(len(self._processes) + 1)
        return list(self._processes)[-1]

    def _receive(self, connection: Connection) -> tuple[str, Any]:
        try:
            message: tuple[str, Any] = connection.recv()
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._processes[connection].wait()
            return "died", UsageError(
                f"A judging process ended with status {status}. If memory ran out, use --jobs 1."
            )
        return message

    @contextlib.contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            deadline = time.monotonic() + _GRACE_SECONDS
            if not self.interrupted:
                self.interrupted, self._deadline = True, deadline
            elif deadline > self._deadline + _ECHO_SECONDS:
                self._deadline = -math.inf
            for process in self._processes.values():
                process.terminate()

        before = {}
        with contextlib.suppress(ValueError):  # Only the main thread can handle signals.
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    before[number] = signal.signal(number, interrupt)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _end_with(parent: int, interruption: Interruption) -> None:
    """Once the run's process is gone, as after SIGKILL, end this one and its worker."""
    while os.getppid() == parent:
        time.sleep(0.5)
    interruption.happen()
    os._exit(1)


def _serve(descriptor: int, parent: int) -> None:
    connection = Connection(descriptor)
    interruption = Interruption(lambda item: connection.send(("item", item)))
    os.set_inheritable(descriptor, False)
    gc.set_threshold(100_000)  # The reference makes many small objects, and few cycles.
    signal.signal(signal.SIGTERM, interruption.happen)
    threading.Thread(target=_end_with, args=(parent, interruption), daemon=True).start()
    with (
        contextlib.suppress(EOFError, ConnectionError),
        contextlib.closing(connection.recv()) as handler,
    ):
        while True:
            job = connection.recv()
            try:
                for item in handler.serve(job, interruption):
                    connection.send(("item", item))
            except (UsageError, SpecError) as error:
                connection.send(("error", UsageError(str(error))))
            except Exception:
                connection.send(("error", RuntimeError(traceback.format_exc())))
            else:
                connection.send(("done", None))
    os._exit(0)
