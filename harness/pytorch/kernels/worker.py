"""A plug-in in a process of its own, forked from a server that has imported PyTorch.

A crash costs one case, and the kernel never shares memory with the expected values. The server has
run no operator and touched no device, so forking it is safe.
"""

import atexit
import contextlib
import ctypes
import faulthandler
import gc
import io
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch
from torch import Tensor
from torch.multiprocessing.reductions import reduce_tensor

from ...model import machine
from ...model.errors import UsageError
from ...model.sources import Source
from ...model.timeouts import COMPILING_TIMEOUTS, SECONDS_PER_ELEMENT
from ...worker import compilers
from ..calls import Tensors
from ..memory import raw
from . import loading, timing
from .candidate import Here, Order, Outcome
from .claims import Claims
from .plugins import Brief

_PR_SET_PDEATHSIG = 1
_LEAST_LOAD_SECONDS = 60.0
_LOG_BYTES = 4000


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A tensor on a device stays there, and one on the host crosses as its storage's bytes."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, torch.UntypedStorage) and item.device.type == "cpu":
            return _storage, (pickle.PickleBuffer(raw(item).numpy()),)
        if isinstance(item, Tensor) and item.layout == torch.strided and not item.is_meta:
            item = item.detach().resolve_conj()
            if not item.is_cpu:
                return reduce_tensor(item)
            geometry = item.storage_offset(), tuple(item.shape), item.stride()
            return _tensor, (item.untyped_storage(), item.dtype, geometry)
        return super().reducer_override(item)


def _storage(data: bytearray) -> torch.UntypedStorage:
    return (
        torch.frombuffer(data, dtype=torch.uint8).untyped_storage()
        if data
        else torch.UntypedStorage()
    )


def _tensor(storage: torch.UntypedStorage, dtype: torch.dtype, geometry: Any) -> Tensor:
    return torch.empty(0, dtype=dtype).set_(storage, *geometry)


def _send(connection: Connection, message: object) -> None:
    _Pickler(stream := io.BytesIO(), protocol=5).dump(message)
    connection.send_bytes(stream.getbuffer())


class _Server:
    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        code = f"from {__name__} import _serve; _serve({theirs.fileno()})"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=subprocess.DEVNULL,
                env={**machine.REUSING_MEMORY, **os.environ},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        atexit.register(self.close)

    def fork(self, channel: int, log: int) -> None:
        socket.send_fds(self.socket, [b"f"], [channel, log])

    def reap(self) -> int:
        """End the last worker and all that it started. Gives its exit status."""
        self.socket.sendall(b"r")
        return int.from_bytes(self.socket.recv(1), signed=True)

    def close(self) -> None:
        self.socket.close()
        self.process.wait()


@cache
def server() -> _Server:
    return _Server()


