"""The command line."""

import os
import sys
from typing import Annotated

import typer

from ...spec import SpecError
from ..model.errors import UsageError
from . import bench, diff, header, listing, new, replay, report, run, selftest, spec

app = typer.Typer(
    help="Tell whether a tensor kernel is right and, if not, show the smallest input that fails.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.run,
    replay.replay,
    listing.list_,
    spec.spec,
    new.new,
    header.header,
    report.report,
    diff.diff,
    bench.bench,
    selftest.selftest,
):
    app.command(command.__name__.rstrip("_"))(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"opconform {version('opconform')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        app()
    except (UsageError, SpecError) as error:
        from ...reports.terminal import plain

        lines = str(error).splitlines()[:40]
        print("opconform: " + "\n".join(map(plain, lines)), file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
