"""The worker's loop. It talks over an inherited socket, so that nothing printed can corrupt it."""

import contextlib
import ctypes
import faulthandler
import gc
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from pickle import loads
from typing import BinaryIO

import psutil

from ..model.errors import UsageError
from ..model.protocol import COMPILING, HEADER, Load, Reply, Request, Timing, encode
from . import compilers, plugin
from .calls import Caller
from .timing import measure

_PR_SET_PDEATHSIG = 1

# After so many new modules, all objects are frozen, which spares the collector a framework's. Doing
# that for each plug-in would keep every one's arrays for good.
_FRAMEWORK_MODULES = 50


@contextlib.contextmanager
def _memory_limit(extra: int) -> Iterator[None]:
    """Make a kernel that wants more than there is raise, before the system starts killing."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and before[0] == resource.RLIM_INFINITY:
        resource.setrlimit(
            resource.RLIMIT_DATA, (psutil.Process().memory_info().data + extra, before[1])
        )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _messages(incoming: BinaryIO) -> Iterator[object]:
    while header := incoming.read(HEADER.size):
        yield from loads(incoming.read(HEADER.unpack(header)[0]))


class _Channel:
    """The socket to the judge. The compilers' watcher writes to it only while an answer is due."""

    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.answer_due = False
        self._lock = threading.Lock()

    def report_compiling(self) -> None:
        with self._lock:
            if self.answer_due:
                self.socket.sendall(encode(COMPILING))

    def answer(self, answer: object) -> None:
        with self._lock:
            self.answer_due = False
            self.socket.sendall(encode(answer))


def main(descriptor: int) -> None:
    if sys.platform == "linux":  # Even a hung kernel must not outlive its judge.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    os.set_inheritable(descriptor, False)
    channel = _Channel(descriptor)
    incoming, own_pid = channel.socket.makefile("rb"), os.getpid()
    watcher = compilers.Watcher(channel.report_compiling)
    watcher.start()
    caller, frozen_modules = None, 0
    for message in _messages(incoming):
        answer: object
        channel.answer_due, watcher.seconds = True, 0.0
        if isinstance(message, Load):
            if caller:  # An earlier plug-in's arrays are in cycles, and may be large.
                caller = None
                gc.collect()
            try:
                caller = Caller(plugin.load(message))
                answer = caller.plugin.description
                if len(sys.modules) >= frozen_modules + _FRAMEWORK_MODULES:
                    frozen_modules = len(sys.modules)
                    gc.freeze()
            except UsageError as error:
                answer = str(error)
        elif caller and isinstance(message, Request):
            limit = message.memory_limit
            with _memory_limit(limit) if limit else contextlib.nullcontext():
                reply = caller.serve(message)
            answer = reply._replace(seconds=max(reply.seconds - watcher.seconds, 0.0))
        elif caller and isinstance(message, Timing):
            answer = measure(caller, message)
        else:
            answer = Reply("crash", "no plug-in is loaded")
        if os.getpid() != own_pid:  # The kernel forked, and this is its child.
            break
        channel.answer(answer)
    os._exit(0)


main(int(sys.argv[1]))
