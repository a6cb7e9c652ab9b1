"""The reader for a spec file."""

from collections.abc import Sequence
from pathlib import Path

from . import functions
from .spec import Spec


def read(path: Path, skip_example: bool = False, workloads: Sequence[Path] = ()) -> list[Spec]:
    """Raises UsageError for an unusable file, and MemoryError for too large an example."""
    return functions.read(path, skip_example)
