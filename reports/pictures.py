"""Inline SVG. Colours come from the page's style sheet, and shapes say all that colours do."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup, escape

from . import text
from .diagnostic import bin_start
from .results import Accuracy, Growth, Mismatch, Results
from .tallies import grouped

# A circle, a square, a triangle, a diamond, an inverted triangle and a cross, about the origin.
_MARKERS = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4.5l4 7.5h-8z",
    "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
    "m0 4.5l4-7.5h-8z",
    "m-1.5-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
)
_WIDTH, _HEIGHT = 380, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 368, 12, 210
_MARGIN = 20  # The strips for errors of exactly 0 and for results that are not finite.
_SHADES = 4


@dataclass(frozen=True)
class Picture:
    title: str
    svg: Markup
    caption: str
    legend: Sequence[tuple[Markup, str]] = ()


def _svg(width: float, height: float, label: str, parts: Sequence[str]) -> Markup:
    opening = f'<svg viewBox="0 0 {width:g} {height:g}" role="img" aria-label="{escape(label)}">'
    return Markup(opening + "".join(parts) + "</svg>")


def _label(x: float, y: float, said: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(said)}</text>'


def growth(results: Results) -> Iterator[Picture]:
    """A chart for each operator and dtype, with no more implementations than there are markers."""
    place = {implementation.name: at for at, implementation in enumerate(results.implementations)}
    curves = (c for c in results.growth if any(terms > 0 for terms, _, _ in c.points))
    charts = grouped(curves, lambda c: (c.op, c.dtype, place.get(c.impl, 0) // len(_MARKERS)))
    for (op, dtype, _), group in charts.items():
        styled = [(place.get(curve.impl, 0) % len(_MARKERS), curve) for curve in group]
        yield _chart(f"{text.name(op)}, {text.name(dtype)}", styled)


def _points(curve: Growth) -> list[tuple[int, float, float]]:
    return sorted((n, float(error), float(bound)) for n, error, bound in curve.points if n > 0)


def _decades(values: Sequence[float]) -> range:
    """Whole powers of ten around the values, few enough to label."""
    logs = [math.log10(value) for value in values if 0 < value < math.inf] or [-8.0]
    low = math.floor(min(logs))
    span = max(math.ceil(max(logs)) - low, 1)
    step = math.ceil(span / 5)
    return range(low, low + math.ceil(span / step) * step + 1, step)


def _chart(title: str, curves: Sequence[tuple[int, Growth]]) -> Picture:
    every = [point for _, curve in curves for point in _points(curve)]
    across = _decades([terms for terms, _, _ in every])
    down = _decades([size for _, error, bound in every for size in (error, bound)])
    has_zero = any(error <= 0 for _, error, _ in every)
    has_wild = not all(error < math.inf for _, error, _ in every)
    top, bottom = _TOP + _MARGIN * has_wild, _BOTTOM - _MARGIN * has_zero

    def x(power: float) -> float:
        return _LEFT + (power - across[0]) / (across[-1] - across[0]) * (_RIGHT - _LEFT)

    def y(power: float) -> float:
        return bottom - (power - down[0]) / (down[-1] - down[0]) * (bottom - top)

    def at(terms: int, size: float) -> str:
        height = _BOTTOM if size <= 0 else y(math.log10(size)) if size < math.inf else _TOP
        return f"{x(math.log10(terms)):.1f} {height:.1f}"

    ticks = [(y(power), f"1e{power}" if power else "1") for power in down]
    ticks += [(_BOTTOM, "exact")] * has_zero + [(_TOP, "inf/nan")] * has_wild
    rules = "".join(f"M{_LEFT} {height:.1f}H{_RIGHT}" for height, _ in ticks)
    parts = [f'<path class="rule" d="{rules}"/>']
    parts += [_label(_LEFT - 8, height + 4, said, "end") for height, said in ticks]
    parts += [_label(x(n), _BOTTOM + 18, f"1e{n}" if n > 3 else f"{10**n:,}") for n in across]
    parts.append(_label((_LEFT + _RIGHT) / 2, _HEIGHT - 4, "terms in the reduction"))
    bounds = ("L".join(at(n, bound) for n, _, bound in _points(curve)) for _, curve in curves)
    parts += [f'<path class="bound" d="M{path}"/>' for path in dict.fromkeys(bounds)]

    legend = [(_key('<path class="bound" d="M0 7H24"/>'), "bound")]
    beyond = []
    for style, curve in curves:
        name, points = text.name(curve.impl), _points(curve)
        line = "L".join(at(terms, error) for terms, error, _ in points)
        parts.append(f'<g class="series s{style}"><path class="line" d="M{line}"/>')
        for terms, error, bound in points:
            tip = escape(f"{name}, {terms:,} terms: error {error:.2g}, bound {bound:.2g}")
            parts.append(
                f'<path d="M{at(terms, error)}{_MARKERS[style]}"><title>{tip}</title></path>'
            )
        parts.append("</g>")
        marker = f'<path class="line" d="M0 7H24"/><path d="M12 7{_MARKERS[style]}"/>'
        legend.append((_key(f'<g class="series s{style}">{marker}</g>'), name))
        if over := [terms for terms, error, bound in points if not error <= bound]:
            beyond.append(f"{name}, first at {text.count(over[0], 'term')}")
    caption = (
        f"Beyond the bound: {'; '.join(beyond)}." if beyond else "Within the bound throughout."
    )
    label = f"Relative error of {title}. {caption}"
    return Picture(title, _svg(_WIDTH, _HEIGHT, label, parts), caption, legend)


def _key(content: str) -> Markup:
    return Markup(f'<svg viewBox="0 0 24 14" aria-hidden="true">{content}</svg>')


def _span(noun: str, used: Sequence[int], bins: int, size: int) -> str:
    first, last = bin_start(min(used), bins, size), bin_start(max(used) + 1, bins, size) - 1
    return f"{noun} {first:,}" if first == last else f"{noun}s {first:,} to {last:,}"


def _map(shades: Sequence[Sequence[int]], shape: Sequence[int], caption: str) -> Markup:
    """An output's bins, each with a shade from 0, which is blank, to the darkest."""
    columns = shape[-1]
    rows = math.prod(shape) // columns
    down, across = len(shades), max(map(len, shades))
    left = 8 + 7 * len(f"{rows - 1:,}") if rows > 1 else 1
    wide, high = min(384 / across, 24), min(160 / down, 24)
    width, height = wide * across, high * down
    paths: dict[int, str] = {}
    for r, row in enumerate(shades):
        c = 0
        for darkness, run in groupby(row):
            length = sum(1 for _ in run)
            if darkness:
                paths[darkness] = paths.get(darkness, "") + f"M{c} {r}h{length}v1h-{length}z"
            c += length
    parts = [f'<rect class="field" x="{left}" y="1" width="{width:g}" height="{height:g}"/>']
    parts.append(f'<g transform="translate({left} 1) scale({wide:g} {high:g})">')
    parts += [f'<path class="wrong w{darkness}" d="{path}"/>' for darkness, path in paths.items()]
    parts.append("</g>")
    if columns > 1:
        parts.append(_label(left, height + 15, 0, "start"))
    parts.append(_label(left + width, height + 15, f"{columns - 1:,}", "end"))
    if rows > 1:
        parts.append(_label(left - 5, 11, 0, "end"))
        parts.append(_label(left - 5, height, f"{rows - 1:,}", "end"))
    return _svg(left + 386, height + 20, caption, parts)


