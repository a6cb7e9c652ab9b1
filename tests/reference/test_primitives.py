"""Every primitive in the table: against mpmath, and in one evaluator against the other."""

import math
from itertools import product

import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from opconform import reference as r
from opconform.reference import marks
from opconform.reference.arranging import fold, literal
from opconform.reference.call import CallGraph
from opconform.reference.dense import DenseEvaluator, arrays, plain_values, sums
from opconform.reference.dense.rules import RULES
from opconform.reference.functions import with_gradient
from opconform.reference.graph import BUILDER, PRIMITIVES, Builder, ancestry
from opconform.reference.precision import precision_for
from opconform.reference.scalar.evaluator import ScalarEvaluator
from opconform.reference.tensor import leaf
from opconform.spec import Clause, Input, Operator, Output, Real
from opconform.spec.dtypes import FORMATS

SHAPES = {"x": (2, 3), "y": (3,)}


def each(function):
    return np.vectorize(function, otypes=[object])


def unary(name, truth=None):
    """A function of a product, so that its operand has an error and may have either sign."""
    truth = truth or getattr(mpmath, name)
    return lambda x, y: getattr(r, name)((x - 1) * y), lambda x, y: each(truth)((x - 1) * y)


def positive(name, truth=None):
    truth = truth or getattr(mpmath, name)
    return lambda x, y: getattr(r, name)(x * y), lambda x, y: each(truth)(x * y)


def same(function):
    return function, function


def order(x):
    return np.argsort(x.astype(float), -1, kind="stable")


def windows_of(x):
    return np.stack([x[:, :2], x[:, 1:]], 1)


INDEX = [[2, 0, 2], [1, 1, 0]]


def index():
    return literal(np.ravel(INDEX).tolist(), (2, 3))


def scattered(x, y):
    out = x.copy()
    for row, column in product(range(2), range(3)):
        out[row, INDEX[row][column]] += x[row, column] * y[column]
    return out


