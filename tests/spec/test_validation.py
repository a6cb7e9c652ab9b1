import math
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.spec import (
    Axis,
    Clause,
    Input,
    InvalidCallError,
    Operator,
    Output,
    Real,
    SpecError,
)
from opconform.spec.dtypes import FORMATS
from opconform.spec.ops import OPERATORS
from opconform.spec.validation import check_dtypes, check_indices, check_out_grad, infer

TREE = {"x": (2, 3), "label": (2,), "w": (5, 3)}


def refusal(op, shapes, **attributes):
    with pytest.raises(InvalidCallError) as caught:
        infer(OPERATORS[op], shapes, attributes)
    return caught.value


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "outputs"),
    [
        ("l1_norm", {"x": (2, "N")}, {}, ((),)),
        ("p_norm", {"x": ("N", 3, "M")}, {"axis": 1}, (("N", "M"),)),
        ("p_norm", {"x": ("N", 3)}, {"asvector": True, "keepdim": True}, ((1, 1),)),
        ("p_norm", {"x": ()}, {"axis": 0, "keepdim": True}, ((),)),
        ("norm", {"x": ("N", 3)}, {"axis": 0}, (("N", 3), (1, 3))),
        ("norm", {"x": (2, 3)}, {"is_test": True}, ((2, 3), None)),
        ("dist", {"x": ("N", 1), "y": (4,)}, {}, ((),)),
        ("hsigmoid_loss", TREE, {"num_classes": 6}, ((2, 1), (2, 3), (5, 3))),
        (
            "hsigmoid_loss",
            TREE | dict.fromkeys(["path", "code"], (2, "L")),
            {},
            ((2, 1), (2, "L"), (5, 3)),
        ),
    ],
)
def test_one_rule_gives_concrete_and_symbolic_shapes(op, shapes, attributes, outputs):
    assert infer(OPERATORS[op], shapes, attributes).outputs == outputs


def test_an_output_is_shaped_like_the_first_input_by_default():
    op = Operator("mine", inputs=[Input("x", "... D"), Input("weight", "D")])
    assert infer(op, {"x": (2, 3), "weight": (3,)}, {}).outputs == ((2, 3),)


def test_dimensions_that_must_agree_become_constraints():
    inference = infer(OPERATORS["huber_loss"], {"input": ("A", 3), "label": ("B", "C")}, {})
    assert inference.required == (("A", "B"), (3, "C"))


def test_broadcasting_a_symbol_records_no_constraint():
    assert infer(OPERATORS["dist"], {"x": ("A", 3), "y": (5, "B")}, {}).required == ()


def test_a_symbol_cannot_equal_two_different_integers():
    assert refusal("huber_loss", {"input": ("A", "A"), "label": (3, 4)})


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "sentence"),
    [
        (
            "p_norm",
            {"x": (2, 3)},
            {"axis": -3},
            "Attr(axis) value should be in range [-R, R-1], R is the rank of Input(X). But "
            "received axis: -3, R: 2. Current Input(X)'s shape is=[2, 3].",
        ),
        (
            "dist",
            {"x": (2, 3), "y": (4,)},
            {},
            "Broadcast dimension mismatch. Operands could not be broadcast together with the shape "
            "of X = [2, 3] and the shape of Y = [4]. Received [3] in X is not equal to [4] in Y at "
            "i:1.",
        ),
        (
            "huber_loss",
            {"input": (2, 3), "label": (2, 1)},
            {},
            "The Input(input) and Input(label) should have the same shape, but received input "
            "shape [2, 3] != label shape [2, 1]",
        ),
        ("hsigmoid_loss", TREE, {"num_classes": 1}, "Expected num_classes >= 2 (got 1)"),
    ],
)
def test_messages_are_upstreams_with_the_values_filled_in(op, shapes, attributes, sentence):
    assert refusal(op, shapes, **attributes).sentence == sentence


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "level"),
    [
        ("dist", {"x": (0, 3), "y": (2, 5)}, {}, "core"),
        ("huber_loss", {"input": (2, 3), "label": (3, 2)}, {}, "core"),
        ("huber_loss", {"input": (2, 3), "label": (3,)}, {}, "convention"),
        ("p_norm", {"x": (2,)}, {"axis": 1}, "core"),
        ("p_norm", {"x": (2,)}, {"axis": 1, "asvector": True}, "convention"),
        ("hsigmoid_loss", TREE, {"num_classes": 7}, "core"),
        ("hsigmoid_loss", TREE | {"path": (2, 2)}, {}, "core"),
        ("huber_loss", {"input": (2,), "label": (2,)}, {"delta": 0.0}, None),
        ("hardtanh", {"x": (2,)}, {"t_min": math.nan}, None),
        ("dist", {"x": (2,)}, {}, None),
    ],
)
def test_only_a_call_with_no_meaningful_answer_is_refused_at_core(op, shapes, attributes, level):
    assert refusal(op, shapes, **attributes).refusal.level == level


def test_a_path_is_checked_only_up_to_its_end():
    op, shapes = OPERATORS["hsigmoid_loss"], TREE | dict.fromkeys(["path", "code"], (2, 2))
    check_indices(op, shapes, {}, {"label": [-9, 9], "path": [-2, 99, 4, 0]})
    with pytest.raises(InvalidCallError, match="path holds 5"):
        check_indices(op, shapes, {}, {"label": [0, 0], "path": [-2, 99, 4, 5]})


def test_dtypes_and_out_grad_are_checked():
    op = OPERATORS["l1_norm"]
    check_out_grad(op, (1,), ())
    with pytest.raises(InvalidCallError, match="should be a scalar"):
        check_out_grad(op, (2,), ())
    with pytest.raises(InvalidCallError, match="int32"):
        check_dtypes(op, {"x": "int32"})


def test_a_refusal_survives_pickling():
    error = refusal("p_norm", {"x": (2,)}, axis=3)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@given(st.floats(allow_nan=False), st.sampled_from(["float16", "float32", "float64"]))
def test_rounding_is_numpys(value, name):
    with np.errstate(over="ignore"):
        assert FORMATS[name].round(value) == float(np.dtype(name).type(value))


@given(st.floats(allow_nan=False, width=32))
def test_rounding_to_bfloat16_is_that_of_ml_dtypes(value):
    assert FORMATS["bfloat16"].round(value) == float(ml_dtypes.bfloat16(value))


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"inputs": [Input("x", "M"), Input("x")]}, "declared twice"),
        ({"inputs": [Input("x", "M*2")]}, "cannot read"),
        ({"inputs": [Input("x", "M")], "outputs": [Output("out", "N")]}, "names 'N'"),
        ({"attributes": [Axis(of="y")]}, "names 'y'"),
        ({"attributes": [Real("eps", -1.0, low=0)]}, "lists -1.0"),
        ({"clauses": [Clause("odd", "core", "", when=lambda z: z)]}, "names 'z'"),
        ({"inputs": Input("x")}, "must be a list"),
    ],
)
def test_a_mistaken_declaration_says_what_is_wrong(fields, complaint):
    with pytest.raises(SpecError, match=complaint):
        Operator("mine", **{"inputs": [Input("x")]} | fields)
