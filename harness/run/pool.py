"""Running jobs in spawned processes, which report as they go and stop in good order on Ctrl-C."""

import contextlib
import gc
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, Protocol, TypeVar

from ...spec import SpecError
from ..model.errors import UsageError

Job = TypeVar("Job")
Job_contra = TypeVar("Job_contra", contravariant=True)

# How long a judge has, after Ctrl-C, to send what it has judged.
_GRACE_SECONDS = 3.0


class Interruption:
    """Set in a judge when the run is interrupted. `hooks` end whatever it is waiting on."""

    def __init__(self) -> None:
        self.happened = False
        self.hooks: list[Callable[[], None]] = []

    def __call__(self) -> bool:
        return self.happened


class Handler(Protocol[Job_contra]):
    """Sent to each process, where it serves one job after another."""

    def serve(self, job: Job_contra, interruption: Interruption) -> Iterator[Any]: ...

    def close(self) -> None: ...


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """After `run`, `interrupted` says whether Ctrl-C cut it short.

    The processes are plain subprocesses, since multiprocessing would import the caller's script.
    """

    def __init__(self, handler: Handler[Any], size: int) -> None:
        self.interrupted = False
        self._processes: dict[Connection, subprocess.Popen[bytes]] = {}
        for _ in range(size):
            ours, theirs = socket.socketpair()
            code = f"from {__name__} import _serve; _serve({theirs.fileno()})"
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", code],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            connection = Connection(ours.detach())
            self._processes[connection] = process
            connection.send(handler)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *details: object) -> None:
        for connection, process in self._processes.items():
            connection.close()
            process.terminate()
        for process in self._processes.values():
            try:
                process.wait(_GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def run(self, jobs: Sequence[Job], receive: Callable[[Any], None]) -> None:
        waiting, busy = list(reversed(jobs)), set[Connection]()
        with self._deferring_interrupts():
            idle = list(self._processes)
            while busy or (waiting and not self.interrupted):
                while idle and waiting and not self.interrupted:
                    busy.add(connection := idle.pop())
                    connection.send(waiting.pop())
                was_interrupted = self.interrupted
                ready = select.select(
                    list(busy), [], [], _GRACE_SECONDS if was_interrupted else 0.2
                )[0]
                if was_interrupted and not ready:
                    return
                for connection in ready:
                    kind, payload = self._receive(connection)
                    if kind == "item":
                        receive(payload)
                    elif kind == "error" and not self.interrupted:
                        raise payload
                    else:
                        busy.remove(connection)
                        idle.append(connection)

    def _receive(self, connection: Connection) -> tuple[str, Any]:
        try:
            message: tuple[str, Any] = connection.recv()
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._processes[connection].wait()
            return "error", UsageError(
                f"A judging process ended with status {status}. If memory ran out, use --jobs 1."
            )
        return message

    @contextlib.contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            self.interrupted = True
            for process in self._processes.values():
                process.terminate()

        before = {}
        with contextlib.suppress(ValueError):  # Only the main thread can handle signals.
            for number in (signal.SIGINT, signal.SIGTERM):
                before[number] = signal.signal(number, interrupt)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _serve(descriptor: int) -> None:
    connection, interruption = Connection(descriptor), Interruption()
    os.set_inheritable(descriptor, False)
    gc.set_threshold(100_000)  # The reference makes many small objects, and few cycles.

    def interrupt(*_: object) -> None:
        interruption.happened = True
        for hook in interruption.hooks:
            hook()

    signal.signal(signal.SIGTERM, interrupt)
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
