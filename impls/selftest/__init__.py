"""Wrong kernels that the harness must catch, and differently right ones that it must pass."""

import importlib
import pkgutil

from . import blind, faults
from .catalogue import FAULTS, Fault, Variant
from .variants import CORRECT

__all__ = ["CORRECT", "FAULTS", "Fault", "Variant", "build"]

for _package in (faults, blind):
    for _module in pkgutil.walk_packages(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)


def build(name: str) -> object:
    """A fresh plug-in for the fault or the correct variant of this name."""
    found = FAULTS.get(name) or CORRECT.get(name)
    if found is None:
        raise ValueError(f"no self-test kernel is called {name!r}; use a key of FAULTS or CORRECT")
    return found.build()
