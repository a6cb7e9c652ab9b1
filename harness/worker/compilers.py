"""Keeping compilers out of the verdict: their time is no hang, and their caches are no fault."""

import contextlib
import gc
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pickle import UnpicklingError
from types import FrameType

import psutil

# A thread is compiling or autotuning while code of one of these packages is on its stack.
_PACKAGES = (
    "cupy.cuda.compiler",
    "jax._src.compiler",
    "numba.core.compiler",
    "numba.cuda.compiler",
    "numba.cuda.core.compiler",
    "torch._dynamo.convert_frame",
    "torch._inductor.compile_fx",
    "torch._inductor.runtime.benchmarking",
    "torch.utils.cpp_extension",
    "triton.compiler",
    "triton.runtime.build",
    "triton.testing",
)
# Importing one of these is as slow as compiling, and as little the kernel's fault.
_FRAMEWORKS = ("cupy", "jax", "numba", "paddle", "torch", "triton")
# A plug-in may also run a compiler itself.
_PROGRAMS = ("cc1", "cc1plus", "cicc", "clang", "clang++", "ninja", "nvcc", "ptxas", "rustc")
_SAMPLE_SECONDS = 0.2

_emptied_caches: set[str] = set()


def _is_compilers(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    is_import = frame.f_code.co_name == "<module>" and module.partition(".")[0] in _FRAMEWORKS
    return is_import or module.startswith(_PACKAGES)


def _all_frames() -> list[FrameType]:
    """In Python 3.11, a collection while another thread's stack is walked can crash the process."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return [f for top in sys._current_frames().values() for f, _ in traceback.walk_stack(top)]
    finally:
        if collecting:
            gc.enable()


def is_compiling() -> bool:
    frames = _all_frames()
    if any(frame.f_globals.get("__name__") == "subprocess" for frame in frames):
        with contextlib.suppress(psutil.Error):
            if any(child.name() in _PROGRAMS for child in psutil.Process().children(True)):
                return True
    return any(map(_is_compilers, frames))


class Watcher(threading.Thread):
    """Calls `report` every so often while a compiler runs. `seconds` adds up that time."""

    def __init__(self, report: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self.report, self.seconds = report, 0.0

    def run(self) -> None:
        while True:
            time.sleep(_SAMPLE_SECONDS)
            if is_compiling():
                self.seconds += _SAMPLE_SECONDS
                self.report()


def recovered(error: BaseException) -> bool:
    """Empty the damaged Numba cache that caused this error, if one did, so that it is rebuilt."""
    if isinstance(error, UnpicklingError | EOFError):
        for frame, _ in traceback.walk_tb(error.__traceback__):
            cache = frame.f_locals.get("self") if frame.f_code.co_name == "load_overload" else None
            if cache and (name := cache._cache_file._index_path) not in _emptied_caches:
                _emptied_caches.add(name)
                cache.flush()
                return True
    return False
