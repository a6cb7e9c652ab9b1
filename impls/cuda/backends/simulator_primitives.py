"""Loads, stores and mathematical functions, for kernels that are simulated.

NumPy's functions stand in for `math`, because they keep float32 and return NaN or infinity where
`math` raises, as a GPU does. The compiled forms of these functions say what each one does.
"""

import functools

import numpy as np

from ..kernel import PACKET_BYTES, PLACE, Function, Value, View

exp, log, log1p, sqrt, frexp, ldexp = np.exp, np.log, np.log1p, np.sqrt, np.frexp, np.ldexp
maximum, copysign = np.maximum, np.copysign

_TINY = np.finfo(np.float32).tiny
_LOG2_STEP = 2.0**-22  # The absolute error of the GPU's log2 near 1.


def _approximate(function: Function) -> Function:
    """As coarse as the special-function unit may be: it cuts off a bit, and flushes subnormals."""

    def flushed(x: Value) -> Value:
        return x * np.float32(0) if abs(x) < _TINY else x

    def apply(x: Value) -> Value:
        if type(x) is not np.float32:
            raise TypeError(f"the special-function unit takes float32, and got {type(x)}")
        bits = np.float32(function(np.float64(flushed(x)))).view(np.uint32)
        return flushed((bits & ~np.uint32(1)).view(np.float32))

    return apply


exp2, reciprocal = _approximate(np.exp2), _approximate(np.reciprocal)
log2 = _approximate(lambda x: np.trunc(np.log2(x) / _LOG2_STEP) * _LOG2_STEP)
rsqrt = _approximate(lambda x: 1 / np.sqrt(x))


def select(condition: bool, chosen: Value, other: Value) -> Value:
    return chosen if condition else other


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


def pointer(fields: tuple[str, ...]) -> Function:
    """An address is the three indices of an element."""

    def point(args: Value, at: Value, offset: int) -> Value:
        outer, inner, begin = map(int, at if type(at) is tuple else (0, 0, at))
        return [(outer, inner, int(offset) + (name != PLACE) * begin) for name in fields]

    return point


def _after(address: Value, step: int) -> Value:
    return address[0], address[1], address[2] + int(step)


def holder(fields: tuple[str, ...], width: int, in_loop: bool = False) -> Function:
    loads = [loader((field,), width, 1) for field in fields]

    def hold(args: Value, addresses: Value, step: int, wanted: bool = True) -> Value:
        if not wanted:
            return [(np.float32(np.nan),) * width] * len(fields)
        pairs = zip(loads, addresses, strict=True)
        return [load(args, None, _after(address, step), 0) for load, address in pairs]

    return hold


def opener(fields: tuple[str, ...], vectors: tuple[str, ...], width: int) -> Function:
    load = holder(vectors, width)
    return lambda args, addresses, step, held: tuple(
        zip(*held, *load(args, addresses, step), strict=True)
    )


def packer(fields: tuple[str, ...]) -> Function:
    def store(args: Value, addresses: Value, step: int, results: Value) -> None:
        columns = zip(*results, strict=True)
        for field, address, column in zip(fields, addresses, columns, strict=True):
            storer((field,), len(column))(args, _after(address, step), 0, column)

    return store


def prefetcher(fields: tuple[str, ...]) -> Function:
    """It loads, and so checks that the address is inside the tensor."""
    return holder(fields, 1)


def chained(function: Function) -> Function:
    return lambda first, second, carried, items: functools.reduce(
        functools.partial(function, first, second), items, carried
    )


def zipped(left: Value, right: Value) -> Value:
    return tuple(zip(left, right, strict=True))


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
