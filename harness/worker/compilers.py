"""Keeping compilers out of the verdict: their time is no hang, and their caches are no fault."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

# A thread is compiling or autotuning while code of one of these packages is on its stack.
_COMPILERS = (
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
_SAMPLE_SECONDS = 0.2
# Cases differ in rank, dtype and strides far more than a model's calls, for which 8 is the default.
_RECOMPILATIONS = 64

_emptied_caches: set[str] = set()


def is_compiling() -> bool:
    frames = (f for top in sys._current_frames().values() for f, _ in traceback.walk_stack(top))
    return any(str(frame.f_globals.get("__name__")).startswith(_COMPILERS) for frame in frames)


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


def insist_on_compiling() -> str:
    """Have torch.compile raise where it would fall back to eager. Says why if it cannot."""
    config: Any = sys.modules.get("torch._dynamo.config")
    if config is None or not hasattr(config, "fail_on_recompile_limit_hit"):
        return ""
    if config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        return "torch.compile was disabled"
    if config.suppress_errors:
        return "torch.compile may have run eagerly (suppress_errors)"
    if not config.fail_on_recompile_limit_hit:
        config.fail_on_recompile_limit_hit = True
        config.recompile_limit = max(config.recompile_limit, _RECOMPILATIONS)
    return ""


def recovered(error: BaseException) -> bool:
    """Empty the compiler's cache that caused this error, if one did, so that work can be redone."""
    if type(error).__name__ == "FailOnRecompileLimitHit":
        sys.modules["torch._dynamo"].reset()
        return True
    if isinstance(error, UnpicklingError | EOFError):
        for frame, _ in traceback.walk_tb(error.__traceback__):
            cache = frame.f_locals.get("self") if frame.f_code.co_name == "load_overload" else None
            if cache and (name := cache._cache_file._index_path) not in _emptied_caches:
                _emptied_caches.add(name)
                cache.flush()
                return True
    return False
