"""The common path through a kernel's SASS.

It is the longest path that calls no subroutine and meets no `PMTRIG`, with which our kernels mark
their rare path. So it takes every optional step, such as the one thread's store of a row's result,
and counts an instruction whose predicate is false. No warp issues more on ordinary data.
"""

import re
from functools import cache
from typing import NamedTuple

_LINE = re.compile(r"^(\.L_\w+):|^\s+/\*[0-9a-f]+\*/\s+(@!?\w+ +)?([A-Z][^;]*?) *;", re.MULTILINE)
_TARGET = re.compile(r"`\((\.L_\w+)\)")
_ENTRY = "STO_CUDA_ENTRY"
_PACKET_LOAD = re.compile(r"LDG\S*\.128")


class Count(NamedTuple):
    """Instructions of one thread for one `row`, and those outside a loop over rows, `once`."""

    row: int
    once: int
    registers: int
    spills: int  # Loads and stores of local memory, on any path.


class _Instruction(NamedTuple):
    text: str
    conditional: bool


def count(listing: str) -> Count:
    """Count the one kernel in a listing of `nvdisasm --print-code`."""
    (section,) = (part for part in listing.split("\t.section") if _ENTRY in part)
    code, labels = _parse(section)
    following = [_successors(code, labels, at) for at in range(len(code))]
    order, back_edges = _depth_first(following)

    @cache
    def longest_to(end: int) -> dict[int, tuple[int, bool]]:
        """From each instruction that can get there: the length, and whether it loads a packet."""
        found = {end: (int(end < len(code)), False)}
        for at in order:
            ways = [found[to] for to in following[at] if to in found and (at, to) not in back_edges]
            if ways and at != end:
                length, loads = max(ways)
                found[at] = length + 1, loads or bool(_PACKET_LOAD.match(code[at].text))
        return found

    whole = longest_to(len(code))[0][0]
    loops = [longest_to(last)[first] for last, first in back_edges if first in longest_to(last)]
    if not all(loads for _, loads in loops):
        raise ValueError("the common path has a loop that is not over rows, so it has no one count")
    row = max((length for length, _ in loops), default=whole)
    registers = max(int(n) for each in code for n in re.findall(r"\bR(\d+)", each.text)) + 1
    spills = sum(each.text.startswith(("LDL", "STL")) for each in code)
    return Count(row, whole - row, registers, spills)


def _parse(section: str) -> tuple[list[_Instruction], dict[str, int]]:
    code, labels = [], {}
    for label, predicate, text in _LINE.findall(section):
        if label:
            labels[label] = len(code)
        else:
            code.append(_Instruction(text, bool(predicate)))
    return code, labels


def _successors(code: list[_Instruction], labels: dict[str, int], at: int) -> list[int]:
    """Where the common path may go from an instruction. Its end is one past the last."""
    text, conditional = code[at]
    name, onward = text.split()[0], [at + 1] if conditional else []
    if name == "PMTRIG" or name.startswith(("CALL", "RET")):
        return onward
    if name == "EXIT":
        return [len(code), *onward]
    if name == "BRA.DIV":  # It is taken only if a warp has diverged at a shuffle.
        return [at + 1]
    if name.startswith("BRA"):
        return [labels[_TARGET.findall(text)[0]], *([at + 1] if "," in text else onward)]
    return [at + 1]


def _depth_first(following: list[list[int]]) -> tuple[list[int], set[tuple[int, int]]]:
    """The instructions in reach, each after those it leads to, and the jumps that close loops."""
    order, back_edges, seen = [], set(), {0, len(following)}
    open_ones = {0: iter(following[0])}
    while open_ones:
        at = next(reversed(open_ones))
        if (to := next(open_ones[at], None)) is None:
            order.append(at)
            del open_ones[at]
        elif to in open_ones:
            back_edges.add((at, to))
        elif to not in seen:
            seen.add(to)
            open_ones[to] = iter(following[to])
    return order, back_edges
