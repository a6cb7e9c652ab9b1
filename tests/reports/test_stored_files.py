"""Files that an earlier opconform wrote. They are never regenerated: users have files like them."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from opconform.reports.publish import publish
from opconform.reports.schema import encode, schema
from opconform.reports.storage import load_failure, load_results

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"
FILES = [(load_results, FOLDER / "results.json")]
FILES += [(load_failure, path) for path in sorted(FOLDER.glob("failures/*.json"))]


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
    results = publish(load_results(FOLDER / "results.json"), tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f'id="{failure.id}"' in page for failure in results.failures)
    assert page.count('aria-label="Relative error of') == len(results.growth) > 0
