"""Files that an earlier opconform wrote. They are never regenerated: users have files like them."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from opconform.reports.publish import publish
from opconform.reports.reasons import Hint, SizeRule
from opconform.reports.schema import encode, schema
from opconform.reports.storage import load_failure, load_results
from opconform.reports.verdict import findings

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = [(load_results, path) for path in sorted(FIXTURES.glob("format-*/results.json"))]
FILES += [(load_failure, path) for path in sorted(FIXTURES.glob("format-*/**/failures/*.json"))]


def holds(read, stored):
    """Whether all that was stored was read. The format may have gained fields since."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


@pytest.mark.parametrize(("load", "path"), FILES, ids=[path.stem for _, path in FILES])
def test_a_stored_file_opens_whole_and_fits_the_schema(load, path):
    record, stored = load(path), json.loads(path.read_text())
    assert holds(encode(record), stored)
    Draft202012Validator(schema(type(record))).validate(stored)


def test_stored_results_render_with_every_failure_and_chart(tmp_path):
    results = publish(load_results(FIXTURES / "format-1/results.json"), tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f'id="{failure.id}"' in page for failure in results.failures)
    assert page.count('aria-label="Relative error of') == len(results.growth) > 0


def test_a_stored_accuracy_failure_is_drawn_with_its_scenario_and_coverage(tmp_path):
    results = publish(load_results(FIXTURES / "format-2/results.json"), tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    (failure,), (coverage,) = results.failures, results.coverage
    assert "in [64:67, :] of out[67, 69]" in page and page.count('<figure class="map">') == 3
    assert f"<dt>Found by</dt><dd>{failure.scenario}</dd>" in page
    assert f"{coverage.resolution['out']:.2g} in out" in page


def test_a_stored_recipe_still_rebuilds_its_tensors_and_replays_where_it_was_copied(here):
    (path,) = FIXTURES.glob("format-2/failures/*.json")
    assert all(each.recipe.checksum for each in load_failure(path).case.tensors.values())
    done = here("replay", path)
    assert done.returncode == 1 and "format-2/sample.py" in done.stdout


def test_stored_limits_conditions_and_losses_are_read_as_data():
    results = load_results(FIXTURES / "format-3/results.json")
    assert results.coverage[0].limits == [SizeRule("K", "at_most", 8192)]
    loss, fault = sorted((each.first for each in findings(results)), key=lambda f: not f.remedy)
    assert loss.remedy == Hint("PRECISION", ["tf32"])
    assert fault.condition.sizes == [SizeRule("K", "over", 32), SizeRule("K", "no_multiple", 32)]
