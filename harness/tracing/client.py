"""Asking the tracer. The first process to ask starts it, and that process's children share it."""

import atexit
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

from ..model.errors import UsageError
from .outline import SizeMode
from .program import Call

# The name of a reference, and a call to trace. None asks for the file's outlines.
Question = tuple[str, Call] | None

# Holds the path of the tracer's socket, which lies in a folder that only this user can open.
_ADDRESS = "OPCONFORM_TRACER"
_ANSWER_SECONDS = 300.0

SAVED_SUFFIX = ".reference.py"
# Each call of assert_conforms makes a new file, so a process remembers only the latest.
FILES_KEPT = 16

_started: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class SpecFile:
    """`digest` tells one content of the file from another."""

    path: str
    digest: str
    sizes: SizeMode

    @property
    def label(self) -> str:
        """What to call it in a message. assert_conforms's own files mean nothing to its caller."""
        saved = self.path.endswith(SAVED_SUFFIX)
        return Path(self.path).name.removesuffix(SAVED_SUFFIX) if saved else self.path


def start() -> str:
    """Start the tracer if there is none, without waiting for it. Returns its address."""
    if address := os.environ.get(_ADDRESS):
        return address
    if importlib.util.find_spec("torch") is None:
        raise UsageError("A PyTorch reference needs torch, which is not installed. Install it.")
    folder = tempfile.mkdtemp(prefix="opconform-")
    address = str(Path(folder) / "tracer")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        _started.append(
            subprocess.Popen(
                [sys.executable, "-P", "-m", str(__package__), str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        )
    os.environ[_ADDRESS] = address
    return address


@atexit.register
def stop() -> None:
    """End the tracer if this process started it. The next question starts another."""
    while _started:
        with _started.pop() as process:
            process.kill()
        if address := os.environ.pop(_ADDRESS, None):
            shutil.rmtree(Path(address).parent, ignore_errors=True)


def ask(spec: SpecFile, question: Question = None) -> Any:
    """Raises UsageError for a reference that cannot be used, and InvalidSizesError for a call."""
    try:
        with Client(start(), "AF_UNIX") as connection:
            connection.send((spec, question))
            if not connection.poll(_ANSWER_SECONDS):
                raise TimeoutError
            answer = connection.recv()
    except (EOFError, OSError) as error:
        stop()
        hung = isinstance(error, TimeoutError)
        what = f"took over {_ANSWER_SECONDS:g} s" if hung else "ended the process that traces it"
        raise UsageError(f"Cannot use {spec.label} as a reference: it {what}.") from error
    if isinstance(answer, Exception):
        raise answer
    return answer
