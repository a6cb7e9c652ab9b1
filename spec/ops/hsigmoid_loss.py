"""hsigmoid_loss: the loss of a binary decision tree over classes."""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from random import Random

from .. import Clause, Flag, Input, Operator, Output, Refusal, Size
from ..shapes import Dim, Shape, differ
from ..signature import draw_index

LOGIT_LIMIT = 40.0

# fmt: off
BATCH = Refusal(
    "batch", "core", "x and label with different first dimensions are refused.",
    "The first dimension of input and label is expected to be the same. But received input's "
    "first dimension is {x}; label's first dimension is {label}.", verbatim=True)
MATRIX = Refusal(
    "matrix", "core", "An x or w that is not of rank 2 is refused.",
    "{name} must have rank 2, but has shape {shape}.")
FEATURES = Refusal(
    "features", "core", "A w whose columns are not x's is refused.",
    "w has shape {w}, but must have as many columns as x, of shape {x}.")
WEIGHT_ROWS = Refusal(
    "weight_rows", "core", "The default tree refuses a w of fewer than num_classes - 1 rows.",
    "w has shape {w}, but num_classes={num_classes} needs {rows} rows.")
COUNT = Refusal(
    "element_count", "core", "A label or bias with the wrong number of elements is refused.",
    "{name} has shape {shape}, but must have one element for each row of {table}: {count}.")
CODE = Refusal(
    "code_shape", "core", "A path whose code is absent or shaped unlike it is refused.",
    "code must have the shape of path, {path}, but is {code}.")
PATH_ROWS = Refusal(
    "path_rows", "core", "A path without one row for each sample is refused.",
    "path has shape {path}, but must have one row for each row of x, of shape {x}.")
CLASSES = Refusal(
    "num_classes", "convention", "Fewer than two classes are refused, with either tree.",
    "Expected num_classes >= 2 (got {num_classes})", verbatim=True)
LABEL = Refusal(
    "label_range", "core", "The default tree refuses a label outside [0, num_classes).",
    "label holds {label}, but must be at least 0 and below num_classes={num_classes}.")
NODE = Refusal(
    "path_range", "core", "A path entry past w's rows is refused, unless the path has ended.",
    "path holds {node}, but w has only {rows} rows.")
# fmt: on


def _count_differs(shape: Shape, count: Dim) -> bool:
    sizes = [size for size in shape if not isinstance(size, str)]
    return len(sizes) == len(shape) and differ(math.prod(sizes), count)


def validate(
    x: Shape,
    label: Shape,
    w: Shape,
    bias: Shape | None,
    path: Shape | None,
    code: Shape | None,
    num_classes: int,
    equal: Callable[[Dim, Dim], bool],
) -> None:
    for name, shape in (("x", x), ("w", w)):
        if len(shape) != 2:
            raise MATRIX(name=name, shape=shape)
    if label and not equal(x[0], label[0]):
        raise BATCH(x=x[0], label=label[0])
    if _count_differs(label, x[0]):
        raise COUNT(name="label", shape=label, table="x", count=x[0])
    if differ(x[1], w[1]):
        raise FEATURES(w=w, x=x)
    if bias is not None and _count_differs(bias, w[0]):
        raise COUNT(name="bias", shape=bias, table="w", count=w[0])
    if num_classes < 2:
        raise CLASSES(num_classes=num_classes)
    if path is None:
        if not isinstance(w[0], str) and w[0] < num_classes - 1:
            raise WEIGHT_ROWS(w=w, num_classes=num_classes, rows=num_classes - 1)
    elif code is None or len(code) != len(path) or any(map(differ, code, path)):
        raise CODE(path=path, code=code)
    elif len(path) == 2 and differ(path[0], x[0]):
        raise PATH_ROWS(path=path, x=x)


def validate_indices(
    label: Sequence[int], w: tuple[int, int], path: Sequence[int] | None, num_classes: int
) -> None:
    if path is None:
        for value in label:
            if not 0 <= value < num_classes:
                raise LABEL(label=value, num_classes=num_classes)
    elif path:
        width = len(path) // len(label)
        for start in range(0, len(path), width):
            for node in takewhile(lambda node: node >= 0, path[start : start + width]):
                if node >= w[0]:
                    raise NODE(node=node, rows=w[0])


def pre_out_shape(x: Shape, path: Shape | None, num_classes: int) -> Shape:
    return x[0], int(num_classes - 1).bit_length() if path is None else path[1]


def draw_labels(
    random: Random, shape: tuple[int, ...], path: Shape | None, num_classes: int
) -> list[int]:
    """Labels at both ends, and on either side of the one where paths grow a step longer."""
    if path is not None and random.random() < 0.15:
        return [random.choice((-1, num_classes, 1 << 40)) for _ in range(shape[0])]
    step = (1 << (num_classes - 1).bit_length()) - num_classes
    return [
        draw_index(random, num_classes)
        if random.random() > 0.3
        else max(step - random.randint(0, 1), 0)
        for _ in range(shape[0])
    ]


