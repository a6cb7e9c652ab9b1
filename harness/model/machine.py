"""This machine: its versions and hardware, and how our processes share its memory."""

import contextlib
import os
import platform
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from .errors import UsageError

# Has glibc reuse middling blocks: faulting in fresh pages takes longer than most work on them.
REUSING_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
    "MALLOC_TOP_PAD_": str(1 << 24),
}


def huge_pages() -> dict[str, str]:
    """The environment in which glibc's allocator asks for huge pages, which fault less often."""
    tunables = filter(None, ("glibc.malloc.hugetlb=1", os.environ.get("GLIBC_TUNABLES")))
    return {"GLIBC_TUNABLES": ":".join(tunables)}


def require_posix() -> None:
    """Workers need process groups, signals and inherited sockets, which Windows lacks."""
    if sys.platform in ("win32",):
        raise UsageError(
            "Kernels cannot be judged on Windows, where the worker process cannot start. "
            "Run opconform under WSL, the Windows Subsystem for Linux."
        )


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in ("opconform", "numpy", "numba", "hypothesis"):
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "unknown"
    return found


def hardware() -> dict[str, str]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": _processor(),
        "cores": str(default_jobs()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "unknown")


@contextlib.contextmanager
def all_memory() -> Iterator[None]:
    """Take turns with other judges, so that what one finds free is not being taken by another."""
    import fcntl  # Windows lacks it, and can still render reports.

    with open(__file__, "rb") as token:
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(token, fcntl.LOCK_EX)
        yield
