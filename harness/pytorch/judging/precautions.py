"""Calling a kernel in the caller's own process: what must stay as it was, and what must survive."""

import contextlib
import ctypes
import faulthandler
import json
import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from types import FunctionType
from typing import Any

import msgspec
import numpy as np
import torch

from ...model.timeouts import COMPILING_TIMEOUTS, SECONDS_PER_ELEMENT
from ...worker import compilers
from ..calls import Call, dtype_name
from ..cases.draft import Draft
from ..kernels.candidate import Hang, Here, Order, Outcome

_TICK_SECONDS = 0.25
# PyTorch's flags and random state belong to the whole process, so threads take turns.
_TURN = threading.RLock()


@contextlib.contextmanager
def undisturbed(device: torch.device) -> Iterator[None]:
    """Afterwards, every generator of random numbers is where it was."""
    devices = [device] if device.type != "cpu" else []
    with _TURN, torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        states = random.getstate(), np.random.get_state()
        was_enabled = faulthandler.is_enabled()
        if not was_enabled:
            faulthandler.enable(2, all_threads=False)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
            if not was_enabled:
                faulthandler.disable()


def described(call: Call) -> str:
    tensors = (f"{k}: {dtype_name(x.dtype)}{list(x.shape)}" for k, x in call.tensors.items())
    scalars = (f"{k}={x!r}" for k, x in call.scalars.items() if k not in call.paths)
    return ", ".join([*tensors, *scalars])


def draft_of(text: str) -> Draft | None:
    """None if it was written by a release whose drafts differ."""
    try:
        return msgspec.convert(json.loads(text), Draft)
    except (ValueError, msgspec.ValidationError):
        return None


def unfinished(journal: Path) -> tuple[str, str] | None:
    """The case that an earlier process died on: in words, and its draft."""
    with contextlib.suppress(OSError, ValueError):
        words, draft = journal.read_text().splitlines()
        return words, draft.rstrip()
    return None


def _called(kernel: Here, order: Order) -> Outcome:
    return kernel.call(order)


class Watch:
    """Makes each call so that a crash leaves its case behind, and ends one that runs too long.

    The case is kept in the `journal`, and is the name of a frame in the stack that faulthandler
    prints. A hang is ended only once Python code runs again.
    """

    def __init__(self, kernel: Here, journal: Path, timeout: float) -> None:
        self.kernel, self.journal, self.timeout = kernel, journal, timeout
        self.is_device_lost = False
        self._file: int | None = None
        self._created: list[Path] = []
        self._deadlines: tuple[float, float] | None = None
        self._lock, self._done = threading.Lock(), threading.Event()

    def __enter__(self) -> "Watch":
        self._created = [each for each in self.journal.parents if not each.exists()]
        with contextlib.suppress(OSError):  # A read-only folder must not fail a right kernel.
            self.journal.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(self.journal, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        threading.Thread(target=self._watch, args=[threading.get_ident()], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        with contextlib.suppress(OSError):
            if self._file is not None:
                os.close(self._file)
                self.journal.unlink()
            for folder in self._created:
                folder.rmdir()

    def _note(self, text: str) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._file, os.pwrite(self._file, text.encode(), 0))

    def __call__(self, draft: Draft, order: Order) -> Outcome:
        if self.is_device_lost:
            return Outcome(trouble="unusable")
        words = described(order.call)
        self._note(f"{words}\n{json.dumps(asdict(draft))}\n")
        code = _called.__code__.replace(co_name=f"opconform's case {words}")
        elements = order.call.elements * (order.repetition.times if order.repetition else 1)
        seconds = self.timeout + SECONDS_PER_ELEMENT * elements
        try:
            try:
                now = time.monotonic()
                self._deadlines = now + seconds, now + COMPILING_TIMEOUTS * seconds
                outcome: Outcome = FunctionType(code, globals())(self.kernel, order)
            finally:
                with self._lock:
                    self._deadlines = None
        except Hang:
            outcome = Outcome(
                trouble="timeout", message=f"it did not return within {seconds:.3g} s"
            )
        self._note("")
        self.is_device_lost = outcome.trouble == "device_fault"
        return outcome

    def _watch(self, thread: int) -> None:
        while not self._done.wait(_TICK_SECONDS):
            with self._lock:
                if self._deadlines is None or _is_debugged():
                    continue
                (soon, latest), now = self._deadlines, time.monotonic()
                if soon - now < self.timeout - 1 and compilers.is_compiling():
                    self._deadlines = min(now + self.timeout, latest), latest
                if now > self._deadlines[0]:
                    self._deadlines = None
                    interrupt: Any = ctypes.pythonapi.PyThreadState_SetAsyncExc
                    interrupt(ctypes.c_ulong(thread), ctypes.py_object(Hang))


def _is_debugged() -> bool:
    """Whether some thread waits at a debugger's prompt."""
    return any(
        Path(frame.f_code.co_filename).name in ("pdb.py", "cmd.py")
        for frame in sys._current_frames().values()
    )
