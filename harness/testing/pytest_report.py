"""One set of results from those of many conformance tests."""

import json
from pathlib import Path

from ...reports.results import Results
from ...reports.schema import decode
from ...reports.terminal import plain
from ...reports.verdict import Overview
from ..model.errors import UsageError
from ..run import output
from ..run.merging import merged


def write(parts: list[str], out: Path, complete: bool) -> str:
    """Publish the merged results, and say where. With none, only withdraw the last report."""
    results = merged([decode(Results, json.loads(part)) for part in parts], complete)
    try:
        with output.held(out):
            if not parts:
                return ""
            output.publish(results, out)
    except UsageError as error:
        return plain(f"opconform: {error}".replace("--out", "--opconform-out"))
    overview = Overview.of(results)
    verdict = f"opconform: {overview.word}: {overview.headline}"
    return f"{verdict}\n" + plain(f"opconform report: {out / 'report.html'}")