# For each primitive, a formula that uses it or whose gradient does, and the same for mpmath.
EXAMPLES = {
    "input": same(lambda x, y: x),
    "number": same(lambda x, y: x * 0.1),
    "attribute": (lambda x, y, scale: x * scale, lambda x, y: x * 0.3),
    "numbers": (
        lambda x, y: x * r.arange(3) + literal([0.1, 1, 2], (3,)),
        lambda x, y: x * np.arange(3) + np.array([0.1, 1, 2]),
    ),
    "negate": same(lambda x, y: -x),
    "add": same(lambda x, y: x + y - x.sum(0)),
    "multiply": same(lambda x, y: x * y),
    "divide": same(lambda x, y: (x - 1) / y),
    "power": same(lambda x, y: x**y + (x - 1) ** 3),
    "difference": (lambda x, y: r.difference(x, y), lambda x, y: x - y),
    "quotient": (lambda x, y: r.quotient(x, y) + r.quotient(x, 4), lambda x, y: x / y + x / 4),
    "normalised": (lambda x, y: r.normalised(x, 2 + x * y), lambda x, y: x / (2 + x * y)),
    "floor_divide": (
        lambda x, y: x * ((r.arange(3) + 5) % 3),
        lambda x, y: x * np.array([2, 0, 1]),
    ),
    "sqrt": positive("sqrt"),
    "rsqrt": positive("rsqrt", lambda v: 1 / mpmath.sqrt(v)),
    "log": positive("log"),
    "log1p": positive("log1p"),
    **{
        name: unary(name) for name in ("exp", "expm1", "sin", "cos", "tanh", "erf", "sign", "floor")
    },
    "sigmoid": unary("sigmoid"),
    "softplus": unary("softplus", lambda z: mpmath.log1p(mpmath.exp(z))),
    "rint": unary("rint", mpmath.nint),
    "abs": same(lambda x, y: abs(x - y)),
    "maximum": (lambda x, y: r.maximum(x, y) * x, lambda x, y: np.maximum(x, y) * x),
    "clip": (lambda x, y: r.clip(x, y, 2), lambda x, y: np.minimum(np.maximum(x, y), 2)),
    **dict.fromkeys(
        ("where", "less", "not", "and", "absent", "gate"),
        (
            lambda x, y: r.where((x > y) | (x < 0.35), x * x, y),
            lambda x, y: np.where((x > y) | (x < 0.35), x * x, y),
        ),
    ),
    "less_equal": same(lambda x, y: (x <= y) * x),
    "equal": same(lambda x, y: (x == y) * x),
    "cast": (
        lambda x, y: r.cast(x * y * 3, "int8") * x,
        lambda x, y: each(mpmath.nint)(x * y * 3) * x,
    ),
    "round_to": (lambda x, y: r.round_to(x * y, "float16"), lambda x, y: x * y),
    "retype": (lambda x, y: r.promote(x, "float32") * y, lambda x, y: x * y),
    "detach": (lambda x, y: r.constant(x * 1, gradient_to=x) * y, lambda x, y: x * y),
    "with_gradient": (
        lambda x, y: with_gradient(r.exp(x), x, lambda g, out: g * out) * y,
        lambda x, y: each(mpmath.exp)(x) * y,
    ),
    "mark": (lambda x, y: r.cite("some", x, r.arange(3) > 1), lambda x, y: x),
    "inherit": same(lambda x, y: x * y),
    "tolerating": (
        lambda x, y: r.tolerating("some", r.expm1(x), r.exp(x) - 1),
        lambda x, y: each(mpmath.expm1)(x),
    ),
    **dict.fromkeys(
        ("argsort", "tied"),
        (
            lambda x, y: r.gather(x, 1, r.tied(r.argsort(x), x)) * y,
            lambda x, y: np.take_along_axis(x, order(x), 1) * y,
        ),
    ),
    "reshape": same(lambda x, y: (x * y).reshape(3, 2)),
    "broadcast": (lambda x, y: r.broadcast_to(y, (4, 3)), lambda x, y: np.broadcast_to(y, (4, 3))),
    "transpose": same(lambda x, y: (x[None] * y).transpose(2, 0, 1)),
    **dict.fromkeys(("slice", "unslice"), same(lambda x, y: x[::-1, 1:] ** 2 * y[0])),
    "windows": (lambda x, y: r.windows(x * y, [2]), lambda x, y: windows_of(x * y)),
    "fold": (
        lambda x, y: fold(r.windows(x * y, [2]), [3]),
        lambda x, y: x * y * np.array([1, 2, 1]),
    ),
    "gather": (
        lambda x, y: r.gather(x, 1, index()) * r.take(y, index()),
        lambda x, y: np.take_along_axis(x, np.array(INDEX), 1) * y[np.array(INDEX)],
    ),
    "scatter": (lambda x, y: r.scatter_add(x, 1, index(), x * y), scattered),
    "concatenate": (
        lambda x, y: r.pad(r.concatenate([x * x, y[None]]), [(1, 0)], 7),
        lambda x, y: np.pad(np.concatenate([x * x, y[None]]), [(0, 0), (1, 0)], constant_values=7),
    ),
    "per_row": (
        lambda x, y: x * r.per_row(lambda row: row[::-1], 3, index()),
        lambda x, y: x * np.array(INDEX)[:, ::-1],
    ),
    "sum": same(lambda x, y: ((x - 1) * y).sum(1) * x.mean()),
    "cumsum": (lambda x, y: r.cumsum((x - 1) * y), lambda x, y: np.cumsum((x - 1) * y, -1)),
    "contract": (
        lambda x, y: r.contract("ij,kj->ki", x - 1, x * y) @ x + (x @ y)[:, None],
        lambda x, y: ((x * y) @ (x - 1).T) @ x + (x @ y)[:, None],
    ),
    **dict.fromkeys(("max", "ties"), same(lambda x, y: (x * y).max(0) * x.min())),
}


def call_of(function, dtype, shape, shapes=SHAPES):
    op = Operator(
        "f",
        inputs=[Input("x", "A B"), Input("y", "B")],
        attributes=[Real("scale", 0.3)],
        outputs=[Output("out", lambda: shape)],
        clauses=[Clause("some", "robust", "Some elements.")],
    )
    inputs = {name: (axes, dtype) for name, axes in shapes.items()}
    return CallGraph(r.formula(op)(function), dtype, inputs, op.defaults)


def graph_of(name, dtype):
    """The output, both gradients and both second derivatives; and the output's shape."""
    function, truth = EXAMPLES[name]
    shape = truth(*(each(mpmath.mpf)(np.ones(SHAPES[k])) for k in SHAPES)).shape
    call, flows = call_of(function, dtype, shape), {"out_grad": (shape, dtype)}
    second = call.second_derivatives(flows, {"x": "direction"})
    return [call.outputs[0], *call.gradients(flows).values(), *second.values()], shape


def with_weights(inputs, shape, dtype):
    weights = {"out_grad": np.cos(np.arange(math.prod(shape))).reshape(shape)}
    weights["direction"] = np.sin(np.arange(1, 7)).reshape(2, 3)
    return {k: each(FORMATS[dtype].round)(v).astype(float) for k, v in (inputs | weights).items()}


