"""One step's commands, its time limit, and what its reports say."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

STEP_SECONDS = 570  # This leaves half a minute of the ten for starting and stopping.
FAILING = ("fail", "crash", "timeout")
OPCONFORM = (sys.executable, "-c", "from opconform.harness.cli.app import main; main()")

Row = dict[str, Any]


class Failed(Exception):
    """A step did not show what it must. The message says what it showed."""


class Session:
    """The folder and the clock of one step."""

    def __init__(self, out: Path, rehearsal: bool) -> None:
        self.out, self.rehearsal = out, rehearsal
        self._deadline = time.monotonic() + STEP_SECONDS
        out.mkdir(parents=True, exist_ok=True)
        self.log = out / "output.log"  # Steps run side by side, so none may print.
        self.log.write_text("")

    def command(self, *words: str | Path, folder: Path | None = None) -> int:
        """Run a command in what is left of the step's time, and give its exit status."""
        stand_ins = {"TRITON_INTERPRET": "1", "NUMBA_ENABLE_CUDASIM": "1", "JAX_PLATFORMS": "cpu"}
        environment = os.environ | (stand_ins if self.rehearsal else {})
        try:
            with self.log.open("a") as log:
                command = [str(word) for word in words]
                process = psutil.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
        except FileNotFoundError:
            raise Failed(f"{words[0]} is missing. Put it on PATH.") from None
        try:
            return int(process.wait(max(self._deadline - time.monotonic(), 0)))
        except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            raise Failed(f"It did not end within {STEP_SECONDS} s.") from None

    def judge(
        self, impl: str | Path, *options: str, under: Sequence[str | Path] = ()
    ) -> tuple[int, list[Row]]:
        """`opconform run`, perhaps under another program: its exit status and its rows.

        A row's clause comes without its operator's name.
        """
        results = self.out / "results.json"
        results.unlink(missing_ok=True)
        if self.rehearsal:
            options += ("--effort", "quick", "--jobs", "1")
        status = self.command(*under, *OPCONFORM, "run", impl, *options, "--out", self.out)
        if not results.exists():
            raise Failed(f"The run wrote no results, and exited {status}.")
        rows = json.loads(results.read_text())["results"]
        return status, [row | {"clause": row["clause"].partition(".")[2]} for row in rows]


def require_pass(status: int, rows: list[Row], *, accuracy: bool = False) -> str:
    """Insist on a pass, and say how near each operator and dtype came to the accuracy limit."""
    shares: dict[str, float] = {}
    for row in rows:
        if row["clause"] == "accuracy" and row.get("worst_share") is not None:
            name = f"{row['op']} {row['dtype']} {row['check']}"
            shares[name] = max(shares.get(name, 0), float(row["worst_share"]))
    listed = ", ".join(f"{name} {share:.2f}" for name, share in shares.items())
    said = f"Error as a share of the accuracy limit: {listed}." if shares else ""
    if status:
        raise Failed(f"The run exited {status}. Failing clauses: {failing(rows) or 'none'}. {said}")
    if accuracy and not shares:
        raise Failed("No case reached the accuracy test.")
    return said


def failing(rows: list[Row]) -> str:
    names = (f"{row['op']}.{row['clause']}" for row in rows if row["status"] in FAILING)
    return ", ".join(dict.fromkeys(names))
