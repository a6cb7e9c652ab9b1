"""Every case comes from a named scenario, and every scenario makes cases."""

import re
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from opconform.harness.generate.scenarios import SENTENCES, long_axes, named, sweeps, tiles
from opconform.harness.model.domain import Domain
from opconform.harness.model.structure import Scope
from opconform.harness.run.suite import Suite
from opconform.reference.ops import DEFINITIONS


def suite(op, dtype="float32"):
    return Suite(DEFINITIONS[op], Scope.whole(DEFINITIONS[op].operator), dtype, "quick")


def test_each_scenario_has_a_plain_name_and_one_sentence():
    for name, sentence in SENTENCES.items():
        assert re.fullmatch(r"[a-z][a-z0-9_]+", name)
        assert re.fullmatch(r"[A-Z].{20,}\.", sentence) and ". " not in sentence
    assert len(set(SENTENCES.values())) == len(SENTENCES)


def test_two_scenarios_cannot_share_a_name():
    with pytest.raises(ValueError, match="two scenarios are called ties"):
        named("ties", "Something else.")


@pytest.mark.parametrize("op", ["hardtanh", "gather"])
def test_every_trial_cites_a_scenario(op):
    trials = list((own := suite(op)).trials())
    own.search(lambda trial: trials.append(trial) or 0.0)
    assert {trial.case.scenario for trial in trials} <= set(SENTENCES)


def test_no_scenario_of_dense_cases_is_left_out_of_the_rounds():
    ops = ("matmul", "cross_entropy", "softmax", "attention", "scaled_matmul")
    scopes = [suite(op).scope for op in ops]
    scopes.append(replace(scopes[0], domain=Domain({"K": (64, 128)})))
    made = {each.scenario for scope in scopes for each in tiles.dense_cases(scope, "float16", "0")}
    defined = {name for name in vars(tiles) if name in SENTENCES}
    assert made == defined - {"given_shape"}


def test_standard_effort_has_room_for_every_small_and_long_case():
    for name, definition in DEFINITIONS.items():
        scope = Scope.whole(definition.operator)
        budget = Suite(definition, scope, "float16").budget
        assert len(list(chain(*sweeps.further_cases(scope, "float16")))) <= budget.further, name
        assert len(long_axes.past_2_16(scope)) <= budget.large, name


def test_one_row_is_wholly_masked_beside_ordinary_ones_and_several_axes_are_empty():
    small = [trial.case for trial in suite("softmax").fixed_trials()[0] if trial.probe == "forward"]
    rows = [np.isneginf(c.tensors["x"].values).all(-1) for c in small if len(c.shapes["x"]) == 2]
    assert any(each.sum() == 1 < len(each) for each in rows)
    assert any(case.shapes["x"].count(0) > 1 for case in small)
