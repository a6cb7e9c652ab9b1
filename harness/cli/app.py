"""The command line."""

import os
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from ...spec import SpecError
from ..model.errors import UsageError
from . import bench, console, diff, header, listing, new, replay, report, run, selftest, spec

_CLOSED_PIPE = 141  # What a shell reports for a process that SIGPIPE ended.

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
    # A shell's `failures/*.json` gives replay more arguments, which it refuses in its own words.
    settings = {"allow_extra_args": command is replay.replay}
    app.command(command.__name__.rstrip("_"), context_settings=settings)(command)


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


def main(command: typer.Typer = app) -> None:
    """Exit 1 is left to the commands, where it means a wrong kernel."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        _run(command)
    except (UsageError, SpecError) as error:
        _leave(2, str(error))
    except BrokenPipeError:
        _leave(_CLOSED_PIPE)
    except KeyboardInterrupt:
        _leave(console.INTERRUPTED)
    except OSError as error:
        _leave(2, f"Cannot use {error.filename or 'a file or stream'}: {error.strerror or error}.")
    except MemoryError:
        _leave(2, "Memory ran out. Try --jobs 1, or smaller sizes.")
    except Exception:
        traceback.print_exc()
        _leave(2, "That is a fault in opconform, and no verdict on the kernel.")


def _run(command: typer.Typer) -> None:
    try:
        command()
    except SystemExit as ending:
        cause = ending.__context__
        while cause and not isinstance(cause, BrokenPipeError | KeyboardInterrupt):
            cause = cause.__context__
        if cause:  # Click turns these into exit status 1.
            raise cause from None
        sys.stdout.flush()
        raise


def _leave(status: int, message: str = "") -> NoReturn:
    from ...reports.terminal import plain

    lines = "\n".join(map(plain, message.splitlines()[:40]))
    for stream, said in ((sys.stdout, ""), (sys.stderr, lines and f"opconform: {lines}\n")):
        try:
            print(said, end="", file=stream, flush=True)
        except OSError:  # Python would try again as it exits, and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
