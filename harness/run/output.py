"""The folder that a run's reports go to. One run holds it, and no older verdict stays in view."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...reports.results import Results
from ..model import machine
from ..model.errors import UsageError


@contextlib.contextmanager
def writing(path: Path, option: str = "--out") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise UsageError(
            f"Cannot write to {path}: {reason}. Mend that, or change {option}."
        ) from error


def prepare(directory: Path, option: str = "--out") -> None:
    """Make sure now that files can be written later, and leave nothing behind."""
    places = (directory, *directory.absolute().parents)
    with writing(directory, option):
        nearest = next(place for place in places if place.exists() or place.is_symlink())
        tempfile.TemporaryFile(dir=nearest).close()


@contextlib.contextmanager
def held(directory: Path) -> Iterator[None]:
    """Keep other runs out of the folder, and withdraw the reports of the last one."""
    machine.require_posix()
    import fcntl  # Windows lacks it.

    from ...reports.publish import withdraw

    prepare(directory)
    is_new = not directory.exists()
    with writing(directory):
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise UsageError(
            f"Another run is writing to {directory}. Wait for it, or give this one its own --out."
        ) from None
    except OSError:  # Some network file systems have no locks.
        pass
    try:
        with writing(directory):
            withdraw(directory)
        yield
    finally:
        if is_new and not any(directory.iterdir()):
            directory.rmdir()
        os.close(descriptor)


def publish(results: Results, directory: Path) -> Results:
    from ...reports import publish as reports

    with writing(directory):
        return reports.publish(results, directory)
