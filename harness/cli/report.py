"""opconform report: merge stored results and render them again."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import UsageError
from .console import Verbose, in_color

if TYPE_CHECKING:
    from ...reports.results import Results


def report(
    results: Annotated[
        list[Path], typer.Argument(help="A results.json from each run, or the folder it is in.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the merged results and reports.")
    ] = Path("conformance"),
    verbose: Verbose = False,
) -> None:
    """Merge results from several runs or machines, and write their reports. Runs no plug-in."""
    from ...reports import terminal
    from ...reports.merge import merge
    from ..run import output

    merged = merge([(_label(path), read(path)) for path in results])
    with output.held(out):
        published = output.publish(merged, out)
    typer.echo(terminal.summary(published, in_color(), verbose))
    typer.echo(f"Reports: {terminal.plain(str(out / 'report.html'))}")


def read(path: Path) -> "Results":
    """The results in a file, or in a run's folder."""
    from ...reports.storage import FormatError, load_results

    try:
        return load_results(path / "results.json" if os.path.isdir(path) else path)
    except FormatError as error:
        raise UsageError(str(error)) from None


def _label(path: Path) -> str:
    """What tells this file's implementations from their namesakes: its name, or its folder's."""
    path = Path(os.path.abspath(path))
    return path.parent.name if path.name == "results.json" else path.name.removesuffix(".json")
