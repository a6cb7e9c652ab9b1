"""Conformance checks inside a test suite: the pytest plug-in and the tests that it reports."""
