import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from opconform.reports.results import Failure, Growth, Results
from opconform.reports.schema import decode, encode, published, schema

DOCS = Path(__file__).parents[2] / "docs" / "schema"


@pytest.mark.parametrize("kind", [Results, Failure])
def test_the_published_schema_is_current(kind):
    Draft202012Validator.check_schema(schema(kind))
    path = DOCS / f"{kind.__name__.lower()}.schema.json"
    assert path.read_text() == published(kind), "python -m opconform.reports.schema docs/schema"


def places(value):
    """Every container and key in a JSON document."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_the_reader_and_the_schema_accept_the_same_files(make):
    curve = Growth(impl="mine", op="l1_norm", dtype="float32", points=[(1, 0.5, "inf")])
    document = encode(make.results(failures=[make.failure()], growth=[curve]))
    validator, verdicts = Draft202012Validator(schema(Results)), set()

    def agree():
        try:
            accepted = decode(Results, document) is not None
        except ValueError:
            accepted = False
        verdicts.add(accepted)
        return accepted == validator.is_valid(document)

    for holder, key in places(document):
        original = holder[key]
        for other in (None, 0.5, "text", []):
            holder[key] = other
            assert agree(), (key, json.dumps(other))
        if isinstance(holder, dict):
            del holder[key]
            assert agree(), key
        holder[key] = original
    assert verdicts == {True, False}
