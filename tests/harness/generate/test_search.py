"""The search keeps Hypothesis from drawing constants that it finds in loaded modules."""

from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.harness.generate import search


def test_hypothesis_still_draws_its_constants_where_the_search_stops_it():
    @settings(max_examples=5)
    @given(st.integers())
    def anything(_):
        pass

    with mock.patch(search._CONSTANT_DRAWER, return_value=None) as drawer:
        anything()
    assert drawer.called