def scalar(nodes, inputs, dtype, strict=frozenset()):
    lists = {name: values.ravel().tolist() for name, values in inputs.items()}
    return ScalarEvaluator(precision_for(dtype, strict=strict), lists).evaluate(nodes)


def inputs_of(numbers):
    lists = {
        k: st.lists(numbers, min_size=math.prod(s), max_size=math.prod(s))
        for k, s in SHAPES.items()
    }
    return st.fixed_dictionaries(lists).map(lambda d: {k: np.reshape(d[k], SHAPES[k]) for k in d})


ORDINARY = st.randoms(use_true_random=True).map(
    lambda random: {
        k: np.reshape([random.uniform(0.2, 3) for _ in range(math.prod(s))], s)
        for k, s in SHAPES.items()
    }
)
SPECIAL = [0.0, 1.0, -1.0, 2.0, 0.3, -2.7, 1e-20, 3e-5, 1e20, 300.0, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("name", PRIMITIVES)
def test_each_primitive_has_an_example_and_a_dense_rule(name):
    assert name in RULES
    assert name in {node.primitive.name for node in ancestry(graph_of(name, "float64")[0])}


@pytest.mark.parametrize("name", PRIMITIVES)
@settings(max_examples=4)
@given(ORDINARY)
def test_values_and_two_derivatives_agree_with_mpmath(name, inputs):
    (nodes, shape), truth = graph_of(name, "float64"), EXAMPLES[name][1]
    inputs = with_weights(inputs, shape, "float64")
    out, *gradients = scalar(nodes, inputs, "float64")
    widest = 0.1 if name == "round_to" else 1e-4 if name == "attribute" else 1e-7
    with mpmath.workprec(400):
        exact, step = {k: each(mpmath.mpf)(inputs[k]) for k in SHAPES}, mpmath.ldexp(1, -120)

        def loss(**at):
            return (truth(**at) * inputs["out_grad"]).sum()

        def slope(x, y):
            return (loss(x=x + step * inputs["direction"], y=y) - loss(x=x, y=y)) / step

        for (value, error), true in zip(out.data, truth(**exact).flat, strict=True):
            assert abs(value - true) <= error < widest
        for grid, (function, input) in zip(gradients, product((loss, slope), SHAPES), strict=True):
            for at, (value, error) in enumerate(grid.data):
                moved = exact[input].copy()
                moved.flat[at] += step
                true = (function(**exact | {input: moved}) - function(**exact)) / step
                assert abs(value - true) <= error + 1e-25 < widest


@pytest.mark.parametrize("name", PRIMITIVES)
@settings(max_examples=10)
@given(ORDINARY, inputs_of(st.sampled_from([-1.0, 1.0])))
def test_the_bound_covers_operands_that_are_off_by_their_own(name, inputs, signs):
    function, truth = EXAMPLES[name]

    def rounded(x, y, scale):
        operands = [r.round_to(each, "bfloat16") for each in (x, y)]
        operands = [r.promote(each, "float64") for each in operands]
        return function(*operands, *[scale] * (name == "attribute"))

    # Values under 3 that are rounded to bfloat16 can swap places only if they are this close.
    is_near_a_tie = np.diff(np.sort(np.append(inputs["x"], inputs["y"]))).min() < 0.04
    may_jump = name in ("argsort", "tied") and is_near_a_tie
    with mpmath.workprec(200):
        true = truth(
            **{k: each(mpmath.mpf)(v * (1 + signs[k] * 2.0**-8)) for k, v in inputs.items()}
        )
        (out,) = scalar(call_of(rounded, "float64", true.shape).outputs, inputs, "float64")
        for (value, error), each_true in zip(out.data, true.flat, strict=True):
            if not (may_jump and error == math.inf):
                assert abs(value - each_true) <= error * (1 + 1e-9) < math.inf


def both_evaluations(nodes, inputs, dtype):
    dense = DenseEvaluator(precision_for(dtype), inputs).evaluate(nodes)
    for grid, arrays_ in zip(scalar(nodes, inputs, dtype), dense, strict=True):
        value, error = np.array(grid.data, float).reshape(-1, 2).T
        own = [
            np.broadcast_to(0 if x is None else x, arrays_.value.shape).ravel() for x in arrays_[:3]
        ]
        yield (value, error, np.array(grid.marks or [0] * len(value))), own


@pytest.mark.parametrize("name", PRIMITIVES)
@settings(max_examples=8)
@given(ORDINARY, st.sampled_from(list(FORMATS)))
def test_the_dense_evaluator_equals_the_scalar_one(name, inputs, dtype):
    nodes, shape = graph_of(name, dtype)
    inputs = with_weights(inputs, shape, dtype)
    plain = plain_values(nodes, inputs)
    for values, ((value, error, bits), dense) in zip(
        plain, both_evaluations(nodes, inputs, dtype), strict=True
    ):
        known = error < math.inf
        assert known.all() or dtype in ("float16", "bfloat16")
        np.testing.assert_allclose(dense[0][known], value[known], 1e-9, 1e-12)
        np.testing.assert_allclose(values.ravel()[known], value[known], 1e-9, 1e-12)
        # In float64 the dense evaluator also owns up to NumPy's rounding.
        np.testing.assert_allclose(dense[1], error, 0.5 if dtype == "float64" else 1e-5, 1e-15)
        assert (dense[2] & ~np.uint32(marks.JUMP))[known].tolist() == bits[known].tolist()


@pytest.mark.parametrize("name", PRIMITIVES)
@settings(max_examples=12)
@given(inputs_of(st.sampled_from(SPECIAL)), st.sampled_from(["float32", "bfloat16", "float16"]))
def test_on_special_values_the_dense_evaluator_claims_no_more(name, inputs, dtype):
    nodes, shape = graph_of(name, dtype)
    inputs = with_weights(inputs, shape, dtype)
    count = 3 if all(np.isfinite(each).all() for each in inputs.values()) else 1
    for (value, error, bits), dense in both_evaluations(nodes[:count], inputs, dtype):
        known = (dense[1] < math.inf) & (dense[2] & (marks.UNJUDGED | marks.OUT_OF_RANGE) == 0)
        assert not (bits[known] & (marks.UNJUDGED | marks.LARGE)).any()
        assert (dense[1][known] >= error[known] * (1 - 1e-5) - 1e-30).all()
        np.testing.assert_allclose(
            dense[0][known], value[known], 1e-9, 1e-9 + dense[1][known].max(initial=0)
        )


@pytest.mark.parametrize("name", PRIMITIVES)
@settings(max_examples=12)
@given(inputs_of(st.sampled_from(SPECIAL)), st.sampled_from(["float32", "bfloat16", "float16"]))
@example({"x": np.full((2, 3), 3e-5), "y": np.ones(3)}, "float16")
def test_a_value_does_not_depend_on_how_uncertain_its_operands_are(name, inputs, dtype):
    """Level robust puts its narrower bound around the value that level core found."""
    nodes, shape = graph_of(name, dtype)
    inputs = with_weights(inputs, shape, dtype)
    narrower = scalar(nodes[:3], inputs, dtype, frozenset({"range", "long_sum"}))
    for wide, narrow in zip(scalar(nodes[:3], inputs, dtype), narrower, strict=True):
        (value, error), (same, _) = (
            np.array(g.data, float).reshape(-1, 2).T for g in (wide, narrow)
        )
        np.testing.assert_allclose(value[error < math.inf], same[error < math.inf], 1e-12)


def test_working_in_blocks_changes_nothing(monkeypatch):
    def attention(x, y):
        scores = r.where(r.arange(9) <= r.arange(9)[:, None], (x * y) @ x.T, -math.inf)
        powers = r.exp(scores - r.constant(scores.max(-1, keepdim=True)))
        return r.contract("ijk,ij->ik", r.windows(x, [2]), (powers @ x)[:, 1:]) / powers.sum()

    shapes, rng = {"x": (9, 70), "y": (70,)}, np.random.default_rng(0)
    call = call_of(attention, "bfloat16", (9, 2), shapes)
    nodes = [call.outputs[0], *call.gradients({"out_grad": ((9, 2), "bfloat16")}).values()]
    inputs = with_weights(
        {k: rng.normal(size=s) / 8 for k, s in shapes.items()}, (9, 2), "bfloat16"
    )
    monkeypatch.setattr(arrays, "BLOCK", 16)
    monkeypatch.setattr(sums, "_PANEL", 100)
    for (value, error, _), dense in both_evaluations(nodes, inputs, "bfloat16"):
        assert np.isfinite(error).all()
        np.testing.assert_allclose(dense[:2], [value, error], 1e-6)


def test_pulling_back_twice_gives_the_second_derivative():
    token = BUILDER.set(Builder(FORMATS["float64"], float))
    x = leaf("input", "float64", name="x", maskable=False)
    x.node.live = True
    (slope,) = r.pull_back(x**3, 1.0, x)
    (curvature,) = r.pull_back(slope, 1.0, x)
    BUILDER.reset(token)
    assert scalar([curvature.node], {"x": np.array(2.0)}, "float64")[0].data[0][0] == 12
