"""Cases keep to what a declaration and a plug-in say, and still cover all that those allow."""

from dataclasses import replace
from functools import cache
from itertools import chain, islice
from random import Random

import numpy as np
import pytest

from opconform.harness.generate.compose import compose, cut_to_fit, filled, valid_frame
from opconform.harness.generate.extents import Form
from opconform.harness.generate.inputs import conformed
from opconform.harness.generate.invalid import refused_mutants
from opconform.harness.generate.outline import plain
from opconform.harness.generate.scenarios import sweeps, tiles
from opconform.harness.model.domain import Domain
from opconform.harness.model.structure import Scope, in_domain, refusal_of
from opconform.harness.triage.shrink import Allowance, shrink
from opconform.spec import (
    Between,
    Choice,
    Dimension,
    Input,
    Integer,
    Integers,
    Operator,
    Output,
    Real,
)
from opconform.spec.ops import OPERATORS

EVERYTHING = Operator(
    "everything",
    inputs=[
        Input("x", "N D"),
        Input("weight", "HALF", dtype=(None, "float32"), values=Between(0.5, 4)),
        Input("share", "N C", values=Between(sums_to_one=True)),
        Input("label", "N", dtype=("int64", "int32"), indices="C", ignored="skip"),
        Input("length", "N", dtype="int32", values=Between(1, "D")),
        Input("mask", "N D", dtype="bool", optional=True),
        Input("codes", "N D", dtype=("int8", "float8_e4m3fn")),
    ],
    attributes=[
        Choice("mode", "up", ("up", "down", "even")),
        Integers("pair", None, length=2, low=1, high=3),
        Real("limit", None, positive=True),
        Integer("skip", -100, low=-100, high=-100),
        Integer("groups", 1, low=1, high=3),
    ],
    outputs=[Output("out"), Output("new_weight", "HALF", updates="weight")],
    sizes=[
        Dimension("D", multiple_of=2, at_least=2),
        Dimension("HALF", equals=lambda D: D // 2),
        Dimension("C", multiple_of="groups", at_least=1),
    ],
)

TILES = range(128, 1 << 20, 128)


def small(scope, count, dtype="bfloat16"):
    """One entry for each outline: its case, or None."""
    further = ((each, Random(0)) for each in chain(*sweeps.further_cases(scope, dtype)))
    outlines = chain(islice(sweeps.small_cases(scope, "0"), count), islice(further, count // 2))
    return [compose(scope, dtype, outline, random) for outline, random in outlines]


def frames(scope, count, most=300_000):
    def excess(frame):
        return max(map(np.prod, frame.shapes.values())) / most

    outlines = islice(tiles.dense_cases(scope, "bfloat16", "0"), count)
    return [cut_to_fit(valid_frame(scope, "bfloat16", o, Random(0)), "0", excess) for o in outlines]


@cache
def cases_of_everything():
    scope = Scope.whole(EVERYTHING)
    dense = [filled(frame, Random(0)) for frame in frames(scope, 8, most=600)]
    return [*filter(None, small(scope, 80)), *dense]


def assert_in_its_domains(case):
    """Checked without the product's own validation."""
    values = {name: array.expanded().values.astype(float) for name, array in case.tensors.items()}
    width, classes = case.shapes["x"][1], case.shapes["share"][1]
    assert width == 2 * case.shapes["weight"][0] > 0
    assert classes % case.attributes["groups"] == 0
    assert ((values["weight"] >= 0.5) & (values["weight"] <= 4)).all()
    assert (values["share"] >= 0).all() and np.allclose(values["share"].sum(1), 1, atol=2**-7)
    assert np.isin(values["label"], [-100, *range(classes)]).all()
    assert ((values["length"] >= 1) & (values["length"] <= width)).all()


def test_every_case_keeps_to_the_declared_sizes_and_values():
    assert len(cases_of_everything()) > 100
    for case in cases_of_everything():
        assert_in_its_domains(case)


def test_every_dtype_option_and_kind_of_attribute_is_met():
    cases = cases_of_everything()
    dtypes = {(k, a.values.dtype.name) for case in cases for k, a in case.inputs.items()}
    assert dtypes == {(i.name, d or "bfloat16") for i in EVERYTHING.inputs for d in i.dtypes}
    seen = {name: {case.attributes[name] for case in cases} for name in EVERYTHING.defaults}
    assert (seen["mode"], seen["groups"]) == ({"up", "down", "even"}, {1, 2, 3})
    assert {None, (1, 3), (3, 1)} < seen["pair"]
    assert None in seen["limit"] and min(seen["limit"] - {None}) > 0
    assert any(-100 in case.tensors["label"].values for case in cases)


def test_an_argument_that_is_updated_has_memory_of_its_own():
    layouts = [each for case in cases_of_everything() if (each := case.tensors["weight"].layout)]
    assert layouts
    assert not any(each.shares or each.readonly or 0 in each.steps for each in layouts)


def test_domains_survive_shrinking():
    def fails(case):
        assert_in_its_domains(case)
        return case.shapes["share"][1] > 2 and case.shapes["x"][1] > 2

    scope, case = Scope.whole(EVERYTHING), cases_of_everything()[-8]
    least = shrink(scope, case, fails, Allowance(1, float("inf")))
    assert (least.shapes["x"], least.shapes["share"]) == ((1, 4), (1, 3))
    assert conformed(scope, least).tensors == least.tensors


@pytest.mark.parametrize(
    ("name", "domain"),
    [
        ("rms_norm", Domain({"D": TILES}, "last_contiguous")),
        ("matmul", Domain({"M": TILES, "K": TILES, "N": TILES, "...": (0,)}, "contiguous")),
        ("attention", Domain({"S": range(16, 1 << 20, 16), "L": "S", "D": (64, 128)})),
        ("rope", Domain({"D": (64, 128)}, "contiguous")),
        ("cross_entropy", Domain({"C": TILES})),
        ("conv2d", Domain({"C": range(8, 1 << 20, 8), "R": (3,), "S": (3,)})),
    ],
)
def test_a_plug_in_with_a_domain_gets_as_many_cases_and_all_inside_it(name, domain):
    free = Scope.whole(OPERATORS[name])
    scope = replace(free, domain=domain)
    own, usual = ([*filter(None, small(each, 40))] for each in (scope, free))
    assert len(own) >= 0.9 * len(usual)
    invalid = [case for case, _ in refused_mutants(scope, own[:1], 24, thorough=False)]
    assert invalid and all(in_domain(scope, case) for case in (*own, *invalid))
    assert not any(refusal_of(scope.op, case) for case in own)
    dense = frames(scope, 20)
    assert all(dense)
    for dimension, accepted in domain.accepts.items():
        if isinstance(accepted, range):
            sizes = {frame.arguments[dimension] for frame in dense}
            assert len(sizes) >= 3 and all(size in accepted for size in sizes)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("attention", {"B": 1, "H": 16, "G": 4, "S": 40, "D": 320}),
        ("attention", {"H": 7, "L": 3}),
        ("rope", {"F": 48}),
        ("group_norm", {"C": 35}),
        ("conv2d", {"C": 6, "I": 3, "R": 7, "H": 9, "W": 9}),
    ],
)
def test_a_given_shape_is_met_exactly_and_the_rest_of_the_call_suits_it(name, shape):
    scope = replace(Scope.whole(OPERATORS[name]), shapes=(shape,))
    for outline in tiles.given_shape(scope, "float32", ["normal"]):
        frame = valid_frame(scope, "float32", outline, Random(0))
        assert shape.items() <= frame.arguments.items()


def test_each_size_that_a_plug_in_lists_is_met_even_past_the_usual_longest():
    scope = replace(Scope.whole(OPERATORS["attention"]), domain=Domain({"D": (64, 512)}))
    outlines = tiles.each_accepted_size(tiles.Tiling(scope, "float32", Random(0)))
    made = [valid_frame(scope, "float32", each, Random(0)) for each in outlines]
    assert [frame.arguments["D"] for frame in made] == [64, 512]


def test_a_long_axis_that_a_window_shortens_gets_no_huge_cotangent():
    outline = plain(Form(4, (1 << 28,), slot=2))
    case = compose(Scope.whole(OPERATORS["max_pool2d"]), "float32", outline, Random(0))
    assert case.elements >= 1 << 28 and not case.cotangents
