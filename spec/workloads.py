"""The benchmark's fixed table of calls."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from .attributes import Axis, Scalar, Size
from .declaration import Operator

SIZES = {"small": 16, "medium": 512, "large": 4096}


@dataclass(frozen=True)
class Workload:
    """Inputs are standard normal, times any `scales`. `transposed` puts them in Fortran order.

    Indices are `distinct` unless they may repeat with a period, as the other inputs do.
    """

    size: str
    variant: str
    shapes: Mapping[str, tuple[int, ...]]
    attributes: Mapping[str, Scalar] = field(default_factory=dict)
    transposed: bool = False
    scales: Mapping[str, float] = field(default_factory=dict)
    forward: bool = True
    distinct: bool = True


_SQUARE = {size: (side, side) for size, side in SIZES.items()}
_ORDERS = (1.0, 2.0, 3.0, 2.5, math.inf)
_ARRANGEMENTS = {
    "first axis": ((4096, 4096), 0),
    "middle axis": ((256, 256, 256), 1),
    "short rows": ((1 << 22, 4), -1),
    "one long row": ((1 << 24,), -1),
}


def _plain(*names: str, **attributes: Scalar) -> Iterator[Workload]:
    for size, shape in _SQUARE.items():
        yield Workload(size, "", dict.fromkeys(names, shape), attributes)
    yield Workload("large", "transposed", dict.fromkeys(names, _SQUARE["large"]), attributes, True)


def _along_axes() -> Iterator[Workload]:
    yield from _plain("x")
    yield Workload("medium", "first axis", {"x": _SQUARE["medium"]}, {"axis": 0})
    for variant, (shape, axis) in _ARRANGEMENTS.items():
        yield Workload("large", variant, {"x": shape}, {"axis": axis})


def _p_norm() -> Iterator[Workload]:
    yield from _along_axes()
    # No row but the first is aligned, and each ends inside a vector.
    yield Workload("medium", "width 1001", {"x": (256, 1001)})
    yield Workload("large", "width 3001", {"x": (4096, 3001)})
    for size in ("medium", "large"):
        for p in _ORDERS:
            if p != 2:
                yield Workload(size, f"p={p:g}", {"x": _SQUARE[size]}, {"porder": p})
    yield Workload(
        "large", "p=2.5, first axis", {"x": _SQUARE["large"]}, {"porder": 2.5, "axis": 0}
    )


def _dist() -> Iterator[Workload]:
    yield from _plain("x", "y")
    for size in ("medium", "large"):
        shape = _SQUARE[size]
        yield Workload(size, "broadcast", {"x": shape, "y": shape[1:]})
    for size, p in (("large", 1.0), ("medium", 3.0), ("large", 2.5), ("large", math.inf)):
        yield Workload(size, f"p={p:g}", dict.fromkeys("xy", _SQUARE[size]), {"p": p})


def _hsigmoid_loss() -> Iterator[Workload]:
    for size, samples, features, classes, sparse in (
        ("small", 16, 16, 16, False),
        ("medium", 256, 256, 1000, False),
        ("large", 1024, 256, 100_000, False),
        ("large", 1024, 256, 100_000, True),
    ):
        shapes = {
            "x": (samples, features),
            "label": (samples,),
            "w": (classes - 1, features),
            "bias": (classes - 1, 1),
        }
        attributes = {"num_classes": classes, "is_sparse": sparse}
        variant = "sparse" if sparse else "dense"
        yield Workload(size, variant, shapes, attributes, scales={"w": 0.02}, forward=not sparse)


# Tokens by width. A large tensor has about 8 million elements, so that with its result it outgrows
# the cache. Odd sizes leave a remainder in every row, and no row but the first aligned.
_TOKENS = (
    ("small", "", (16, 16)),
    ("medium", "width 768", (512, 768)),
    ("medium", "width 64", (4096, 64)),
    ("large", "width 8192", (1024, 8192)),
    ("large", "width 4097", (2047, 4097)),
)
# Batch, heads, tokens and the width of a head.
_HEADS = {"small": (1, 2, 8, 16), "medium": (1, 4, 256, 64), "large": (1, 8, 1024, 128)}


def _softmax() -> Iterator[Workload]:
    for size, variant, shape in (*_TOKENS, ("medium", "width 8", (32768, 8))):
        yield Workload(size, variant, {"x": shape})
    yield Workload("medium", "first axis", {"x": _SQUARE["medium"]}, {"axis": 0})


def _normalising(*parameters: str) -> Iterator[Workload]:
    for size, variant, shape in _TOKENS:
        yield Workload(size, variant, {"x": shape} | dict.fromkeys(parameters, shape[1:]))


def _swiglu() -> Iterator[Workload]:
    for size, variant, shape in _TOKENS:
        if variant != "width 64":  # An elementwise operator does not see rows.
            yield Workload(size, variant, dict.fromkeys(("gate", "up"), shape))


def _cross_entropy() -> Iterator[Workload]:
    for size, samples, classes, smoothing in (
        ("small", 16, 16, 0.0),
        ("medium", 16384, 10, 0.0),
        ("medium", 8, 50_257, 0.1),
        ("large", 256, 32_000, 0.0),
        ("large", 64, 128_000, 0.0),
    ):
        shapes = {"logits": (samples, classes), "target": (samples,)}
        variant = f"{classes} classes" + ", smoothed" * bool(smoothing)
        yield Workload(size, variant, shapes, {"label_smoothing": smoothing})


def _products(left: str, right: str) -> Iterator[Workload]:
    for size, side in (("small", 16), ("medium", 512), ("large", 2048)):
        yield Workload(size, "", dict.fromkeys((left, right), (side, side)))


def _attention() -> Iterator[Workload]:
    for size, shape in _HEADS.items():
        shapes = dict.fromkeys(("q", "k", "v"), shape)
        yield Workload(size, "", shapes)
        yield Workload(size, "causal", shapes, {"causal": True})


def _rope() -> Iterator[Workload]:
    for size, shape in _HEADS.items():
        batch, _, tokens, width = shape
        shapes = {"x": shape, "positions": (batch, tokens), "frequencies": (width // 2,)}
        yield Workload(size, "", shapes)


def _conv2d() -> Iterator[Workload]:
    for size, batch, channels, side in (
        ("small", 1, 4, 8),
        ("medium", 1, 64, 28),
        ("large", 8, 64, 56),
    ):
        shapes = {"x": (batch, channels, side, side), "weight": (channels, channels, 3, 3)}
        yield Workload(size, "3×3", shapes)


_TABLE = {
    "l1_norm": lambda: _plain("x"),
    "p_norm": _p_norm,
    "norm": _along_axes,
    "dist": _dist,
    "huber_loss": lambda: _plain("input", "label"),
    "hardtanh": lambda: _plain("x"),
    "hsigmoid_loss": _hsigmoid_loss,
    "softmax": _softmax,
    "rms_norm": lambda: _normalising("weight"),
    "layer_norm": lambda: _normalising("weight", "bias"),
    "swiglu": _swiglu,
    "cross_entropy": _cross_entropy,
    "matmul": lambda: _products("a", "b"),
    "linear": lambda: _products("x", "weight"),
    "attention": _attention,
    "rope": _rope,
    "conv2d": _conv2d,
}


def _derived(op: Operator) -> Iterator[Workload]:
    """For any other operator: every dimension alike, and the formula's work near each size."""
    patterns = {input.name: input.patterns[0] for input in op.inputs if not input.optional}
    named = {dim for p in patterns.values() for dim in p.before + p.after if isinstance(dim, str)}
    run = max(2 - len(named), 1) if any(pattern.run for pattern in patterns.values()) else 0
    for size, side in SIZES.items():
        side = 2 ** round(2 * math.log2(side) / max(len(named) + run, 1))
        shapes = {
            name: tuple(
                dim if isinstance(dim, int) else side
                for dim in (*pattern.before, *[side] * run * bool(pattern.run), *pattern.after)
            )
            for name, pattern in patterns.items()
        }
        sizes = {each.name: side + each.plus for each in op.attributes if isinstance(each, Size)}
        yield Workload(size, "", shapes, sizes)
        for axis in (each for each in op.attributes if isinstance(each, Axis)):
            yield Workload(size, "first axis", shapes, {**sizes, axis.name: 0})