class Elsewhere:
    """A kernel in a worker. Making one raises UsageError if the plug-in cannot be loaded."""

    claims: Claims

    def __init__(self, source: Source, brief: Brief, timeout: float, device: str | None) -> None:
        # A worker is killed, and so cannot remove what it wrote.
        self._scratch, self.timeout = (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True),
            timeout,
        )
        self.load = source, brief, device, self._scratch.name, os.getcwd(), dict(os.environ)
        self._connection: Connection | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            server().fork(theirs.fileno(), self._log.fileno())
        self._connection = Connection(ours.detach())
        answer = self._ask(self.load, max(self.timeout, _LEAST_LOAD_SECONDS))
        if not isinstance(answer, Claims):
            self.stop()
            is_trouble = isinstance(answer, Outcome)
            raise (
                UsageError(f"Cannot load {self.load[0].argument}: {answer.message}.")
                if is_trouble
                else answer
            )
        self.claims = answer

    def stop(self) -> int:
        connection, self._connection = self._connection, None
        if connection is None:
            return 0
        connection.close()
        return server().reap()

    def close(self) -> None:
        self.stop()
        self._log.close()
        self._scratch.cleanup()

    def abandon(self) -> None:
        """End the call under way. It is safe in a signal handler."""
        if self._connection:
            with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
                channel.shutdown(socket.SHUT_RDWR)

    def _ask(self, message: object, seconds: float) -> Any:
        assert self._connection
        self._log.seek(self._log.truncate(0))
        latest = time.monotonic() + COMPILING_TIMEOUTS * seconds
        try:
            _send(self._connection, message)
            while self._connection.poll(min(seconds, max(latest - time.monotonic(), 0))):
                if data := self._connection.recv_bytes():  # An empty one says that it compiles.
                    return pickle.loads(data)
        except (EOFError, OSError):
            status = self.stop()
            how = f"signal {signal.Signals(-status).name}" if status < 0 else f"status {status}"
            return Outcome(
                trouble="crash", message=f"its process ended with {how}", log=self._printed()
            )
        self.stop()
        return Outcome(trouble="timeout", message=f"it did not return within {seconds:.3g} s")

    def _printed(self) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
        return self._log.read().decode(errors="replace")

    def call(self, order: Order) -> Outcome:
        if self._connection is None:
            self._start()
        elements = order.call.elements * (order.repetition.times if order.repetition else 1)
        seconds = self.timeout + SECONDS_PER_ELEMENT * elements
        outcome: Outcome = self._ask(order, seconds * (timing.TIMEOUTS if order.timed else 1))
        if outcome.trouble == "device_fault" or outcome.overrun:
            self.stop()
        return (
            replace(outcome, log=self._printed() + outcome.log)
            if outcome.trouble == "raised"
            else outcome
        )

    def conformed(self, tensors: Tensors) -> Tensors:
        own = {name: each for name, each in tensors.items() if name in self.claims.conformed}
        if not own:
            return {}
        if self._connection is None:
            self._start()
        answer = self._ask(own, self.timeout)
        if not isinstance(answer, dict):
            raise (
                answer
                if isinstance(answer, UsageError)
                else UsageError(f"VALUES failed: {answer.message}.")
            )
        return answer


def _serve(descriptor: int) -> None:
    gc.freeze()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with socket.socket(fileno=descriptor) as judge:
        while descriptors := socket.recv_fds(judge, 1, 2)[1]:
            if not (worker := os.fork()):
                judge.close()
                _work(*descriptors)
            for each in descriptors:
                os.close(each)
            is_asked = judge.recv(1)
            for kill in os.killpg, os.kill:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    kill(worker, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
            if is_asked:
                judge.sendall(min(status, 127).to_bytes(signed=True))
    os._exit(0)


def _work(channel: int, log: int) -> None:
    os.setpgid(0, 0)
    if sys.platform == "linux":  # Even a hung kernel must not outlive the server.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for stream in (1, 2):
        os.dup2(log, stream)
    os.set_inheritable(channel, False)
    faulthandler.enable(all_threads=False)
    connection, own_pid = Connection(channel), os.getpid()
    is_due, kernel, turn = False, None, threading.Lock()

    def report_compiling() -> None:
        with turn:
            if is_due:
                connection.send_bytes(b"")

    compilers.Watcher(report_compiling).start()
    try:
        while os.getpid() == own_pid:  # Unless the kernel forked, and this is its child.
            message, is_due = pickle.loads(connection.recv_bytes()), True
            try:
                kernel, answer = _answered(kernel, message)
            except UsageError as error:
                answer = error
            with turn:
                is_due = False
            sys.stdout.flush()
            if os.getpid() == own_pid:
                _send(connection, answer)
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _answered(kernel: Here | None, message: Any) -> tuple[Here, object]:
    if kernel is None:
        source, brief, device, scratch, folder, environment = message
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        kernel = loading.loaded(source, brief, device, scratch)
        return kernel, kernel.claims
    return kernel, kernel.call(message) if isinstance(message, Order) else kernel.conformed(message)
