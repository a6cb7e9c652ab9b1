"""The versions and hardware that a result was measured with."""

import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from .pool import default_jobs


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
