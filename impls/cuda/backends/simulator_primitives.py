"""Loads, stores and mathematical functions, for kernels that are simulated.

NumPy's functions stand in for `math`, because they keep float32 and return NaN or infinity where
`math` raises, as a GPU does. The compiled forms of these functions say what each one does.
"""

import threading
from typing import Any

import numpy as np

from ..kernel import PACKET_BYTES, PLACE, Function, Value, View

WARP = 2

exp, log, log1p, sqrt, frexp, ldexp = np.exp, np.log, np.log1p, np.sqrt, np.frexp, np.ldexp


def device(function: Function) -> Function:
    """The function as it is: the simulator's wrapper would take three locks on every call."""
    return function


def _place(view: View, at: Value) -> int:
    memory, place = view.data
    if type(at) is not tuple:
        place += at * view.step
    elif len(at) == 2:
        place += at[0] * view.inner + at[1] * view.step
    else:
        place += at[0] * view.outer + at[1] * view.inner + at[2] * view.step
    if not 0 <= place < len(memory):
        raise IndexError(f"index {at} is outside a tensor that spans {len(memory)} elements")
    return int(place)


def read(view: View, at: Value) -> Value:
    value = view.data[0][_place(view, at)]
    return np.float32(value) if value.itemsize == 2 else value


def write(view: View, at: Value, value: Value) -> None:
    view.data[0][_place(view, at)] = value


def _places(view: View, at: Value, step: int, width: int, count: int) -> list[Value]:
    """The elements of `count` packets. A GPU would fault on the packets that this refuses."""
    starts = [at[2] + packet * step for packet in range(count)]
    if width > 1 and view.data is not None:
        memory = view.data[0]
        for start in starts:
            offset = _place(view, (at[0], at[1], start)) * memory.itemsize
            if view.step != 1 or (memory.ctypes.data + offset) % PACKET_BYTES:
                raise ValueError(f"the packet at {start} is not contiguous and aligned")
    return [(at[0], at[1], start + lane) for start in starts for lane in range(width)]


def loader(fields: tuple[str, ...], width: int, count: int) -> Function:
    def column(args: Value, field: str, at: Value, step: int) -> list[Value]:
        if field == PLACE:
            return [place[2] for place in _places(View(None, 0, 0, 0), at, step, width, count)]
        view = getattr(args, field.rstrip("?"))
        if view.data is None and field.endswith("?"):
            return [np.float32(0)] * (width * count)
        return [read(view, place) for place in _places(view, at, step, width, count)]

    def load(args: Value, row: Value, at: Value, step: int) -> Value:
        columns = [column(args, field, at, step) for field in fields]
        return tuple(zip(*columns, strict=True) if len(fields) > 1 else columns[0])

    return load


def storer(fields: tuple[str, ...], width: int) -> Function:
    def store(args: Value, at: Value, step: int, results: Value) -> None:
        columns = zip(*results, strict=True) if len(fields) > 1 else [results]
        for field, column in zip(fields, columns, strict=True):
            view = getattr(args, field.rstrip("?"))
            if view.data is not None or not field.endswith("?"):
                places = _places(view, at, step, width, len(results) // width)
                for place, value in zip(places, column, strict=True):
                    write(view, place, value)

    return store


def mapped(function: Function) -> Function:
    return lambda first, second, items: tuple([function(first, second, item) for item in items])


def reduced(merge: Function) -> Function:
    def reduce(args: Value, items: Value) -> Value:
        while len(items) > 1:
            items = [merge(args, *items[i : i + 2]) for i in range(0, len(items), 2)]
        return items[0]

    return reduce


def leafwise(function: Function, total: bool = False) -> Function:
    def apply(context: Value, tree: Value) -> Value:
        results: list[Value] = []

        def visit(node: Value) -> Value:
            if isinstance(node, tuple):
                return tuple([visit(child) for child in node])
            if not isinstance(node, float | np.floating):
                return node
            results.append(function(context, len(results), node))
            return results[-1]

        rebuilt = visit(tree)
        return sum(results, np.float32(0)) if total else rebuilt

    return apply


_OFFERED: dict[int, Value] = {}


def shuffle(state: Value, mask: int) -> Value:
    """The simulator has no warps, so the whole block meets, as it does in these kernels anyway."""
    if not 0 < mask < WARP:
        raise ValueError(f"a shuffle by {mask} leaves the warp")
    thread: Any = threading.current_thread()
    _OFFERED[thread.thread_id] = state
    thread.syncthreads()
    other = _OFFERED[thread.thread_id ^ mask]
    thread.syncthreads()
    return other
