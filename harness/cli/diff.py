"""opconform diff: what broke and what was fixed between two runs."""

from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import UsageError
from .console import in_color
from .report import read


def diff(
    old: Annotated[Path, typer.Argument(help="The earlier results.json, or its folder.")],
    new: Annotated[Path, typer.Argument(help="The later results.json, or its folder.")],
) -> None:
    """Show what broke and what was fixed between two runs. Exits 1 on a regression."""
    from ...reports import changes, text

    before, after = read(old), read(new)
    comparison = changes.compare(before, after)
    if not comparison.compared:
        names = [
            text.listing(text.name(implementation.name) for implementation in side.implementations)
            for side in (before, after)
        ]
        raise UsageError(
            f"The old results ({names[0]}) and the new ({names[1]}) have no row in common. "
            "Compare runs of the same implementation, operators, dtypes and checks."
        )
    typer.echo(changes.render(comparison, after, in_color()))
    if comparison.regressions:
        raise typer.Exit(1)
