"""The folder that a run's reports go to. One run holds it, and no older verdict stays in view."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...reports.results import Results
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
    from ...reports.publish import withdraw

    prepare(directory)
    is_new = not directory.exists()
    with contextlib.ExitStack() as stack:
        with writing(directory):
            directory.mkdir(parents=True, exist_ok=True)
            if sys.platform != "win32":  # It has no such locks, and can only render reports.
                stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
                _lock(descriptor, directory)
            withdraw(directory)
        try:
            yield
        finally:
            if is_new:
                with contextlib.suppress(OSError):  # It holds reports now.
                    directory.rmdir()


def _lock(descriptor: int, directory: Path) -> None:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(
            f"Another run is writing to {directory}. Wait for it, or give this one its own --out."
        ) from None
    except OSError:  # Some network file systems have no locks.
        pass


def publish(results: Results, directory: Path) -> Results:
    from ...reports import publish as reports

    with writing(directory):
        return reports.publish(results, directory)
