"""The built-in operators as a whole, and the language that they are written in."""

import re
from pathlib import Path

import pytest

from opconform import reference, spec
from opconform.reference.ops import DEFINITIONS

ROOT = Path(__file__).parents[2]
LIBRARY = {name: each for name, each in DEFINITIONS.items() if each.operator.library}


def test_there_are_46_beside_paddles_seven():
    assert (len(LIBRARY), len(DEFINITIONS)) == (46, 53)


@pytest.mark.parametrize("name", LIBRARY)
def test_an_operator_is_two_short_files_of_its_name_with_no_tolerance_or_filler(name):
    family = Path(LIBRARY[name].file).parent.name
    for folder in ("spec", "reference"):
        text = (ROOT / folder / "ops" / family / f"{name}.py").read_text()
        assert len(text.splitlines()) <= 80
        assert not re.search(r"\b([ar]tol|tolerance|filler)\b", text)
    assert LIBRARY[name].operator.summary and LIBRARY[name].operator.formula


@pytest.mark.parametrize("package", [spec, reference], ids=["spec", "reference"])
def test_the_guide_names_all_that_is_public(package):
    guide = (ROOT / "docs" / "own-operator.md").read_text()
    assert [name for name in package.__all__ if not re.search(rf"`@?{name}[`(]", guide)] == []