# On a GPU, a large row's main tensor has this many elements: 256 MiB in 16 bits. A smaller one
# would time the launch and the cache.
_GPU_ELEMENTS = 1 << 27
# A small model's width and a large one's, and a small vocabulary and a large one.
_GPU_WIDTHS = (1024, 5120, 32_000, 131_072)
_ALONG_ROWS = ("p_norm", "norm", "softmax", "rms_norm", "layer_norm", "cross_entropy")
_MEMORY_BOUND = (*_ALONG_ROWS, "l1_norm", "dist", "huber_loss", "hardtanh", "swiglu")


def _filling_a_gpu(workload: Workload, width: int | None = None) -> Workload:
    """The same call with more rows, and perhaps with rows of another width."""
    main = next(iter(workload.shapes.values()))
    rest = main[1:] if width is None else (width,)
    first = -(-_GPU_ELEMENTS // math.prod(rest))
    # Each other tensor has the main one's shape, or is a vector along its rows or down them.
    resized = {main[:1]: (first,), main[1:]: rest, main: (first, *rest)}
    shapes = {name: resized[shape] for name, shape in workload.shapes.items()}
    variant = workload.variant if width is None else f"width {width}"
    # The reference could not afford so many distinct targets.
    return replace(workload, variant=variant, shapes=shapes, distinct=False)


def _for_a_gpu(name: str, large: list[Workload]) -> Iterator[Workload]:
    """The plain rows of an operator along rows give way to one for each of a model's widths."""
    if name in _ALONG_ROWS:
        yield from (_filling_a_gpu(large[0], width) for width in _GPU_WIDTHS)
        large = [each for each in large[1:] if not each.variant.endswith("classes")]
    yield from map(_filling_a_gpu, large)


def workloads(op: Operator, on_gpu: bool = False) -> list[Workload]:
    found = list(_TABLE[op.name]() if op.name in _TABLE else _derived(op))
    if on_gpu and op.name in _MEMORY_BOUND:
        large = [each for each in found if each.size == "large"]
        found = [*(each for each in found if each not in large), *_for_a_gpu(op.name, large)]
    return sorted(found, key=lambda workload: list(SIZES).index(workload.size))
