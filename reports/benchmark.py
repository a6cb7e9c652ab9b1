"""The benchmark's format, and its Markdown and HTML reports."""

import itertools
import json
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from . import markdown, text
from .results import Implementation
from .schema import encode
from .storage import write_atomically

FORMAT = 1

# Ends the name of a second copy of the first implementation, which allocates every result afresh.
WITHOUT_REUSE = " without reuse"

Result = Literal["right", "core", "convention", "robust", "unchecked", "not_run"]
MARKS = {"core": "WRONG", "convention": "differs", "robust": "not robust", "unchecked": "unchecked"}


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """`seconds` is the median call, and `spread` the interquartile range as a share of it.

    `result` is the level of the gravest clause that the timed result broke, which `note` names.
    `speedup` is the fastest other implementation's time over this one's. An implementation and its
    copy without reuse are not compared with each other.
    """

    impl: str
    result: Result
    seconds: float | None = None
    spread: float | None = None
    samples: int = 0
    speedup: float | None = None
    bandwidth_share: float | None = None
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class TimedRow:
    """`bytes` is the least traffic: each input read once, and each result written once."""

    op: str
    direction: Literal["forward", "backward"]
    dtype: str
    size: str
    variant: str
    shapes: dict[str, list[int]]
    bytes: int | None
    traffic: Literal["read", "copy"]
    measurements: list[Measurement]

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.op, self.size, self.variant, self.dtype)))

    def of(self, impl: str) -> Measurement | None:
        return next((each for each in self.measurements if each.impl == impl), None)


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """benchmark.json. `bandwidth` has bytes a second by device, for reading and for copying.

    With a `baseline`, every `speedup` is over that implementation, and a wrong result has no time.
    """

    format: int = FORMAT
    started: str
    complete: bool
    threads: int
    versions: dict[str, str]
    hardware: dict[str, str]
    bandwidth: dict[str, dict[str, float]]
    implementations: list[Implementation]
    rows: list[TimedRow]
    baseline: str = ""
    notes: list[str] = field(default_factory=list)


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def cell(measurement: Measurement | None) -> str:
    if measurement is None or measurement.seconds is None:
        return MARKS.get(measurement.result, "not run") if measurement else "-"
    mark = MARKS.get(measurement.result)
    return f"{duration(measurement.seconds)} ±{measurement.spread:.0%}" + (
        f" {mark}" if mark else ""
    )


def grid(benchmark: Benchmark, direction: str) -> tuple[list[str], list[list[str]]]:
    """A table's headings and rows. With no baseline, the last two columns are the first rival's."""
    names = [each.name for each in benchmark.implementations]
    chosen, rows = [row for row in benchmark.rows if row.direction == direction], []
    if benchmark.baseline:
        rows = [[row.label, *(_with_speedup(row.of(name)) for name in names)] for row in chosen]
        return [direction, *map(text.name, names)], rows
    for row in chosen:
        own = row.of(names[0])
        speedup = f"{own.speedup:.2f}×" if own and own.speedup else "-"
        share = f"{own.bandwidth_share:.0%}" if own and own.bandwidth_share else "-"
        rows.append([row.label, *(cell(row.of(name)) for name in names), speedup, share])
    return [direction, *map(text.name, names), "speed-up", "of bandwidth"], rows


def _with_speedup(own: Measurement | None) -> str:
    return cell(own) + (f" {own.speedup:.2f}×" if own and own.speedup else "")


def _against_baseline(benchmark: Benchmark) -> Iterator[str]:
    """Only an implementation that is right on every row has a mean."""
    for name in (x.name for x in benchmark.implementations if x.name != benchmark.baseline):
        ratios = [own.speedup for row in benchmark.rows if (own := row.of(name)) and own.speedup]
        rows = text.count(len(benchmark.rows), "row")
        yield f"{text.name(name)}: " + (
            f"{statistics.geometric_mean(ratios):.2f}× the {benchmark.baseline} "
            f"(geometric mean of {rows}; lowest {min(ratios):.2f}×)."
            if len(ratios) == len(benchmark.rows)
            else f"no speed-up, since only {len(ratios)} of {rows} could be compared."
        )