def excess_error(accuracy: Accuracy) -> Iterator[Picture]:
    """A map of where an output's error is over the limit, and a profile along each axis."""
    limit, name = accuracy.limit, text.name(accuracy.output)

    def shade(ratio: float) -> int:  # One more for each doubling past the limit.
        return sum(not ratio <= limit * 2**step for step in range(_SHADES))

    shades = [[shade(float(ratio)) for ratio in row] for row in accuracy.grid]
    if math.prod(accuracy.shape) > 1 and any(map(any, shades)):
        caption = (
            f"Shaded cells of {name} have over {limit:g} times the plain formula's error, and each "
            "darker shade twice as much."
        )
        caption += " Rows are the leading axes, flattened." * (len(accuracy.shape) > 2)
        yield Picture(name, _map(shades, accuracy.shape, caption), caption)
    for axis, (length, profile) in enumerate(zip(accuracy.shape, accuracy.profiles, strict=False)):
        if len(profile) > 1:
            caption = f"Along axis {axis}, as a multiple of the plain formula's error."
            yield Picture(name, _bars(list(map(float, profile)), length, limit, caption), caption)


def _bars(ratios: Sequence[float], length: int, limit: float, caption: str) -> Markup:
    """Bars under a dashed line at the limit. The scale is logarithmic above 1."""
    left, width, height = 44, 384, 64
    most = max([2 * limit, *(ratio for ratio in ratios if ratio < math.inf)])

    def top(ratio: float) -> float:
        share = math.log1p(max(ratio, 0)) / math.log1p(most) if ratio <= most else 1
        return 6 + height * (1 - share)

    step, floor = width / len(ratios), top(0)
    parts = [
        f'<rect class="{"bar" if ratio <= limit else "wrong"}" x="{left + at * step:.1f}" '
        f'y="{top(ratio):.1f}" width="{step * 0.85:.1f}" height="{floor - top(ratio):.1f}">'
        f"<title>from {bin_start(at, len(ratios), length):,}: {ratio:.3g} times</title></rect>"
        for at, ratio in enumerate(ratios)
    ]
    parts.append(f'<path class="bound" d="M{left} {top(limit):.1f}h{width}"/>')
    parts += [_label(left - 5, top(n) + 4, f"{text.amount(n)}×", "end") for n in (limit, most)]
    parts.append(_label(left, floor + 14, 0, "start"))
    parts.append(_label(left + width, floor + 14, f"{length - 1:,}", "end"))
    return _svg(left + width + 2, floor + 18, caption, parts)


def wrong_elements(mismatch: Mismatch) -> Picture | None:
    """A map of an output, darker where more of its elements are wrong."""
    grid, total = mismatch.grid, math.prod(mismatch.shape)
    hits = [(r, c) for r, row in enumerate(grid) for c, count in enumerate(row) if count > 0]
    if total < 2 or not hits:
        return None
    columns = mismatch.shape[-1]
    rows = total // columns
    down, across = len(grid), max(map(len, grid))
    shades = [
        [min(math.ceil(_SHADES * count * down * across / total), _SHADES) for count in row]
        for row in grid
    ]
    spans = [_span("row", [r for r, _ in hits], down, rows)] * (rows > 1)
    noun = "column" if rows > 1 else "position"
    spans += [_span(noun, [c for _, c in hits], across, columns)] * (columns > 1)
    caption = f"The wrong elements lie within {' and '.join(spans)}, counting from 0."
    caption += " Rows are the leading axes, flattened." * (len(mismatch.shape) > 2)
    caption += " Darker cells hold more of them." * (len({shades[r][c] for r, c in hits}) > 1)
    title = f"Where {text.name(mismatch.output)}{text.shape(mismatch.shape)} is wrong"
    return Picture(title, _map(shades, mismatch.shape, caption), caption)
