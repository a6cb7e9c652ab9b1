"""Writing a run's output folder."""

import shlex
from dataclasses import replace
from pathlib import Path

from . import junit, markdown, page, script, text
from .results import Failure, Results
from .storage import FormatError, dumps, is_safe_id, load_failure, load_results, write_atomically
from .verdict import Overview

_TEXT_LIMIT = 20_000  # Keeps a talkative plug-in's results under the size that can be read back.

_REPORTS = {"report.html": page, "report.md": markdown, "junit.xml": junit}
_WITHDRAWN = "previous-results.json"


def withdraw(directory: Path) -> None:
    """Take down the last run's verdict. Its results stay, under another name, until `publish`."""
    if (directory / "results.json").is_file():
        (directory / "results.json").replace(directory / _WITHDRAWN)
        for name in _REPORTS:
            (directory / name).unlink(missing_ok=True)


def publish(results: Results, directory: Path) -> Results:
    """Write the results, the reports and the failures, and return the results as they were stored.

    A failure with no replay command gets one for this folder. Raises OSError if it cannot write.
    """
    folder = directory / "failures"
    results = replace(
        results,
        results=[
            replace(row, note=text.clip(row.note, 1000)) if len(row.note) > 1000 else row
            for row in results.results
        ],
        failures=[_as_stored(each, folder) for each in results.failures],
    )
    folder.mkdir(parents=True, exist_ok=True)
    names = {f"{failure.id}.json" for failure in results.failures}
    names |= {f"{failure.id}.py" for failure in results.failures}
    stale = _stale(directory, {folder / name for name in names})
    # The results go first: all else can be made again from them, but they cost a whole run.
    write_atomically(directory / "results.json", dumps(results))
    for path in (*stale, directory / _WITHDRAWN):
        path.unlink(missing_ok=True)
    for failure in results.failures:
        write_atomically(folder / f"{failure.id}.json", dumps(failure))
        write_atomically(folder / f"{failure.id}.py", script.render(failure))
    overview = Overview.of(results)
    for name, report in _REPORTS.items():
        write_atomically(directory / name, report.render(results, overview))
    return results


def _as_stored(failure: Failure, folder: Path) -> Failure:
    if not is_safe_id(failure.id):
        raise FormatError(f'The failure id "{text.name(failure.id)}" is not a plain file name.')
    path = str(folder / f"{failure.id}.json")
    path = f"./{path}" if path.startswith("-") else path
    return replace(
        failure,
        summary=text.clip(failure.summary, _TEXT_LIMIT),
        got=text.clip(failure.got, _TEXT_LIMIT),
        log=text.clip(failure.log, _TEXT_LIMIT),
        replay=failure.replay or f"opconform replay {shlex.quote(path)}",
        folder=failure.folder or str(folder.resolve()),
        script=f"failures/{failure.id}.py",
    )


def _stale(directory: Path, current: set[Path]) -> list[Path]:
    """The files that the previous run wrote, that nobody has changed and that this one lacks."""
    others = set((directory / "failures").iterdir()) - current
    if not others:
        return []
    try:
        is_withdrawn = not (directory / "results.json").exists()
        previous = load_results(directory / (_WITHDRAWN if is_withdrawn else "results.json"))
    except FormatError:
        return []
    stale = []
    for failure in previous.failures:
        path = directory / "failures" / f"{failure.id}.json"
        if path in others and _holds(path, failure):
            stale.append(path)
        path = directory / "failures" / f"{failure.id}.py"
        if path in others and _is_own(path) and script.is_untouched(path.read_bytes(), failure.id):
            stale.append(path)
    return stale


def _is_own(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _holds(path: Path, failure: Failure) -> bool:
    try:
        return _is_own(path) and load_failure(path) == failure
    except FormatError:
        return False
