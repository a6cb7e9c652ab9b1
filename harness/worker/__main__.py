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
import time
from collections.abc import Iterator
from pathlib import Path
from pickle import loads
from typing import Any, BinaryIO

import psutil

from ..model import catalog
from ..model.errors import UsageError
from ..model.protocol import COMPILING, HEADER, Load, Reply, Request, Timing, encode
from . import plugin
from .calls import Allocations, Caller
from .timing import measure

_PR_SET_PDEATHSIG = 1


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


def _report_compiling(channel: socket.socket) -> None:
    """On a slow or busy machine, Numba's compiler must not be taken for a hang."""
    events: Any = sys.modules.get("numba.core.event")
    last = time.monotonic()

    def report(*_: object) -> None:
        nonlocal last
        if time.monotonic() > last + 0.2 and threading.current_thread() is threading.main_thread():
            last = time.monotonic()
            channel.sendall(encode(COMPILING))

    if events:
        listener = type("Reporter", (events.Listener,), {"on_start": report, "on_end": report})
        events.register("numba:compiler_lock", listener())


def main(descriptor: int) -> None:
    if sys.platform == "linux":  # Even a hung kernel must not outlive its judge.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=descriptor)
    incoming, own_pid = channel.makefile("rb"), os.getpid()
    caller = None
    for message in _messages(incoming):
        answer: object
        if isinstance(message, Load):
            try:
                definitions = catalog.load([Path(file) for file in message.specs])
                operators = {name: each.operator for name, each in definitions.items()}
                allocations = Allocations()
                caller = Caller(plugin.load(message, operators, allocations), allocations)
                answer = caller.plugin.description
                _report_compiling(channel)
                gc.freeze()  # Spare the collector all that a framework has imported.
            except UsageError as error:
                answer = str(error)
        elif caller and isinstance(message, Request):
            limit = message.memory_limit
            with _memory_limit(limit) if limit else contextlib.nullcontext():
                answer = caller.serve(message)
        elif caller and isinstance(message, Timing):
            answer = measure(caller, message)
        else:
            answer = Reply("crash", "no plug-in is loaded")
        if os.getpid() != own_pid:  # The kernel forked, and this is its child.
            break
        channel.sendall(encode(answer))
    os._exit(0)


main(int(sys.argv[1]))