def summary(benchmark: Benchmark) -> Iterator[str]:
    hardware = ", ".join(f"{key}: {value}" for key, value in benchmark.hardware.items())
    yield f"{hardware}; {text.count(benchmark.threads, 'thread')} each."
    for device, rates in benchmark.bandwidth.items():
        measured = ", ".join(f"{kind} {rate / 1e9:.1f} GB/s" for kind, rate in rates.items())
        yield f"Measured bandwidth on {text.name(device)}: {measured}."
    if not benchmark.complete:
        yield "INCOMPLETE: the run was interrupted."
    for each in benchmark.implementations:
        if each.simulated:
            yield f"{text.name(each.name)} ran in a simulator: its times say nothing of a device."
    if benchmark.baseline:
        yield from _against_baseline(benchmark)
        return
    names = [each.name for each in benchmark.implementations]
    copies = [name for name in names if name.removesuffix(WITHOUT_REUSE) == names[0]]
    for first, direction in itertools.product(copies, ("forward", "backward")):
        rows = [row for row in benchmark.rows if row.direction == direction and row.size != "small"]
        ratios = [own.speedup for row in rows if (own := row.of(first)) and own.speedup]
        if ratios:
            yield (
                f"{text.name(first)}, {direction}: {statistics.geometric_mean(ratios):.2f}× the "
                f"fastest other (geometric mean of {len(ratios)} medium and large rows; "
                f"lowest {min(ratios):.2f}×, {sum(ratio < 1 for ratio in ratios)} below 1)."
            )


def notes(benchmark: Benchmark) -> Iterator[str]:
    """What each implementation's marks stand for."""
    found: dict[tuple[str, str], dict[str, None]] = {}
    for each in (each for row in benchmark.rows for each in row.measurements if each.note):
        found.setdefault((each.impl, each.result), {})[text.line(each.note)] = None
    for (impl, result), reasons in sorted(found.items()):
        mark = f"{MARKS[result]} means it breaks" if result in MARKS else "not run means"
        yield f"{text.name(impl)}: {mark} {'; '.join(reasons)}."
    yield from map(text.line, benchmark.notes)


def to_markdown(benchmark: Benchmark) -> str:
    lines = ["# opconform benchmark", "", *(f"- {markdown.escape(x)}" for x in summary(benchmark))]
    for direction in ("forward", "backward"):
        headings, rows = grid(benchmark, direction)
        if rows:
            escaped = [[markdown.escape(each) for each in row] for row in (headings, *rows)]
            lines += ["", *markdown.table(escaped[0], escaped[1:])]
    lines += ["", *(f"- {markdown.escape(line)}" for line in notes(benchmark))]
    return "\n".join(lines).rstrip() + "\n"


def _positions(row: TimedRow, names: Sequence[str]) -> list[tuple[int, float, Measurement]]:
    """Each time on a log scale from the row's fastest (0) to 128 times that (1)."""
    timed = {each.impl: (each.seconds, each) for each in row.measurements if each.seconds}
    best = min((seconds for seconds, _ in timed.values()), default=1.0)
    return [
        (at, min(math.log2(timed[name][0] / best) / 7, 1.0), timed[name][1])
        for at, name in enumerate(names)
        if name in timed
    ]


def to_html(benchmark: Benchmark) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    templates = Path(__file__).with_name("templates")
    environment = Environment(
        loader=FileSystemLoader(templates),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    names = [each.name for each in benchmark.implementations]
    sections = []
    for direction in ("forward", "backward"):
        headings, cells = grid(benchmark, direction)
        dots = [_positions(row, names) for row in benchmark.rows if row.direction == direction]
        sections += [(headings, list(zip(cells, dots, strict=True)))] * bool(cells)
    return environment.get_template("benchmark.html.jinja").render(
        summary=list(summary(benchmark)),
        notes=list(notes(benchmark)),
        names=list(map(text.name, names)),
        sections=sections,
        cell=cell,
    )


def publish(benchmark: Benchmark, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    stored = json.dumps(encode(benchmark), indent=1, allow_nan=False) + "\n"
    write_atomically(directory / "benchmark.json", stored)
    write_atomically(directory / "benchmark.md", to_markdown(benchmark))
    write_atomically(directory / "benchmark.html", to_html(benchmark))
