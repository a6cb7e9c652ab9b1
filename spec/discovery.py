"""Finding what the modules of a package define, so that a new file needs no entry in a list."""

import importlib
import pkgutil
from typing import TypeVar

Found = TypeVar("Found")


def defined_in(package: str, kind: type[Found]) -> list[Found]:
    """Each object of a kind in a package's modules, at any depth, in the order of their paths."""
    paths = importlib.import_module(package).__path__
    modules = [importlib.import_module(m.name) for m in pkgutil.walk_packages(paths, f"{package}.")]
    members = (member for module in modules for member in vars(module).values())
    return list(dict.fromkeys(member for member in members if isinstance(member, kind)))
