"""Runs Paddle's symbolic shape pass over one op, and reads back what it concluded."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import paddle

from ....spec.shapes import Dim, Shape

Equal = Callable[[Dim, Dim], object]


def infer(
    op: Callable[..., Any],
    shapes: Sequence[Shape | None],
    *attributes: object,
    indices: Collection[int] = (),
    results: int = 1,
    equal: Equal | None = None,
) -> tuple[Shape, ...]:
    """The shapes of an op's first `results` results. `indices` are the int64 inputs' positions.

    The pass marks each op with its result's shape as then known, so a copy of a tensor is a tap.
    Taps before the op give Paddle's names for our symbols. Taps after it show each input with
    every dimension replaced by one that the op has equated it with.
    """
    with _static_program() as program:
        inputs = [
            None if shape is None else _placeholder(at, shape, at in indices)
            for at, shape in enumerate(shapes)
        ]
        present = [input for input in inputs if input is not None]
        before = [paddle.assign(input) for input in present]
        out = op(*inputs, *attributes)
        first = out[0] if isinstance(out, list | tuple) else out
        after = [paddle.assign(input) for input in present]
        outputs = [paddle.assign(r) for r in first.get_defining_op().results()[:results]]
        passes = paddle.pir.PassManager()
        paddle.base.libpaddle.pir.infer_symbolic_shape_pass(passes, program)
        passes.run(program)

    ours = [dim for shape in shapes for dim in shape or ()]
    names = dict(zip((dim for tap in before for dim in _read(tap)), ours, strict=True))

    def renamed(dim: Dim) -> Dim:
        return names.get(dim, dim) if isinstance(dim, str) else dim

    concluded = (renamed(dim) for tap in after for dim in _read(tap))
    for given, dim in zip(ours, concluded, strict=True):
        if equal and dim != given:
            equal(given, dim)
    return tuple(tuple(map(renamed, _read(tap))) for tap in outputs)


@contextmanager
def _static_program() -> Iterator[Any]:
    paddle.enable_static()
    try:
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            yield program
    finally:
        paddle.disable_static()


def _placeholder(at: int, shape: Shape, is_index: bool) -> Any:
    sizes = [-1 if isinstance(dim, str) else dim for dim in shape]
    return paddle.static.data(f"input{at}", sizes, "int64" if is_index else "float32")


def _read(tap: Any) -> Shape:
    """Parse a mark such as "shape[S0, 3], data[NULL]"."""
    mark: str = tap.get_defining_op().attrs()["sym_shape_str"]
    dims = mark.removeprefix("shape[").partition("]")[0].split(", ")
    return tuple(int(dim) if dim.lstrip("-").isdecimal() else dim for dim in dims if dim)