def draw_paths(random: Random, shape: tuple[int, int], C: int) -> list[int]:
    """Full and ragged paths. What follows the end of one is ignored, so it may be anything."""
    ragged, untidy = random.random() < 0.6, random.random() < 0.4
    entries: list[int] = []
    for _ in range(shape[0]):
        length = random.randint(0, shape[1]) if ragged and random.random() < 0.6 else shape[1]
        row = [draw_index(random, C) for _ in range(length if C else 0)]
        row.append(random.choice((-1, -2, -(1 << 40))) if untidy else -1)
        row += [random.choice((0, C - 1, C, -1)) if untidy else -1 for _ in range(shape[1])]
        entries += row[: shape[1]]
    return entries


def draw_codes(random: Random, shape: tuple[int, int]) -> list[int]:
    values = (0, 1) if random.random() < 0.85 else (0, 0, 1, 2, -1, 1 << 32)
    return [random.choice(values) for _ in range(shape[0] * shape[1])]


HSIGMOID_LOSS = Operator(
    "hsigmoid_loss",
    summary="The hierarchical sigmoid loss: a binary cross-entropy at each node on a sample's "
    "path through a tree. The default tree is the binary code of label + num_classes; path and "
    "code give a custom one, in which any negative entry ends a path.",
    formula="default tree, with c = label + num_classes:\n"
    "    node[j] = (c >> (j+1)) - 1,  bit[j] = (c >> j) & 1,  for j < bit_length(c) - 1\n"
    "custom tree:  node[j] = path[j],  bit[j] = (code[j] != 0),  up to the first negative entry\n"
    "z[j] = clip(w[node[j]] · x + bias[node[j]], -40, 40), and 0 past the end of the path\n"
    "pre_out[j] = log(1 + exp(z[j]))\n"
    "out = Σ pre_out[j] - Σ bit[j] · z[j]",
    inputs=[
        Input("x", "N D", doc="one row of features for each sample"),
        Input("label", "N | N 1", indices=draw_labels, doc="each sample's class"),
        Input("w", "C D", sparse_when="is_sparse", doc="one row for each node"),
        Input("bias", "C 1 | C", optional=True),
        Input("path", "N L", optional=True, indices=draw_paths, doc="a custom tree's nodes"),
        Input("code", "N L", optional=True, indices=draw_codes, doc="the branch at each node"),
    ],
    attributes=[
        Size("num_classes", 2, of="C", plus=1, doc="the leaves of the default tree"),
        Flag("is_sparse", doc="w's gradient may be (rows, values); changes no value"),
    ],
    outputs=[
        Output("out", "N 1"),
        Output("pre_out", pre_out_shape, doc="[N, L]; L = bit_length(num_classes - 1) by default"),
        Output("w_out", "C D", aliases="w", doc="w itself, or None"),
    ],
    validate=validate,
    validate_indices=validate_indices,
    clauses=[
        Clause(
            "clip",
            "convention",
            "Logits are clipped to ±40, and the gradient is that of the clipped logit, as if it "
            "had not been clipped.",
        ),
        Clause(
            "padding",
            "convention",
            "Each column past the end of a sample's path adds ln 2 to its loss.",
            checks=("values",),
        ),
        Clause("code_bits", "convention", "Any code other than 0 is bit 1."),
        Clause(
            "unused_inputs",
            "convention",
            "A custom tree ignores the values of label and num_classes. The default tree ignores "
            "a code without a path, and rows of w past the first num_classes - 1.",
            checks=("values", "gradients", "shapes"),
            when=lambda w, path, code, num_classes: (
                differ(w[0], num_classes - 1) or (path is None and code is not None)
            ),
        ),
        Clause(
            "sparse",
            "core",
            "With is_sparse the gradients are the same, and w's may be (rows, values).",
            checks=("gradients",),
            when=lambda is_sparse: is_sparse,
        ),
        *(BATCH, MATRIX, FEATURES, WEIGHT_ROWS, COUNT, CODE, PATH_ROWS, CLASSES, LABEL, NODE),
    ],
    without=["dimension", "dimension_of_one"],
    errata={
        "label_range": "Paddle checks no label, path entry or table size, and reads out of bounds.",
        "secondary": "Paddle's symbolic rule gives all three outputs the shape [N, 1].",
        "sparse": "Paddle's eager backward pass crashes with is_sparse.",
    },
    legacy_names={
        "hierarchical_sigmoid": "hsigmoid_loss",
        "X": "x",
        "Label": "label",
        "W": "w",
        "Bias": "bias",
        "PathTable": "path",
        "PathCode": "code",
        "Out": "out",
        "PreOut": "pre_out",
        "W_Out": "w_out",
    },
)
