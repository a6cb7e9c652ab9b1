"""The command line of a failure's script. Stored scripts call `reproduce` by this signature."""

from pathlib import Path
from typing import Annotated

import typer

from ...reports import storage
from ..model.errors import UsageError
from . import app, replay


def reproduce(failure: str, file: str) -> None:
    """Judge a failure, given as JSON, as `opconform replay` would, and exit with its status."""

    def script(
        plugin: Annotated[str | None, typer.Argument(show_default="the recorded one")] = None,
        here: Annotated[
            bool, typer.Option("--here", help="No child process or time limit: for debuggers.")
        ] = False,
    ) -> None:
        """Exits 1 while the fault remains, 0 once it is gone, and 2 if it cannot be judged."""
        try:
            stored = storage.load_failure(Path(file), failure.encode())
        except storage.FormatError as error:
            raise UsageError(str(error)) from error
        replay.judge_again(stored, Path(file), plugin, timeout=stored.timeout, here=here)

    command = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    command.command()(script)
    app.main(command)
