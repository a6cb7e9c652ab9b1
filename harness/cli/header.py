"""opconform header: the C interface, for a shared library to be built against."""

from pathlib import Path
from typing import Annotated

import typer


def header(
    ops: Annotated[
        list[str] | None,
        typer.Option("--op", metavar="NAME", help="Declare only this operator. Repeatable."),
    ] = None,
    spec_files: Annotated[
        list[Path] | None,
        typer.Option("--spec", metavar="FILE", help="A file that declares operators. Repeatable."),
    ] = None,
) -> None:
    """Print the C header that a native plug-in includes. Save it as opconform.h."""
    from .scaffold import sources

    operators = sources.operators(spec_files or [], ops or [])
    typer.echo(sources.header(operators).encode(), nl=False)
