"""Text and numbers made fit to read. Whatever a plug-in or a file says passes through here."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from ..spec.dtypes import FORMATS
from .results import Number


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters: the start and the end, and how much lay between."""
    if len(text) <= limit:
        return text
    head, tail = limit * 2 // 3, limit // 3
    return f"{text[:head]} [{len(text) - head - tail:,} characters cut] {text[-tail:]}"


def visible(text: str) -> str:
    """Spell out, as Python would, every character that moves a cursor or cannot be encoded."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def line(text: str, limit: int = 300) -> str:
    """One bounded line."""
    return visible(clip(text, limit))


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0].rstrip()


def name(text: str) -> str:
    """A name, short enough for a table. Long names that differ at either end stay apart."""
    shown = visible(text if len(text) <= 120 else text[:60] + text[-60:])
    return shown if len(shown) <= 60 else f"{shown[:36]}...{shown[-21:]}"


def plain(text: str, limit: int = 2000, height: int = 24) -> str:
    """Bounded lines that hold no control character."""
    lines = clip(text, limit).replace("\r\n", "\n").expandtabs(4).split("\n")
    if len(lines) > height:
        head, tail = height // 3, height - height // 3 - 1
        lines = [*lines[:head], f"[{len(lines) - head - tail:,} lines cut]", *lines[-tail:]]
    return "\n".join(map(visible, lines))


def log(text: str, limit: int = 4000, height: int = 40) -> str:
    """The end of a plug-in's output, without the indent that a cut traceback begins with."""
    return textwrap.dedent(plain(text.strip("\r\n").rstrip(), limit, height))


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def listing(items: Iterable[str], most: int = 8) -> str:
    """The distinct items, in order, and how many more there are."""
    distinct = list(dict.fromkeys(items))
    rest = len(distinct) - most
    return ", ".join(distinct if rest <= 1 else [*distinct[:most], f"and {rest:,} more"])


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def shape(dimensions: Sequence[object]) -> str:
    return "[" + ", ".join(name(str(dimension)) for dimension in dimensions) + "]"


def sizes(named: Mapping[str, int]) -> str:
    """Sizes of dimensions, as --shape takes them."""
    return " ".join(f"{name(dimension)}={size}" for dimension, size in named.items())


def value(number: Number, dtype: str) -> str:
    """The fewest digits that single out the nearest number of `dtype`; of an integer, all."""
    format = FORMATS.get(dtype)
    if format is None or isinstance(number, str):
        return str(number)
    rounded = format.round(float(number))
    if not math.isfinite(rounded) or rounded == 0:
        return repr(float(f"{number:.9g}") if format.bits < 53 else float(number))
    if rounded.is_integer() and abs(rounded) < 1e9:
        return repr(rounded)
    candidates = (float(f"{rounded:.{digits}g}") for digits in range(1, 18))
    shortest = next(c for c in candidates if format.round(c) == rounded)
    if abs(shortest) < 1e9:
        return repr(shortest)
    mantissas = (f"{shortest:.{digits}e}" for digits in range(17))
    return next(text for text in mantissas if float(text) == shortest)


def amount(number: Number) -> str:
    """A magnitude, to about three digits."""
    size = float(number)
    return f"{size:,.0f}" if 100 <= size < 1e6 else f"{size:.3g}"
