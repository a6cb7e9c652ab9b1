"""Guarding against a spec file's code, which runs in our process and may hang, exit or raise."""

import contextlib
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterator
from types import FrameType

from .errors import UsageError

_TICK_SECONDS = 0.5

Check = Callable[[FrameType | None], None]
_checks: list[Check] = []


class _Stuck(BaseException):
    """Not an Exception, so that the code that it interrupts does not catch it."""


@contextlib.contextmanager
def ticking(check: Check) -> Iterator[None]:
    """Call `check` twice a second with the running frame. What it raises interrupts that frame."""
    # Only the main thread can handle signals, and Windows has no such timer.
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return

    def tick(_: int, frame: FrameType | None) -> None:
        for each in _checks:
            each(frame)

    _checks.append(check)
    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield
    finally:
        _checks.remove(check)
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)


@contextlib.contextmanager
def guarding(files: Collection[str], seconds: float) -> Iterator[None]:
    """Raise UsageError if a function in one of these files runs for too long, exits or raises."""
    running: FrameType | None = None
    since = 0.0

    def check(frame: FrameType | None) -> None:
        nonlocal running, since
        stack = (each for each, _ in traceback.walk_stack(frame)) if frame else ()
        outermost = [None, *(each for each in stack if each.f_code.co_filename in files)][-1]
        if outermost is None or outermost is not running:
            running, since = outermost, time.monotonic()
        elif time.monotonic() - since > seconds:
            raise _Stuck

    try:
        with ticking(check) if files else contextlib.nullcontext():
            yield
    except (Exception, SystemExit, _Stuck) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
        if not frames or isinstance(error, UsageError):
            raise
        if isinstance(error, _Stuck):
            problem = f"did not finish within {seconds:g} s. Look for an endless loop."
        elif isinstance(error, SystemExit):
            problem = "ended the process. A spec must return, or raise an error."
        else:
            problem = f"raised {type(error).__name__}: {error}"
        raise UsageError(
            f"{frames[-1].filename}, line {frames[-1].lineno}: the spec {problem}"
        ) from error
