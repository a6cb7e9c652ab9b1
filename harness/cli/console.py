"""What the commands share: options, and output that suits a terminal or a log."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

Ops = Annotated[
    list[str] | None, typer.Option("--op", metavar="NAME", help="Only this operator. Repeatable.")
]
Dtypes = Annotated[
    list[str] | None, typer.Option("--dtype", metavar="NAME", help="Only this dtype. Repeatable.")
]
Specs = Annotated[
    list[Path] | None,
    typer.Option(
        "--spec",
        metavar="FILE",
        help="A file that declares your operator, or has its PyTorch reference. Repeatable.",
    ),
]
Workloads = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A definition's workloads, as further examples. Repeatable."),
]
Seed = Annotated[str, typer.Option(metavar="N|random", help="The seed of the random cases.")]
Jobs = Annotated[
    int | None,
    typer.Option(metavar="N", help="Processes to judge with.", show_default="one a core"),
]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", help="The limit for each call, compiling included.")
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="The device for framework tensors, such as cuda.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the reports go.")]
Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", help="Show every finding in full, and what was not judged."),
]

INTERRUPTED = 130

# In a log, progress is told after this many seconds, and then ever less often up to the second.
_QUIET_SECONDS = (10.0, 120.0)


def seed_of(text: str) -> int:
    from ..model.errors import UsageError

    if text == "random":
        return int.from_bytes(os.urandom(4))
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise UsageError(f"--seed is {text!r}. Give a whole number from 0, or random.")
    return int(text)


def is_one_stream() -> bool:
    """Whether standard output and standard error go to one terminal or file."""
    with contextlib.suppress(OSError):
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False


def in_color() -> bool:
    return sys.stdout.isatty() and "NO_COLOR" not in os.environ


@contextlib.contextmanager
def progress() -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal, and otherwise a line now and then, both on standard error."""
    from ...reports.terminal import plain

    if not sys.stderr.isatty() or os.environ.get("CI"):
        (pause, longest), told = _QUIET_SECONDS, time.monotonic()

        def tell(done: int, total: int, step: str) -> None:
            nonlocal pause, told
            if time.monotonic() - told > pause:
                pause, told = min(2 * pause, longest), time.monotonic()
                print(f"[{done}/{total}] {plain(step)}", file=sys.stderr)

        yield tell
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.SpinnerColumn(),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting (a first run compiles kernels)", total=None)
        yield lambda done, total, step: bar.update(
            task, completed=done, total=total, description=plain(step)
        )
