"""opconform spec: the specification, for people or as JSON."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import UsageError, nearest


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


def spec(
    op: Annotated[str | None, typer.Argument(help="One operator. By default, all.")] = None,
    spec_files: Annotated[
        list[Path] | None,
        typer.Option("--spec", metavar="FILE", help="A file that declares operators. Repeatable."),
    ] = None,
    format: Annotated[Format | None, typer.Option(help="By default, text.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
) -> None:
    """Show what an operator must do: its formula, signature, shapes, errors, clauses and errata."""
    from ...reports import manual
    from ..model import catalog

    if as_json and format not in (None, Format.JSON):
        raise UsageError(f"--json contradicts --format {format}. Give one of them.")
    operators = {name: found.operator for name, found in catalog.load(spec_files or []).items()}
    chosen = list(operators.values())
    if op is not None:
        renamed = [found for found in chosen if found.legacy_names.get(op) == found.name]
        chosen = [operators[op]] if op in operators else renamed
        if not chosen:
            raise UsageError(f"There is no operator called {op!r}. {nearest(op, operators)}")
    render = {
        Format.TEXT: manual.as_text,
        Format.MARKDOWN: manual.as_markdown,
        Format.JSON: manual.as_json,
    }[Format.JSON if as_json else format or Format.TEXT]
    typer.echo(render(chosen), nl=False)
