"""The reader for a spec file."""

from collections.abc import Sequence
from pathlib import Path

from ...model.errors import UsageError
from ..calls import Program
from . import definitions, functions
from .spec import Spec


def read(path: Path, skip_example: bool = False, workloads: Sequence[Path] = ()) -> list[Spec]:
    """Raises UsageError for an unusable file, and MemoryError for too large an example."""
    if path.suffix == ".json":
        return [definitions.read(path, skip_example, workloads)]
    if workloads:
        raise UsageError(f"--workloads needs a definition as --spec, and {path} is none.")
    return functions.read(path, skip_example)


def program_of(path: Path, name: str) -> Program:
    """One reference of a file, for a worker, which is sent its calls."""
    return {x.reference.name: x.reference.program for x in read(path, skip_example=True)}[name]
